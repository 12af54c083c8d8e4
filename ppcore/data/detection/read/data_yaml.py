"""What a `data.yaml` means for the folders that it lists: which files count, and whose class list."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.detection.formats.yolo import YoloDescription, read_description
from ppcore.data.files.class_list import is_class_list, lists_files, read_class_list
from ppcore.data.files.disk import Disk
from ppcore.data.files.lists import list_lines
from ppcore.data.files.naming import fold, is_layout_folder
from ppcore.errors import UserError
from ppcore.media.folders import is_image


def project_of(path: Path) -> Path:
    """The folder from which a description's paths are found: its own, or one above a folder of configs."""
    own = path.parent
    if not any(map(is_image, Disk(own, Problems()).walk(own))):
        for folder in path.parents[:3]:
            with suppress(UserError):  # reading the set will say so
                if "train" in read_description(path, Disk(folder, Problems())).splits:
                    return folder
    return own


def narrow_to_listed(path: Path, disk: Disk) -> None:
    """Have the disk pass over the rest of a description's folder, unless files have to be searched for."""
    description = read_description(path, Disk(disk.root, Problems()))  # its problems are noted later
    folders = _image_folders(description, disk)
    if not folders or description.missing_splits - {"test"}:
        return
    inside = [folder for folder in folders if folder.is_relative_to(disk.root)]
    homes = {_home(folder, disk.root) for folder in inside}
    lists = [place for places in description.splits.values() for place in places if not place.is_dir()]
    files = {path, *lists, *(file for home in {disk.root, *homes} for file in disk.files_in(home))}
    trees = {child for home in homes for child in disk.folders_in(home) if is_layout_folder(child.name)}
    files |= {file for tree in {*trees, *inside} for file in disk.walk(tree)}
    labelled = {fold(file.stem) for file in files if file.suffix.lower() == ".txt"}
    pictured = ({fold(file.stem) for file in disk.walk(folder) if is_image(file)} for folder in inside)
    if all(stems & labelled for stems in pictured):
        disk.files = sorted((file for file in files if file.is_relative_to(disk.root)), key=lambda f: f.parts)


def _image_folders(description: YoloDescription, disk: Disk) -> set[Path]:
    """Nothing if a listed image is not where its line says."""
    folders = set()
    for place in (place for places in description.splits.values() for place in places):
        if place.is_dir() or is_image(place):
            folders.add(place if place.is_dir() else place.parent)
            continue
        for _, line in list_lines(place, disk):
            if not (image := disk.resolve(place.parent, line) or disk.resolve(disk.root, line)):
                return set()
            folders.add(image.parent)
    return folders


def _home(folder: Path, root: Path) -> Path:
    """`a` for `a/images/train` and `a/train/images`: the folder that holds the labels too."""
    parts = folder.relative_to(root).parts
    depth = next((index for index, name in enumerate(parts) if is_layout_folder(name)), len(parts))
    return root.joinpath(*parts[:depth])


def own_class_lists(
    description: YoloDescription, folders: Iterable[Path], disk: Disk
) -> dict[Path, list[str]]:
    """The folders of labels whose numbers stand for other names than the description's, with those names.

    The description's names hold for one set, since people rename classes there and leave old lists about.
    But folders that were labelled apart each bring their own list, and where those differ, each counts.
    """
    described = description.names or []

    def reorders(names: Sequence[str]) -> bool:
        return any(name in described and described.index(name) != n for n, name in enumerate(names))

    nearest = {folder: _nearest_list(folder, description.path, disk) for folder in sorted(folders)}
    lists = dict(filter(None, nearest.values()))
    distinct = set(map(tuple, lists.values()))
    count = not described or len(distinct) > 1 or (None in nearest.values() and any(map(reorders, distinct)))
    for file, names in lists.items():
        if described and names != described:
            used = "it is used for its folder" if count else f"{description.path.name} is used"
            disk.problems.add(Cause.OTHER_CLASS_LIST, f"{file}: {used}")
    return {folder: found[1] for folder, found in nearest.items() if found and count}


def _nearest_list(folder: Path, description: Path, disk: Disk) -> tuple[Path, list[str]] | None:
    """At or above a folder, short of the folders that hold the description too."""
    own = (above for above in (folder, *folder.parents) if not description.is_relative_to(above))
    return next((found for above in own for found in _lists_in(above, disk)), None)


def _lists_in(folder: Path, disk: Disk) -> Iterator[tuple[Path, list[str]]]:
    files = disk.files_in(folder)
    for file in files:
        if file.suffix.lower() in (".yaml", ".yml") and b"names" in disk.read(file).replace(b"\0", b""):
            try:
                if names := read_description(file, Disk(folder, Problems())).names:
                    yield file, names
            except UserError as error:
                disk.problems.add(Cause.UNUSED_LABELS, str(error))
    lists = {file: read_class_list(file, disk) for file in files if is_class_list(file)}
    lists = {file: names for file, names in lists.items() if names and not lists_files(names)}
    if len(set(map(tuple, lists.values()))) == 1:
        yield next(iter(lists.items()))
