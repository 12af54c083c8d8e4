"""COCO JSON: one file for many images."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ppcore.data.checking.problems import Cause
from ppcore.data.dataset import KeypointLayout
from ppcore.data.detection.geometry import as_points
from ppcore.data.detection.keypoints import keypoint_layout, parse_keypoints
from ppcore.data.detection.read.annotations import Box, Entry, bounds, parse_flag, parse_number, parse_size
from ppcore.data.detection.read.object_flags import apply_flags, attributes_of, marks_of
from ppcore.data.detection.read.set_file import SetFile
from ppcore.data.detection.shape import Shape
from ppcore.data.files.class_list import PLACEHOLDERS
from ppcore.data.files.class_names import clean_name
from ppcore.data.files.disk import Disk
from ppcore.data.files.json_file import parse_json
from ppcore.data.files.naming import MODEL_LABELLED
from ppcore.errors import UserError, is_too_many
from ppcore.ops.run_lengths import RunLengths


class _Annotation(NamedTuple):
    """An annotation cut down while the file is parsed, so that its numbers never pile up as Python's."""

    image_id: Any
    category_id: Any
    id: Any
    corners: tuple[float, float, float, float] | str  # or why there are none
    area: Any
    marks: dict[str, Any] | None
    shape: Shape | None  # its keypoints are still a column of numbers
    attributes: dict[str, str] | None


def read_coco(path: Path, disk: Disk) -> SetFile:
    """Read the file. Its entries still have to be given their images."""
    document = parse_json(disk.text(path), path, _compact)
    if not isinstance(document, dict):
        raise UserError(
            f"{path}: is not a COCO annotation file, with 'images', 'annotations' and 'categories'"
        )
    document.setdefault("annotations", [])  # the files of test sets have none
    for key in ("images", "annotations", "categories"):
        if not isinstance(document.get(key), list):
            raise UserError(f"{path}: has no list of '{key}', as a COCO annotation file does")
    if isinstance(info := document.get("info"), dict) and MODEL_LABELLED in str(info.get("description")):
        disk.problems.add(Cause.MODEL_LABELLED, str(path))
    if any(isinstance(record, dict) and "segments_info" in record for record in document["annotations"][:1]):
        raise UserError(
            f"{path} is in COCO's panoptic format, which is not read; export it as COCO instances."
        )
    names = _categories(document["categories"], path, disk)
    entries = _images(document["images"], path, disk)
    layouts = _layouts(document["categories"], path, disk)
    _clear_false_crowds(document["annotations"], path, disk)
    used = _attach_boxes(document["annotations"], entries, names, layouts, path, disk)

    # Roboflow starts the list with the project itself, as the parent of the real classes.
    parents = {clean_name(category.get("supercategory")) for category in document["categories"]}
    first = document["categories"][0] if names else {}
    is_parent = first.get("supercategory") == "none" and clean_name(first["name"]) in parents
    spare = {key for key, name in names.items() if name in PLACEHOLDERS or (is_parent and key == 0)} - used
    category_ids = dict.fromkeys(names.values(), 0)
    for place, (number, name) in sorted(enumerate(names.items()), key=lambda item: item[1][0] in used):
        category_ids[name] = number if isinstance(number, int) else place  # of namesakes, a used one wins
    real = {name for key, name in names.items() if key not in spare}
    return SetFile(path, list(entries.values()), category_ids, set(category_ids) - real)


def as_id(value: Any) -> int | str:
    """An id in one spelling: 7, 7.0 and "7" are the same."""
    if type(value) is int:
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    text = str(value).strip()
    return int(text) if text.isdecimal() and len(text) < 19 else text


def _compact(record: dict[str, Any]) -> Any:
    if "image_id" not in record or "segments_info" in record or _is_image(record):
        return record
    try:
        corners: tuple[float, float, float, float] | str = _corners(record)
    except ValueError as error:
        corners = str(error)
    get = record.get
    own = marks_of(record)
    if isinstance(get("attributes"), dict) and isinstance(get("segmentation"), dict):
        own.pop("iscrowd", None)  # CVAT sets it on every brush mask, and keeps real flags in `attributes`
    marks = marks_of(get("attributes"), by_cvat=True) | own
    texts = attributes_of(record, "text", "transcription", "utf8_string")
    attributes = texts | attributes_of(get("attributes"))
    return _Annotation(
        record["image_id"],
        get("category_id"),
        get("id"),
        corners,
        get("area"),
        marks or None,
        _shape(record),
        attributes or None,
    )


def _is_image(record: dict[str, Any]) -> bool:
    """Some scripts give images an `image_id`, and some give annotations a `file_name`."""
    return "file_name" in record and "category_id" not in record


def _shape(record: dict[str, Any]) -> Shape | None:
    written, points = record.get("segmentation"), record.get("keypoints")
    if not written and not points:
        return None
    shape = Shape()
    try:
        if points:
            shape = Shape(keypoints=as_points(points, 1).astype(np.float32))
        if written and isinstance(written, dict):
            return shape._replace(mask=_run_lengths(written))
        if written:
            return shape._replace(rings=_rings(written))
    except ValueError as error:
        return shape._replace(fault=str(error))
    return shape


def _rings(written: Any) -> tuple[Any, ...]:
    """Scripts also write one ring with no list around it, flat or as pairs."""
    has_rings = isinstance(written, list) and all(isinstance(ring, list) for ring in written)
    is_one = not has_rings or all(len(ring) == 2 for ring in written)
    return tuple(as_points(ring).astype(np.float32) for ring in ([written] if is_one else written) if ring)


def _run_lengths(mask: dict[str, Any]) -> RunLengths:
    size, counts = mask.get("size"), mask.get("counts")
    try:
        height, width = (int(parse_number(side)) for side in (size if isinstance(size, list) else ()))
        runs = counts if isinstance(counts, str) else np.array(counts, np.int64).reshape(-1)
    except (TypeError, ValueError, OverflowError):
        raise ValueError("its segmentation is not a mask, with a 'size' and 'counts'") from None
    return RunLengths((height, width), runs)


def _layouts(categories: list[Any], path: Path, disk: Disk) -> dict[int | str, KeypointLayout]:
    layouts = {}
    for record in categories:
        if isinstance(names := record.get("keypoints"), list) and names:
            extras = record.get("flip_idx"), record.get("skeleton"), record.get("sigmas")
            try:
                layouts[as_id(record["id"])] = keypoint_layout(list(map(clean_name, names)), *extras, first=1)
            except ValueError as error:
                disk.problems.add(Cause.BROKEN_SHAPE, f"{path}: category '{record['name']}': {error}")
    return layouts


def _with_keypoints(
    shape: Shape | None, layouts: dict[int | str, KeypointLayout], key: int | str
) -> Shape | None:
    """A category that does not name its points has as many as its first object."""
    if not shape or shape.keypoints is None:
        return shape
    try:
        if key not in layouts:
            layouts[key] = keypoint_layout(len(shape.keypoints) // 3)
        points = parse_keypoints(shape.keypoints, len(layouts[key].names))
    except ValueError as error:
        return shape._replace(keypoints=None, fault=str(error))
    return shape._replace(keypoints=points, layout=layouts[key])


def _corners(record: dict[str, Any]) -> tuple[float, float, float, float]:
    box, shape = record.get("bbox"), record.get("segmentation")
    if box:
        if not isinstance(box, list) or len(box) != 4:
            raise ValueError(f"bbox is {str(box)[:60]}, not [x, y, width, height]")
        x, y, width, height = map(parse_number, box)
        if (width and height) or not shape:
            return x, y, x + width, y + height
    if isinstance(shape, list) and (outline := _flatten(shape)):
        return bounds(outline)
    if isinstance(shape, dict):
        return _mask_bounds(shape)
    return 0, 0, 0, 0


def _flatten(nested: list[Any]) -> list[float]:
    return [
        n for item in nested for n in (_flatten(item) if isinstance(item, list) else [parse_number(item)])
    ]


def _mask_bounds(mask: dict[str, Any]) -> tuple[float, float, float, float]:
    from hotcoco import mask as masks

    try:
        size, counts = _run_lengths(mask)
        encoded: Any = {"size": list(size), "counts": counts if isinstance(counts, str) else counts.tolist()}
        encoded = encoded if isinstance(counts, str) else masks.frPyObjects(encoded, *size)
        x, y, width, height = map(float, masks.toBbox(encoded))
    except (KeyError, TypeError, ValueError, OverflowError):
        raise ValueError("it has no bbox, and its segmentation is not a valid mask") from None
    return x, y, x + width, y + height


def _categories(records: list[Any], path: Path, disk: Disk) -> dict[int | str, str]:
    names: dict[int | str, str] = {}
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict) or record.get("id") is None or not clean_name(record.get("name")):
            raise UserError(f"{path}: category {number} needs an 'id' and a 'name'")
        key, name = as_id(record["id"]), clean_name(record["name"])
        if names.setdefault(key, name) != name:
            disk.problems.add(Cause.REPEATED_ID, f"{path}: category id {key} is '{names[key]}' and '{name}'")
    return names


def _images(records: list[Any], path: Path, disk: Disk) -> dict[int | str, Entry]:
    entries: dict[int | str, Entry] = {}
    for number, record in enumerate(records, 1):
        fields = record if isinstance(record, dict) else {}
        name = fields.get("file_name") or fields.get("filename") or fields.get("coco_url")
        if fields.get("id") is None or not isinstance(name, str):
            raise UserError(f"{path}: image {number} needs an 'id' and a 'file_name'")
        key, size = as_id(fields["id"]), parse_size(fields.get("width"), fields.get("height"))
        if key not in entries:
            entries[key] = Entry(path, stated_name=name, stated_size=size, image_id=key)
        elif entries[key].stated_name == name:
            disk.problems.add(Cause.REPEATED_IMAGE, f"{path}: {name} (id {key})")
        else:
            disk.problems.add(
                Cause.REPEATED_ID, f"{path}: image id {key} is {entries[key].stated_name} and {name}"
            )
    return entries


def _clear_false_crowds(records: list[Any], path: Path, disk: Disk) -> None:
    """COCO's manual ties `iscrowd` to run lengths, so scripts set it on every mask. Real crowds are few."""
    masks = [each for each in records if isinstance(each, _Annotation) and each.shape and each.shape.mask]
    flagged = [each.marks for each in masks if each.marks and parse_flag(each.marks.get("iscrowd"))]
    if len(flagged) == len(masks) > len(records) / 2:
        disk.problems.add(Cause.FALSE_CROWDS, str(path))
        for marks in flagged:
            del marks["iscrowd"]


def _attach_boxes(
    records: list[Any],
    entries: dict[int | str, Entry],
    names: dict[int | str, str],
    layouts: dict[int | str, KeypointLayout],
    path: Path,
    disk: Disk,
) -> set[int | str]:
    """Hand each annotation to its image, and return the category ids that are used."""
    used, orphans = set(), 0
    for place, record in enumerate(records):
        records[place] = None  # let go of each as its box is made
        if not isinstance(record, _Annotation):
            disk.problems.add(Cause.BAD_ANNOTATION, f"{path}: annotation {place + 1} has no 'image_id'")
            continue
        where = f": annotation {place + 1 if record.id is None else record.id}"
        entry, category = entries.get(as_id(record.image_id)), as_id(record.category_id)
        if entry is None:
            orphans += 1
            disk.problems.add(Cause.ORPHAN_BOX, f"{path}{where}: image_id {record.image_id}")
        elif category not in names:
            disk.problems.add(
                Cause.UNKNOWN_CLASS, f"{path}{where}: category_id {category} ({entry.stated_name})"
            )
        elif isinstance(record.corners, str):
            disk.problems.add(Cause.BAD_ANNOTATION, f"{path}{where}: {record.corners}")
        else:
            used.add(category)
            shape = _with_keypoints(record.shape, layouts, category)
            box = Box(
                names[category],
                *record.corners,
                where,
                area=_area(record.area),
                shape=shape,
                attributes=record.attributes,
            )
            try:
                entry.boxes += filter(None, [apply_flags(box, record.marks or {}, path, disk.problems)])
            except ValueError as error:
                disk.problems.add(Cause.BAD_ANNOTATION, f"{path}{where}: {error}")
    if is_too_many(orphans, len(records)):
        disk.problems.add(Cause.TOO_MUCH_SKIPPED, f"{path}: {orphans} of {len(records)} boxes have no image")
    return used


def _area(stated: Any) -> float | None:
    try:
        return max(parse_number(stated), 0) or None
    except ValueError:
        return None  # the box's own area stands in
