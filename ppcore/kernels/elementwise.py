"""Activations, and the sums and broadcasts over whole maps that biases and squeeze-excitation need."""

import paddle
from paddle import Tensor

from ppcore.kernels.activations import Activation, activate, derivative
from ppcore.kernels.autograd import with_gradient
from ppcore.kernels.native import Kernel, Tasks, share, task_count
from ppcore.kernels.simd import LANES, Pointer, given, load_within, splat, store_within, total
from ppcore.kernels.windows import entry_or


@Kernel
def _activate(
    tasks: Tasks,
    _: Pointer,
    x: Pointer,
    dy: Pointer,
    result: Pointer,
    size: int,
    parts: int,
    activation: Activation,
) -> None:
    for task in tasks:
        first, last = share(task, parts, (size + LANES - 1) // LANES)
        for vector in range(first, last):
            offset = vector * LANES
            left = min(size - offset, LANES)
            value = load_within(x + offset, 0, left, 0.0)
            if given(dy):
                value = load_within(dy + offset, 0, left, 0.0) * derivative(value, activation)
            else:
                value = activate(value, activation)
            store_within(result + offset, 0, left, value)


def activated(x: Tensor, activation: Activation) -> Tensor:
    y = through_activation(x, None, activation)
    return with_gradient(y, [x], lambda dy, _: [through_activation(x, dy, activation)])


def through_activation(x: Tensor, dy: Tensor | None, activation: Activation) -> Tensor:
    """The activation of x or, given dy, the gradient of x."""
    result, parts = paddle.empty(x.shape, "float32"), task_count(x.size, x.size)
    _activate(parts, 0, x, dy, result, x.size, parts, activation)
    return result


@Kernel
def _sum_maps(
    tasks: Tasks,
    _: Pointer,
    x: Pointer,
    other: Pointer,
    sums: Pointer,
    maps: int,
    area: int,
    parts: int,
    factor: float,
) -> None:
    for task in tasks:
        first, last = share(task, parts, maps)
        for index in range(first, last):
            running = splat(0)
            for start in range(0, area, LANES):
                value = load_within(x + index * area, start, area, 0.0)
                running += (
                    value * load_within(other + index * area, start, area, 0.0) if given(other) else value
                )
            sums[index] = total(running) * factor


def map_sums(x: Tensor, times: Tensor | None = None, factor: float = 1.0) -> Tensor:
    """From [N, C, H, W], the [N, C, 1, 1] sums of x, or of its product with another."""
    batch, channels, height, width = x.shape
    sums, parts = paddle.empty([batch, channels, 1, 1], "float32"), task_count(batch * channels, x.size)
    _sum_maps(parts, 0, x, times, sums, batch * channels, height * width, parts, factor)
    return sums


@Kernel
def _broadcast(
    tasks: Tasks,
    _: Pointer,
    x: Pointer,
    gains: Pointer,
    shifts: Pointer,
    result: Pointer,
    maps: int,
    area: int,
    parts: int,
    factor: float,
) -> None:
    for task in tasks:
        first, last = share(task, parts, maps)
        for index in range(first, last):
            gain, shift = entry_or(gains, index, 1.0) * factor, entry_or(shifts, index, 0.0)
            for start in range(0, area, LANES):
                value = load_within(x + index * area, start, area, 0.0) if given(x) else splat(1)
                store_within(result + index * area, start, area, value * gain + shift)


def _affine(
    shape: list[int],
    x: Tensor | None,
    gains: Tensor | None,
    shifts: Tensor | None = None,
    factor: float = 1.0,
) -> Tensor:
    """x * gains * factor + shifts, with one gain and one shift a map. A missing x is all ones."""
    result, maps = paddle.empty(shape, "float32"), shape[0] * shape[1]
    parts = task_count(maps, result.size)
    _broadcast(parts, 0, x, gains, shifts, result, maps, shape[2] * shape[3], parts, factor)
    return result


def scaled(x: Tensor, gains: Tensor) -> Tensor:
    """[N, C, H, W] * [N, C, 1, 1]."""

    def backward(dy: Tensor, wanted: list[bool]) -> tuple[Tensor | None, ...]:
        return _affine(x.shape, dy, gains) if wanted[0] else None, map_sums(dy, x) if wanted[1] else None

    return with_gradient(_affine(x.shape, x, gains), (x, gains), backward)


def shifted(x: Tensor, shifts: Tensor) -> Tensor:
    """[N, C, H, W] + [N, C, 1, 1]."""
    shape = x.shape
    # Paddle adds other gradients into the one it is handed, so dy is copied.
    return with_gradient(
        _affine(shape, x, None, shifts), (x, shifts), lambda dy, _: (_affine(shape, dy, None), map_sums(dy))
    )


def map_means(x: Tensor) -> Tensor:
    """From [N, C, H, W] to [N, C, 1, 1]."""
    shape = x.shape
    factor = 1 / (shape[2] * shape[3])
    return with_gradient(
        map_sums(x, factor=factor), [x], lambda dy, _: [_affine(shape, None, dy, factor=factor)]
    )


@Kernel
def _lerp(
    tasks: Tasks, _: Pointer, x: Pointer, goal: Pointer, weight: Pointer, size: int, parts: int
) -> None:
    for task in tasks:
        first, last = share(task, parts, size)
        for start in range(0, last - first, LANES):
            value = load_within(x + first, start, last - first, 0.0)
            distance = load_within(goal + first, start, last - first, 0.0) - value
            store_within(x + first, start, last - first, value + distance * weight[0])


def move_towards(x: Tensor, goal: Tensor, weight: Tensor) -> Tensor:
    """x += weight * (goal - x), for a weight of one number: the update of a moving average."""
    parts = task_count(x.size, x.size)
    _lerp(parts, 0, x, goal, weight, x.size, parts)
    x._bump_inplace_version()
    return x
