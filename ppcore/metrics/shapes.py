"""COCO's scores of masks, rotated boxes and keypoints, through hotcoco, and their result files."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppcore.data.dataset import KeypointLayout, LabelledImage, LabelledImages, ShapeKind
from ppcore.data.detection.shapes import coco_segmentations
from ppcore.metrics.coco import COCO_KEYS, image_numbers, scored_rows, xywh
from ppcore.ops.rotated import rectangles_of
from ppcore.structures import Array, Detections

CocoRecords = list[dict[str, Any]]

DEFAULT_SIGMA = 0.1
"""For keypoints whose set gives none: as lenient as COCO is with hips."""

_KEYPOINT_KEYS = ("AP", "AP50", "AP75", "APm", "APl", "AR", "AR50", "AR75", "ARm", "ARl")
_PERSON_POINTS = 17  # hotcoco has COCO's sigmas for these


class Scoring(NamedTuple):
    """How one shape is scored."""

    name: str  # starts its scores' names, and names its result file
    iou_type: str
    keys: Sequence[str]
    of_labels: Callable[[LabelledImage], CocoRecords]
    of_predictions: Callable[[Detections], CocoRecords]


def _true_masks(image: LabelledImage) -> CocoRecords:
    return [{"segmentation": each} for each in coco_segmentations(image)]


def _masks(found: Detections) -> CocoRecords:
    return [{"segmentation": each} for each in found.columns["masks"].tolist()]


def _rectangles(found: Detections) -> CocoRecords:
    pairs = zip(xywh(found.boxes).tolist(), rectangles_of(found.columns["corners"]).tolist(), strict=True)
    return [{"bbox": box, "obb": rectangle} for box, rectangle in pairs]


def _keypoints(found: Detections) -> CocoRecords:
    return [{"keypoints": points.ravel().tolist()} for points in found.columns["keypoints"]]


def _true_keypoints(image: LabelledImage) -> CocoRecords:
    counts: Array = np.count_nonzero(image.objects.columns["keypoints"][..., 2], axis=1)
    return [
        row | {"num_keypoints": n} for row, n in zip(_keypoints(image.objects), counts.tolist(), strict=True)
    ]


SCORINGS: dict[ShapeKind, Scoring] = {
    "mask": Scoring("mask", "segm", COCO_KEYS, _true_masks, _masks),
    "rotated": Scoring("obb", "obb", COCO_KEYS, lambda image: _rectangles(image.objects), _rectangles),
    "keypoints": Scoring("keypoint", "keypoints", _KEYPOINT_KEYS, _true_keypoints, _keypoints),
}


def shape_scores(dataset: LabelledImages, found: Sequence[Detections], shape: ShapeKind) -> dict[str, float]:
    """Such as `mask_AP` and `mask_AP50`, and `mask_AP/<name>` for each class that has objects."""
    from hotcoco import COCO, COCOeval

    scoring, numbers = SCORINGS[shape], image_numbers(dataset).tolist()
    categories = range(1, len(dataset.class_names) + 1)
    truth, found = COCO(_as_coco(dataset, numbers, scoring)), list(map(scored_rows, found))
    evaluation = COCOeval(truth, truth.load_res(_rows(found, numbers, categories, scoring)), scoring.iou_type)
    if dataset.keypoints and (sigmas := _sigmas(dataset.keypoints)) and shape == "keypoints":
        settings = evaluation.params
        settings.kpt_oks_sigmas = sigmas
        evaluation.params = settings
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summary_lines()  # fills `stats` without printing
    scores = dict(zip(scoring.keys, map(float, evaluation.stats), strict=True))
    by_class = np.asarray((evaluation.eval or {})["precision"])[..., 0, -1].mean(axis=(0, 1)).tolist()
    scores |= {f"AP/{name}": ap for name, ap in zip(dataset.class_names, by_class, strict=True) if ap >= 0}
    return {f"{scoring.name}_{key}": value for key, value in scores.items()}


def shape_results(dataset: LabelledImages, found: Sequence[Detections], shape: ShapeKind) -> CocoRecords:
    """The rows of `mask.json`, `obb.json` or `keypoint.json`."""
    return _rows(found, [image.image_id for image in dataset.images], dataset.category_ids, SCORINGS[shape])


def _rows(
    found: Sequence[Detections], image_ids: Sequence[int | str], category_ids: Sequence[int], scoring: Scoring
) -> CocoRecords:
    return [
        {"image_id": image_id, "category_id": category_ids[class_id], **shape, "score": score}
        for image_id, objects in zip(image_ids, found, strict=True)
        for class_id, score, shape in zip(
            objects.class_ids.tolist(), objects.scores.tolist(), scoring.of_predictions(objects), strict=True
        )
    ]


def _as_coco(dataset: LabelledImages, numbers: Sequence[int], scoring: Scoring) -> dict[str, CocoRecords]:
    images: CocoRecords = []
    objects: CocoRecords = []
    for number, image in zip(numbers, dataset.images, strict=True):
        images.append({"id": number, "width": image.width, "height": image.height})
        columns = (each.tolist() for each in (image.class_ids, xywh(image.boxes), image.areas, image.crowd))
        for class_id, box, area, is_crowd, shape in zip(*columns, scoring.of_labels(image), strict=True):
            ids = {"id": len(objects) + 1, "image_id": number, "category_id": class_id + 1}
            objects.append(ids | {"bbox": box, "area": area, "iscrowd": int(is_crowd)} | shape)
    categories = [{"id": number, "name": name} for number, name in enumerate(dataset.class_names, 1)]
    return {"images": images, "annotations": objects, "categories": categories}


def _sigmas(layout: KeypointLayout) -> list[float]:
    """Empty for a person as COCO labels one."""
    if layout.sigmas or len(layout.names) == _PERSON_POINTS:
        return list(layout.sigmas)
    return [DEFAULT_SIGMA] * len(layout.names)
