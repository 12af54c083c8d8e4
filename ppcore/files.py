"""Reading text as people save it, and writing files that are never left half done."""

import codecs
import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ppcore.errors import UserError

log = logging.getLogger(__name__)


_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


def read_bytes(path: Path) -> bytes:
    """The contents of a user's file."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None


def read_text(path: Path) -> str:
    """Decode a user's text file, with a notice if it is not Unicode. Lines end in a line feed."""
    text, legacy_encoding = decode_text(read_bytes(path), str(path))
    if legacy_encoding:
        log.warning("%s is not UTF-8; it was read as %s.", path, legacy_encoding)
    return text


def decode_text(raw: bytes, name: str, declared: str | None = None) -> tuple[str, str | None]:
    """Return the text, and the encoding if it had to be inferred.

    Unicode is tried first, since editors re-save files without touching what they `declared`.
    """
    for encoding, is_inferred in _likely_encodings(raw, declared):
        try:
            text = raw.decode(encoding)
        except (UnicodeError, LookupError):
            continue
        if "\0" not in text:
            text = text.replace("\ufeff", "").removesuffix("\x1a")  # joined files keep their marks
            return text.replace("\r\n", "\n").replace("\r", "\n"), encoding if is_inferred else None
    raise UserError(f"{name}: is not text in a known encoding. Save it as UTF-8.")


def _likely_encodings(raw: bytes, declared: str | None) -> Iterator[tuple[str, bool]]:
    if marked := next((encoding for mark, encoding in _MARKS if raw.startswith(mark)), None):
        yield marked, False
    elif b"\0" in (head := raw[:4096]):
        even, odd = head[::2].count(0), head[1::2].count(0)
        if abs(even - odd) > len(head) / 8:
            yield "utf-16-be" if even > odd else "utf-16-le", False
    else:
        yield "utf-8", False
        if declared:
            yield "gb18030" if declared.lower() in ("gb2312", "gbk") else declared, False
        # Accented letters stand alone inside words, where Chinese comes in runs of byte pairs.
        has_runs = re.search(rb"[\x80-\xff]{3}|(?<![a-z])[\x80-\xff]{2}(?![a-z])", raw)
        in_words = re.search(rb"[A-Za-z][\x80-\xff]|[\x80-\xff][a-z]{2}", raw)
        if has_runs or not in_words:
            yield "GB18030", True
        if not has_runs:
            yield "Windows-1252", True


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
    finally:
        partial.unlink(missing_ok=True)


def cache_dir() -> Path:
    """Where downloads and data checks are kept: `PPCORE_CACHE`, else the user's cache folder."""
    if chosen := os.environ.get("PPCORE_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ppcore"
