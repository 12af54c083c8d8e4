"""Naming the images of a folder that its set does not use."""

from collections import Counter
from pathlib import Path

from ppcore.data.checking.problems import Cause
from ppcore.data.files.disk import Disk
from ppcore.data.files.naming import fold
from ppcore.media.folders import is_image
from ppcore.media.image_types import unread_type


def note_unused_images(named: set[Path], disk: Disk) -> None:
    unused = [file for file in disk.files if file not in named and is_image(file)]
    used_folders = {image.parent for image in named} if unused else set()
    for file in unused:
        if file.parent in used_folders:
            disk.problems.add(Cause.UNUSED_IMAGE, str(file))
    for folder, count in Counter(file.parent for file in unused if file.parent not in used_folders).items():
        disk.problems.add(Cause.UNUSED_FOLDER, f"{folder}: {count} images")


def note_unread_images(disk: Disk) -> None:
    """Name the pictures of a type that is not read, unless each has been converted."""
    for file in (file for file in disk.files if unread_type(file.name)):
        namesakes = disk.by_stem[fold(file.stem)]
        may_be_a_note = file.suffix.lower() in (".pdf", ".svg", ".npy") and len(namesakes) == 1
        if not any(map(is_image, disk.files if may_be_a_note else namesakes)):
            disk.problems.add(Cause.UNREAD_TYPE, f"{file}: is {unread_type(file.name)}")
