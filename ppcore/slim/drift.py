"""How far a change to a model has moved its predictions. It needs no labels, and few samples."""

from collections.abc import Mapping

import numpy as np

from ppcore.ops.boxes import box_iou
from ppcore.structures import Array

_SLOTS = 50
_EPSILON = 1e-9


def drift(before: Mapping[str, Array], after: Mapping[str, Array]) -> float:
    """Compare two results of `decode` on one batch: 0 if they are equal, and about 1 if unrelated."""
    if before.keys() >= {"boxes", "scores"}:
        return _object_drift(before, after)
    return sum(_relative_error(before[name], after[name]) for name in before)


def _relative_error(before: Array, after: Array) -> float:
    error = np.square(before - after, dtype=float).sum() / (np.square(before, dtype=float).sum() + _EPSILON)
    return float(error) if np.isfinite(error) else 1.0


def _object_drift(before: Mapping[str, Array], after: Mapping[str, Array]) -> float:
    """No part depends on the predictions' order, which a top-k inside a model may change."""
    ranked = [np.sort(side["scores"], axis=1)[:, -_SLOTS:] for side in (before, after)]
    images = np.arange(len(before["scores"]))[:, None]
    rows, others = (side["scores"].max(axis=2).argsort(axis=1)[:, -_SLOTS:] for side in (before, after))
    boxes, candidates = before["boxes"][images, rows].astype(float), after["boxes"][images, others]
    overlaps = np.nan_to_num(box_iou(boxes[:, :, None], candidates[:, None].astype(float)))
    sureness = before["scores"][images, rows].max(axis=2).astype(float)
    misfit = np.average((1 - overlaps.max(axis=2)) ** 2, weights=sureness**2 + _EPSILON)
    moved = _relative_error(*ranked) + float(misfit)
    if "codes" in before:  # of masks, rotated boxes or keypoints
        partners = others[images, overlaps.argmax(axis=2)]
        codes = before["codes"][images, rows], after["codes"][images, partners]
        moved += _relative_error(*(each.reshape(*rows.shape, -1) * sureness[..., None] for each in codes))
    return moved + (_relative_error(before["maps"], after["maps"]) if "maps" in before else 0)
