"""Reading users' files, and writing files that are never left half done."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ppcore.encoding import as_guessed, decode_text
from ppcore.errors import NO_ROOM, UserError

log = logging.getLogger(__name__)


def read_bytes(path: Path) -> bytes:
    """The contents of a user's file."""
    try:
        return path.read_bytes()
    except IsADirectoryError:
        raise UserError(f"{path}: is a folder, where a file is wanted. Name a file in it.") from None
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None


def read_text(path: Path, encoding: str | None = None) -> str:
    """Decode a user's text file, with a notice if its encoding is a guess. Lines end in a line feed."""
    text, guess = decode_text(read_bytes(path), str(path), encoding)
    if guess:
        fix = "save it as UTF-8, or name its encoding, as in -o encoding=big5"
        log.warning("%s: %s. If that is wrong, %s.", path, as_guessed(text, guess), fix)
    return text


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


def absolute(path: Path | str) -> Path:
    """The full path, with links left as the user sees them."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def nearby(path: Path | str) -> str | None:
    """The way from the working folder to a path, unless it would tell how the machine is laid out."""
    full, here = absolute(path), Path.cwd()
    shared = next((folder for folder in (here, *here.parents) if full.is_relative_to(folder)), Path())
    # Up to a folder such as /home/ann, but not to /home or the root.
    return Path(os.path.relpath(full)).as_posix() if len(shared.parts) > 2 - (shared == here) else None


def shown_path(path: Path | str) -> str:
    """A path for a page that may be passed on. Of one that is not `nearby`, only the name is left."""
    return nearby(path) or f".../{absolute(path).name}"
