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
        return _box_drift(before, after)
    return sum(_relative_error(before[name], after[name]) for name in before)


def _relative_error(before: Array, after: Array) -> float:
    error = np.square(before - after, dtype=float).sum() / (np.square(before, dtype=float).sum() + _EPSILON)
    return float(error) if np.isfinite(error) else 1.0


def _box_drift(before: Mapping[str, Array], after: Mapping[str, Array]) -> float:
    """Neither part depends on the predictions' order, which a top-k inside a model may change."""
    ranked = [np.sort(side["scores"], axis=1)[:, -_SLOTS:] for side in (before, after)]
    (sureness, boxes), (_, others) = _surest(before), _surest(after)
    misfit = 1 - np.nan_to_num(box_iou(boxes[:, :, None], others[:, None])).max(axis=2)
    return _relative_error(*ranked) + float(np.average(misfit**2, weights=sureness**2 + _EPSILON))


def _surest(decoded: Mapping[str, Array]) -> tuple[Array, Array]:
    sureness = decoded["scores"].max(axis=2)
    images, rows = np.arange(len(sureness))[:, None], sureness.argsort(axis=1)[:, -_SLOTS:]
    return sureness[images, rows].astype(float), decoded["boxes"][images, rows].astype(float)
