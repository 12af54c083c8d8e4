"""COCO JSON: one file for many images."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ppcore.data.dataset import KeypointLayout
from ppcore.data.detection.annotations import (
    MODEL_LABELLED,
    Box,
    Entry,
    bounds,
    clean_name,
    parse_flag,
    parse_number,
    parse_size,
)
from ppcore.data.detection.class_list import PLACEHOLDERS
from ppcore.data.detection.disk import Disk, portable
from ppcore.data.detection.geometry import RunLengths, as_points, turned_corners
from ppcore.data.detection.json_file import parse_json
from ppcore.data.detection.keypoints import keypoint_layout, parse_keypoints
from ppcore.data.detection.naming import closeness, fold
from ppcore.data.detection.problems import Cause, is_too_many
from ppcore.data.detection.shape import Shape
from ppcore.errors import UserError

_VOTERS = 200


@dataclass
class CocoFile:
    path: Path
    entries: list[Entry]
    category_ids: dict[str, int]  # by name, in the file's order
    placeholders: set[str]  # categories that a tool added and no box uses


class _Annotation(NamedTuple):
    """An annotation cut down while the file is parsed, so that its numbers never pile up as Python's."""

    image_id: Any
    category_id: Any
    id: Any
    corners: tuple[float, float, float, float] | str  # or why there are none
    area: Any
    crowd: Any
    difficult: Any
    shape: Shape | None  # its keypoints are still a column of numbers


def read_coco(path: Path, disk: Disk) -> CocoFile:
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
    names = _categories(document["categories"], path, disk)
    entries = _images(document["images"], path, disk)
    layouts = _layouts(document["categories"], path, disk)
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
    return CocoFile(path, list(entries.values()), category_ids, set(category_ids) - real)


def find_images(coco: CocoFile, disk: Disk, split: str, folder: Path | None = None) -> None:
    """Point each entry at its image, under `folder` or else where most of the file's images are."""
    bases = [folder] if folder else _image_folders(coco, disk, split)
    origin = str(coco.path)
    for entry in coco.entries:
        entry.image = disk.locate(bases, entry.stated_name, origin, split)


def _image_folders(coco: CocoFile, disk: Disk, split: str) -> list[Path]:
    votes: Counter[Path] = Counter()
    for entry in coco.entries[:: len(coco.entries) // _VOTERS + 1]:
        written = [fold(part) for part in portable(entry.stated_name).split("/")[:-1] if part != "."]
        for file in disk.namesakes(entry.stated_name):
            base = file.parent
            for part in reversed(written):
                if fold(base.name) != part:
                    break
                base = base.parent
            votes[base] += 1
    if not votes:
        return [coco.path.parent]

    def rank(base: Path) -> tuple[object, ...]:
        is_plausible = 2 * votes[base] >= max(votes.values())
        named = disk.split_of(base)
        is_exact = sum(bool(disk.resolve(base, entry.stated_name)) for entry in coco.entries[:20]) > 0
        nearness = closeness(coco.path.with_suffix(""), base)
        return is_plausible, named == split, not named, is_exact, nearness, votes[base]

    best, *others = sorted(votes, key=rank, reverse=True)
    if others and rank(others[0]) == rank(best):
        raise UserError(f"{coco.path}: its images could be those in {best} or in {others[0]}. Move one away.")
    return [best]


def as_id(value: Any) -> int | str:
    """An id in one spelling: 7, 7.0 and "7" are the same."""
    if type(value) is int:
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    text = str(value).strip()
    return int(text) if text.isdecimal() and len(text) < 19 else text


def _compact(record: dict[str, Any]) -> Any:
    if "image_id" not in record or "file_name" in record:
        return record
    get, shape = record.get, _shape(record)
    attributes = record["attributes"] if isinstance(get("attributes"), dict) else {}
    try:
        corners: tuple[float, float, float, float] | str = _corners(record)
        # CVAT writes the box as it was before it was turned.
        if (degrees := parse_number(attributes.get("rotation") or 0)) % 360 and not get("segmentation"):
            turned = turned_corners(_corners(record), math.radians(degrees))
            shape = (shape or Shape())._replace(rings=(turned,), is_rotated_box=True)
            corners = bounds(turned.reshape(-1).tolist())
    except ValueError as error:
        corners = str(error)
    difficult = get("difficult", attributes.get("difficult"))
    return _Annotation(
        record["image_id"],
        get("category_id"),
        get("id"),
        corners,
        get("area"),
        get("iscrowd"),
        difficult,
        shape,
    )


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
        height, width = map(int, size if isinstance(size, list) else ())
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
        encoded = masks.frPyObjects(mask, *mask["size"]) if isinstance(mask["counts"], list) else mask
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
            crowd = record.crowd != 0 and parse_flag(record.crowd)
            if crowd is None:
                disk.problems.add(Cause.ODD_FLAG, f"{path}{where}: iscrowd is '{record.crowd}'")
            difficult = bool(record.difficult and parse_flag(record.difficult))
            area, shape = _area(record.area), _with_keypoints(record.shape, layouts, category)
            entry.boxes.append(
                Box(names[category], *record.corners, where, difficult, bool(crowd), area, shape)
            )
    if is_too_many(orphans, len(records)):
        disk.problems.add(Cause.TOO_MUCH_SKIPPED, f"{path}: {orphans} of {len(records)} boxes have no image")
    return used


def _area(stated: Any) -> float | None:
    try:
        return max(parse_number(stated), 0) or None
    except ValueError:
        return None  # the box's own area stands in
