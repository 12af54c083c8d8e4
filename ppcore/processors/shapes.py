"""From a detector's dense predictions to masks, rotated boxes or keypoints.

Besides `boxes` and `scores`, the network gives `codes` [B, N, n], each shape relative to its box, and
for masks and keypoints `maps` [B, K, H, W].
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from math import isqrt
from typing import NamedTuple

import numpy as np

from ppcore.config import register
from ppcore.errors import UserError
from ppcore.ops.nms import MultiClassNMS
from ppcore.ops.rotated import corners_of, hulls
from ppcore.processors.postprocess import DETRPostProcess, each_image
from ppcore.structures import Array, Batch, Detections, Masks, Size
from ppcore.structures.masks import Patch

_GUESS_DEVIATION = 0.2  # how far a keypoint's guess is trusted, as a share of its box's long side


class Candidates(NamedTuple):
    """What the network gave for one image."""

    boxes: Array  # [N, 4] in the original image's pixels, and inside it
    scores: Array  # [N, C]
    outputs: dict[str, Array]  # all of them, without the batch axis
    scale: Array  # (x, y): the input's pixels for one of the original's
    size: Size  # of the original


@dataclass(frozen=True)
class ShapePostProcess(ABC):
    """A post-process whose objects have more than a box."""

    __inject__ = ("nms",)

    nms: MultiClassNMS

    def __call__(self, decoded: dict[str, Array], batch: Batch) -> list[Detections]:
        found = []
        for index, (boxes, scores, size, scale) in enumerate(each_image(decoded, batch)):
            outputs = {name: array[index] for name, array in decoded.items()}
            width, height = np.rint(size / scale)[:2].astype(int).tolist()
            image = Candidates(boxes.clip(0, size) / scale, scores, outputs, scale[:2], (height, width))
            found.append(self.objects(image))
        return found

    @abstractmethod
    def objects(self, image: Candidates) -> Detections:
        """The objects that NMS leaves, with their shapes."""


@register
@dataclass(frozen=True)
class MaskPostProcess(ShapePostProcess):
    """A pixel of a box is in the mask if its prototypes' mix and its grid add up to more than 0.

    A code is a weight for each of the `maps`, then a square grid that is laid over the box. Both are read
    bilinearly at the original's own pixels, and only inside the box.

    Args:
        nms: How duplicates are suppressed.
        stride: The input's pixels for each cell of the maps.
    """

    stride: int = 4

    def objects(self, image: Candidates) -> Detections:
        kept = self.nms.keep(image.boxes, image.scores)
        boxes, codes = image.boxes[kept.rows], image.outputs["codes"][kept.rows]
        patches = (self._patch(image, box, code) for box, code in zip(boxes, codes, strict=True))
        return Detections(boxes, kept.scores, kept.class_ids, masks=Masks(tuple(patches), image.size))

    def _patch(self, image: Candidates, box: Array, code: Array) -> Patch:
        maps = image.outputs["maps"]
        left, top, right, bottom = np.rint(box).astype(int).tolist()
        if left >= right or top >= bottom:
            return Patch()
        mix, grid = np.split(code, [len(maps)])
        side = isqrt(len(grid))
        x, y = np.arange(left, right) + 0.5, np.arange(top, bottom) + 0.5
        step_x, step_y = image.scale / self.stride
        fine = _bilinear(np.einsum("k,kyx->yx", mix, maps), x * step_x, y * step_y)
        across, down = (x - box[0]) / (box[2] - box[0]), (y - box[1]) / (box[3] - box[1])
        coarse = _bilinear(grid.reshape(side, side), across * side, down * side)
        return Patch.of(fine + coarse > 0, left, top)


@register
@dataclass(frozen=True)
class PrototypeMasks(ShapePostProcess):
    """PP-YOLOE's masks: a code mixes the `maps` into logits, whose sigmoids are read bilinearly in the box.

    Args:
        nms: How duplicates are suppressed.
        stride: The input's pixels for each cell of the maps.
        threshold: The probability above which a pixel belongs to the object.
    """

    stride: int = 4
    threshold: float = 0.5

    def objects(self, image: Candidates) -> Detections:
        boxes = image.outputs["boxes"] / np.tile(image.scale, 2)  # PP-YOLOE does not clip them
        kept = self.nms.keep(boxes, image.scores)
        masks = Masks(tuple(self._patch(image, row) for row in kept.rows), image.size)
        return Detections(boxes[kept.rows], kept.scores, kept.class_ids, masks=masks)

    def _patch(self, image: Candidates, row: int) -> Patch:
        left, top, right, bottom = (
            np.ceil(image.boxes[row].clip(0, image.size[::-1] * 2)).astype(int).tolist()
        )
        if left >= right or top >= bottom:
            return Patch()
        maps, (step_x, step_y) = image.outputs["maps"], image.scale / self.stride
        chances = (1 + np.tanh(np.einsum("k,kyx->yx", image.outputs["codes"][row], maps) / 2)) / 2
        x, y = np.arange(left, right) + 0.5, np.arange(top, bottom) + 0.5
        return Patch.of(_bilinear(chances, x * step_x, y * step_y) > self.threshold, left, top)


@register
@dataclass(frozen=True)
class PastedMasks(ShapePostProcess):
    """Mask R-CNN's masks: a code is a square grid of probabilities, which is read bilinearly over its box.

    Args:
        nms: How duplicates are suppressed.
        threshold: The probability from which a pixel belongs to the object.
        most_iou: That of the NMS inside the network, which a higher one here could not undo.
    """

    threshold: float = 0.5
    most_iou: float = 1.0

    def __post_init__(self) -> None:
        if self.nms.nms_threshold > self.most_iou:
            raise UserError(
                f"This model drops boxes that overlap by more than {self.most_iou} before it predicts masks. "
                "Give a lower iou, or load its checkpoint with a higher nms.nms_threshold."
            )

    def objects(self, image: Candidates) -> Detections:
        kept = self.nms.keep(image.boxes, image.scores)
        boxes, codes = image.boxes[kept.rows], image.outputs["codes"][kept.rows]
        patches = (self._patch(box, code, image.size) for box, code in zip(boxes, codes, strict=True))
        return Detections(boxes, kept.scores, kept.class_ids, masks=Masks(tuple(patches), image.size))

    def _patch(self, box: Array, code: Array, size: Size) -> Patch:
        left, top, right, bottom = np.rint(box).clip(0, size[::-1] * 2).astype(int).tolist()
        if left >= right or top >= bottom:
            return Patch()
        side = isqrt(len(code))
        across = (np.arange(left, right) + 0.5 - box[0]) / (box[2] - box[0])
        down = (np.arange(top, bottom) + 0.5 - box[1]) / (box[3] - box[1])
        framed = np.pad(code.reshape(side, side), 1)  # it fades to 0 beyond the box
        return Patch.of(_bilinear(framed, across * side + 1, down * side + 1) >= self.threshold, left, top)


@register
@dataclass(frozen=True)
class QueryMasks:
    """Mask RT-DETR's masks: a code mixes the `maps` into logits, which no box cuts off.

    Args:
        queries: Picks the best-scoring queries.
        stride: The input's pixels for each cell of the maps.
    """

    __inject__ = ("queries",)

    queries: DETRPostProcess
    stride: int = 4

    def __call__(self, decoded: dict[str, Array], batch: Batch) -> list[Detections]:
        found = self.queries(decoded, batch)
        for index, (_, scores, size, scale) in enumerate(each_image(decoded, batch)):
            extent, rows = np.rint(size / scale)[:2].astype(int), self.queries.best(scores)[0].tolist()
            codes, maps, steps = decoded["codes"][index], decoded["maps"][index], scale[:2] / self.stride
            patches = {
                row: _above_zero(np.einsum("k,kyx->yx", codes[row], maps), steps, extent) for row in {*rows}
            }
            masks = Masks(tuple(patches[row] for row in rows), (int(extent[1]), int(extent[0])))
            found[index] = replace(found[index], compact_masks=masks)
        return found


def _above_zero(logits: Array, steps: Array, extent: Array) -> Patch:
    """Where [H, W] logits are positive in an image of (width, height). A pixel is `steps` cells long."""
    columns, rows = (np.flatnonzero(logits.max(axis=axis) > 0) for axis in (0, 1))
    if not len(rows):
        return Patch()
    reach = np.array([[columns[0] - 0.5, rows[0] - 0.5], [columns[-1] + 1.5, rows[-1] + 1.5]])
    (left, top), (right, bottom) = np.rint(reach / steps).clip(0, extent).astype(int).tolist()
    if left >= right or top >= bottom:
        return Patch()
    x, y = np.arange(left, right) + 0.5, np.arange(top, bottom) + 0.5
    return Patch.of(_bilinear(logits, x * steps[0], y * steps[1]) > 0, left, top)


@register
@dataclass(frozen=True)
class RotatedPostProcess(ShapePostProcess):
    """Turn upright boxes into rotated ones, and suppress duplicates by those.

    A code is the centre's shift as a share of the upright box; the log of the size over that box's; the
    log of the sides' ratio times the cosine and the sine of twice the angle, less the upright box's own;
    and the cosine and the sine of four times the angle. None of them jumps as a box turns, and the last
    two give a square its angle.

    Args:
        nms: How duplicates are suppressed.
    """

    def objects(self, image: Candidates) -> Detections:
        rows = np.flatnonzero(image.scores.max(axis=1) > self.nms.score_threshold)
        corners = self.corners(image, rows).astype(np.float32)
        kept = self.nms.keep(corners, image.scores[rows])
        boxes = _upright(corners[kept.rows], image.size)
        return Detections(boxes, kept.scores, kept.class_ids, corners=corners[kept.rows])

    def corners(self, image: Candidates, rows: Array) -> Array:
        """The [R, 4, 2] corners of some candidates, in the original image's pixels."""
        low, high = np.split(image.boxes[rows].astype(np.float64), 2, axis=1)
        upright, codes = np.maximum(high - low, 1e-3), image.outputs["codes"][rows].clip(-8, 8)
        twice = codes[:, 3] + np.log(upright[:, 0] / upright[:, 1]) + 1j * codes[:, 4]
        angle = np.angle(twice**2 + codes[:, 5] + 1j * codes[:, 6]) / 4
        stretch = np.exp((twice * np.exp(-2j * angle)).real / 2)
        size = np.sqrt(upright.prod(axis=1)) * np.exp(codes[:, 2])
        centre = (low + high) / 2 + codes[:, :2] * upright
        return corners_of(np.column_stack([centre, size * stretch, size / stretch, angle]))


@register
@dataclass(frozen=True)
class RectanglePostProcess(RotatedPostProcess):
    """PP-YOLOE-R's rotated boxes: a code is the centre, width, height and angle, in the input's pixels."""

    def objects(self, image: Candidates) -> Detections:
        """NMS comes first, as a resize that changed the image's shape leaves no rectangles to compare."""
        found = super().objects(image)
        assert found.corners is not None
        corners = (found.corners / image.scale).astype(np.float32)
        return replace(found, boxes=_upright(corners, image.size), corners=corners)

    def corners(self, image: Candidates, rows: Array) -> Array:
        """In the input's pixels."""
        return corners_of(image.outputs["codes"][rows].astype(np.float64))


@register
@dataclass(frozen=True)
class KeypointPostProcess(ShapePostProcess):
    """Move each guessed keypoint to the nearby peak of its heat map.

    A code has, for each point, its offset from the box's centre as a share of the box, and the logit of
    its being there.

    Args:
        nms: How duplicates are suppressed.
        stride: The input's pixels for each cell of the maps.
    """

    stride: int = 8

    def objects(self, image: Candidates) -> Detections:
        kept, maps = self.nms.keep(image.boxes, image.scores), image.outputs["maps"]
        boxes, to_cells = image.boxes[kept.rows], image.scale / self.stride
        keypoints = image.outputs["codes"][kept.rows].reshape(len(boxes), len(maps), 3)
        for (low, high), points in zip(boxes.reshape(-1, 2, 2) * to_cells, keypoints, strict=True):
            guesses = (low + high) / 2 + points[:, :2] * (high - low)
            peaks = _peaks(maps, guesses, _GUESS_DEVIATION * max(high - low) + 0.5)
            points[:, :2] = (peaks / to_cells).clip(0, image.size[::-1])
        keypoints[..., 2] = (1 + np.tanh(keypoints[..., 2] / 2)) / 2
        return Detections(boxes, kept.scores, kept.class_ids, keypoints=keypoints)


def _upright(corners: Array, size: Size) -> Array:
    return hulls(corners).clip(0, np.array(size[::-1] * 2, np.float32))


def _peaks(maps: Array, guesses: Array, deviation: float) -> Array:
    """For [K, H, W] maps and [K, 2] guesses, the mean place of the nine cells around the likeliest one."""
    extent = np.array(maps.shape[:0:-1])
    left, top = np.clip(guesses.min(axis=0) - 4 * deviation, 0, extent - 1).astype(int)
    right, bottom = np.clip(guesses.max(axis=0) + 4 * deviation + 1, 1, extent).astype(int)
    x, y = np.arange(left, right) + 0.5, np.arange(top, bottom) + 0.5
    heat = maps[:, top:bottom, left:right]
    away = np.square(y - guesses[:, 1:])[:, :, None] + np.square(x - guesses[:, :1])[:, None]
    best = (heat - away / (2 * deviation**2)).reshape(len(maps), -1).argmax(axis=1)
    rows, columns = (each[:, None] + np.arange(-1, 2) for each in np.divmod(best, len(x)))
    padded = np.pad(heat, [(0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    nine = padded[np.arange(len(maps))[:, None, None], rows[:, :, None] + 1, columns[:, None] + 1]
    shares = np.exp(nine - nine.max(axis=(1, 2), keepdims=True))
    shares /= shares.sum(axis=(1, 2), keepdims=True)
    mean = [(shares.sum(axis=1) * columns).sum(axis=1) + x[0], (shares.sum(axis=2) * rows).sum(axis=1) + y[0]]
    return np.stack(mean, axis=1)


def _bilinear(cells: Array, x: Array, y: Array) -> Array:
    """[H, W] values, read at the crossings of these columns and rows, which are measured in cells.

    It uses no matrix product: BLAS's threads spin after one, and take the cores from the network's next call.
    """
    for places in (y, x):
        places = (places - 0.5).clip(0, len(cells) - 1).astype(np.float32)
        shares, first = np.modf(places)
        rows = first.astype(np.intp)
        slopes = np.diff(cells, axis=0, append=cells[-1:])
        cells = (cells[rows] + slopes[rows] * shares[:, None]).T
    return cells
