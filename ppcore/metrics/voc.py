"""Pascal VOC's matching and average precision, counted as PaddleDetection counts them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.ops.overlaps import overlapping
from ppcore.structures import Array, Detections

MapType = Literal["11point", "integral"]

MATCH_IOU = 0.5


@dataclass(frozen=True)
class Ranking:
    """The detections that count, over a whole set, best first."""

    scores: Array  # [D] float
    class_ids: Array  # [D] int
    is_hit: Array  # [D] bool
    wanted: Array  # [C] int: how many boxes of each class there are to find

    def curve(self, class_id: int) -> tuple[Array, Array]:
        """Recall and precision after each of one class's detections."""
        hits = np.cumsum(self.is_hit[self.class_ids == class_id])
        return hits / max(self.wanted[class_id], 1), hits / np.arange(1, len(hits) + 1)

    def average_precisions(self, map_type: MapType) -> dict[int, float]:
        """By class id, for the classes that have boxes to find."""
        present = np.flatnonzero(self.wanted).tolist()
        return {class_id: average_precision(*self.curve(class_id), map_type) for class_id in present}

    def mean_average_precision(self, map_type: MapType) -> float:
        return float(np.mean(list(self.average_precisions(map_type).values()) or [0]))

    def best_threshold(self) -> float | None:
        """The cut with the highest F1 over all boxes, midway between two scores. None if nothing is hit."""
        if not self.is_hit.any():
            return None
        f1 = 2 * np.cumsum(self.is_hit) / (np.arange(1, len(self.scores) + 1) + self.wanted.sum())
        f1[:-1][self.scores[:-1] == self.scores[1:]] = -1  # no cut falls inside a tie
        last = int(f1.argmax())
        return float(self.scores[last : last + 2].astype(np.float64).mean())


def rank(scores: Array, class_ids: Array, is_hit: Array, wanted: Array) -> Ranking:
    order = np.argsort(-scores, kind="stable")
    return Ranking(scores[order], class_ids[order], is_hit[order], wanted)


def rank_detections(dataset: LabelledImages, found: Sequence[Detections]) -> Ranking:
    matches = [
        match_image(image, detections) for image, detections in zip(dataset.images, found, strict=True)
    ]
    counts = np.concatenate([counts for _, counts in matches])
    return rank(
        np.concatenate([detections.scores for detections in found])[counts],
        np.concatenate([detections.class_ids for detections in found])[counts],
        np.concatenate([target for target, _ in matches])[counts] >= 0,
        wanted_counts(dataset),
    )


def wanted_counts(dataset: LabelledImages) -> Array:
    class_ids = [image.class_ids[~(image.difficult | image.crowd)] for image in dataset.images]
    return np.bincount(np.concatenate(class_ids), minlength=len(dataset.class_names))


def match_image(image: LabelledImage, found: Detections) -> tuple[Array, Array]:
    """For each detection, the index of the box it hits or -1, and whether it counts at all.

    One on a difficult box, or an unmatched one inside a crowd of its class, does not count.
    """
    target, counts = np.full(len(found), -1), np.ones(len(found), bool)
    if not len(found) or not len(image.boxes):
        return target, counts
    close = overlapping(found.boxes, image.boxes, MATCH_IOU)
    is_same = found.class_ids[close.first] == image.class_ids[close.second]
    nearest = close.where(is_same & ~image.crowd[close.second]).best(len(found))
    is_close = nearest >= 0
    counts[is_close & image.difficult[nearest]] = False
    if image.crowd.any():
        rows, crowds, _ = overlapping(found.boxes, image.boxes[image.crowd], MATCH_IOU, of_first=True)
        is_of_its_class = found.class_ids[rows] == image.class_ids[image.crowd][crowds]
        counts[rows[is_of_its_class & ~is_close[rows]]] = False
    best_first = np.argsort(-found.scores, kind="stable")
    claims = best_first[(is_close & counts)[best_first]]
    boxes, first_claim = np.unique(nearest[claims], return_index=True)
    target[claims[first_claim]] = boxes
    return target, counts


def average_precision(recall: Array, precision: Array, map_type: MapType) -> float:
    """`integral` sums the raw curve as PaddleDetection does, not the envelope that VOC 2010 takes."""
    if map_type == "integral":
        return float(precision @ np.diff(recall, prepend=0))
    return float(np.mean([precision[recall >= step / 10].max(initial=0) for step in range(11)]))
