"""The address of a video stream, which may hold a password."""

import re
from dataclasses import dataclass, field

from ppcore.errors import UserError

_SCHEMES = ("rtsp", "rtsps", "http", "https")
_START = re.compile(r"([a-z][a-z\d+.-]+)://|(rtsps?|https?):/", re.IGNORECASE)  # a Path keeps one slash


@dataclass(frozen=True)
class Address:
    """As text it leaves out whatever may be secret, so messages and files can name it."""

    url: str = field(repr=False)

    @classmethod
    def of(cls, source: object) -> "Address | None":
        """The address that a user wrote, or None if this is something else, such as a path."""
        if not (start := _START.match(text := str(source).strip())):
            return None
        scheme = (start[1] or start[2]).lower()
        if scheme not in _SCHEMES:
            raise UserError(f"{scheme}:// is not read. Name a file, or an address of {', '.join(_SCHEMES)}.")
        return cls(f"{scheme}://{text[start.end() :]}")

    def __str__(self) -> str:
        scheme, _, rest = self.url.partition("://")
        # Cameras take passwords before the host, in the query, and as `password=` in the path.
        parts = re.fullmatch(r"(?:[^/?#]*@)?((?:[\w.-]+|\[[\w:]+\])(?::\d+)?)([/?#][^@]*)?", rest)
        if not parts:  # a stray / or @ leaves it open where the password ends
            return f"{scheme}://..."
        path = re.split(r"[?#]", parts[2] or "")[0]
        return f"{scheme}://{parts[1]}{path if re.fullmatch(r'[A-Za-z0-9_/.-]*', path) else '/...'}"
