"""RoIAlign. Bilinear sampling is separable, so each bin reads each cell under it once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import paddle
from paddle import Tensor

from ppcore.kernels.autograd import with_gradient
from ppcore.kernels.matrix import clear
from ppcore.kernels.native import Kernel, Tasks, inlined, routine
from ppcore.kernels.simd import LANES, Pointer, load, splat, store


class _Layout(NamedTuple):
    channels: int
    height: int
    width: int
    regions: int  # in each image
    bins: int  # along each side of a region
    samples: int  # along each side of a bin; 0 is one for each cell
    level: int
    stride: int


@inlined
def _cell(place: float, extent: int) -> int:
    """Within the map whatever the place, even NaN."""
    return min(int(min(place, 1e9)), extent - 1) if place > 0 else 0


@routine
def _weigh_axis(table: Pointer, start: float, end: float, extent: int, s: _Layout) -> None:
    """For each bin, a row of the table: its first cell, its last, and at each cell's place its weight."""
    step = max(end - start, 1.0) / s.bins
    samples = s.samples or max(_cell(math.ceil(min(step, 1e9) - 1e-6) if step > 0 else 1.0, extent + 1), 1)
    for index in range(s.bins):
        row, low = table + index * (extent + 2), start + index * step
        first, last = _cell(low, extent), min(_cell(low + step, extent) + 1, extent - 1)
        row[0], row[1], weights = first, last, row + 2
        for cell in range(first, last + 1):
            weights[cell] = 0.0
        for sample in range(samples):
            place = low + (sample + 0.5) * step / samples
            if -1 <= place <= extent:
                cell = _cell(place, extent)
                beyond = max(place - cell, 0.0)
                weights[cell] += (1 - beyond) / samples
                weights[min(cell + 1, extent - 1)] += beyond / samples


@routine
def _move_lanes(planes: Pointer, vectors: Pointer, lanes: int, length: int, to_vectors: bool) -> None:
    """Between [lanes, length] planes and [length, LANES] vectors."""
    for start in range(0, length, 64):  # a piece at a time, which stays in the cache
        for lane in range(lanes):
            for place in range(start, min(start + 64, length)):
                if to_vectors:
                    vectors[place * LANES + lane] = planes[lane * length + place]
                else:
                    planes[lane * length + place] = vectors[place * LANES + lane]


@routine
def _mix(cells: Pointer, bins: Pointer, down: Pointer, across: Pointer, s: _Layout, backwards: bool) -> None:
    """Average the cells into one region's bins or, going `backwards`, spread those over the cells."""
    for index in range(s.bins * s.bins):
        rows, columns = down + index // s.bins * (s.height + 2), across + index % s.bins * (s.width + 2)
        value = load(bins + index * LANES) if backwards else splat(0.0)
        for y in range(int(rows[0]), int(rows[1]) + 1):
            for x in range(int(columns[0]), int(columns[1]) + 1):
                cell, weight = cells + (y * s.width + x) * LANES, splat(rows[y + 2] * columns[x + 2])
                if backwards:
                    store(cell, load(cell) + value * weight)
                else:
                    value = value + load(cell) * weight
        store(bins + index * LANES, value)


@Kernel
def _align(
    tasks: Tasks,
    cells: Pointer,
    maps: Pointer,
    regions: Pointer,
    pooled: Pointer,
    s: _Layout,
    backwards: bool,
) -> None:
    """A task is one image's channels, as many as a vector holds. A region is xyxy and its level."""
    area, blocks = s.height * s.width, (s.channels + LANES - 1) // LANES
    bins = cells + area * LANES
    down = bins + s.bins * s.bins * LANES
    across = down + s.bins * (s.height + 2)
    for task in tasks:
        image, channel = task // blocks, task % blocks * LANES
        planes, lanes = maps + (image * s.channels + channel) * area, min(LANES, s.channels - channel)
        if backwards:
            clear(cells, area * LANES)
        else:
            _move_lanes(planes, cells, lanes, area, True)
        for number in range(image * s.regions, (image + 1) * s.regions):
            box = regions + 5 * number
            if box[4] != s.level:
                continue
            _weigh_axis(across, box[0] / s.stride, box[2] / s.stride, s.width, s)
            _weigh_axis(down, box[1] / s.stride, box[3] / s.stride, s.height, s)
            own = pooled + (number * s.channels + channel) * s.bins * s.bins
            if backwards:
                _move_lanes(own, bins, lanes, s.bins * s.bins, True)
            _mix(cells, bins, down, across, s, backwards)
            if not backwards:
                _move_lanes(own, bins, lanes, s.bins * s.bins, False)
        if backwards:
            _move_lanes(planes, cells, lanes, area, False)


def aligned_regions(
    maps: Sequence[Tensor], strides: Sequence[int], boxes: Tensor, levels: Tensor, bins: int, samples: int
) -> Tensor:
    """Pool `boxes` [B, R, 4], each from the map that `levels` [B, R] numbers, into [B * R, C, bins, bins]."""
    images, count, channels = *levels.shape, maps[0].shape[1]
    regions = paddle.concat([boxes.detach(), levels.unsqueeze(2)], axis=2).astype("float32").contiguous()

    def run(planes: Tensor, pooled: Tensor, level: int, backwards: bool) -> Tensor:
        height, width = planes.shape[2:]
        layout = _Layout(channels, height, width, count, bins, samples, level, strides[level])
        scratch = (height * width + bins * bins) * LANES + bins * (height + width + 4)
        _align(images * -(-channels // LANES), scratch, planes, regions, pooled, layout, backwards)
        return planes

    def backward(dy: Tensor, wanted: list[bool]) -> list[Tensor | None]:
        return [
            run(paddle.empty(each.shape, "float32"), dy, level, True) if wanted[level] else None
            for level, each in enumerate(maps)
        ]

    y = paddle.empty([images * count, channels, bins, bins], "float32")
    for level, each in enumerate(maps):
        run(each, y, level, False)
    return with_gradient(y, maps, backward)
