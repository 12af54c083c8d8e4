"""How numbers map to bytes. Training and export share these rules, so that their results agree."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ppcore.structures import Array

ACTIVATION_LIMIT = 255
WEIGHT_LIMIT = 64  # an x86 CPU without VNNI adds two products in 16 bits, which larger weights overflow

_COVERED = 0.9  # the share of samples whose extremes fit in a range


class Scale(NamedTuple):
    """An activation is `step * (byte - zero)`."""

    step: float
    zero: int

    @classmethod
    def covering(cls, extremes: ArrayLike) -> "Scale":
        """From each sample's least and greatest value. Peaks are what a detector sees, so few are clipped."""
        lows, highs = np.transpose(extremes)
        low = min(float(np.quantile(lows, 1 - _COVERED)), 0.0)
        high = max(float(np.quantile(highs, _COVERED)), 0.0)
        step = max((high - low) / ACTIVATION_LIMIT, 1e-6)
        return cls(float(np.float32(step)), round(-low / step))


class Learnt(NamedTuple):
    """One layer, as quantization-aware training left it."""

    weight: Array
    weight_steps: Array  # [output channels]
    input: Scale


def weight_steps(weight: Array, axis: int) -> Array:
    """One step for each channel. That of a dead one has a floor, or its bias would overflow 32 bits."""
    largest = np.abs(np.moveaxis(weight, axis, 0)).reshape(weight.shape[axis], -1).max(axis=1)
    steps = largest / WEIGHT_LIMIT
    return np.maximum(steps, max(1e-3 * steps.max(), 1e-6)).astype(np.float32)


def rounded_by_kernel(levels: Array) -> Array:
    """Round a convolution's [O, I, H, W] weights so that each kernel's sum is off by at most a half.

    Neighbouring pixels are alike, so a kernel's errors add up in its output. The weights that were nearest
    to a tie are rounded the other way, until the errors cancel (SQuant; Guo and others, 2022).
    """
    kernels = levels.reshape(*levels.shape[:2], -1)
    nearest = np.rint(kernels)
    errors = kernels - nearest
    lacking = np.rint(errors.sum(axis=2, keepdims=True))
    turn = np.argsort(-np.sign(lacking) * errors, axis=2).argsort(axis=2)
    return (nearest + np.sign(lacking) * (turn < np.abs(lacking))).reshape(levels.shape)
