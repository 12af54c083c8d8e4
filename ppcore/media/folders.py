"""Finding the files and the images below a folder, without what systems and tools leave there."""

import logging
import os
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ppcore.errors import UserError
from ppcore.files import absolute
from ppcore.media.image import IMAGE_SUFFIXES
from ppcore.media.image_types import HEIC_SUFFIXES, unread_type

log = logging.getLogger(__name__)

_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "@eadir", "__pycache__", "lost+found"}
_LITTER |= {"node_modules", "site-packages"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
MAX_FILES = 10_000_000


def is_litter(name: str) -> bool:
    """Whether systems and editors leave such a file or folder behind on their own."""
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _converted(names: Collection[str]) -> set[str]:
    """The HEIC photos that have been saved again, beside themselves, in another format."""
    photos = {name for name in names if name.lower().endswith(tuple(HEIC_SUFFIXES))}
    stems = {path.stem for path in map(Path, set(names) - photos) if is_image(path)} if photos else set()
    return {name for name in photos if Path(name).stem in stems}


class Listing(NamedTuple):
    """The entries of one folder."""

    is_folder: dict[str, bool]
    passed_over: set[str]


def list_folder(folder: Path, must_be_readable: bool = True) -> Listing:
    try:
        with os.scandir(folder) as entries:
            is_folder = {entry.name: entry.is_dir() for entry in entries}
    except OSError as error:
        if must_be_readable and isinstance(error, PermissionError):
            raise UserError(f"{folder}: cannot be listed. Give yourself the right to read it.") from None
        is_folder = {}
    return Listing(is_folder, {*filter(is_litter, is_folder), *_converted(is_folder)})


def walk(folder: Path, listing_of: Callable[[Path], Listing], above: tuple[Path, ...] = ()) -> Iterator[Path]:
    real = folder.resolve()
    if any(earlier.is_relative_to(real) for earlier in above):  # a link that leads back up
        return
    entries, passed_over = listing_of(folder)
    if above and ("metrics.jsonl" in entries or {"metrics.json", "report.html"} <= entries.keys()):
        return  # the output of a run
    if above and any(mark in entries for mark in _ENVIRONMENT_MARKS):
        return
    for name in sorted(entries.keys() - passed_over):
        if entries[name]:
            yield from walk(folder / name, listing_of, (*above, real))
        else:
            yield folder / name


def all_files(root: Path, listing_of: Callable[[Path], Listing] = list_folder) -> list[Path]:
    """Every file under the root but litter, in a fixed order."""
    found = list(islice(walk(root, listing_of), MAX_FILES + 1))
    if len(found) > MAX_FILES:
        raise UserError(f"{root}: holds over {MAX_FILES:,} files. Name the data set's own folder.")
    return found


def images_in(folder: Path) -> list[Path]:
    """The images in a folder and below it, without system litter."""
    if not folder.is_dir():
        raise UserError(f"{folder}: is not a folder. Check the path.")
    files = all_files(absolute(folder))
    found = list(filter(is_image, files))
    stems = {file.stem for file in found}
    if unread := [file for file in files if unread_type(file.name) and file.stem not in stems]:
        log.warning(
            "%s: is %s, which is not read. Convert such files to JPEG or PNG; there are %d.",
            *(unread[0], unread_type(unread[0].name), len(unread)),
        )
    if not found:
        raise UserError(f"{folder}: holds no images. Name a folder of JPEG, PNG, BMP, TIFF or WebP files.")
    return found
