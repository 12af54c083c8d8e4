"""Holding an object's shape against its box and its image. A broken one is named, and the box is kept."""

from collections.abc import Sequence

import numpy as np

from ppcore.data.dataset import KeypointLayout
from ppcore.data.detection.geometry import RunLengths
from ppcore.data.detection.keypoints import rearranged
from ppcore.data.detection.shape import Shape
from ppcore.structures import Affine, Array, Size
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
    points = rearranged(shape.keypoints, shape.layout, layout)
    outside = ((points[:, :2] < -_SLACK) | (points[:, :2] > np.add(size[::-1], _SLACK))).any(axis=1)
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
        rings = tuple(_opened(ring) for ring in shape.rings if _has_area(ring))
        if not rings:
            raise ValueError("its outline has under three points, or they lie on one line")
        points = np.concatenate(rings)
        shape, extent = (
            shape._replace(rings=rings),
            [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()],
        )
    else:
        return shape
    shared = [min(extent[axis + 2], box[axis + 2]) - max(extent[axis], box[axis]) for axis in (0, 1)]
    if min(shared) <= 0 or shared[0] * shared[1] < 0.05 * (box[2] - box[0]) * (box[3] - box[1]):
        raise ValueError(
            f"its outline, at ({', '.join(f'{value:g}' for value in extent)}), is not in its box"
        )
    return shape


def _has_area(ring: Array) -> bool:
    if len(ring) < 3:
        return False
    x, y = (ring - ring[0]).T
    return bool(np.abs(x[:-1] * y[1:] - x[1:] * y[:-1]).max() > 1e-3)  # a bow tie's halves would cancel


def _opened(ring: Array) -> Array:
    """Some tools end a ring with its first point."""
    return ring[:-1] if ring[0].tolist() == ring[-1].tolist() else ring
