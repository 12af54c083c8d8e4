"""Class names as files spell them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b]")


def clean_name(value: object) -> str:
    """A class name without the differences that cannot be seen."""
    if not isinstance(value, str | int | float):
        return ""
    text = _INVISIBLE.sub("", str(value)).encode(errors="replace").decode()
    return " ".join(unicodedata.normalize("NFC", text).split())


def bare_name(name: str) -> str:
    """A name as it is after a tool has changed its case or its spaces. `1-2` is not `12`."""
    return re.sub(r"(?<!\d)[ _-]|[ _-](?!\d)", "", name.casefold())


def look_alike_names(
    counts: Counter[str], names: Sequence[str], is_declared: bool
) -> Iterator[tuple[str, str]]:
    """Pairs that differ only in case and separators, and rare labels one slip away from a common one."""
    used = [name for name, _ in counts.most_common() if name in names]
    first_spelling: dict[str, str] = {}
    for name in used:
        bare = bare_name(name)
        if len(bare) > 1 and first_spelling.setdefault(bare, name) != name:
            yield name, first_spelling[bare]
        elif not is_declared and name.isalpha() and counts[name] <= 5:
            common = [other for other in used[:100] if counts[other] >= 3 * counts[name]]
            yield from ((name, other) for other in get_close_matches(name, common, 1, 0.75))
