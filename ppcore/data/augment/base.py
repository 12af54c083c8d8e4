"""What a random transform is, and what it is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ppcore.structures import Sample


@dataclass(frozen=True)
class Context:
    """All that an augmentation may depend on, so that neither workers nor a resume change a sample."""

    rng: np.random.Generator
    epoch: int  # from 0
    epochs: int  # the run's length
    draw: Callable[[], Sample]  # a random sample, after the sample transforms listed before this one


class Augmentation:
    """A transform for training only, which is called with a `Context` as well as a sample."""

    lazy: ClassVar[bool] = False
    """Whether `image` may be a `Picture` or a read-only array. Otherwise it is an array of its own."""

    whole_batch: ClassVar[bool] = False
    """Whether it takes and returns the list of a batch's samples."""

    def __call__(self, sample: Any, context: Context) -> Any:
        raise NotImplementedError


def check_probability(name: str, value: float) -> None:
    """Refuse a setting that is not between 0 and 1."""
    if not 0 <= value <= 1:
        raise ValueError(f"{name} is {value}. A probability lies between 0 and 1.")


def check_range(name: str, bounds: Sequence[float]) -> None:
    """Refuse a setting that is not [low, high] with both above zero."""
    if len(bounds) != 2 or not 0 < bounds[0] <= bounds[1]:
        raise ValueError(f"{name} is {list(bounds)}. Give [low, high], with 0 < low <= high.")
