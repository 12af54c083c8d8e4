"""H-mean, as ICDAR's competitions score text: the harmonic mean of precision and recall, at an IoU of 0.5."""

from typing import NamedTuple

import numpy as np

from ppcore.ops.boxes import box_areas, box_intersections
from ppcore.ops.rotated import hulls, shared_areas
from ppcore.structures import Array, Detections

LEAST_IOU = 0.5
_EXCUSED = 0.5  # the share of a prediction that must lie in a region to ignore


class Matches(NamedTuple):
    partners: Array  # for each true object, the row of its prediction or -1
    false_alarms: int


def match_objects(found: Detections, truth: Detections, is_ignored: Array) -> Matches:
    """One to one, the best score first, and by the classes' names. A true object may be any quadrilateral."""
    shared, areas, true_areas = overlaps(found, truth)
    ious = shared / np.maximum(areas[:, None] + true_areas - shared, 1e-9)
    ious *= (np.array(found.labels, str)[:, None] == np.array(truth.labels, str)) & ~is_ignored
    is_excused = shared[:, is_ignored].max(axis=1, initial=0) > _EXCUSED * areas
    partners, false_alarms = np.full(len(truth), -1), 0
    for row in np.argsort(-found.scores, kind="stable").tolist():
        free = ious[row] * (partners < 0)
        if free.max(initial=0) > LEAST_IOU:
            partners[free.argmax()] = row
        else:
            false_alarms += not is_excused[row]
    return Matches(partners, false_alarms)


def overlaps(found: Detections, truth: Detections) -> tuple[Array, Array, Array]:
    """The [M, N] areas that they share, and each side's own. Both must have corners for those to count."""
    if found.corners is None or truth.corners is None:
        return (
            box_intersections(found.boxes[:, None], truth.boxes),
            box_areas(found.boxes),
            box_areas(truth.boxes),
        )
    shared = box_intersections(hulls(found.corners)[:, None], hulls(truth.corners)).astype(np.float64)
    rows, columns = np.nonzero(shared)
    shared[rows, columns] = shared_areas(found.corners[rows], truth.corners[columns])
    return shared, _areas(found.corners), _areas(truth.corners)


def hmean_scores(right: int, predicted: int, true: int) -> dict[str, float]:
    return {
        "precision": right / max(predicted, 1),
        "recall": right / max(true, 1),
        "hmean": 2 * right / max(predicted + true, 1),
    }


def _areas(corners: Array) -> Array:
    (ax, ay), (bx, by) = (corners[:, 2] - corners[:, 0]).T, (corners[:, 3] - corners[:, 1]).T
    return np.abs(ax * by - ay * bx).astype(np.float64) / 2
