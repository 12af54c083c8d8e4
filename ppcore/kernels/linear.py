"""A linear layer, forward only. Paddle's BLAS leaves half of an AMD core's vector units idle."""

import math

import paddle
from paddle import Tensor

from ppcore.kernels.matrix import Matrix, multiply
from ppcore.kernels.native import Kernel, Tasks, share
from ppcore.kernels.simd import LANES, Pointer, load_within, store, store_within
from ppcore.kernels.tuning import thread_count

_PANEL = 64  # outputs at a time
_TASK_FLOATS = 150_000  # of the input, so that they stay in the second-level cache


@Kernel
def _project(
    tasks: Tasks,
    panel: Pointer,
    x: Pointer,
    weight: Pointer,
    bias: Pointer,
    result: Pointer,
    none: Pointer,
    rows: int,
    inputs: int,
    outputs: int,
    parts: int,
) -> None:
    """A task is a share of the rows. The weights pass by in panels, which are copied to lie together."""
    for task in tasks:
        first, last = share(task, parts, rows)
        tokens, weights = Matrix(x + first * inputs, inputs, 1), Matrix(panel, _PANEL, 1)
        for column in range(0, outputs, _PANEL):
            count = min(outputs - column, _PANEL)
            for row in range(inputs):
                for lane in range(0, count, LANES):
                    value = load_within(weight + (row * outputs + column), lane, count, 0.0)
                    store(panel + (row * _PANEL + lane), value)
            products = Matrix(result + (first * outputs + column), outputs, 1)
            multiply(last - first, count, inputs, tokens, weights, products, False, none)
            for row in range(last - first):
                line = products.start + row * outputs
                for lane in range(0, count, LANES):
                    value = load_within(line, lane, count, 0.0) + load_within(bias + column, lane, count, 0.0)
                    store_within(line, lane, count, value)


def projected(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """x @ weight + bias, along the last axis."""
    inputs, outputs = weight.shape
    rows, result = x.size // inputs, paddle.empty([*x.shape[:-1], outputs], "float32")
    parts = max(min(thread_count(), rows), math.ceil(x.size / _TASK_FLOATS))
    _project(parts, inputs * _PANEL, x, weight, bias, result, None, rows, inputs, outputs, parts)
    return result
