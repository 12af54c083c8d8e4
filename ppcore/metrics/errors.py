"""Why a score is what it is: the kinds of error, what each costs, and what is mistaken for what."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.metrics.voc import MATCH_IOU, MapType, match_image, rank, rank_detections, wanted_counts
from ppcore.ops.overlaps import overlapping
from ppcore.structures import Array, Detections

NEAR_IOU = 0.1
NEAR_ZERO = 0.05
ERROR_KINDS = {
    "wrong class": "on an object, but with another class",
    "poor box": "of the right class, but overlapping its object by only 0.1 to 0.5",
    "duplicate": "on an object that a better detection already found",
    "background": "where no such object is labelled",
    "missed": "objects with no detection near them at the threshold",
}
HIT, EXCUSED = "hit", "excused"

_Columns = tuple[Array, Array, Array]  # scores, class ids, and which are hits


@dataclass(frozen=True)
class Verdicts:
    """What became of the detections and the labelled boxes of one image."""

    kinds: Array  # [D] str: HIT, EXCUSED or one of ERROR_KINDS
    targets: Array  # [D] int: the box that each hit or was aimed at, or -1
    is_found: Array  # [N] bool
    is_missed: Array  # [N] bool: neither found nor aimed at

    def count(self, kind: str) -> int:
        return int(self.is_missed.sum() if kind == "missed" else (self.kinds == kind).sum())


def judge(image: LabelledImage, found: Detections) -> Verdicts:
    targets, counts = match_image(image, found)
    kinds = np.where(targets >= 0, HIT, np.where(counts, "background", EXCUSED)).astype("U11")
    is_found = np.isin(np.arange(len(image.boxes)), targets)
    wrong = np.flatnonzero(kinds == "background")
    near = overlapping(found.boxes[wrong], image.boxes, NEAR_IOU)
    near = near._replace(first=wrong[near.first]).where(~image.crowd[near.second])
    is_same, is_on = found.class_ids[near.first] == image.class_ids[near.second], near.values > MATCH_IOU
    for kind, fits in (("duplicate", is_same & is_on), ("wrong class", is_on), ("poor box", is_same)):
        nearest = near.where(fits).best(len(found))
        chosen = (kinds == "background") & (nearest >= 0)
        kinds[chosen], targets[chosen] = kind, nearest[chosen]
    is_aimed_at = np.isin(np.arange(len(image.boxes)), targets)
    return Verdicts(kinds, targets, is_found, ~(is_aimed_at | image.difficult | image.crowd))


def error_costs(
    dataset: LabelledImages, found: Sequence[Detections], map_type: MapType, threshold: float = 0
) -> dict[str, float]:
    """How far mAP would rise with each kind of error mended alone, in the manner of TIDE.

    Detectors cover nearly everything with faint boxes, so only those from `threshold` up avert a miss.
    """
    judged = [(image, d, judge(image, d)) for image, d in zip(dataset.images, found, strict=True)]
    wanted = wanted_counts(dataset)
    classes = np.flatnonzero(wanted).tolist()

    def score(parts: Iterable[_Columns], wanted: Array) -> float:
        scores, class_ids, is_hit = map(np.concatenate, zip(*parts, strict=True))
        by_class = rank(scores, class_ids, is_hit, wanted).average_precisions(map_type)
        return float(np.mean([by_class.get(i, 1) for i in classes] or [0]))  # nothing left to find is perfect

    mended = {
        kind: score((_mend(*one, kind) for one in judged), wanted) for kind in ERROR_KINDS if kind != "missed"
    }
    missed = [judge(image, detections.above(threshold)).is_missed for image, detections, _ in judged]
    lost = np.concatenate([image.class_ids[mask] for image, mask in zip(dataset.images, missed, strict=True)])
    rest = (_without(mask, d, verdicts) for (_, d, verdicts), mask in zip(judged, missed, strict=True))
    mended["missed"] = score(rest, wanted - np.bincount(lost, minlength=len(wanted)))
    actual = rank_detections(dataset, found).mean_average_precision(map_type)
    return {kind: max(0.0, value - actual) for kind, value in mended.items()}


def _mend(image: LabelledImage, found: Detections, verdicts: Verdicts, kind: str) -> _Columns:
    """Turn the best error of this kind on each unfound box into a hit, and drop the others."""
    class_ids, is_hit = found.class_ids.copy(), verdicts.kinds == HIT
    is_kept = (verdicts.kinds != kind) & (verdicts.kinds != EXCUSED)
    is_settled = verdicts.is_found | image.difficult
    aimed = np.flatnonzero((verdicts.kinds == kind) & (verdicts.targets >= 0))
    for index in aimed[np.argsort(-found.scores[aimed], kind="stable")]:
        target = verdicts.targets[index]
        if not is_settled[target]:
            is_settled[target] = is_kept[index] = is_hit[index] = True
            class_ids[index] = image.class_ids[target]
    return found.scores[is_kept], class_ids[is_kept], is_hit[is_kept]


def _without(is_dropped: Array, found: Detections, verdicts: Verdicts) -> _Columns:
    """The detections, less the hits on some of the boxes."""
    is_hit = verdicts.kinds == HIT
    is_kept = (verdicts.kinds != EXCUSED) & ~(is_hit & np.isin(verdicts.targets, np.flatnonzero(is_dropped)))
    return found.scores[is_kept], found.class_ids[is_kept], is_hit[is_kept]


def confusion_matrix(dataset: LabelledImages, found: Sequence[Detections]) -> Array:
    """Counts [C + 1, C + 1], labelled class by predicted class. The last row and column are "nothing"."""
    nothing = len(dataset.class_names)
    matrix = np.zeros((nothing + 1, nothing + 1), np.int64)
    for image, detections in zip(dataset.images, found, strict=True):
        verdicts = judge(image, detections)
        is_taken = verdicts.is_found | image.difficult | image.crowd
        for kind, target, predicted in zip(
            verdicts.kinds, verdicts.targets, detections.class_ids, strict=True
        ):
            if kind == HIT or (kind == "wrong class" and not is_taken[target]):
                is_taken[target] = True
                matrix[image.class_ids[target], predicted] += 1
            elif kind != EXCUSED:
                matrix[nothing, predicted] += 1
        np.add.at(matrix[:, nothing], image.class_ids[~is_taken], 1)
    return matrix


def explain_low_score(dataset: LabelledImages, found: Sequence[Detections], map_type: MapType) -> str:
    """The likely cause of a score near zero, and what to try."""
    if not wanted_counts(dataset).any():
        return "The evaluation split has no boxes to find. Check its labels with `ppcore check`."
    untrained = (
        "Train for longer, start from pretrained weights, and see that the warm-up does not fill the run."
    )
    if not any(map(len, found)):
        return f"The model finds no boxes at all, so it has learnt little yet. {untrained}"
    costs = error_costs(dataset, found, map_type)
    if costs["wrong class"] > max(0.2, costs["poor box"] / 2):
        confused = confusion_matrix(dataset, found)[:-1, :-1] * (
            1 - np.eye(len(dataset.class_names), dtype=int)
        )
        labelled, predicted = (dataset.class_names[i] for i in divmod(int(confused.argmax()), len(confused)))
        return (
            f"The boxes are in the right places but of the wrong classes: '{labelled}' is most often called "
            f"'{predicted}'. Train for longer or, if the model learnt from another set, check that the class "
            "names are in the same order."
        )
    best = max(float(detections.scores.max(initial=0)) for detections in found)
    if best < 0.3:
        return f"The model has learnt little yet: its best score is {best:.2f}. {untrained}"
    if costs["poor box"] > 0.2:
        return (
            "The boxes are near the objects, but overlap them poorly. Look at the labels with "
            "`ppcore check --preview`; if they are right, train for longer or at a larger input size."
        )
    return (
        "The model's boxes are not where the labels are. Check that it was trained on images like these, and "
        f"look at the labels with `ppcore check --preview`. {untrained}"
    )
