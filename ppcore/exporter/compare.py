"""Whether two engines gave the same answer, allowing for rounding and nothing else."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any

import numpy as np

from ppcore.processors.anomaly import Anomaly
from ppcore.runtime.records import as_record
from ppcore.structures import Array, Detections, Masks, Polygons

TOLERANCE = 1e-3  # of a value's own size plus its tensor's typical size, taken as at least 1
BOX_TOLERANCE = 0.5  # pixels
SCORE_TOLERANCE = 2e-3
MASK_TOLERANCE = 0.01  # of the pixels that either mask covers; one pixel may always differ

# A threshold inside a graph, such as YOLO's on objectness, tips a few values either way.
_SHARE_COMPARED = 0.998
# NMS does the same to a few boxes of a crowd.
_SHARE_MATCHED = 0.95
_CLEAR_GAP = 2e-4  # between two scores, for a threshold that rounding will not cross
_MOST_ROWS_TO_REORDER = 2000


class Mismatch(Exception):
    """Two answers differ. The message says where and by how much."""


@dataclass
class Findings:
    """What the comparisons of one format have shown so far."""

    error: float = 0.0
    boxes: int = 0
    matched: int = 0
    cases: set[str] = field(default_factory=set)

    def add(self, other: "Findings") -> None:
        self.error = max(self.error, other.error)
        self.boxes += other.boxes
        self.matched += other.matched
        self.cases |= other.cases

    def __str__(self) -> str:
        parts = [f"relative error {self.error:.0e}"] if self.error or not self.cases else []
        if self.cases:
            cases = ", ".join(case for case in ("none", "one", "many") if case in self.cases)
            parts.append(f"{self.matched} of {self.boxes} boxes the same (detections: {cases})")
        return "; ".join(parts)


def compare_outputs(expected: Mapping[str, Array], actual: Mapping[str, Array]) -> Findings:
    """Compare a network's raw outputs."""
    _require_same_shapes(expected, actual)
    errors = {name: _error(wanted, actual[name]) for name, wanted in expected.items()}
    if max(errors.values()) > TOLERANCE and (reordered := _in_order_of(expected, actual)):
        errors = {name: _error(wanted, reordered[name]) for name, wanted in expected.items()}
    for name, error in errors.items():
        if error > TOLERANCE:
            raise Mismatch(f"{name} has a relative error of {error:.1e}, and {TOLERANCE:.0e} is allowed")
    return Findings(max(errors.values()))


def compare_roughly(expected: Mapping[str, Array], actual: Mapping[str, Array], tolerance: float) -> Findings:
    """Compare raw outputs that are rounded in two ways. `tolerance` is a share of each tensor's norm."""

    def errors(given: Mapping[str, Array]) -> dict[str, float]:
        return {
            name: float(np.linalg.norm(wanted - given[name]) / (np.linalg.norm(wanted) + 1e-9))
            for name, wanted in expected.items()
        }

    _require_same_shapes(expected, actual)
    found = errors(actual)
    if max(found.values()) > tolerance and (reordered := _in_order_of(expected, actual)):
        found = errors(reordered)
    for name, error in found.items():
        if not error <= tolerance:
            raise Mismatch(f"{name} is off by {error:.1%} of its norm, and {tolerance:.0%} is allowed")
    return Findings(max(found.values()))


def _require_same_shapes(expected: Mapping[str, Array], actual: Mapping[str, Array]) -> None:
    for name, wanted in expected.items():
        if actual[name].shape != wanted.shape:
            raise Mismatch(f"{name} has the shape {list(actual[name].shape)}, not {list(wanted.shape)}")


def _error(expected: Array, actual: Array) -> float:
    expected, actual = expected.astype(np.float64), actual.astype(np.float64)
    if not expected.size:
        return 0.0
    if np.isnan(actual).any():
        return np.inf
    sizes = np.abs(np.nan_to_num(expected, posinf=0, neginf=0))
    with np.errstate(invalid="ignore"):
        errors = np.where(expected == actual, 0, np.abs(expected - actual)) / (sizes + max(sizes.mean(), 1))
    return float(np.quantile(errors, _SHARE_COMPARED, method="higher"))


def _in_order_of(expected: Mapping[str, Array], actual: Mapping[str, Array]) -> dict[str, Array] | None:
    """Sort [B, N, ...] outputs to face their nearest rows, as a top-k in a graph orders near ties freely."""
    leading = {array.shape[:2] if array.ndim > 2 else () for array in expected.values()}
    if len(leading) > 1 or not (shape := leading.pop()) or shape[1] > _MOST_ROWS_TO_REORDER:
        return None

    def rows(outputs: Mapping[str, Array]) -> Array:
        scaled = [outputs[name] / (np.abs(array).mean() + 1e-9) for name, array in expected.items()]
        return np.concatenate([array.reshape(*shape, -1) for array in scaled], axis=2, dtype=np.float64)

    wanted, given = rows(expected), rows(actual)
    distances = np.square(given).sum(axis=2)[:, None] - 2 * wanted @ given.transpose(0, 2, 1)
    images, nearest = np.arange(shape[0])[:, None], distances.argmin(axis=2)
    return {name: array[images, nearest] for name, array in actual.items()}


@singledispatch
def compare_predictions(expected: Any, actual: Any) -> Findings:
    """Compare two whole predictions for one input."""
    record, given = as_record(expected), as_record(actual)
    _require_same_fields(record, given)
    for name, wanted in record.items():
        is_numbers = wanted.dtype.kind == "f" and wanted.shape == given[name].shape
        if _error(wanted, given[name]) > TOLERANCE if is_numbers else not np.array_equal(wanted, given[name]):
            raise Mismatch(f"it predicts {name} as {given[name]}, not {wanted}")
    return Findings()


@compare_predictions.register
def _(expected: Detections, actual: Detections) -> Findings:
    for name in ("class_names", "flip_order"):
        if (given := list(getattr(actual, name))) != (wanted := list(getattr(expected, name))):
            raise Mismatch(f"it gives the {name} {given}, not {wanted}")
    findings = Findings()
    for case, threshold in thresholds_for(expected).items():
        findings.add(compare_detections(expected.above(threshold), actual.above(threshold), case))
    return findings


@compare_predictions.register
def _(expected: Anomaly, actual: Anomaly) -> Findings:
    """The verdict and the regions follow from these, and rounding may tip them at the very threshold."""
    for name in ("size", "threshold", "score", "patch_scores"):
        wanted, given = np.asarray(getattr(expected, name)), np.asarray(getattr(actual, name))
        if wanted.shape != given.shape or not np.abs(wanted - given).max() <= SCORE_TOLERANCE:
            raise Mismatch(f"it predicts {name} as {given}, not {wanted}")
    return Findings()


def thresholds_for(found: Detections) -> dict[str, float]:
    """Thresholds that leave none, one and many of these boxes, where the scores have clear gaps for them."""
    scores = found.scores.astype(float)
    if len(found) < 2:
        return {"none": scores[0] + 2 * SCORE_TOLERANCE, "one": 0.0} if len(found) else {"none": 0.0}
    thresholds = {"none": scores[0] + 2 * SCORE_TOLERANCE}
    # None goes below the last box, which may have had a close rival for the last place.
    for last in np.flatnonzero(-np.diff(scores) > _CLEAR_GAP):
        thresholds["many" if last else "one"] = scores[last : last + 2].mean()
    return {case: float(threshold) for case, threshold in thresholds.items()}


def compare_detections(
    expected: Detections, actual: Detections, case: str, share: float = _SHARE_MATCHED
) -> Findings:
    """At least `share` of the boxes on each side must have a partner of their class, score and place.

    NMS cannot explain a difference between partners, so in every other field all of them must agree.
    """
    _require_same_fields(expected.columns | expected.data, actual.columns | actual.data)
    partners = (
        (expected.class_ids[:, None] == actual.class_ids)
        & (np.abs(expected.scores[:, None] - actual.scores) <= SCORE_TOLERANCE)
        & _is_near(expected.boxes[:, None], actual.boxes).all(axis=2)
    )
    for name, wanted, is_same in expected.with_rules(_RULES, "comparing"):
        for row in np.flatnonzero(partners.any(axis=1)):
            given = (actual.columns[name][[other]] for other in np.flatnonzero(partners[row]))
            if not any(is_same(wanted[[row]], each) for each in given):
                raise Mismatch(f"it gives other {name} for the box {expected.boxes[row].round().tolist()}")
    total = max(len(expected), len(actual))
    matched = int(min(partners.any(axis=0).sum(), partners.any(axis=1).sum()))
    if matched < share * total:
        raise Mismatch(
            f"it finds {len(actual)} boxes and the model {len(expected)}, of which {matched} agree"
        )
    return Findings(boxes=total, matched=matched, cases={case})


def _require_same_fields(expected: Mapping[str, Any], actual: Mapping[str, Any]) -> None:
    if expected.keys() != actual.keys():
        raise Mismatch(f"it predicts {', '.join(actual)}, and the model {', '.join(expected)}")


def _is_near(expected: Array, actual: Array) -> Array:
    return np.abs(expected - actual) <= BOX_TOLERANCE + TOLERANCE * np.abs(expected)


def _same_points(expected: Array, actual: Array) -> bool:
    return expected.shape == actual.shape and bool(_is_near(expected, actual).all())


def _same_keypoints(expected: Array, actual: Array) -> bool:
    is_placed = _same_points(expected[..., :2], actual[..., :2])
    return is_placed and bool((np.abs(expected[..., 2] - actual[..., 2]) <= SCORE_TOLERANCE).all())


def _same_polygons(expected: Polygons, actual: Polygons) -> bool:
    (wanted,), (given,) = expected, actual
    return len(wanted) == len(given) and all(map(_same_points, wanted, given))


def _same_masks(expected: Masks, actual: Masks) -> bool:
    (wanted,), (given,) = expected, actual
    pixels = wanted.pixels()
    shared = np.count_nonzero(pixels & given.within(*wanted.box))
    either = np.count_nonzero(pixels) + np.count_nonzero(given.pixels()) - shared
    return expected.size == actual.size and bool(either - shared <= max(MASK_TOLERANCE * either, 1))


_RULES: dict[str, Callable[[Any, Any], bool]] = {
    "masks": _same_masks,
    "polygons": _same_polygons,
    "corners": _same_points,
    "keypoints": _same_keypoints,
    "track_ids": np.array_equal,
}
"""Whether one row of a field is the same on both sides."""
