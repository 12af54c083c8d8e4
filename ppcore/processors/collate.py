"""From samples to a batch, whatever the task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ppcore.structures import Array, Batch, Sample

Transform: TypeAlias = Callable[..., Any]
"""Maps a sample to a sample; or a list of them to a list, if its `whole_batch` attribute is true."""


def takes_whole_batch(transform: Transform) -> bool:
    """Whether a transform is called once for a batch rather than once for each sample."""
    return getattr(transform, "whole_batch", False)


def make_batch(
    samples: Sequence[Sample], sample_transforms: Sequence[Transform], batch_transforms: Sequence[Transform]
) -> Batch:
    """Preprocess and collate samples, leaving the given ones as they are."""
    current = [dict(sample) for sample in samples]
    for transform in (*sample_transforms, *batch_transforms):
        current = transform(current) if takes_whole_batch(transform) else list(map(transform, current))
    common = set.intersection(*map(set, current))  # only some may be labelled, as in an export's check
    return collate([{key: value for key, value in each.items() if key in common} for each in current])


def collate(samples: Sequence[Sample]) -> Batch:
    """Stack each array value along a new first axis, and drop the other values.

    Arrays are padded with zeros to the longest on every axis, and to a length of at least 1.
    """
    keys = [key for key, value in samples[0].items() if isinstance(value, np.ndarray | np.number | np.bool_)]
    return {key: _stack([sample[key] for sample in samples]) for key in keys}


def _stack(arrays: list[Array]) -> Array:
    shapes = {array.shape for array in arrays}
    padded_shape = tuple(max(1, *lengths) for lengths in zip(*shapes, strict=True))
    allocate = np.empty if shapes == {padded_shape} else np.zeros
    stacked = allocate((len(arrays), *padded_shape), arrays[0].dtype)
    for row, array in enumerate(arrays):
        place: tuple[Any, ...] = (row, *map(slice, array.shape))
        stacked[place] = array
    return stacked


@dataclass(frozen=True)
class PackedImages:
    """A batch's images, still as bytes: a quarter of the size on their way to the device.

    It stands for the normalised [B, 3, H, W] float32 array, which `np.asarray` gives.
    """

    pixels: Array  # [B, H, W, 3] uint8
    table: Array  # [256, 3] float32: what each byte becomes in each channel

    @property
    def shape(self) -> tuple[int, int, int, int]:
        count, height, width, channels = self.pixels.shape
        return count, channels, height, width

    def __len__(self) -> int:
        return len(self.pixels)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        planes = [self.table[self.pixels[..., channel], channel] for channel in range(3)]
        return np.stack(planes, axis=1, dtype=dtype)
