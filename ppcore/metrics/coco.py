"""COCO's twelve numbers, through hotcoco, and its result files."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.data.dataset import LabelledImages
from ppcore.data.detection.formats.coco import as_id
from ppcore.data.detection.read.annotations import parse_number
from ppcore.data.files.json_file import parse_json
from ppcore.errors import UserError
from ppcore.files import read_text
from ppcore.structures import Array, Detections

COCO_KEYS = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl")
_MOST_SCORED = 100


def coco_scores(
    dataset: LabelledImages, found: Sequence[Detections]
) -> tuple[dict[str, float], dict[int, float]]:
    """The twelve numbers, and AP by class id. As in COCO's own tools, a size with no box scores -1."""
    from hotcoco import COCO, COCOeval

    images, numbers, found = dataset.images, image_numbers(dataset), list(map(scored_rows, found))
    truth = COCO.from_arrays(
        [
            {"id": int(n), "width": im.width, "height": im.height}
            for n, im in zip(numbers, images, strict=True)
        ],
        [{"id": index + 1, "name": name} for index, name in enumerate(dataset.class_names)],
        np.repeat(numbers, [len(image.boxes) for image in images]),
        np.concatenate([image.class_ids for image in images]) + 1,
        xywh(np.concatenate([image.boxes for image in images])),
        area=np.concatenate([image.areas for image in images]).astype(np.float64),
        iscrowd=np.concatenate([image.crowd for image in images]),
    )
    rows = np.column_stack(
        [
            np.repeat(numbers, [len(detections) for detections in found]),
            xywh(np.concatenate([detections.boxes for detections in found])),
            np.concatenate([detections.scores for detections in found]),
            np.concatenate([detections.class_ids for detections in found]) + 1,
        ]
    )
    evaluation = COCOeval(truth, truth.load_res(rows), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summary_lines()  # fills `stats` without printing
    precision = np.asarray((evaluation.eval or {})["precision"])[..., 0, -1]  # [IoU, recall, class]
    by_class = {index: float(ap) for index, ap in enumerate(precision.mean(axis=(0, 1))) if ap >= 0}
    return dict(zip(COCO_KEYS, map(float, evaluation.stats), strict=True)), by_class


def scored_rows(found: Detections) -> Detections:
    """COCO reads only each class's best in an image. hotcoco would compare the rest with every label."""
    if len(found) <= _MOST_SCORED:
        return found
    order = np.lexsort((-found.scores, found.class_ids))
    class_ids = found.class_ids[order]
    return found[np.sort(order[np.arange(len(order)) - np.searchsorted(class_ids, class_ids) < _MOST_SCORED])]


def image_numbers(dataset: LabelledImages) -> Array:
    """COCO breaks ties between scores by image id. Ranks keep that order, and suit ids that are text."""
    ids = [(isinstance(image.image_id, str), image.image_id) for image in dataset.images]
    return np.argsort(sorted(range(len(ids)), key=ids.__getitem__)) + 1


def xywh(boxes: Array) -> Array:
    """COCO's form of xyxy boxes [N, 4]. Rounding gives back the very widths that a file stated."""
    corners = boxes.astype(np.float64)
    return np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(9)


def coco_results(dataset: LabelledImages, found: Sequence[Detections]) -> list[dict[str, Any]]:
    """The rows of `bbox.json`."""
    pairs = zip(dataset.images, found, strict=True)
    return [row for image, boxes in pairs for row in result_rows(image.image_id, boxes, dataset.category_ids)]


def result_rows(image_id: int | str, found: Detections, category_ids: Sequence[int]) -> list[dict[str, Any]]:
    columns = found.class_ids.tolist(), xywh(found.boxes).tolist(), found.scores.tolist()
    return [
        {"image_id": image_id, "category_id": category_ids[class_id], "bbox": box, "score": score}
        for class_id, box, score in zip(*columns, strict=True)
    ]


def read_results(path: Path, dataset: LabelledImages) -> list[Detections]:
    """A COCO results file as one `Detections` for each image of the set."""
    rows = parse_json(read_text(path), path)
    if not isinstance(rows, list):
        raise UserError(f"{path}: is not a list of results, each with image_id, category_id, bbox and score.")
    class_of: dict[int | str, int] = {category: index for index, category in enumerate(dataset.category_ids)}
    image_ids = {image.image_id for image in dataset.images}
    by_image = defaultdict(list)
    for number, row in enumerate(rows, 1):
        try:
            x, y, width, height, score = map(parse_number, [*row["bbox"], row["score"]])
            image_id, category = as_id(row["image_id"]), as_id(row["category_id"])
        except (KeyError, TypeError, ValueError):
            raise UserError(
                f"{path}: result {number} needs image_id, category_id, score, and bbox as [x, y, w, h]."
            ) from None
        if image_id not in image_ids or category not in class_of:
            unknown = f"category_id {category}" if image_id in image_ids else f"image_id {image_id}"
            raise UserError(
                f"{path}: result {number} has {unknown}, which the evaluation split does not. "
                "Name the data that these results were made from."
            )
        by_image[image_id].append((x, y, x + width, y + height, score, class_of[category]))
    tables = (np.array(by_image[image.image_id], np.float64).reshape(-1, 6) for image in dataset.images)
    ordered = (table[np.argsort(-table[:, 4], kind="stable")] for table in tables)
    return [Detections(t[:, :4], t[:, 4], t[:, 5].astype(np.int64), dataset.class_names) for t in ordered]
