"""A set in one of the formats that have one file for many images."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ppcore.data.checking.problems import Cause
from ppcore.data.detection.formats.coco import read_coco
from ppcore.data.detection.formats.cvat import read_cvat
from ppcore.data.detection.formats.text_boxes import read_icdar, read_paddleocr
from ppcore.data.detection.formats.via import read_via
from ppcore.data.detection.model_labels import RECORD
from ppcore.data.detection.read.annotations import Entry, RawAnnotations
from ppcore.data.detection.read.set_file import SetFile, find_images
from ppcore.data.files.disk import Disk
from ppcore.data.files.naming import UNSPLIT
from ppcore.data.files.survey import ICDAR, PADDLEOCR
from ppcore.errors import UserError

_READERS: dict[str, Callable[[Path, Disk], list[SetFile]]] = {
    "COCO": lambda path, disk: _in_splits(read_coco(path, disk)),
    "CVAT": read_cvat,
    "VIA": read_via,
    PADDLEOCR: read_paddleocr,
}
# COCO's official download also holds captions, keypoints and lists of unlabelled images.
_SECONDARY = ("captions_", "person_keypoints_", "image_info_", "panoptic_", "stuff_")


def from_set_files(label_format: str, files: Sequence[Path], disk: Disk) -> RawAnnotations:
    by_split: dict[str, list[SetFile]] = defaultdict(list)
    for labels in read_icdar(files, disk) if label_format == ICDAR else _read_each(label_format, files, disk):
        split = labels.split or disk.split_of(labels.path.parent, labels.path.stem)
        find_images(labels, disk, split)
        for earlier in by_split[split]:
            if {entry.image for entry in earlier.entries} & {entry.image for entry in labels.entries}:
                raise UserError(
                    f"{earlier.path} and {labels.path} label the same images. Give one of them as the path."
                )
        by_split[split].append(labels)

    raw = RawAnnotations(label_format, {})
    names: dict[str, None] = {}
    for split in sorted(by_split, key=lambda split: split not in ("train", "trainval", UNSPLIT)):
        raw.splits[split] = [entry for labels in by_split[split] for entry in labels.entries]
        raw.category_ids[split] = by_split[split][0].category_ids
        for labels in by_split[split]:
            names |= dict.fromkeys(name for name in labels.category_ids if name not in labels.placeholders)
    raw.class_names = list(names)
    return raw


def _read_each(label_format: str, files: Sequence[Path], disk: Disk) -> Iterator[SetFile]:
    wanted = [file for file in files if not file.name.startswith(_SECONDARY)] or files
    for file in wanted:
        may_be_bare = (
            label_format == "COCO" and disk.split_of(file.parent, file.stem) == "test" and len(wanted) > 1
        )
        if may_be_bare and b'"image_id"' not in disk.read(file).replace(b"\0", b""):
            disk.problems.add(Cause.UNUSED_LABELS, f"{file}: it has no annotations")
        else:
            yield from _READERS[label_format](file, disk)


def _in_splits(labels: SetFile) -> list[SetFile]:
    """A set that `ppcore label` wrote has one file, and any splits as `images/train` and its like."""
    parts: dict[str, list[Entry]] = defaultdict(list)
    for entry in labels.entries if labels.path.with_name(RECORD).is_file() else ():
        folder = re.match("images/(train|val|test)/", entry.stated_name)
        parts[folder[1] if folder else UNSPLIT].append(entry)
    if len(parts.keys() - {UNSPLIT}) < 2:
        return [labels]
    return [replace(labels, entries=entries, split=split) for split, entries in parts.items()]
