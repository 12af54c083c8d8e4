"""Reading text as people save it, and writing files that are never left half done."""

import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import chardet

from ppcore.errors import NO_ROOM, UserError

log = logging.getLogger(__name__)

_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(
        "gb18030",
        "big5hkscs",
        "cp932",
        "cp949",
        "cp1252",
    ),  # each further one makes short texts harder to tell
)
# What is stated is often narrower than what was saved, or is left over from before the file was saved again.
_MEANT = {
    "gbk": "gb18030",
    "gb2312": "gb18030",
    **dict.fromkeys(["utf-8", "utf8", "ascii", "us-ascii", "ansi"]),
}
_FOREIGN_WORD = re.compile(rb"[\x80-\xff][0-9@-\xff]*")


def read_bytes(path: Path) -> bytes:
    """The contents of a user's file."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None


def read_text(path: Path, encoding: str | None = None, *, takes_setting: bool = True) -> str:
    """Decode a user's text file, with a notice if its encoding is a guess. Lines end in a line feed."""
    text, guess = decode_text(read_bytes(path), str(path), encoding)
    if guess:
        setting = ", or name its encoding, as in -o encoding=big5" * takes_setting
        log.warning("%s: %s. If that is wrong, save it as UTF-8%s.", path, as_guessed(text, guess), setting)
    return text


def decode_text(raw: bytes, name: str, encoding: str | None = None) -> tuple[str, str | None]:
    """The text, and its encoding if that is a guess. `encoding` is that of a file which is not Unicode."""
    found = likeliest_encoding(raw)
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


def likeliest_encoding(raw: bytes) -> str:
    return chardet.detect(_sample_of(raw), include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def shared_encoding(texts: Iterable[bytes]) -> str | None:
    """One guess for those of a set's texts that are not Unicode. Each alone may be too short to tell."""
    legacy = [raw for raw in texts if not _is_unicode(likeliest_encoding(raw))]
    return likeliest_encoding(b"\n".join(legacy)) if legacy else None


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


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once it is whole and on the disk. It keeps `path`'s mode."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            if path.is_file():
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.filename == str(partial) or error.errno in NO_ROOM:
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):  # on a read-only disk, even a file that is not there cannot be removed
            partial.unlink()


def cache_dir() -> Path:
    """Where downloads and data checks are kept: `PPCORE_CACHE`, else the user's cache folder."""
    if chosen := os.environ.get("PPCORE_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ppcore"
