"""A PNG for each image, in which each object has its own number or colour, and the background is 0."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ppcore.data.checking.problems import Cause
from ppcore.data.detection.read.annotations import UNNAMED_CLASS, Box, Entry
from ppcore.data.detection.shape import Shape
from ppcore.data.files.class_list import PLACEHOLDERS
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
_LEAST_OVERLAP = 0.5


def read_masks(masks: MaskFiles, path: Path, names: Sequence[str] | None) -> Entry:
    """`names` are those of the numbers in the image's PNG of classes, if it has one."""
    numbers = _numbers(path, masks.disk)
    entry = Entry(path, stated_size=numbers.shape[::-1], is_picture=True)
    twin = _nearest(path, masks.classes)
    classes = _numbers(twin, masks.disk, splits_blobs=False) if twin else None
    if classes is not None and classes.shape != numbers.shape:
        raise UserError(f"{twin}: is not of the size of {path}")
    real = [name for name in names or () if name and name not in PLACEHOLDERS]
    if classes is None and len(real) > 1:
        raise UserError(
            f"{path}: its numbers tell objects apart, but not which of the {len(real)} classes each is. "
            "Keep such PNGs in SegmentationObject, and PNGs of class numbers in SegmentationClass."
        )
    for number, patch in _patches(numbers, path):
        name = real[0] if real else UNNAMED_CLASS
        if classes is not None and twin:
            left, top, right, bottom = patch.box
            values, counts = np.unique(classes[top:bottom, left:right][patch.pixels()], return_counts=True)
            name = _class_name(int(values[counts.argmax()]), real, twin)
        entry.boxes.append(Box(name, *patch.box, f": object {number}", shape=Shape(mask=patch)))
    return entry


def attach_masks(masks: MaskFiles, entries: Sequence[Entry]) -> None:
    """Give the boxes of another format the masks that fill them, as Pascal VOC keeps its own."""
    photos = {entry.image for entry in entries}
    files = by_photo_stem([file for file in masks.of_objects if file not in photos])
    used = []
    for entry in entries if files else ():
        if not (entry.image and entry.boxes and (path := _nearest(entry.image, files))):
            continue
        try:
            patches = [patch for _, patch in _patches(_numbers(path, masks.disk), path)]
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


def _class_name(number: int, names: Sequence[str], path: Path) -> str:
    if len(names) == 1 or not names:
        return names[0] if names else str(number)
    if not 0 < number <= len(names):
        raise UserError(f"{path}: an object is of class {number}, and the classes are 1 to {len(names)}")
    return names[number - 1]


def _numbers(path: Path, disk: Disk, splits_blobs: bool = True) -> Array:
    """[H, W] int. In a mask of black and white, each connected area is an object."""
    import cv2

    try:
        with Image.open(io.BytesIO(disk.read(path))) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise ValueError(f"it has over {MAX_PIXELS:,} pixels")
            has_palette = picture.mode == "P"
            numbers = np.array(picture.convert("RGB") if len(picture.getbands()) > 1 else picture)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        reason = re.sub(r" <_io.*", "", str(error))
        raise UserError(f"{path}: cannot be read as a mask ({reason})") from None
    if numbers.ndim == 3:
        is_grey = (numbers == numbers[..., :1]).all()
        numbers = numbers[..., 0] if is_grey else numbers @ np.array([1 << 16, 1 << 8, 1], np.int32)
    if numbers.dtype == bool:
        numbers = numbers * np.uint8(255)
    if has_palette and ((numbers > 0) & (numbers < _VOID)).any():
        return np.where(numbers == _VOID, 0, numbers)
    if splits_blobs and numbers.dtype == np.uint8 and _is_black_and_white(numbers):
        disk.problems.add(Cause.BINARY_MASK, str(path))
        return cv2.connectedComponents((numbers > 127).view(np.uint8))[1]
    return numbers


def _is_black_and_white(numbers: Array) -> bool:
    """Smoothing leaves many greys along the edges, where another object would be one grey over an area."""
    counts = np.bincount(numbers.reshape(-1), minlength=256)
    greys = counts[1:255]
    is_smoothed = np.count_nonzero(greys) > 8 and greys.sum() < counts[255]
    return bool(counts[255] and (not greys.any() or is_smoothed))


def _patches(numbers: Array, path: Path) -> Iterator[tuple[int, Patch]]:
    places = np.flatnonzero(numbers)
    places = places[np.argsort(numbers.reshape(-1)[places], kind="stable")]
    values, starts = np.unique(numbers.reshape(-1)[places], return_index=True)
    if len(values) > MAX_OBJECTS:
        raise UserError(f"{path}: has {len(values):,} different values, and a mask at most {MAX_OBJECTS:,}")
    for value, own in zip(values.tolist(), np.split(places, starts[1:]), strict=False):
        rows, columns = np.divmod(own, numbers.shape[1])
        left, top = int(columns.min()), int(rows[0])
        yield value, Patch.of(numbers[top : rows[-1] + 1, left : columns.max() + 1] == value, left, top)
