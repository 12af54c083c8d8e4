"""Unpacking zip and tar archives that may have come from anywhere."""

import hashlib
import logging
import lzma
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, NamedTuple

from ppcore.encoding import decode_text, shared_encoding
from ppcore.errors import UserError
from ppcore.files import cache_dir

log = logging.getLogger(__name__)

MAX_MEMBERS = 2_000_000
MAX_EXPANSION = 200  # unpacked over packed size, for archives that unpack to more than a gigabyte
_GIGABYTE = 1 << 30
_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError)


class _Member(NamedTuple):
    name: str
    size: int
    is_plain_file: bool
    open: Callable[[], IO[bytes] | None]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and path.is_file()


def unpack(archive: Path, folder: Path) -> None:
    """Unpack into `folder`. Every member is vetted before the first is written."""
    try:
        with _members(archive) as members:
            for member in _vet_members(members, archive):
                target = folder / member.name
                target.parent.mkdir(parents=True, exist_ok=True)
                if source := member.open():
                    with source, target.open("wb") as file:
                        shutil.copyfileobj(source, file)
    except _DAMAGED as error:
        reason = str(error).partition("\n")[0]
        raise UserError(
            f"{archive}: cannot be unpacked ({reason}). Fetch it again, or unpack it by hand."
        ) from None


def unpack_to_cache(archive: Path) -> Path:
    """The folder with this archive's contents, unpacked only the first time."""
    status = archive.stat()
    key = hashlib.sha256(ascii((str(archive), status.st_size, status.st_mtime_ns)).encode()).hexdigest()[:24]
    folder = cache_dir().absolute() / "unpacked" / key
    if not folder.is_dir():
        log.info("Unpacking %s into %s", archive, folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (whole := Path(scratch, "whole")).mkdir()
            unpack(archive, whole)
            with suppress(OSError):  # another rank got there first
                whole.rename(folder)
    return folder


def _vet_members(members: Iterator[_Member], archive: Path) -> list[_Member]:
    most_bytes = max(_GIGABYTE, MAX_EXPANSION * archive.stat().st_size)
    vetted, total = [], 0
    for member in islice(members, MAX_MEMBERS + 1):
        name = member.name.replace("\\", "/")
        if name.startswith("/") or PureWindowsPath(name).drive or ".." in PurePosixPath(name).parts:
            raise UserError(
                f"{archive}: '{name}' leads outside the archive's folder. Pack it with relative paths."
            )
        if not member.is_plain_file:
            raise UserError(f"{archive}: '{name}' is a link or a device. Pack plain files only.")
        if (total := total + member.size) > most_bytes:
            raise UserError(
                f"{archive}: unpacks to over {MAX_EXPANSION} times its size, the limit. Unpack it by hand."
            )
        vetted.append(member._replace(name=name))
    if len(vetted) > MAX_MEMBERS:
        raise UserError(f"{archive}: has over {MAX_MEMBERS:,} members, the limit. Unpack it by hand.")
    return vetted


@contextmanager
def _members(archive: Path) -> Iterator[Iterator[_Member]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            encoding = shared_encoding(filter(None, map(_unflagged_name, zipped.infolist())))
            yield (
                _Member(
                    _zip_name(i, encoding),
                    i.file_size,
                    not stat.S_ISLNK(i.external_attr >> 16),
                    partial(zipped.open, i),
                )
                for i in zipped.infolist()
                if not i.filename.endswith(("/", "\\"))
            )
    else:
        with tarfile.open(archive) as tar:
            yield (
                _Member(i.name, i.size, i.isfile(), partial(tar.extractfile, i)) for i in tar if not i.isdir()
            )


def _unflagged_name(member: zipfile.ZipInfo) -> bytes | None:
    """Windows and macOS write names in their own encoding, without the flag that says UTF-8."""
    with suppress(UnicodeError):
        return None if member.flag_bits & 0x800 else member.filename.encode("cp437")
    return None


def _zip_name(member: zipfile.ZipInfo, encoding: str | None) -> str:
    with suppress(UserError):
        if raw := _unflagged_name(member):
            return decode_text(raw, member.filename, encoding)[0]
    return member.filename
