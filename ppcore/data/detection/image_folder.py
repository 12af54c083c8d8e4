"""Unlabelled images to predict on."""

from dataclasses import dataclass
from pathlib import Path

from ppcore.config import register
from ppcore.data.checking.problems import Problems
from ppcore.data.detection.formats.coco import read_coco
from ppcore.data.files.class_list import read_class_list
from ppcore.data.files.disk import Disk, portable
from ppcore.data.files.lists import list_lines, listed_paths
from ppcore.errors import raise_together
from ppcore.files import absolute
from ppcore.media.folders import images_in


@register
@dataclass(frozen=True, kw_only=True)
class ImageFolder:
    """Where `infer` looks when it is given no images, and the class names for weights that carry none.

    Args:
        dataset_dir: The folder from which the other two paths start.
        image_dir: The folder of the images.
        anno_path: A class list or a COCO file.
        sample_num: Use only this many images; -1 uses all.
        encoding: That of `anno_path`, if it is not Unicode; guessed if unset.
    """

    __shared__ = ("encoding",)

    dataset_dir: str | None = None
    image_dir: str | None = None
    anno_path: str | None = None
    sample_num: int = -1
    encoding: str | None = None

    def images(self) -> list[Path]:
        found = images_in(self._path(self.image_dir)) if self.image_dir else []
        return found[: self.sample_num] if self.sample_num > 0 else found

    def categories(self) -> dict[str, int] | None:
        """Each class's id in result files, by name and in order. None if `anno_path` names no file."""
        if not self.anno_path or not (path := self._path(self.anno_path)).is_file():
            return None
        disk = Disk(path.parent, Problems(), self.encoding)
        if path.suffix.lower() == ".json":
            return read_coco(path, disk).category_ids
        return {name: index for index, name in enumerate(read_class_list(path, disk))}

    def _path(self, written: str) -> Path:
        return absolute(Path(portable(self.dataset_dir or "")).expanduser() / portable(written))


def images_listed(list_file: Path, folder: Path | None = None) -> list[Path]:
    """The images that a list names, from `folder`, the list's own folder or the working directory."""
    list_file = absolute(list_file)
    bases = [*([absolute(folder)] if folder else []), list_file.parent, Path.cwd()]
    disk = Disk(bases[0], Problems())
    found, faults = [], []
    for number, line in list_lines(list_file, disk):
        written = listed_paths(line, bases, disk)[0] or line
        if image := next(filter(None, (disk.resolve(base, written) for base in bases)), None):
            found.append(image)
        else:
            faults.append(
                f"{list_file}:{number}: {bases[0] / portable(written)} does not exist. Correct the line."
            )
    raise_together(faults[:10] or ([] if found else [f"{list_file}: is empty. List one image a line."]))
    return found
