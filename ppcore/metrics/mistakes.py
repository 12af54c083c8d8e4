"""The labels that a model most confidently disagrees with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.metrics.classification import most_doubts
from ppcore.metrics.errors import NEAR_IOU, judge
from ppcore.metrics.voc import MATCH_IOU, rank_detections
from ppcore.ops.overlaps import Pairs, overlapping
from ppcore.structures import Array, Detections

# A model overlooks objects far more often than it invents them, so its silence is weaker evidence.
_SILENCE_WEIGHT = 0.5
_LEAST_RECALL = 0.25  # of a class, for that silence to be any evidence


@dataclass(frozen=True)
class Mistake:
    """A place where the label, not the model, may be wrong."""

    image: LabelledImage
    found: Detections  # all that the model sees in the image
    names: Sequence[str]
    kind: str  # "wrong class", "poor box", "no label" or "no object"
    suspicion: float  # 0 to 1
    label_row: int | None
    found_row: int | None

    @property
    def label(self) -> tuple[str, Array] | None:
        """The class name and the xyxy box."""
        if (row := self.label_row) is None:
            return None
        return self.names[self.image.class_ids[row]], self.image.boxes[row]

    @property
    def prediction(self) -> tuple[str, Array, float] | None:
        """The class name, the xyxy box and the score."""
        if (row := self.found_row) is None:
            return None
        return self.names[self.found.class_ids[row]], self.found.boxes[row], float(self.found.scores[row])

    def __str__(self) -> str:
        labelled = f"labelled {self.label[0]}" if self.label else "not labelled"
        seen = f"{self.prediction[0]} ({self.prediction[2]:.2f})" if self.prediction else "nothing"
        return f"{labelled}; the model sees {seen}" + (" in another box" if self.kind == "poor box" else "")


def likely_mistakes(dataset: LabelledImages, found: Sequence[Detections], threshold: float) -> list[Mistake]:
    """The likeliest first. `threshold` is the score from which the model is usually right."""
    mistakes, credible = rank_mistakes(dataset, found, threshold)
    return mistakes[:credible]


def rank_mistakes(
    dataset: LabelledImages, found: Sequence[Detections], threshold: float
) -> tuple[list[Mistake], int]:
    """Every one that is possible, the likeliest first, and how many of them this model may be believed in."""
    ranking = rank_detections(dataset, [detections.above(threshold) for detections in found])
    hits = np.bincount(ranking.class_ids[ranking.is_hit], minlength=len(ranking.wanted))
    is_learnt = hits >= _LEAST_RECALL * ranking.wanted
    mistakes = [
        one
        for image, detections in zip(dataset.images, found, strict=True)
        for one in _in_image(image, detections, dataset.class_names, threshold, is_learnt)
    ]
    f1 = 2 * hits.sum() / max(len(ranking.is_hit) + ranking.wanted.sum(), 1)
    return sorted(mistakes, key=lambda mistake: -mistake.suspicion), most_doubts(int(hits.sum()), f1)


def _in_image(
    image: LabelledImage, found: Detections, names: Sequence[str], threshold: float, is_learnt: Array
) -> Iterator[Mistake]:
    mistake = partial(Mistake, image, found, names)
    rows, boxes, ious = overlapping(found.boxes, image.boxes, NEAR_IOU)
    is_on, is_same = ious > MATCH_IOU, found.class_ids[rows] == image.class_ids[boxes]
    is_explained = np.isin(rows, rows[is_on & is_same])
    near = Pairs(boxes, rows, found.scores[rows])
    rivals = near.where(~is_explained & (is_on | is_same)).best(len(image.boxes))
    supporters, neighbours = near.where(is_on & is_same).best(len(image.boxes)), near.best(len(image.boxes))
    scores = [*found.scores.tolist(), 0.0]  # the last is that of row -1, which is none
    for box in np.flatnonzero(~(image.crowd | image.difficult)).tolist():
        rival, support, class_id = int(rivals[box]), scores[supporters[box]], image.class_ids[box]
        silence = threshold - scores[neighbours[box]]
        if scores[rival] > max(support, threshold / 2):
            kind = "poor box" if found.class_ids[rival] == class_id else "wrong class"
            yield mistake(kind, scores[rival] - support, box, rival)
        elif support < threshold / 2 and silence > 0 and is_learnt[class_id]:
            yield mistake("no object", _SILENCE_WEIGHT * silence, box, None)

    strays = np.flatnonzero((judge(image, found).kinds == "background") & (found.scores >= threshold / 2))
    later, earlier, _ = overlapping(found.boxes[strays], found.boxes[strays], MATCH_IOU)
    for row in np.delete(strays, later[later > earlier]).tolist():  # each object once, whatever it is called
        yield mistake("no label", scores[row], None, row)
