"""Holding an object's shape against its box and its image. A broken one is named, and the box is kept."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from ppcore.data.dataset import KeypointLayout
from ppcore.data.detection.keypoints import reorder_keypoints
from ppcore.data.detection.shape import Shape
from ppcore.ops.run_lengths import RunLengths
from ppcore.structures import Affine, Size
from ppcore.structures.masks import Patch

_SLACK = 1.5  # pixels by which a keypoint may lie outside the image


def verified_shape(shape: Shape, box: Sequence[float], size: Size, layout: KeypointLayout | None) -> Shape:
    """Less the parts that are broken, of which `fault` tells."""
    try:
        shape = _with_sound_area(shape, box, size)
    except ValueError as error:
        shape = shape._replace(rings=(), mask=None, is_rotated_box=False, fault=str(error))
    if shape.keypoints is None or not (shape.layout and layout):
        return shape
    points = reorder_keypoints(shape.keypoints, shape.layout, layout)
    outside = np.any((points[:, :2] < -_SLACK) | (points[:, :2] > np.add(size[::-1], _SLACK)), axis=1)
    if outside.any():
        shape = shape._replace(fault=f"its keypoint '{layout.names[outside.argmax()]}' is outside the image")
    return shape._replace(keypoints=np.where(outside[:, None], 0, points))


def _with_sound_area(shape: Shape, box: Sequence[float], size: Size) -> Shape:
    if isinstance(mask := shape.mask, RunLengths):
        if mask.size != size:
            raise ValueError(f"its mask is {mask.size[1]}x{mask.size[0]}, and the image {size[1]}x{size[0]}")
        shape = shape._replace(mask=mask.patch())
    if isinstance(shape.mask, Patch):
        if min(shape.mask.box) < 0 or shape.mask.box[2] > size[1] or shape.mask.box[3] > size[0]:
            shape = shape._replace(mask=shape.mask.transformed(Affine(), size))
        if not (isinstance(shape.mask, Patch) and shape.mask.runs):
            raise ValueError("its mask is empty")
        extent: Sequence[float] = shape.mask.box
    elif shape.rings:
        # As lists, since NumPy's cost for each call is many times the work on so few points.
        listed = [(ring, ring[:, 0].tolist(), ring[:, 1].tolist()) for ring in shape.rings]
        if not (listed := [(ring, xs, ys) for ring, xs, ys in listed if _has_area(xs, ys)]):
            raise ValueError("its outline has under three points, or they lie on one line")
        # Some tools end a ring with its first point.
        rings = [ring[:-1] if (xs[0], ys[0]) == (xs[-1], ys[-1]) else ring for ring, xs, ys in listed]
        xs, ys = ([*chain(*(each[axis] for each in listed))] for axis in (1, 2))
        shape, extent = shape._replace(rings=tuple(rings)), (min(xs), min(ys), max(xs), max(ys))
    else:
        return shape
    shared = [min(extent[axis + 2], box[axis + 2]) - max(extent[axis], box[axis]) for axis in (0, 1)]
    if min(shared) <= 0 or shared[0] * shared[1] < 0.05 * (box[2] - box[0]) * (box[3] - box[1]):
        raise ValueError(
            f"its outline, at ({', '.join(f'{value:g}' for value in extent)}), is not in its box"
        )
    return shape


def _has_area(xs: list[float], ys: list[float]) -> bool:
    """Triangle by triangle, as a bow tie's halves would cancel."""
    return any(
        abs((xs[n - 1] - xs[0]) * (ys[n] - ys[0]) - (xs[n] - xs[0]) * (ys[n - 1] - ys[0])) > 1e-3
        for n in range(2, len(xs))
    )
