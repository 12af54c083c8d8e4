"""From bytes to text. chardet makes the guess."""

import re
from collections.abc import Iterable
from itertools import islice

import chardet

from ppcore.errors import UserError

# Each further encoding makes short texts harder to tell.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_ENCODINGS = (*_UNICODE, "gb18030", "big5hkscs", "cp932", "cp949", "cp1252")
# What is stated is often narrower than what was saved, or is left over from before the file was saved again.
_MEANT = {
    "gbk": "gb18030",
    "gb2312": "gb18030",
    **dict.fromkeys(["utf-8", "utf8", "ascii", "us-ascii", "ansi"]),
}
_FOREIGN_WORD = re.compile(rb"[\x80-\xff][0-9@-\xff]*")


def decode_text(raw: bytes, name: str, encoding: str | None = None) -> tuple[str, str | None]:
    """The text, and its encoding if that is a guess. `encoding` is that of a file which is not Unicode."""
    found = _likeliest_encoding(raw)
    is_unicode = _is_unicode(found)
    encoding = _MEANT.get((encoding or "").lower(), encoding)
    used = found if is_unicode else encoding or found
    try:
        text = raw.decode(used)
    except LookupError:
        raise UserError(f"{name}: {used} is not an encoding. Name one such as gbk or cp1251.") from None
    except UnicodeError:
        raise UserError(f"{name}: is not text in {used}. Save it as UTF-8, or set encoding.") from None
    if "\0" in text:
        raise UserError(f"{name}: is not text in a known encoding. Save it as UTF-8.")
    text = text.replace("\ufeff", "").removesuffix("\x1a")  # joined files keep their marks
    return text.replace("\r\n", "\n").replace("\r", "\n"), None if is_unicode or encoding else found


def _likeliest_encoding(raw: bytes) -> str:
    return chardet.detect(_sample_of(raw), include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def shared_encoding(texts: Iterable[bytes]) -> str | None:
    """One guess for those of a set's texts that are not Unicode. Each alone may be too short to tell."""
    legacy = [raw for raw in texts if not _is_unicode(_likeliest_encoding(raw))]
    return _likeliest_encoding(b"\n".join(legacy)) if legacy else None


def as_guessed(text: str, guess: str) -> str:
    """A guess with a word that it gives, by which a person can tell whether it is right."""
    word = re.search(r"[A-Za-z]{0,9}[^\0-\x7f]\w{0,9}", text)
    return f"is not UTF-8, and was read as {guess}" + (f", which gives {word[0]!r}" if word else "")


def _is_unicode(encoding: str) -> bool:
    return encoding.lower().startswith("utf")


def _sample_of(raw: bytes) -> bytes:
    """The words that are not ASCII, each once: markup and numbers would outvote a few class names."""
    if b"\0" in raw:  # UTF-16 or UTF-32, of which chardet needs more than a short word
        return 2 * raw
    words = islice(_FOREIGN_WORD.finditer(raw), 20_000)
    return b"".join(dict.fromkeys(raw[max(word.start() - 1, 0) : word.end()] + b" " for word in words))
