"""Moving the sides of boxes onto the edges that a fine map shows.

A cell at an object's centre can only guess where its sides are. The cells along a side see it, and
there are many of them to learn from. Boxes come in the input's pixels; other lengths are in the maps' cells.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from paddle.nn.initializer import Normal

from ppcore.modeling.assigners.dense import Assignment
from ppcore.modeling.geometry import AnchorGrid, giou, iou
from ppcore.modeling.heads.quick_branch import conv_relu, weighted_mean
from ppcore.modeling.layers import ConvNorm, resize_like
from ppcore.structures import Batch

LEVEL_STRIDE = 8
"""That of the head's level from which the edges are predicted."""

DETAIL_STRIDE = 4
"""That of the backbone's stage which makes them finer."""

# How far from a side its edge is looked for, as a share of the box's length.
_REACH, _REACH_FROM_GUESS, _REACH_FROM_TRUTH = 0.075, 0.12, 0.2
_WEIGHT, _FINE_WEIGHT, _SNAPPED_BOX_WEIGHT = 0.3, 0.7, 2.0
_GAIN = 3.0  # lets the logits grow faster than the rate alone would
_MOST_LOGIT, _LEAST_ODDS = 10.0, 1e-6  # both fit in half precision
_MOST_SURPRISE = 15.0  # a side that is far out of reach teaches nothing
# A window's length, half of its breadth, and how far its middle lies from its cell towards each side.
_WINDOW, _HALF_BREADTH, _MIDDLES = 20, 2.0, (-7.0, -7.0, 7.0, 7.0)


class Guesses(NamedTuple):
    """The boxes of an assignment's P cells before they snap, and where those cells are."""

    boxes: Tensor  # [B, P, 4], without their gradient
    points: Tensor  # [B, P, 2]
    strides: Tensor  # [B, P, 1]


class EdgeLoss(NamedTuple):
    loss: Tensor
    quality: Tensor  # [B, P] the score that each of the assignment's cells should give


class _Profile(NamedTuple):
    """What one map says about one side of each of N boxes."""

    logits: Tensor  # [B, N, K] that the edge lies in each column, or row
    centres: Tensor  # [K] of those


class _Side(NamedTuple):
    """One side of each of N boxes, and where its edge may be."""

    place: Tensor  # [B, N, 1]
    logits: Tensor  # [B, N, K]: its profile's, weighted towards that place
    centres: Tensor  # [K]
    trust: Tensor  # [B, N, 1] from 0 to 1

    def move(self) -> Tensor:
        """The [B, N, 1] way to the edge's expected place, as far as that is trusted."""
        return self.trust * (F.softmax(self.logits) @ self.centres.unsqueeze(1) - self.place)

    def surprise(self, truth: Tensor) -> Tensor:
        """The [B, N] cross-entropy towards the two cells around each true place."""
        shares = _nearness(truth.clip(0.5, len(self.centres) - 0.5), self.centres)
        return -(self.trust * shares * F.log_softmax(self.logits).clip(min=-_MOST_SURPRISE)).sum(axis=2)


class EdgeSnap(nn.Layer):
    """Maps of how much each cell at stride 8 looks like a left, a top, a right and a bottom side."""

    stride = LEVEL_STRIDE
    shortest = 3.0  # the length from which a box's sides begin to move; from three times it, they move fully

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2D(channels, 4, 1, weight_attr=Normal(std=0.01))

    def forward(self, level: Tensor, detail: Tensor | None = None) -> Tensor:
        return self.conv(level).astype("float32") * _GAIN

    def snapped(self, edges: Tensor, boxes: Tensor, grid: AnchorGrid, place: int) -> Tensor:
        """The [B, L, 4] boxes of all cells, on the [B, 4, H, W] maps. The level at stride 8 is at `place`."""
        fine = sum(grid.counts[: place + 1])
        return paddle.concat([boxes[:, :fine], self._snapped_anywhere(edges, boxes[:, fine:])], axis=1)

    def loss(self, edges: Tensor, guesses: Guesses, found: Assignment, batch: Batch) -> EdgeLoss:
        """The cross-entropy of each true side's place, among the cells around it."""
        truth, is_real = batch["gt_bbox"], (batch["gt_score"] > 0).astype("float32")
        surprise = self._surprise(self._sides(self._along(edges, truth), truth, _REACH_FROM_TRUTH), truth)
        return EdgeLoss(_WEIGHT * weighted_mean(surprise, is_real), found.quality)

    def _surprise(self, sides: Iterator[_Side], truth: Tensor) -> Tensor:
        places = (truth / self.stride).split(4, axis=2)
        return paddle.add_n([side.surprise(place) for side, place in zip(sides, places, strict=True)]) / 4

    def _snapped_anywhere(self, edges: Tensor, boxes: Tensor) -> Tensor:
        sides = self._sides(self._along(edges, boxes), boxes)
        return self._moved(boxes, [side.move() for side in sides])

    def _moved(self, boxes: Tensor, moves: list[Tensor]) -> Tensor:
        return boxes + paddle.concat(moves, axis=2) * self.stride

    def _along(self, edges: Tensor, spans: Tensor) -> list[_Profile]:
        """Left, top, right and bottom: each whole map, averaged along that side of each of [B, N] spans."""
        left, top, right, bottom = (spans / self.stride).split(4, axis=2)
        rows, columns = _centres(edges.shape[2]), _centres(edges.shape[3])
        down, across = _mean_over(top, bottom, rows), _mean_over(left, right, columns)
        parts = zip((down, across) * 2, _by_side(edges), (columns, rows) * 2, strict=True)
        return [_Profile(self._logits(weights @ lines), centres) for weights, lines, centres in parts]

    def _sides(self, profiles: Sequence[_Profile], boxes: Tensor, reach: float = _REACH) -> Iterator[_Side]:
        left, top, right, bottom = places = (boxes / self.stride).split(4, axis=2)
        lengths = (right - left, bottom - top) * 2
        for place, length, (logits, centres) in zip(places, lengths, profiles, strict=True):
            away = (centres - place) * ((reach * length.abs() + 0.5) * 2**0.5).reciprocal()
            trust = ((length - self.shortest) / (2 * self.shortest)).clip(0, 1)
            yield _Side(place, logits - away * away, centres, trust)

    def _logits(self, means: Tensor) -> Tensor:
        return means


class FineEdgeSnap(EdgeSnap):
    """Maps at stride 4, drawn with an early stage of the backbone, to which small boxes snap too.

    They hold odds, not logits, so that a mean follows the one place where an outline touches its box.

    The level at stride 8 has too many cells for each to search whole maps, so each looks only through
    windows along its own row and column. Picking out the few cells that matter would be cheaper, but
    not every runtime has an operator for that.
    """

    stride = DETAIL_STRIDE
    shortest = 1.0

    def __init__(self, level_channels: int, detail_channels: int, channels: int) -> None:
        super().__init__(channels)
        self.from_level = nn.Conv2D(level_channels, channels, 1)
        self.from_detail = ConvNorm(detail_channels, channels)
        self.mix = conv_relu(channels, channels)

    def forward(self, level: Tensor, detail: Tensor | None = None) -> Tensor:
        assert detail is not None
        mixed = self.mix(resize_like(self.from_level(level), detail, "bilinear") + self.from_detail(detail))
        return super().forward(mixed).clip(-_MOST_LOGIT, _MOST_LOGIT).exp()

    def snapped(self, edges: Tensor, boxes: Tensor, grid: AnchorGrid, place: int) -> Tensor:
        start, end = sum(grid.counts[:place]), sum(grid.counts[: place + 1])
        small = self._snapped_in_windows(edges, boxes[:, start:end], grid.points[start:end])
        tiny = [boxes[:, :start]] if place else []
        return paddle.concat([*tiny, small, self._snapped_anywhere(edges, boxes[:, end:])], axis=1)

    def loss(self, edges: Tensor, guesses: Guesses, found: Assignment, batch: Batch) -> EdgeLoss:
        """The maps learn to mend the head's own boxes, and a score learns how good the mended box is."""
        boxes, profiles = guesses.boxes, self._along(edges, self._spans(guesses))
        surprise = self._surprise(self._sides(profiles, boxes, _REACH_FROM_GUESS), found.boxes)
        snapped = self._moved(boxes, [side.move() for side in self._sides(profiles, boxes)])
        each = _FINE_WEIGHT * surprise + _SNAPPED_BOX_WEIGHT * (1 - giou(snapped, found.boxes))
        quality = iou(snapped.detach(), found.boxes) * found.positive
        return EdgeLoss(weighted_mean(each, found.positive), quality)

    def _spans(self, guesses: Guesses) -> Tensor:
        """The boxes to average along. A cell that will look through windows has only their breadth."""
        boxes, points, strides = guesses
        reach = _HALF_BREADTH * self.stride
        windows = paddle.concat([points - reach, points + reach], axis=2)
        return boxes + (strides == LEVEL_STRIDE).astype("float32") * (windows - boxes)

    def _snapped_in_windows(self, edges: Tensor, boxes: Tensor, points: Tensor) -> Tensor:
        sides, moves = self._sides(_in_windows(edges), boxes - paddle.concat([points, points], axis=1)), []
        for side, middle in zip(sides, _MIDDLES, strict=True):
            in_view = ((_WINDOW / 2 - 0.5 - (side.place - middle).abs()) / 2).clip(0, 1)
            moves.append(in_view * side.move())
        return self._moved(boxes, moves)

    def _logits(self, means: Tensor) -> Tensor:
        return _log_odds(means)


def _log_odds(means: Tensor) -> Tensor:
    return (means + _LEAST_ODDS).log()


def _in_windows(edges: Tensor) -> list[_Profile]:
    """Left, top, right and bottom, as each cell at stride 8 sees them. Places are measured from it."""
    profiles = []
    for index, (lines, middle) in enumerate(zip(_by_side(edges), _MIDDLES, strict=True)):
        own_lines, own_places = _level_centres(lines.shape[1]), _level_centres(lines.shape[2])
        band = _mean_over(own_lines - _HALF_BREADTH, own_lines + _HALF_BREADTH, _centres(lines.shape[1]))
        offsets = _centres(_WINDOW) + (middle - _WINDOW / 2)
        picks = _nearness(_centres(lines.shape[2]).unsqueeze(1), (own_places + offsets).flatten())
        above_least = _log_odds(band @ lines) - math.log(_LEAST_ODDS)  # what lies outside the map gets 0
        logits = (above_least @ picks).reshape([0, 0, -1, _WINDOW])
        by_row = logits.transpose([0, 2, 1, 3]) if index % 2 else logits
        profiles.append(_Profile(by_row.reshape([0, -1, _WINDOW]), offsets))
    return profiles


def _by_side(edges: Tensor) -> list[Tensor]:
    """Each side's map, turned so that the side moves along the last axis."""
    left, top, right, bottom = edges.unbind(1)
    return [left, top.transpose([0, 2, 1]), right, bottom.transpose([0, 2, 1])]


def _centres(count: int) -> Tensor:
    return paddle.arange(count).astype("float32") + 0.5


def _level_centres(count: int) -> Tensor:
    """As a column, the centres of the cells at stride 8 that cover `count` at stride 4."""
    return paddle.arange(0, count, 2).astype("float32").unsqueeze(1) + 1


def _nearness(first: Tensor, second: Tensor) -> Tensor:
    return (1 - (first - second).abs()).clip(min=0)


def _mean_over(start: Tensor, end: Tensor, centres: Tensor) -> Tensor:
    """The [..., K] weights that average K cells over each span."""
    covered = (paddle.minimum(end, centres + 0.5) - paddle.maximum(start, centres - 0.5)).clip(min=0)
    return covered * (covered.sum(axis=-1, keepdim=True) + 1e-3).reciprocal()
