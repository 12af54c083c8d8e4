"""A top-down keypoint model's work on either side of the network: cutting an object out, and reading peaks.

A sample names its object by a `box` and a `window`. Without them, the whole image is the object.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from ppcore.config import register
from ppcore.ops.labels import labels_of, store_labels
from ppcore.processors.transforms import image_of, require_feasible
from ppcore.structures import Affine, Array, Batch, Detections, Sample, Size

STRIDE = 4
"""The input's pixels for each cell of a heat map."""

_CONTEXT = 1.25  # a window's size, over its box's
_SIZE_STEP = 32
_SEEN = 0.2  # the least peak of a point that counts towards its object's score


class Window(NamedTuple):
    """The part of a photo that the network is to see at least."""

    x: float  # of the centre
    y: float
    width: float
    height: float
    degrees: float = 0.0
    is_mirrored: bool = False

    @classmethod
    def around(cls, box: Array, context: float = _CONTEXT) -> "Window":
        low, high = np.nan_to_num(box.astype(np.float64)).reshape(2, 2)
        (x, y), (width, height) = ((low + high) / 2).tolist(), (np.maximum(high - low, 1) * context).tolist()
        return cls(x, y, width, height)

    def scaled(self, factor: float) -> "Window":
        return self._replace(width=self.width * factor, height=self.height * factor)


def object_at(box: Array, margin: float = 0.0) -> Sample:
    """What a sample needs besides its photo, for a model to look at the object in this xyxy box."""
    return {"box": box.astype(np.float32), "window": Window.around(box).scaled(1 + 2 * margin)}


def flip_order_of(pairs: Sequence[Sequence[int]], count: int) -> tuple[int, ...]:
    """The keypoint that takes each one's place in a mirror."""
    named = [point for pair in pairs for point in pair]
    if any(len(pair) != 2 for pair in pairs) or len(set(named) & set(range(count))) != len(named):
        raise ValueError(f"flip_perm must list pairs of different keypoints, from 0 to {count - 1}.")
    partners = {pair[side]: pair[1 - side] for pair in pairs for side in (0, 1)}
    return tuple(partners.get(point, point) for point in range(count))


@register
@dataclass(frozen=True)
class TopDownAffine:
    """Cut out an object's window, widened to the input's shape. What lies beyond the photo is black.

    Args:
        trainsize: The input's [width, height], each a multiple of 32.
        use_udp: The window's far edges land on the last pixels' centres, as in unbiased data processing.
    """

    trainsize: tuple[int, int]
    use_udp: bool = False

    def __post_init__(self) -> None:
        if min(self.trainsize) < 1 or any(side % _SIZE_STEP for side in self.trainsize):
            raise ValueError(f"trainsize is {list(self.trainsize)}. Give multiples of {_SIZE_STEP}.")
        require_feasible("trainsize", max(self.trainsize))

    def at_static_size(self, size: Size) -> "TopDownAffine":
        return replace(self, trainsize=(size[1], size[0]))

    def view(self, window: Window) -> Affine:
        """From the photo to the input."""
        width, height = self.trainsize
        reach = max(window.width / width, window.height / height)
        across, down = width - self.use_udp, height - self.use_udp
        turned = Affine.shift(-window.x, -window.y).then(Affine.rotation(window.degrees))
        scale = Affine.scale((-1) ** window.is_mirrored * across / width / reach, down / height / reach)
        return turned.then(scale).then(Affine.shift(across / 2, down / 2))

    def __call__(self, sample: Sample) -> Sample:
        image = image_of(sample)
        box = sample.setdefault("box", np.array([0, 0, *image.shape[1::-1]], np.float32))
        view = self.view(sample.pop("window", None) or Window.around(box, context=1))
        sample["image"] = cv2.warpAffine(image, view.matrix, self.trainsize)
        sample["im_shape"] = np.array(self.trainsize[::-1], np.float32)
        sample["to_photo"] = cv2.invertAffineTransform(view.matrix).astype(np.float32)
        return store_labels(sample, labels_of(sample).transformed(view))


@register
@dataclass(frozen=True)
class HRNetPostProcess:
    """One object for each crop, with a keypoint at the peak of each heat map.

    Args:
        use_dark: Place each point by the curvature of its peak (DARK), and not a quarter of a cell uphill.
    """

    use_dark: bool = True

    def __call__(self, decoded: dict[str, Array], batch: Batch) -> list[Detections]:
        found = []
        for maps, box, to_photo in zip(decoded["heat_maps"], batch["box"], batch["to_photo"], strict=True):
            points = Affine(*to_photo.ravel().tolist()).points(self.peaks(maps) * STRIDE)
            heights = maps.max(axis=(1, 2)).clip(0, 1)
            score = heights[heights > _SEEN].mean() if heights.max() > _SEEN else heights.mean()
            keypoints = np.column_stack([points, heights])
            found.append(Detections(box[None], score[None], np.zeros(1, np.int64), keypoints=keypoints[None]))
        return found

    def peaks(self, maps: Array) -> Array:
        """The [K, 2] places, in cells, of the peaks of [K, H, W] maps."""
        count, height, width = maps.shape
        rows, columns = np.divmod(maps.reshape(count, -1).argmax(axis=1), width)
        span, padded = np.arange(7), np.pad(maps.astype(np.float64), [(0, 0), (3, 3), (3, 3)])
        near = padded[
            np.arange(count)[:, None, None],
            rows[:, None, None] + span[:, None],
            columns[:, None, None] + span,
        ]
        cells = np.column_stack([columns, rows])
        is_inside = ((cells > 1) & (cells < np.array([width, height]) - 1 - self.use_dark)).all(axis=1)
        shifts = _newton_step(near) if self.use_dark else np.sign(_slopes(near[:, 1:-1, 1:-1])) / 4
        return cells + shifts * is_inside[:, None]


def _slopes(cells: Array) -> Array:
    """[K, 2] at the centres of [K, 5, 5]."""
    return np.column_stack([cells[:, 2, 3] - cells[:, 2, 1], cells[:, 3, 2] - cells[:, 1, 2]]) / 2


def _newton_step(near: Array) -> Array:
    """From the centres of [K, 7, 7] cells to the top of the Gaussian that fits them, and at most one cell."""
    for _ in range(2):
        near = ((near[:, :-2] + 2 * near[:, 1:-1] + near[:, 2:]) / 4).transpose(0, 2, 1)
    logs = np.log(near.clip(min=1e-10))
    xx, yy = ((line[:, 0] - 2 * line[:, 2] + line[:, 4]) / 4 for line in (logs[:, 2], logs[:, :, 2]))
    xy = (logs[:, 1, 1] + logs[:, 3, 3] - logs[:, 1, 3] - logs[:, 3, 1]) / 4
    (x, y), determinant = _slopes(logs).T, xx * yy - xy**2
    steps = np.column_stack([xy * y - yy * x, xy * x - xx * y])
    return (steps / np.where(determinant > 0, determinant, np.inf)[:, None]).clip(-1, 1)
