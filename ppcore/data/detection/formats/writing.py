"""What the writers of all formats share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ppcore.data.dataset import LabelledImage
from ppcore.ops.contours import trace_outline
from ppcore.structures import Array, Detections


class Labelled(NamedTuple):
    """An image with objects of one shape."""

    source: LabelledImage
    objects: Detections  # with their class names
    keypoint_names: Sequence[str]
    scores: Array | None = None  # if they are to be written


def score_field(scores: Array | None, row: int) -> dict[str, float]:
    return {} if scores is None else {"score": round(float(scores[row]), 4)}


def outline_of(one: Detections) -> list[Array]:
    """The outline of a row, if it has one."""
    if one.compact_masks:
        return trace_outline(one.compact_masks.patches[0])
    if one.polygons:
        return list(one.polygons.outlines[0])
    return [] if one.corners is None else [one.corners[0]]


def first_side_angle(corners: Array) -> float:
    """The first side's angle in radians, clockwise from the x axis."""
    x, y = (corners[1] - corners[0]).tolist()
    return math.atan2(y, x) % math.tau
