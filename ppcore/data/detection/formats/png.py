"""A mask for each image, whose numbers or colours stand for objects or for classes. The background is 0."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
from PIL import Image

from ppcore.data.checking.problems import Cause
from ppcore.data.detection.read.annotations import UNNAMED_CLASS, Box, Entry
from ppcore.data.detection.shape import Shape
from ppcore.data.files.class_list import PLACEHOLDERS
from ppcore.data.files.class_names import clean_name
from ppcore.data.files.disk import Disk
from ppcore.data.files.mask_files import MaskFiles, by_photo_stem
from ppcore.data.files.naming import MASK_SUFFIX, closeness, fold
from ppcore.errors import UserError
from ppcore.media.image import MAX_PIXELS
from ppcore.ops.overlaps import overlapping
from ppcore.structures import Array
from ppcore.structures.masks import Patch

MAX_OBJECTS = 20_000
_VOID = 255  # Pascal VOC's borders between objects
_VOID_COLOUR = 0xE0E0C0
_WHITE = 255
_MOST_CLASSES = 31  # a soft edge has brighter greys than that
_LEAST_OVERLAP = 0.5
_MASKS_ASKED = 48
_LEAST_PIECE = 0.1  # of a value's largest; a smaller one is a stray stroke
_BACKGROUNDS = (*PLACEHOLDERS, "unlabeled", "unlabelled", "void")
_LEGENDS = ("labelmap.txt", "label_colors.txt", "_classes.csv", "classes.csv", "class_dict.csv")
_COLOUR = r"(?P<value>\d{1,3}([, \t]+\d{1,3}){2})"
_LEGEND_ROWS = (
    rf"(?P<name>[^#:,][^:,]*)[:,] *{_COLOUR}(:.*)?",
    rf"{_COLOUR}[, \t]+(?P<name>.+)",
    r"(?P<value>\d{1,5}), *(?P<name>.+)",
)


class MaskReader:
    """A set's masks, with the names that its legend or else its class list gives their values."""

    def __init__(self, masks: MaskFiles, listed: Sequence[str] | None) -> None:
        self.masks, self.disk = masks, masks.disk
        legend = _legend(self.disk)
        names = dict.fromkeys(listed or legend.values())
        self.names = [name for name in names if name and name.lower() not in _BACKGROUNDS]
        self._legend = dict(enumerate(self.names, 1)) | legend

    def read(self, path: Path) -> Entry:
        numbers, twin = _numbers(path, self.disk), _nearest(path, self.masks.classes)
        entry = Entry(path, stated_size=numbers.shape[::-1], is_picture=True)
        if not numbers.any():
            return entry
        has_classes = not self.masks.of_objects and (len(self.names) > 1 or self._values_are_classes)
        if (twin == path or (has_classes and not twin)) and not self._is_only_white(numbers):
            named = [
                (name, area)
                for value, patch in _patches(numbers, path)
                if (name := self._class_name(value, path))
                for _, area in _patches(_areas(patch.pixels()), path, patch.left, patch.top)
            ]
        else:
            named = list(self._objects(numbers, path, None if twin == path else twin))
        for number, (name, patch) in enumerate(named, 1):
            entry.boxes.append(Box(name, *patch.box, f": object {number}", shape=Shape(mask=patch)))
        return entry

    def _objects(self, numbers: Array, path: Path, twin: Path | None) -> Iterator[tuple[str, Patch]]:
        """Each has the class that most of its pixels have in the `twin`."""
        classes = _numbers(twin, self.disk) if twin else None
        if classes is not None and classes.shape != numbers.shape:
            raise UserError(f"{twin}: is not of the size of {path}")
        if classes is None and len(self.names) > 1:
            raise UserError(
                f"{path}: tells objects apart, but not which of the {len(self.names)} classes each is. "
                "Keep such masks in SegmentationObject, and masks of class numbers in SegmentationClass."
            )
        if _is_white(numbers) or (not self.masks.of_objects and self._has_one_value):
            self.disk.problems.add(Cause.BINARY_MASK, str(path))
            numbers = _areas(numbers > 0)
        for _, patch in _patches(numbers, path):
            name: str | None = self.names[0] if self.names else UNNAMED_CLASS
            if classes is not None and twin and len(self.names) != 1:
                left, top, right, bottom = patch.box
                values, counts = np.unique(
                    classes[top:bottom, left:right][patch.pixels()], return_counts=True
                )
                name = self._class_name(int(values[counts.argmax()]), twin)
            if name:
                yield name, patch

    def _is_only_white(self, numbers: Array) -> bool:
        """Among classes, white is one of them or a border. Where there is nothing else, it is objects."""
        return _is_white(numbers) and not self._named(_WHITE) and self._has_one_value

    @cached_property
    def _has_one_value(self) -> bool:
        """One mask does not settle it, as an image may have one object in two pieces."""
        values: set[int] = set()
        for file in self.masks.files:
            with suppress(UserError):  # it is named when its turn comes
                numbers = _numbers(file, self.disk)
                values.update(np.unique(numbers[numbers > 0]).tolist())
            if len(values) > 1:
                return False
        return True

    @cached_property
    def _values_are_classes(self) -> bool:
        """With no list to say so. An object lies in one place, and each mask numbers them from the first.

        A class turns up in several places of a mask, and often without those that come before it.
        """
        files, used, scattered = self.masks.files, list[set[int]](), 0
        for file in () if self.names else files[:: len(files) // _MASKS_ASKED + 1]:
            with suppress(UserError):  # it is named when its turn comes
                numbers = _numbers(file, self.disk)
                places = _places_by_value(numbers)
                used += [set(places)] * bool(places)
                scattered += sum(count > 1 for count in places.values())
        counts = Counter(value for values in used for value in values)
        if not 1 < len(counts) <= _MOST_CLASSES:
            return False
        order = sorted(counts, key=lambda value: (-counts[value], value))
        gapped = sum(values != set(order[: len(values)]) for values in used)
        recur = counts.total() >= 2 * len(counts)  # random colours have gaps too
        return scattered >= max(2, counts.total() / 4) or (recur and gapped >= max(2, len(used) / 5))

    def _named(self, value: int) -> str | None:
        """A grey is read as one number, and a legend has it as a colour."""
        return self._legend.get(value) or self._legend.get(value * 0x010101)

    def _class_name(self, value: int, path: Path) -> str | None:
        if name := self._named(value):
            return None if name.lower() in _BACKGROUNDS else name
        if value in (_VOID, _VOID_COLOUR):
            return None
        written = str(value) if value < 1 << 16 else f"#{value:06x}"
        if len(self.names) > 1:
            raise UserError(
                f"{path}: has the value {written}, which is none of the {len(self.names)} classes. Number "
                "them from 1, or give their colours in labelmap.txt. Masks that number each object belong "
                "in SegmentationObject."
            )
        return self.names[0] if self.names else written


def _legend(disk: Disk) -> dict[int, str]:
    """The names of values or colours, as CVAT, Roboflow and CamVid list them."""
    legend = {}
    for file in (file for file in disk.files if file.name.lower() in _LEGENDS):
        for line in disk.text(file).split("\n"):
            if row := next(filter(None, (re.fullmatch(form, line.strip()) for form in _LEGEND_ROWS)), None):
                channels = map(int, re.findall(r"\d+", row["value"]))
                legend[reduce(lambda high, low: high << 8 | low, channels)] = clean_name(row["name"])
    return legend


def attach_masks(masks: MaskFiles, entries: Sequence[Entry]) -> None:
    """Give the boxes of another format the masks that fill them, as Pascal VOC keeps its own."""
    photos = {entry.image for entry in entries}
    files = by_photo_stem([file for file in masks.of_objects if file not in photos])
    used = []
    for entry in entries if files else ():
        if not (entry.image and entry.boxes and (path := _nearest(entry.image, files))):
            continue
        try:
            numbers = _numbers(path, masks.disk)
            numbers = _areas(numbers > 0) if _is_white(numbers) else numbers
            patches = [patch for _, patch in _patches(numbers, path)]
        except UserError as error:
            masks.disk.problems.add(Cause.BROKEN_SHAPE, str(error))
            continue
        used.append(path)
        entry.boxes = _with_masks(entry.boxes, patches)
    masks.disk.leave_out(used)


def _with_masks(boxes: Sequence[Box], patches: Sequence[Patch]) -> list[Box]:
    """The pairs that overlap most are settled first."""
    extents = np.array([patch.box for patch in patches], np.float64).reshape(-1, 4)
    rows, columns, overlaps = overlapping(np.array([box[1:5] for box in boxes]), extents, _LEAST_OVERLAP)
    order, shapes, taken = np.lexsort((columns, rows, -overlaps)), dict[int, Shape](), set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in shapes and column not in taken:
            shapes[row] = Shape(mask=patches[column])
            taken.add(column)
    return [box._replace(shape=box.shape or shapes.get(row)) for row, box in enumerate(boxes)]


def _nearest(file: Path, index: dict[str, list[Path]]) -> Path | None:
    namesakes = index.get(fold(MASK_SUFFIX.sub("", file.stem)), [])
    return max(namesakes, key=lambda other: closeness(file.parent, other.parent), default=None)


def _numbers(path: Path, disk: Disk) -> Array:
    """[H, W] int. A mask in black and white has only 0 and 255, however it was smoothed or compressed."""
    try:
        with Image.open(io.BytesIO(disk.read(path))) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise ValueError(f"it has over {MAX_PIXELS:,} pixels")
            has_palette, is_lossy = picture.mode == "P", picture.format == "JPEG"
            numbers = np.array(picture.convert("RGB") if len(picture.getbands()) > 1 else picture)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        reason = re.sub(r" <_io.*", "", str(error))
        raise UserError(f"{path}: cannot be read as a mask ({reason})") from None
    if is_lossy:
        return (np.atleast_3d(numbers).max(axis=2) > 127) * np.uint8(_WHITE)
    if numbers.ndim == 3:
        is_grey = (numbers == numbers[..., :1]).all()
        numbers = numbers[..., 0] if is_grey else numbers @ np.array([1 << 16, 1 << 8, 1], np.int32)
    if numbers.dtype == bool:
        numbers = numbers * np.uint8(255)
    if has_palette and ((numbers > 0) & (numbers < _VOID)).any():
        return np.where(numbers == _VOID, 0, numbers)
    return (numbers > 127) * np.uint8(_WHITE) if _is_smoothed(numbers) else numbers


def _is_smoothed(numbers: Array) -> bool:
    """The greys of a soft edge rise towards the white. Those of objects or classes lie flat."""
    import cv2

    if numbers.dtype != np.uint8 or (top := numbers.max()) <= 127:
        return False
    is_grey = (numbers > 0) & (numbers < top)
    if not (is_grey & (numbers > _MOST_CLASSES)).any():  # thin objects of classes, in VOC's white borders
        return False
    rises = cv2.dilate(np.ascontiguousarray(numbers), np.ones((3, 3), np.uint8)) > numbers
    return bool(2 * np.count_nonzero(is_grey & rises) > np.count_nonzero(is_grey))


def _is_white(numbers: Array) -> bool:
    return bool(((numbers == 0) | (numbers == _WHITE)).all())


def _areas(pixels: Array) -> Array:
    """A number for each connected area."""
    import cv2

    return cv2.connectedComponents(pixels.astype(np.uint8))[1]


def _places_by_value(numbers: Array) -> dict[int, int]:
    """In how many places each value lies, with background between them. Another object may cut one in two."""
    inside = numbers > 0
    keys = numbers[inside].astype(np.int64) << 32 | _areas(inside)[inside]
    keys, sizes = np.unique(keys, return_counts=True)
    own = {int(value): sizes[keys >> 32 == value] for value in np.unique(keys >> 32)[: _MOST_CLASSES + 1]}
    return {value: int((each >= _LEAST_PIECE * each.max()).sum()) for value, each in own.items()}


def _patches(numbers: Array, path: Path, x: int = 0, y: int = 0) -> Iterator[tuple[int, Patch]]:
    """Each value's pixels, in an image where `numbers` starts at (x, y)."""
    places = np.flatnonzero(numbers)
    places = places[np.argsort(numbers.reshape(-1)[places], kind="stable")]
    values, starts = np.unique(numbers.reshape(-1)[places], return_index=True)
    if len(values) > MAX_OBJECTS:
        raise UserError(f"{path}: has {len(values):,} different values, and a mask at most {MAX_OBJECTS:,}")
    for value, own in zip(values.tolist(), np.split(places, starts[1:]), strict=False):
        rows, columns = np.divmod(own, numbers.shape[1])
        left, top = int(columns.min()), int(rows[0])
        yield (
            value,
            Patch.of(numbers[top : rows[-1] + 1, left : columns.max() + 1] == value, x + left, y + top),
        )
