"""From a list file to the annotations of the images that it names."""

import re
from collections.abc import Sequence
from pathlib import Path

from ppcore.data.detection.read.annotations import Entry
from ppcore.data.detection.read.pairing import LabelFiles
from ppcore.data.files.disk import portable
from ppcore.data.files.lists import list_lines, listed_paths
from ppcore.data.files.naming import closeness, fold
from ppcore.media.folders import is_image


def read_list(path: Path, labels: LabelFiles, bases: Sequence[Path], split: str) -> list[Entry]:
    """The entries that a list names, with its paths taken from the first of `bases` that has them."""
    disk, entries = labels.disk, []
    for number, line in list_lines(path, disk):
        origin = f"{path}:{number}"
        written_image, written_label = listed_paths(line, bases, disk)
        if written_image and written_label:
            image = disk.locate(bases, written_image, origin, split)
            label = disk.locate(bases, written_label, origin, split)
            is_there = disk.resolve(label.parent, label.name)
            entry = labels.entry(label, image) if is_there else Entry(label, image=image, is_missing=True)
        elif written_image:
            entry = entry_for_image(disk.locate(bases, written_image, origin, split), labels)
        elif written_label:
            entry = _entry_for_stem(written_label.rpartition(".")[0], path, labels)
        else:
            entry = _entry_for_stem(line, path, labels)
        entry.listed_at = origin
        entries.append(entry)
    return entries


def entry_for_image(image: Path, labels: LabelFiles) -> Entry:
    """A listed image. Only in YOLO does having no label file mean having no objects."""
    if label := labels.label_of(image):
        return labels.entry(label, image)
    expected = image.with_name(image.stem + labels.suffix)
    is_yolo = labels.suffix == ".txt"
    return Entry(expected, image=image, is_missing=not is_yolo, is_unlabelled=is_yolo)


def _entry_for_stem(line: str, list_file: Path, labels: LabelFiles) -> Entry:
    is_flagged = "imagesets" in map(fold, list_file.parts[-3:]) and fold(line) not in labels.disk.by_stem
    written = Path(portable(re.sub(r"\s+(-?1|0)$", "", line) if is_flagged else line))  # VOC's lists by class

    def nearest(files: list[Path]) -> Path | None:
        place = list_file.parent / written.parent
        return max(files, key=lambda file: closeness(place, file.parent), default=None)

    same_stem = labels.disk.by_stem.get(fold(written.name), [])
    if label := nearest([f for f in same_stem if f.suffix.lower() == labels.suffix and not is_image(f)]):
        return labels.entry(label, labels.images.get(label))
    if image := nearest(list(filter(is_image, same_stem))):
        return entry_for_image(image, labels)
    return Entry(labels.disk.root / f"{written}{labels.suffix}")
