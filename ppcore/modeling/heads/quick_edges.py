"""Moving the sides of large boxes onto the edges that a fine level sees.

A cell at an object's centre can only guess where its far sides are. The cells along a side see it, and
there are many of them to learn from.
"""

from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from paddle.nn.initializer import Normal

# How far from a side its edge is looked for, as a share of the box's length.
_REACH, _REACH_IN_TRAINING = 0.075, 0.2
# Lengths in cells, from which a box's sides begin to move, and from which they move all the way.
_SHORTEST, _LONG = 3.0, 9.0
_GAIN = 3.0  # lets the logits grow faster than the rate alone would


class _Side(NamedTuple):
    """One side of each of N boxes. Lengths are in cells."""

    place: Tensor  # [B, N, 1]
    logits: Tensor  # [B, N, K] that the edge lies in each column, or row
    centres: Tensor  # [K] of those
    trust: Tensor  # [B, N, 1] from 0 to 1


class EdgeSnap(nn.Layer):
    """Scores each cell of one level for lying on a left, top, right or bottom side."""

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.conv = nn.Conv2D(channels, 4, 1, weight_attr=Normal(std=0.01))

    def forward(self, level: Tensor) -> Tensor:
        return self.conv(level).astype("float32") * _GAIN

    def snapped(self, edges: Tensor, boxes: Tensor) -> Tensor:
        """[B, N, 4] boxes, with each side at the expected place of its edge in the [B, 4, H, W] maps."""
        places = []
        for side in _sides(edges, boxes / self.stride, _REACH):
            expected = (F.softmax(side.logits) * side.centres).sum(axis=2, keepdim=True)
            places.append(side.place + side.trust * (expected - side.place))
        return paddle.concat(places, axis=2) * self.stride

    def loss(self, edges: Tensor, truth: Tensor) -> Tensor:
        """For each of [B, M] true boxes, the cross-entropy towards the two cells around each side."""
        losses = []
        for side in _sides(edges, truth / self.stride, _REACH_IN_TRAINING):
            place = side.place.clip(0.5, len(side.centres) - 0.5)
            shares = (1 - (place - side.centres).abs()).clip(min=0)
            losses.append(-(side.trust * shares * F.log_softmax(side.logits)).sum(axis=2))
        return paddle.add_n(losses) / 4


def _sides(edges: Tensor, boxes: Tensor, reach: float) -> list[_Side]:
    """Left, top, right and bottom: each map is averaged along the box, and weighted towards its side."""
    left, top, right, bottom = boxes.split(4, axis=2)
    columns = paddle.arange(edges.shape[3]).astype("float32")
    rows = paddle.arange(edges.shape[2]).astype("float32")
    down, across = _mean_over(top, bottom, rows), _mean_over(left, right, columns)
    upright, turned = edges.unbind(1), edges.transpose([0, 1, 3, 2]).unbind(1)
    sides = []
    for index, place in enumerate((left, top, right, bottom)):
        if index % 2 == 0:
            evidence, centres, length = down @ upright[index], columns + 0.5, right - left
        else:
            evidence, centres, length = across @ turned[index], rows + 0.5, bottom - top
        away = (centres - place) / (reach * length.abs() + 0.5)
        trust = ((length - _SHORTEST) / (_LONG - _SHORTEST)).clip(0, 1)
        sides.append(_Side(place, evidence - 0.5 * away * away, centres, trust))
    return sides


def _mean_over(start: Tensor, end: Tensor, cells: Tensor) -> Tensor:
    """The [B, N, K] weights that average K cells over each span."""
    covered = (paddle.minimum(end, cells + 1) - paddle.maximum(start, cells)).clip(min=0)
    return covered / (covered.sum(axis=2, keepdim=True) + 1e-3)
