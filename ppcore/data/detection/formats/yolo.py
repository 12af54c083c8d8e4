"""YOLO text: a row an object, in fractions of the image, and the file that describes the set."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ppcore.config.node import Origin
from ppcore.config.parse import parse_text
from ppcore.data.checking.problems import Cause
from ppcore.data.dataset import KeypointLayout
from ppcore.data.detection.formats.writing import Labelled, outline_of
from ppcore.data.detection.geometry import as_points
from ppcore.data.detection.keypoints import keypoint_layout, parse_keypoints
from ppcore.data.detection.read.annotations import Box, Entry, parse_number
from ppcore.data.detection.shape import Shape
from ppcore.data.files.class_list import read_class_list
from ppcore.data.files.class_names import clean_name
from ppcore.data.files.disk import Disk, portable
from ppcore.data.files.naming import MODEL_LABELLED, SPLIT_WORDS
from ppcore.errors import UserError
from ppcore.media.folders import is_image
from ppcore.ops.contours import as_one_ring

MAX_UNNAMED_CLASSES = 100_000
_LARGEST_FRACTION = 1.5  # boxes may overhang a little; pixels and percentages go far beyond
_HEADER = re.compile(r"\W*(class|label|id)\w*[\W_]+(\w*x\w*\W+\w*y|center_x)", re.IGNORECASE)
_NO_ANGLES = "If it is an angle, write the box's four corners instead"


@dataclass
class YoloDescription:
    """What a `data.yaml` or a Darknet `.data` file says."""

    path: Path
    names: list[str] | None = None
    splits: dict[str, list[Path]] = field(default_factory=dict)  # folders of images, images or list files
    missing_splits: set[str] = field(default_factory=set)
    keypoints: KeypointLayout | None = None


def read_yolo(
    path: Path, disk: Disk, names: Sequence[str] | None, layout: KeypointLayout | None = None
) -> Entry:
    entry = Entry(path, is_relative=True)
    track_ids = set()
    for number, line in enumerate(disk.text(path).split("\n"), 1):
        if not (fields := row_fields(line)) or _HEADER.match(line):
            continue
        try:
            name = _class_name(fields[0], names)
            if layout:
                box = _box(name, list(map(parse_number, fields[1:5])), f":{number}")
                entry.boxes.append(box._replace(shape=_keypoints(fields[5:], layout)))
                continue
            values, track_id = _without_extra_columns(fields[1:])
            entry.boxes.append(_box(name, values, f":{number}"))
            if track_id > 1:
                if (name, track_id) in track_ids:
                    raise ValueError(
                        f"{track_id} follows two boxes, so it is no track's number. {_NO_ANGLES}"
                    )
                track_ids.add((name, track_id))
                disk.problems.add(Cause.TRACK_COLUMN, f"{path}:{number}")
            elif len(values) < len(fields) - 1:
                disk.problems.add(Cause.EXTRA_COLUMN, f"{path}:{number}")
        except ValueError as error:
            disk.problems.add(Cause.BAD_ANNOTATION, f"{path}:{number}: {error}")
    return entry


def _without_extra_columns(fields: list[str]) -> tuple[list[float], int]:
    """A row's shape, and its track's number or 0. A score and then that number may follow the shape."""
    values, track_id = list(map(parse_number, fields)), 0
    if len(values) < 5 or max(values[1:4]) > _LARGEST_FRACTION:
        return values, track_id
    if len(values) % 3 == 1 and 2 in values[6::3] and set(values[6::3]) <= {0, 1, 2}:
        raise ValueError(
            f"the row seems to have keypoints; add kpt_shape: [{len(values) // 3 - 1}, 3] to data.yaml"
        )
    is_whole = [field.removeprefix("-").isdecimal() for field in fields]
    if len(values) == 5 and is_whole[0] and not is_whole[4]:  # JDE and FairMOT put the number first
        return values[1:], int(values[0])
    if is_whole[-1] and (values[-1] > 1 or values[-1] == -1 or (len(values) == 6 and not any(is_whole[:5]))):
        track_id = int(values.pop())
    if len(values) % 2 and not 0 <= (last := values.pop()) <= 1:
        raise ValueError(f"the row ends with {last:g}, which is no score or track's number. {_NO_ANGLES}")
    return values, track_id


def row_fields(line: str) -> list[str]:
    """Split a row. A comma is a decimal mark where spaces or semicolons already part the fields."""
    line = unicodedata.normalize("NFKC", line).partition("#")[0]
    spaced = [value.strip(",") for value in re.split(r"[\s;]+", line) if value.strip(",")]
    return spaced if len(spaced) >= 5 else [value for value in re.split(r"[\s;,]+", line) if value]


def _class_name(written: str, names: Sequence[str] | None) -> str:
    try:
        index = parse_number(written)
    except ValueError:
        if names and written in names:
            return written
        raise ValueError(f"the row starts with {written[:40]!r}, not with a class number") from None
    count = len(names) if names else MAX_UNNAMED_CLASSES
    if not index.is_integer() or not 0 <= index < count:
        raise ValueError(f"class {written} does not exist: the {count} classes are numbered 0 to {count - 1}")
    return names[int(index)] if names else str(int(index))


def _box(name: str, values: list[float], where: str) -> Box:
    if len(values) < 4 or len(values) % 2:
        raise ValueError(
            f"the row has {len(values) + 1} values, where YOLO has 5 (class, x, y, width, height) "
            "or a class and a polygon"
        )
    if (largest := max(values, key=abs)) > _LARGEST_FRACTION or largest < -_LARGEST_FRACTION:
        raise ValueError(f"{largest:g} is not a fraction; divide by the image's width and height")
    if len(values) > 4:
        return Box.around(name, Shape((as_points(values),)), where)
    x, y, width, height = values
    return Box(name, x - width / 2, y - height / 2, x + width / 2, y + height / 2, where)


def _keypoints(fields: list[str], layout: KeypointLayout) -> Shape | None:
    if not (count := len(layout.names)):
        return None
    has_extra_column = len(fields) - 1 in (2 * count, 3 * count) and len(fields) != 3 * count
    try:
        values = [parse_number(value) for value in fields[: len(fields) - has_extra_column]]
        return Shape(keypoints=parse_keypoints(values, count), layout=layout) if values else None
    except ValueError as error:
        return Shape(fault=str(error))


def _layout(settings: dict[str, Any], path: Path) -> KeypointLayout:
    """`kpt_names` has a list for each class, but a point's place in the row is all that YOLO goes by."""
    given = settings.get("kpt_names")
    names = next(iter(given.values()), None) if isinstance(given, dict) else given
    try:
        count = int(as_points(settings["kpt_shape"])[:1, 0].sum())
        return keypoint_layout(
            list(map(clean_name, names)) if isinstance(names, list) and len(names) == count else count,
            settings.get("flip_idx"),
            settings.get("skeleton"),
            settings.get("kpt_oks_sigmas"),
            first=1,
        )
    except ValueError as error:
        raise ValueError(f"{path}: kpt_shape and the keys that go with it: {error}") from None


def read_description(path: Path, disk: Disk) -> YoloDescription:
    settings = _settings(path, disk)
    description = YoloDescription(path)
    if "kpt_shape" in settings:
        try:
            description.keypoints = _layout(settings, path)
        except ValueError as error:  # the boxes can still be read
            disk.problems.add(Cause.BROKEN_SHAPE, str(error))
            description.keypoints = KeypointLayout(())
    if settings.get("labels") == MODEL_LABELLED:
        disk.problems.add(Cause.MODEL_LABELLED, str(path))
    bases = [path.parent, disk.root]
    if isinstance(top := settings.get("path"), str) and (folder := disk.resolve_tail(bases, top)):
        bases.insert(0, folder)
    description.names = _names(settings.get("names"), path, bases, disk)
    count = settings.get("nc", settings.get("classes"))
    if (
        description.names
        and isinstance(count, str)
        and count.isdigit()
        and int(count) != len(description.names)
    ):
        raise UserError(
            f"{path}: counts {count} classes but names {len(description.names)}. Make them agree."
        )
    for key, value in settings.items():
        for written in value if isinstance(value, list) else [value]:
            if key not in SPLIT_WORDS or not isinstance(written, str) or written in ("", "~", "null"):
                continue
            if found := _places(written, bases, disk):
                description.splits.setdefault(SPLIT_WORDS[key], []).extend(found)
            else:
                description.missing_splits.add(SPLIT_WORDS[key])
                disk.problems.add(
                    Cause.MISSING_SPLIT, f"{path}: {key}: {written} (tried {bases[0] / written})"
                )
    if "val" in description.splits and description.splits["val"] == description.splits.get("train"):
        del description.splits["val"]  # it is there to satisfy a tool, and holds nothing out
    return description


def _places(written: str, bases: list[Path], disk: Disk) -> list[Path]:
    """The folder, list or image that is written, or what a pattern such as `images/a_*.jpg` matches."""
    folder, _, pattern = portable(written).rpartition("/")
    if "*" in pattern and (found := _place(folder or ".", bases, disk)):
        return [*(f for f in disk.files_in(found) if is_image(f) and fnmatch(f.name, pattern))] or [
            child for child in disk.folders_in(found) if fnmatch(child.name, pattern)
        ]
    return list(filter(None, [_place(written, bases, disk)]))


def _place(written: str, bases: list[Path], disk: Disk) -> Path | None:
    """Roboflow writes `../train/images` for `train/images`, so a place inside the set comes first."""
    inside = re.sub(r"^(\.\.[/\\])+", "", written.strip())
    for attempt in (inside, written):
        if found := next(filter(None, (disk.resolve(base, attempt) for base in bases)), None):
            return found
    found = disk.resolve_tail(bases, written)
    # `valid/images` must not shrink to the `images` of some other split.
    named = disk.split_of(disk.root, *re.split(r"[/\\]", written)[-2:])
    return found if found and disk.split_of(found) == named else None


def _settings(path: Path, disk: Disk) -> dict[str, Any]:
    """The file's keys, with every scalar as it is written: a class may be called `no` or `007`."""
    text = disk.text(path)
    if path.suffix.lower() == ".data":
        pairs = (line.partition("#")[0].partition("=") for line in text.split("\n"))
        return {key.strip(): value.strip() for key, _, value in pairs if key.strip() != "eval"}
    text = text.replace("\u00a0", " ").replace("\u3000", " ")
    parse_text(text, Origin(str(path), 1, 0))  # for its limits and its messages
    settings = yaml.load(text, yaml.BaseLoader)
    if not isinstance(settings, dict):
        raise UserError(f"{path}: is not a mapping with 'train', 'val' and 'names'.")
    return {key.lower(): value for key, value in settings.items()}


def _names(value: Any, path: Path, bases: list[Path], disk: Disk) -> list[str] | None:
    if not value:
        return None
    if isinstance(value, str):
        if file := disk.resolve_tail(bases, value):
            return read_class_list(file, disk)
        if path.suffix.lower() == ".data":
            return None  # Darknet paths seldom survive a move, so the list is looked for instead
        raise UserError(
            f"{path}: names is '{value}', which is neither a list nor a file. Write names: [a, b]."
        )
    if isinstance(value, dict):
        numbers = [str(number) for number in range(len(value))]
        if set(value) != set(numbers):
            raise UserError(f"{path}: names must be numbered 0 to {len(value) - 1}, with no gap.")
        value = [value[number] for number in numbers]
    names = [clean_name(name) for name in value]
    if not all(names):
        raise UserError(f"{path}: class {names.index('')} in names is not a piece of text. Give it a name.")
    return names


def write_yolo(image: Labelled) -> str:
    size, lines = np.array([image.source.width, image.source.height]), []
    for one in image.objects:
        low, high = one.boxes.reshape(2, 2) / size
        if rings := outline_of(one):
            values = (as_one_ring(rings) / size).reshape(-1)
        else:
            values = np.concatenate([(low + high) / 2, high - low])
        fields = [str(one.class_ids[0]), *(f"{value:.6f}" for value in values)]
        for x, y, score in () if one.keypoints is None else one.keypoints[0]:
            fields.append(
                f"{x / image.source.width:.6f} {y / image.source.height:.6f} 2" if score else "0 0 0"
            )
        lines.append(" ".join(fields) + "\n")
    return "".join(lines)


def write_description(
    path: Path, class_names: Sequence[str], layout: KeypointLayout | None, splits: Sequence[str] = ()
) -> None:
    """The `data.yaml` of a model-labelled set. Ultralytics refuses one that has no `val`."""
    settings: dict[str, Any] = {
        "labels": MODEL_LABELLED,
        "train": ".",
        "val": "images/train" if splits else ".",
        **{split: f"images/{split}" for split in splits},
        "names": list(class_names),
    }
    if layout:
        settings["kpt_shape"] = [len(layout.names), 3]
        settings["kpt_names"] = {number: list(layout.names) for number in range(len(class_names))}
        settings |= {"flip_idx": list(layout.flip_order)} if layout.flip_order else {}
    path.write_text(yaml.safe_dump(settings, allow_unicode=True), encoding="utf-8")
