"""The work on either side of SAM: its input image and prompts, and the choice and finish of its masks."""

from enum import IntEnum
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from ppcore.errors import UserError
from ppcore.processors.transforms import NormalizeImage
from ppcore.structures import Array, Size
from ppcore.structures.masks import Patch

_NUDGE, _STEADY = 0.05, 0.98  # a mask is steady if that change of its logits leaves this share of it
_SPECK = 0.05  # of the largest part's area, below which another part or a hole is noise


class Mark(IntEnum):
    """What a point of a prompt stands for."""

    END, OFF, ON, TOP_LEFT, BOTTOM_RIGHT = range(5)


class Prompt(NamedTuple):
    """What points at one object, in the photo's pixels."""

    box: Array | None
    clicks: Array  # [P, 2]
    are_on: Array  # [P] bool

    def as_points(self, size: Size, side: int) -> tuple[Array, Array]:
        """Its points in a photo of `size` that is stretched to a square, and their marks."""
        points, marks = [*self.clicks], [Mark.ON if is_on else Mark.OFF for is_on in self.are_on]
        if self.box is not None:
            points += [self.box[:2], self.box[2:]]
            marks += [Mark.TOP_LEFT, Mark.BOTTOM_RIGHT]
        stretched = np.array([*points, (0, 0)]) * side / size[::-1]
        return stretched.astype(np.float32), np.array([*marks, Mark.END], np.int64)

    def choose(self, logits: Array, qualities: Array) -> int:
        """The first mask, unless one click leaves the object open or that mask is unsteady."""
        is_clear = self.box is not None or len(self.clicks) > 1
        is_steady = np.count_nonzero(logits[0] > _NUDGE) >= _STEADY * np.count_nonzero(logits[0] > -_NUDGE)
        return 0 if is_clear and is_steady else 1 + int(qualities[1:].argmax())


def prompts_of(boxes: Any, points: Any, point_labels: Any) -> list[Prompt]:
    """One for each box, or one for the clicks and the box that they refine."""
    if boxes is None and points is None:
        raise UserError("Say what to outline: pass boxes=[[x1, y1, x2, y2]] or points=[[x, y]].")
    corners, clicks = _rows("boxes", boxes, "x1, y1, x2, y2"), _rows("points", points, "x, y")
    labels = np.ones(len(clicks)) if point_labels is None else np.ravel(point_labels)
    if len(labels) != len(clicks) or not np.isin(labels, (0, 1)).all():
        raise UserError("point_labels takes one number for each point: 1 on the object, and 0 off it.")
    if (corners[:, 2:] < corners[:, :2]).any():
        raise UserError(
            "A box ends before it starts. Give boxes as x1, y1, x2, y2, not with a width and height."
        )
    if len(clicks) and len(corners) > 1:
        raise UserError(f"The points refine one box, and there are {len(corners)}. Pass one box or none.")
    if len(clicks) and not len(corners):
        return [Prompt(None, clicks, labels == 1)]
    return [Prompt(box, clicks, labels == 1) for box in corners]


def _rows(name: str, values: Any, columns: str) -> Array:
    width = len(columns.split())
    try:
        rows = np.asarray(() if values is None else values, np.float64)
    except (TypeError, ValueError):
        rows = np.array(np.nan)
    if rows.size and not (rows.ndim in (1, 2) and rows.shape[-1] == width and np.isfinite(rows).all()):
        raise UserError(f"{name} takes rows of {width} numbers, as in [[{columns}]], in the photo's pixels.")
    return rows.reshape(-1, width)


def network_input(image: Array, side: int) -> Array:
    """[1, 3, side, side]. Pillow averages as it shrinks, as SAM was trained to expect; OpenCV does not."""
    square = np.asarray(Image.fromarray(image).resize((side, side), Image.Resampling.BILINEAR))
    return np.stack(cv2.split(NormalizeImage()({"image": square})["image"]))[None]


def mask_of(logits: Array, size: Size) -> Patch:
    """In a photo of (height, width)."""
    return Patch.of(cv2.resize(logits, size[::-1], interpolation=cv2.INTER_LINEAR) > 0)


def tidied(patch: Patch, box: Array | None) -> Patch:
    """Cut to the box, and without the specks and pinholes that would each be a polygon to correct."""
    if box is not None:
        low = np.maximum(np.floor(box[:2]), patch.box[:2])
        high = np.maximum(np.minimum(np.ceil(box[2:]), patch.box[2:]), low)
        left, top, right, bottom = map(int, (*low, *high))
        patch = Patch.of(patch.within(left, top, right, bottom), left, top)
    if not patch.runs:
        return patch
    parts, areas = _parts(np.pad(patch.pixels(), 1), 8)
    least = _SPECK * areas[1:].max()
    gaps, areas = _parts((parts == 0) | (areas < least)[parts], 4)
    is_filled = (gaps == 0) | ((areas < least)[gaps] & (gaps != gaps[0, 0]))
    return Patch.of(is_filled, patch.left - 1, patch.top - 1)


def _parts(pixels: Array, neighbours: int) -> tuple[Array, Array]:
    """Each pixel's part, which is 0 outside them, and the area of each."""
    _, parts, statistics, _ = cv2.connectedComponentsWithStats(pixels.view(np.uint8), connectivity=neighbours)
    return parts, statistics[:, cv2.CC_STAT_AREA]
