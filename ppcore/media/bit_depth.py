"""From the levels of a 16-bit or floating-point image to the 256 that a model sees."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from ppcore.arrays import Array

Stretch: TypeAlias = Literal["auto"] | Sequence[float] | None
"""The levels that become black and white: each image's own, two fixed ones, or the ends of the type."""

_CLIPPED = 0.1  # the percentage at either end that `auto` gives up, so that a hot pixel does not decide
_FLAT_SPAN = 32  # of 256 levels
_OUTLIERS = 1e-4


def check_stretch(stretch: Stretch) -> None:
    if stretch is None or isinstance(stretch, str):
        return
    if len(stretch) != 2 or not stretch[0] < stretch[1]:
        raise ValueError(f"stretch is {stretch}. Give auto, or the [low, high] levels, as in [7000, 9000].")


def to_eight_bits(levels: Array, stretch: Stretch = None) -> Array:
    """uint8 of the same shape."""
    is_float = levels.dtype.kind == "f"
    values = levels.astype(np.float32)
    if stretch is None:
        peak = float(np.nan_to_num(values, posinf=0, neginf=0).max())
        low, high = 0.0, next((top for top in (1, 255, 65535)[not is_float :] if peak <= top), peak)
    else:
        low, high = _own_range(values) if isinstance(stretch, str) else stretch
    shifted = np.nan_to_num(values - np.float32(low), posinf=0, neginf=0)
    return np.rint((shifted * (255 / (high - low))).clip(0, 255)).astype(np.uint8)


def _own_range(values: Array) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    for clipped in (_CLIPPED, 0) if finite.size else ():
        low, high = np.percentile(finite, [clipped, 100 - clipped]).tolist()
        if low < high:
            return low, high
    return 0, 65535


def is_flat(histogram: Sequence[int]) -> bool:
    """Whether an 8-bit picture with these counts of each grey level has hardly any contrast."""
    below = np.cumsum(histogram) / sum(histogram)
    return bool(np.ptp(np.searchsorted(below, [_OUTLIERS, 1 - _OUTLIERS])) < _FLAT_SPAN)
