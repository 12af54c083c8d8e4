"""From a folder to its raw annotations: its format, its splits and its class names."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from ppcore.data.checking.checked import NoLabelsError
from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.detection.formats.dota import are_dota, read_dota
from ppcore.data.detection.formats.labelme import extract_embedded_image, read_labelme
from ppcore.data.detection.formats.png import MaskReader, attach_masks
from ppcore.data.detection.formats.voc import read_voc
from ppcore.data.detection.formats.yolo import YoloDescription, read_description, read_yolo
from ppcore.data.detection.read.annotations import Entry, RawAnnotations
from ppcore.data.detection.read.data_yaml import narrow_to_listed, own_class_lists
from ppcore.data.detection.read.listed import entry_for_image, read_list
from ppcore.data.detection.read.pairing import LabelFiles
from ppcore.data.detection.read.parts import name_boxless
from ppcore.data.detection.read.whole_files import from_set_files
from ppcore.data.files.class_list import PLACEHOLDERS, ClassLists
from ppcore.data.files.disk import Disk, portable
from ppcore.data.files.mask_files import MaskFiles
from ppcore.data.files.naming import MARK_FILE, UNSPLIT, fold
from ppcore.data.files.survey import ICDAR, Survey, is_coco, split_of_list, survey_folder
from ppcore.data.files.unsupported_formats import name_foreign_labels, unread_splits
from ppcore.errors import UserError, is_too_many
from ppcore.media.folders import is_image

_DESCRIPTIONS = (".yaml", ".yml", ".data")
_FORMATS = {".xml": "Pascal VOC", ".json": "LabelMe", ".txt": "YOLO", ".png": "PNG masks"}
_SUFFIXES = {name: suffix for suffix, name in _FORMATS.items()} | {"DOTA": ".txt"}
_NO_LABELS_FIX = (
    "Name the folder that holds both images and labels. Photos of good parts need none, with "
    "-c quick_anomaly. To have a model draw the boxes, run: ppcore label FOLDER --prompt NAME"
)

Splits = dict[str, list[Entry]]


def discover(disk: Disk, chosen: Path | None = None) -> RawAnnotations:
    """Read the set under the disk's root. A `chosen` file settles which of its descriptions counts."""
    if chosen and is_coco(chosen, disk):
        found = Survey(coco=[chosen])
    else:
        if chosen and chosen.suffix.lower() in _DESCRIPTIONS:
            narrow_to_listed(chosen, disk)
        found = survey_folder(disk)
        if chosen:
            _narrow(found, chosen)
    raw, unused = _read(found, disk)
    if raw.format in ("LabelMe", "CVAT"):
        name_boxless(raw, disk.problems)
    if not any(entry.boxes for entries in raw.splits.values() for entry in entries):
        _refuse_foreign_labels(disk)
    _refuse_several_sets(raw, found, disk)
    for file in unused:
        disk.problems.add(Cause.UNUSED_LABELS, f"{file} and any like it: the set is read as {raw.format}")
    raw.splits = _settle(raw.splits, disk)
    if "val" not in raw.splits and not chosen:
        passed_over = [*unread_splits(disk), *(f for f in found.lists if split_of_list(f, disk) == "val")]
        for file in (file for file in passed_over if file not in found.coco):
            disk.problems.add(Cause.UNREAD_SPLIT, str(file))
    return raw


def _read(found: Survey, disk: Disk) -> tuple[RawAnnotations, list[Path]]:
    """The set in its main format, and a file of each other format."""
    most_labels = max(map(len, found.labels.values()), default=0)
    set_files = [("COCO", found.coco)] * bool(found.coco) + list(found.of_tools.items())
    is_described = bool(found.descriptions) and (".txt" in found.labels or not (set_files or most_labels))
    comes_first = not (found.lists and most_labels) if found.coco else not most_labels
    if set_files and comes_first and not is_described:
        others = [files for _, files in set_files[1:]] + list(found.labels.values())
        return from_set_files(*set_files[0], disk), [files[0] for files in others]
    if is_described or most_labels or found.lists:
        suffix = ".txt" if is_described else _main_suffix(found, disk)
        others = [files for kind, files in found.labels.items() if kind != suffix] + [
            *found.of_tools.values()
        ]
        return _from_label_files(suffix, found, disk), found.coco + [files[0] for files in others if files]
    raise NoLabelsError(
        f"{disk.root}: holds {sum(map(is_image, disk.files))} images and no labels in Pascal VOC, COCO, "
        "YOLO, DOTA, LabelMe, CVAT, VIA, PaddleOCR or ICDAR format, or as PNG masks. "
        + (name_foreign_labels(disk) or _NO_LABELS_FIX)
    )


def _refuse_foreign_labels(disk: Disk) -> None:
    """Other layouts have the same suffixes, and a fault in each of their rows would not say so."""
    if sentence := name_foreign_labels(disk, by_content_only=True):
        disk.problems.discard(Cause.BAD_ANNOTATION)
        raise UserError(sentence)


def _refuse_several_sets(raw: RawAnnotations, found: Survey, disk: Disk) -> None:
    """Many images that only another format labels would be lost."""
    entries = [entry for entries in raw.splits.values() for entry in entries]
    other_labels = [
        file for kind, files in found.labels.items() if kind != _SUFFIXES.get(raw.format) for file in files
    ]
    covered = {fold(entry.image.stem) for entry in entries if entry.image} if other_labels else set()
    lost = [
        file
        for file in other_labels
        if fold(file.stem) not in covered and any(map(is_image, disk.by_stem[fold(file.stem)]))
    ]
    if entries and is_too_many(2 * len(lost), len(entries)):
        raise UserError(
            f"{disk.root}: holds more than one data set, such as {entries[0].origin} ({raw.format}) and "
            f"{lost[0]} ({_FORMATS[lost[0].suffix.lower()]}). Name the folder of one."
        )


def _narrow(found: Survey, chosen: Path) -> None:
    suffix = chosen.suffix.lower()
    of_tools = {
        name: files if name == ICDAR else [chosen]
        for name, files in found.of_tools.items()
        if chosen in files
    }
    found.coco, found.descriptions, found.of_tools = [], [], of_tools
    if of_tools:
        found.lists, found.labels = [], {}
    elif chosen in found.labels.get(suffix, []):  # one label file stands for all of its kind
        found.labels = {suffix: found.labels[suffix]}
    elif suffix == ".json":
        found.coco, found.lists, found.labels = [chosen], [], {}
    elif suffix in _DESCRIPTIONS:
        found.descriptions = [chosen]
        found.labels = {".txt": found.labels.get(".txt", [])}
    elif suffix == ".txt":
        found.lists = [chosen]
    else:
        raise UserError(
            f"{chosen}: is not a detection set. Name a folder, a COCO file, a data.yaml or a list file, "
            "or add the config of another task with -c."
        )


def _main_suffix(found: Survey, disk: Disk) -> str:
    if found.masks:
        return ".png"
    if not found.labels or any(b".xml" in disk.read(file)[:2000].lower() for file in found.lists):
        return ".xml"
    return max(_FORMATS, key=lambda suffix: len(found.labels.get(suffix, [])))


def _from_label_files(suffix: str, found: Survey, disk: Disk) -> RawAnnotations:
    description = _description(found.descriptions, disk)
    class_lists = ClassLists(disk, for_numbers=suffix == ".txt")
    described_names = description.names if description else None
    own_names: dict[Path, list[str]] = {}

    def read_rows(file: Path) -> Entry:
        names = own_names.get(file.parent) or described_names or class_lists.nearest(file.parent)
        return read_yolo(file, disk, names, description.keypoints if description else None)

    readers: dict[str, Callable[[Path], Entry]] = {
        ".xml": partial(read_voc, disk=disk),
        ".json": partial(read_labelme, disk=disk),
    }
    label_format = _FORMATS[suffix]
    if found.masks:
        masks = MaskReader(found.masks, described_names or class_lists.all_names())
        readers[suffix], described_names = masks.read, masks.names or None
    if suffix == ".txt" and are_dota(found.labels.get(suffix, []), disk):
        label_format, readers[suffix] = "DOTA", partial(read_dota, disk=disk)
        for mark in (file for file in disk.files if file.name == MARK_FILE):
            disk.problems.add(Cause.MODEL_LABELLED, str(mark))
    labels = LabelFiles(disk, suffix, found.labels.get(suffix, []), readers.get(suffix, read_rows))
    places: dict[str, list[Path]] = defaultdict(list)
    if description and description.splits and suffix == ".txt":
        places |= description.splits
        own_names = own_class_lists(description, _label_folders(places, labels), disk)
    else:
        for file in found.lists:
            places[split_of_list(file, disk)].append(file)
    splits = _listed(places, labels) if places else _by_folder(labels)
    if description and places:
        for split in sorted(description.missing_splits - splits.keys()):  # a folder of that name will do
            if entries := _by_folder(labels).get(split):
                splits[split] = entries
            elif split == "train":
                raise UserError(f"{description.path}: the path of train does not exist. Correct it.")
    _note_strays(splits, found, labels)
    if suffix == ".xml":
        attach_masks(MaskFiles(disk), [entry for entries in splits.values() for entry in entries])

    names = list(chain(described_names or class_lists.all_names() or (), *own_names.values()))
    if names:
        used = {box.name for entries in splits.values() for entry in entries for box in entry.boxes}
        spare = set() if label_format == "YOLO" else set(PLACEHOLDERS) - used
        names = [name for name in dict.fromkeys(names) if name and name not in spare]
    elif label_format == "YOLO":
        disk.problems.add(Cause.UNNAMED_CLASSES, str(disk.root))
    class_list = description.path if description and described_names else next(iter(class_lists.lists), None)
    return RawAnnotations(label_format, splits, names or None, class_list)


def _label_folders(places: dict[str, list[Path]], labels: LabelFiles) -> set[Path]:
    """Where the labels of the listed images are, found by a dry run that reads none of them."""
    disk = labels.disk
    problems, disk.problems = disk.problems, Problems()
    entries = _listed(places, LabelFiles(disk, labels.suffix, labels.files, Entry))
    disk.problems = problems
    return {e.origin.parent for split in entries.values() for e in split if e.image and not e.is_unlabelled}


def _description(files: Sequence[Path], disk: Disk) -> YoloDescription | None:
    def rank(file: Path) -> tuple[int, bool, bool]:
        return len(file.parts), file.suffix == ".data", file.stem.lower() not in ("data", "dataset")

    ranked = sorted(files, key=rank)
    if len(ranked) > 1 and rank(ranked[0]) == rank(ranked[1]):
        raise UserError(
            f"{ranked[0]} and {ranked[1]} each describe a data set. Give one of them as the path."
        )
    return read_description(ranked[0], disk) if ranked else None


def _listed(places: dict[str, list[Path]], labels: LabelFiles) -> Splits:
    disk = labels.disk
    splits: Splits = defaultdict(list)
    for split, paths in places.items():
        for path in paths:
            if is_image(path) and not path.is_dir():
                splits[split].append(entry_for_image(path, labels))
                continue
            if not path.is_dir():
                splits[split] += read_list(path, labels, [path.parent, disk.root], split)
                continue
            splits[split] += [entry_for_image(file, labels) for file in disk.walk(path) if is_image(file)]
        if any(path.is_dir() for path in paths):
            lost = (file for file in labels.files if file not in labels.images)
            splits[split] += [Entry(file) for file in lost if disk.split_of(file.parent) == split]
    return splits


def _by_folder(labels: LabelFiles) -> Splits:
    disk = labels.disk
    splits: Splits = defaultdict(list)
    homes: dict[Path, str] = {}
    for label in labels.files:
        image = labels.images.get(label)
        split = (image and disk.split_of(image.parent)) or disk.split_of(label.parent)
        entry = labels.entry(label, image)
        if image:
            homes[image.parent] = disk.split_of(image.parent)
        elif labels.suffix == ".json":
            entry.image = extract_embedded_image(label, disk)
        splits[split].append(entry)
    bare = [
        file for file in disk.files if file.parent in homes and is_image(file) and not labels.label_of(file)
    ]
    # Labelling tools write no file for an empty picture. Where most have none, the work is just unfinished.
    if labels.suffix == ".txt" or len(bare) <= len(labels.files):
        for image in bare:
            splits[homes[image.parent]].append(Entry(image, image=image, is_unlabelled=True))
    return splits


def _note_strays(splits: Splits, found: Survey, labels: LabelFiles) -> None:
    """Name the labels that are left over, whose image was renamed, or that are in another format."""
    used = {entry.origin for entries in splits.values() for entry in entries}
    for file in labels.files:
        if file not in used:
            labels.disk.problems.add(Cause.UNLISTED, str(file))
    others = {
        fold(file.stem): file
        for kind, files in found.labels.items()
        if kind != labels.suffix
        for file in files
    }
    for entry in (entry for entries in splits.values() for entry in entries):
        if not entry.image:
            continue
        stated = Path(portable(entry.stated_name))
        if entry.is_unlabelled and (other := others.get(fold(entry.image.stem))):
            labels.disk.problems.add(
                Cause.MIXED_FORMATS, f"{other}, where the rest are {_FORMATS[labels.suffix]}"
            )
        elif (
            stated.name
            and not entry.listed_at
            and fold(entry.image.stem) not in map(fold, (stated.stem, stated.name))
        ):
            labels.disk.problems.add(
                Cause.RENAMED_IMAGE, f"{entry.origin}: {stated.name}, not {entry.image.name}"
            )


def _settle(splits: Splits, disk: Disk) -> Splits:
    """Reduce the splits to train, val and test."""
    for split in sorted(splits.keys() - {UNSPLIT}):
        if not splits[split]:
            disk.problems.add(Cause.MISSING_SPLIT, f"{disk.root}: {split} lists no images")
    settled = {split: splits[split] for split in ("train", "val", "test") if splits.get(split)}
    for loose in ("trainval", UNSPLIT):
        taken = {entry.image or entry.origin for entries in settled.values() for entry in entries}
        rest = [entry for entry in splits.get(loose, []) if (entry.image or entry.origin) not in taken]
        target = "val" if loose == "trainval" and "train" in settled and "val" not in settled else "train"
        if rest and settled.keys() - {"test"}:
            place = (
                f"{len(rest)} images in neither train nor val, such as {rest[0].image}, are used for {target}"
            )
            disk.problems.add(Cause.ASSIGNED_SPLIT, place)
        if rest:
            settled[target] = settled.get(target, []) + rest
    if settled.keys() == {"test"}:
        disk.problems.add(Cause.ASSIGNED_SPLIT, "the only split, test, is used for val")
        return {"val": settled["test"]}
    return {split: settled[split] for split in ("train", "val", "test") if split in settled}
