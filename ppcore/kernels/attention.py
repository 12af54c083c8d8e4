"""Attention and two kinds of GELU, forward only."""

import math

import paddle
from paddle import Tensor

from ppcore.kernels.activations import SWISH, Activation, activate
from ppcore.kernels.matrix import Matrix, multiply, odd_lines, transpose
from ppcore.kernels.native import Kernel, Tasks, inlined, round_up, routine, share, task_count
from ppcore.kernels.simd import (
    LANES,
    Pointer,
    Vector,
    if_less,
    load,
    load_within,
    rounded,
    splat,
    store,
    store_within,
    two_to_the,
)

_QUERIES = 64  # at a time, so that their logits stay in the second-level cache
_LN2 = math.log(2)


@inlined
def _power_of_two(x: Vector) -> Vector:
    """For x of at most 0."""
    x = if_less(x, -126.0, -126.0, x)
    whole = rounded(x)
    rest, series = (x - whole) * _LN2, splat(1.0)
    for term in range(6, 0, -1):
        series = 1 + series * (rest * (1 / term))
    return series * two_to_the(whole)


@routine
def _exponentiate(logits: Pointer, keys: int, scale: float, totals: Pointer) -> None:
    """A softmax down 16 columns, less its division: their sums go to `totals`."""
    peak = load(logits)
    for key in range(1, keys):
        value = load(logits + key * _QUERIES)
        peak = if_less(peak, value, value, peak)
    total = splat(0.0)
    for key in range(keys):
        weight = _power_of_two((load(logits + key * _QUERIES) - peak) * (scale / _LN2))
        store(logits + key * _QUERIES, weight)
        total += weight
    store(totals, total)


@Kernel
def _attend(
    tasks: Tasks,
    scratch: Pointer,
    query: Pointer,
    key: Pointer,
    value: Pointer,
    result: Pointer,
    none: Pointer,
    queries: int,
    length: int,
    heads: int,
    depth: int,
) -> None:
    """A task is one head of one image. Queries lie across the lanes, so that no sum has to."""
    width, value_row = heads * depth, odd_lines(length)
    totals = scratch
    block = totals + _QUERIES  # [depth, _QUERIES]: the queries, and later their results
    logits = block + depth * _QUERIES  # [length, _QUERIES]
    values = logits + length * _QUERIES  # [depth, length]
    by_query, by_key = Matrix(block, _QUERIES, 1), Matrix(logits, _QUERIES, 1)
    for task in tasks:
        start = task // heads * length * width + task % heads * depth
        asked = task // heads * queries * width + task % heads * depth
        transpose(length, depth, value + start, width, values, value_row)
        for first in range(0, queries, _QUERIES):
            count = min(queries - first, _QUERIES)
            transpose(count, depth, query + (asked + first * width), width, block, _QUERIES)
            multiply(length, count, depth, Matrix(key + start, width, 1), by_query, by_key, False, none)
            for lane in range(0, count, LANES):
                _exponentiate(logits + lane, length, 1 / math.sqrt(depth), totals + lane)
            multiply(depth, count, length, Matrix(values, value_row, 1), by_key, by_query, False, none)
            for row in range(depth):
                for lane in range(0, count, LANES):
                    place = block + (row * _QUERIES + lane)
                    store(place, load(place) / load(totals + lane))
            transpose(depth, count, block, _QUERIES, result + (asked + first * width), width)


def attended(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """All three are contiguous. `query` is [B, Q, D], as is the result, and the others are [B, L, D]."""
    images, length, width = key.shape
    depth, result = width // heads, paddle.empty(query.shape, "float32")
    scratch = (1 + depth + length) * _QUERIES + depth * (round_up(length) + LANES)
    _attend(images * heads, scratch, query, key, value, result, None, query.shape[1], length, heads, depth)
    return result


@Kernel
def _activate_scaled(
    tasks: Tasks,
    _: Pointer,
    x: Pointer,
    result: Pointer,
    size: int,
    parts: int,
    gain: float,
    kind: Activation,
) -> None:
    for task in tasks:
        first, last = share(task, parts, size)
        for start in range(first, last, LANES):
            left = min(last - start, LANES)
            value = activate(load_within(x + start, 0, left, 0.0) * gain, kind)
            store_within(result + start, 0, left, value * (1 / gain))


def sharpened_swish(x: Tensor, gain: float) -> Tensor:
    """x * sigmoid(gain * x)."""
    result, parts = paddle.empty(x.shape, "float32"), task_count(x.size, x.size)
    _activate_scaled(parts, 0, x, result, x.size, parts, gain, SWISH)
    return result


@inlined
def _gelu(x: Vector) -> Vector:
    """By formula 7.1.26 of Abramowitz and Stegun, which has erf to within 2e-7."""
    t = 1 / (1 + if_less(x, 0, 0 - x, x) * (0.3275911 / math.sqrt(2)))
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    tail = series * _power_of_two(x * x * (-0.5 / _LN2)) * 0.5
    return x * if_less(x, 0, tail, 1 - tail)


@Kernel
def _apply_gelu(tasks: Tasks, _: Pointer, x: Pointer, result: Pointer, size: int, parts: int) -> None:
    for task in tasks:
        first, last = share(task, parts, size)
        for start in range(first, last, LANES):
            store_within(result, start, last, _gelu(load_within(x, start, last, 0.0)))


def gelu(x: Tensor) -> Tensor:
    result, parts = paddle.empty(x.shape, "float32"), task_count(x.size, x.size)
    _apply_gelu(parts, 0, x, result, x.size, parts)
    return result
