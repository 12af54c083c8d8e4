"""Writing COCO JSON."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

from ppcore.data.checking.checked import CheckedSet
from ppcore.data.dataset import KeypointLayout, LabelledImage
from ppcore.data.detection.formats.writing import outline_of, score_field
from ppcore.data.detection.shapes import shapes_of
from ppcore.data.files.survey import CHECKED_COPY
from ppcore.errors import UserError
from ppcore.files import absolute, read_bytes, write_atomically
from ppcore.ops.run_lengths import flat_points
from ppcore.outputs import replacing
from ppcore.structures import Array, Detections, Masks, as_json
from ppcore.structures.masks import Patch


def write_checked_coco(checked: CheckedSet, path: Path) -> None:
    """All splits, with every shape that they have. File names start from the set's folder."""
    is_inside = path.is_file() and absolute(path).is_relative_to(checked.root)
    if is_inside and path.stat().st_size and CHECKED_COPY.encode() not in read_bytes(path)[:200]:
        raise UserError(f"{path}: is one of the data set's own files. Choose another name for --to-coco.")
    first_splits: dict[Path, tuple[str, LabelledImage]] = {}
    for name, split in checked.splits.items():
        for image in split.images:
            first_splits.setdefault(image.path, (name, image))
    images = [image for _, image in first_splits.values()]
    extras = [{"split": name} for name, _ in first_splits.values()]
    first = next(iter(checked.splits.values()))
    categories = dict(zip(checked.class_names, first.category_ids, strict=True))
    with replacing(path.parent, [path.name]):
        write_coco(path, CHECKED_COPY, checked.root, images, categories, extras, first.keypoints)


def _objects(image: LabelledImage) -> Iterator[tuple[int, list[float]]]:
    return zip(image.class_ids.tolist(), image.boxes.tolist(), strict=True)


def _labelled_shapes(image: LabelledImage) -> list[dict[str, Any]]:
    """What each object's own file gave it, under COCO's keys."""
    rows: list[dict[str, Any]] = []
    for shape in shapes_of(image):
        row: dict[str, Any] = {}
        rows.append(row)
        if isinstance(shape.mask, Patch):
            row["segmentation"] = Masks((shape.mask,), (image.height, image.width)).tolist()[0]
        elif shape.rings:
            row["segmentation"] = list(map(flat_points, shape.rings))
        if shape.keypoints is not None:
            row["keypoints"] = [
                n for point in shape.keypoints for n in (*flat_points(point[:2]), int(point[2]))
            ]
    return rows


def _drawn_shapes(found: Detections) -> list[dict[str, Any]]:
    """With masks as polygons, since X-AnyLabeling and others import no run lengths."""
    rows = coco_shapes(found)
    for row, one in zip(rows, found, strict=True):
        if isinstance(row.get("segmentation"), dict):
            row["segmentation"] = list(map(flat_points, outline_of(one)))
    return rows


def _category(name: str, number: int, layout: KeypointLayout | None) -> dict[str, Any]:
    record: dict[str, Any] = {"id": number, "name": name}
    if layout:
        record |= {"keypoints": layout.names, "skeleton": [(a + 1, b + 1) for a, b in layout.skeleton]}
        optional = {"flip_idx": layout.flip_order, "sigmas": layout.sigmas}
        record |= {key: value for key, value in optional.items() if value}
    return record


def coco_shapes(found: Detections) -> list[dict[str, Any]]:
    """What each object has besides its box, under COCO's keys. A second outline keeps its own name."""
    rows: list[dict[str, Any]] = [{} for _ in range(len(found))]
    for name, column, (key, encode) in found.with_rules(_COCO_FIELDS, "writing"):
        for row, value in zip(rows, as_json(column), strict=True):
            row[name if key in row else key] = encode(value)
    return rows


def _flat(points: list[list[float]]) -> list[float]:
    return [number for point in points for number in point]


_COCO_FIELDS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "masks": ("segmentation", lambda encoded: encoded),
    "polygons": ("segmentation", lambda rings: list(map(_flat, rings))),
    "corners": ("segmentation", lambda corners: [_flat(corners)]),
    "keypoints": ("keypoints", lambda points: _flat([[x, y, 2 if seen else 0] for x, y, seen in points])),
    "track_ids": ("track_id", int),
}


def write_coco(
    path: Path,
    description: str,
    root: Path,
    images: Sequence[LabelledImage],
    categories: dict[str, int],
    extras: Sequence[dict[str, str]],
    layout: KeypointLayout | None,
    scores: Mapping[int | str, Array] | None = None,
) -> None:
    """Written a record at a time, so that memory does not grow with the set."""
    ids = [image.image_id for image in images]
    ids = ids if len(set(ids)) == len(ids) else list(range(len(ids)))
    category_ids, numbers = list(categories.values()), count(1)

    def image_records() -> Iterator[dict[str, Any]]:
        for image_id, image, extra in zip(ids, images, extras, strict=True):
            name = image.path.relative_to(root) if image.path.is_relative_to(root) else image.path
            yield {
                "id": image_id,
                "file_name": name.as_posix(),
                "width": image.width,
                "height": image.height,
                **extra,
            }

    def box_records() -> Iterator[dict[str, Any]]:
        for image_id, image in zip(ids, images, strict=True):
            shapes = _drawn_shapes(image.objects) if image.shapes else _labelled_shapes(image)
            if layout:  # COCO's tools expect both keys of every object
                for row in shapes:
                    points = row.setdefault("keypoints", [0, 0, 0] * len(layout.names))
                    row["num_keypoints"] = sum(map(bool, points[2::3]))
            own_scores = (scores or {}).get(image.image_id)
            for index, (class_id, (x1, y1, x2, y2)) in enumerate(_objects(image)):
                yield {
                    "id": next(numbers),
                    "image_id": image_id,
                    "category_id": category_ids[class_id],
                    "bbox": [round(value, 6) for value in (x1, y1, x2 - x1, y2 - y1)],
                    "area": round(float(image.areas[index]), 6),
                    "iscrowd": int(image.crowd[index]),
                    **({"difficult": 1} if image.difficult[index] else {}),
                    **(
                        {"attributes": image.attributes[index]}
                        if any(image.attributes[index : index + 1])
                        else {}
                    ),
                    **shapes[index],
                    **score_field(own_scores, index),
                }

    with write_atomically(path) as file:
        file.write(b'{"info": ' + json.dumps({"description": description}).encode())
        _write_list(file, "categories", (_category(*each, layout) for each in categories.items()))
        _write_list(file, "images", image_records())
        _write_list(file, "annotations", box_records())
        file.write(b"}\n")


def _write_list(file: BinaryIO, key: str, records: Iterable[dict[str, Any]]) -> None:
    file.write(f',\n"{key}": ['.encode())
    for place, record in enumerate(records):
        file.write((b",\n" if place else b"\n") + json.dumps(record).encode())
    file.write(b"]")
