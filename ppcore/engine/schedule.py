"""The learning rate as a function of the step."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

from ppcore.config import register

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunLength:
    """How long a run is, in optimizer steps."""

    steps: int
    steps_per_epoch: int

    @property
    def epochs(self) -> int:
        return math.ceil(self.steps / self.steps_per_epoch)


def epochs_for(examples: int) -> int:
    """What `epoch: auto` means. A larger set gets more steps in all, but fewer passes."""
    return min(100, max(10, round(360 / math.sqrt(examples))))


@runtime_checkable
class Decay(Protocol):
    """How the rate moves once the warm-up is over."""

    def rate(self, base_lr: float, step: float, warmup_steps: int, length: RunLength) -> float: ...


@register
@dataclass(frozen=True)
class LinearWarmup:
    """Raise the rate evenly at the start of a run.

    Args:
        steps: Its length in steps.
        start_factor: The first step's share of `base_lr`.
        epochs: Its length in epochs, which wins over `steps`.
        share: Its length as a share of the whole run, which wins over both.
    """

    steps: int = 500
    start_factor: float = 1 / 3
    epochs: float | None = None
    share: float | None = None

    def __post_init__(self) -> None:
        if min(self.steps, self.start_factor, self.epochs or 0, self.share or 0) < 0:
            raise ValueError("steps, start_factor, epochs and share cannot be negative.")

    def steps_in(self, length: RunLength) -> int:
        if self.share is not None:
            return round(self.share * length.steps)
        return self.steps if self.epochs is None else round(self.epochs * length.steps_per_epoch)

    def factor(self, step: float, steps: int) -> float:
        """A step's share of `base_lr`."""
        return self.start_factor + (1 - self.start_factor) * step / steps


@register
@dataclass(frozen=True)
class ExpWarmup(LinearWarmup):
    """Raise the rate along a power curve at the start of a run.

    Args:
        power: The curve's; 1 is `LinearWarmup`.
    """

    steps: int = 1000
    start_factor: float = 0.0
    power: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.power <= 0:
            raise ValueError("power must be above 0.")

    def factor(self, step: float, steps: int) -> float:
        return self.start_factor + (1 - self.start_factor) * (step / steps) ** self.power


@register
@dataclass(frozen=True)
class PiecewiseDecay:
    """Lower the rate in steps.

    Args:
        gamma: The factor of `base_lr` after each milestone. One number g stands for g, g/10, g/100...
        milestones: The epochs at whose start the rate changes.
        values: The rates themselves, one more than the milestones, in place of `gamma`.
        use_warmup: False states that the schedule has no warm-up.
        unit: What the milestones count.
    """

    gamma: float | Sequence[float] = 0.1
    milestones: Sequence[float] = (8, 11)
    values: Sequence[float] | None = None
    use_warmup: bool = True
    unit: Literal["epoch", "step"] = "epoch"

    def __post_init__(self) -> None:
        if list(self.milestones) != sorted(self.milestones):
            raise ValueError(f"milestones must rise, not {list(self.milestones)}.")
        if self.values is not None and len(self.values) != len(self.milestones) + 1:
            raise ValueError("values needs one rate more than there are milestones.")
        if isinstance(self.gamma, Sequence) and len(self.gamma) != len(self.milestones):
            raise ValueError("gamma needs one factor for each of the milestones.")

    def rate(self, base_lr: float, step: float, warmup_steps: int, length: RunLength) -> float:
        steps_per_unit = length.steps_per_epoch if self.unit == "epoch" else 1
        passed = sum(step >= milestone * steps_per_unit for milestone in self.milestones)
        if self.values is not None:
            return self.values[passed]
        if passed == 0:
            return base_lr
        if isinstance(self.gamma, Sequence):
            return base_lr * self.gamma[passed - 1]
        return base_lr * self.gamma / 10 ** (passed - 1)  # tenths, not powers, as in PaddleDetection


@register
@dataclass(frozen=True)
class CosineDecay:
    """Lower the rate along half a cosine, from the end of the warm-up.

    Args:
        max_epochs: The epoch at which the lowest rate is reached; the run's end if unset.
        use_warmup: False states that the schedule has no warm-up.
        min_lr_ratio: The lowest rate, as a share of `base_lr`.
        last_plateau_epochs: Epochs before `max_epochs` that are spent at the lowest rate.
    """

    max_epochs: float | None = None
    use_warmup: bool = True
    min_lr_ratio: float = 0.0
    last_plateau_epochs: float = 0

    def rate(self, base_lr: float, step: float, warmup_steps: int, length: RunLength) -> float:
        end = length.steps if self.max_epochs is None else self.max_epochs * length.steps_per_epoch
        span = max(end - self.last_plateau_epochs * length.steps_per_epoch - warmup_steps, 1)
        # Past the end, the last step's rate holds: it is small, but never zero.
        done = min(min(step, end - 1) - warmup_steps, span) / span
        return base_lr * (self.min_lr_ratio + (1 - self.min_lr_ratio) * (1 + math.cos(math.pi * done)) / 2)


@register
class LearningRate:
    """The rate at every step: an optional warm-up, then an optional decay.

    Args:
        base_lr: The rate between the warm-up and the decay.
        schedulers: At most one decay and one warm-up, in any order.
        reference_batch_size: The batch, over all devices, that `base_lr` is meant for. The rate is
            scaled to the actual batch, unless `base_lr` is set in a later file or option than this.
    """

    __inject__ = ("schedulers",)

    def __init__(
        self,
        base_lr: float = 0.01,
        schedulers: Sequence[Decay | LinearWarmup] | None = (),
        reference_batch_size: int | None = None,
    ) -> None:
        warmups = [part for part in schedulers or () if isinstance(part, LinearWarmup)]
        decays = [part for part in schedulers or () if not isinstance(part, LinearWarmup)]
        if base_lr < 0:
            raise ValueError(f"base_lr cannot be negative, as {base_lr} is.")
        if reference_batch_size is not None and reference_batch_size < 1:
            raise ValueError("reference_batch_size must be at least 1.")
        if len(warmups) > 1 or len(decays) > 1:
            raise ValueError("schedulers takes at most one decay and one warm-up.")
        self.base_lr = base_lr
        self.reference_batch_size = reference_batch_size
        self.warmup = warmups[0] if warmups else None
        self.decay = decays[0] if decays else None
        if self.warmup and not getattr(self.decay, "use_warmup", True):
            raise ValueError("schedulers has a warm-up, but its decay says use_warmup: false. Remove one.")

    def scale_to(self, batch_size: int) -> None:
        """Scale the rate linearly from the batch that it is meant for."""
        if self.reference_batch_size not in (None, batch_size):
            assert self.reference_batch_size is not None
            scaled = self.base_lr * batch_size / self.reference_batch_size
            log.info(
                "base_lr %g is meant for a batch of %d. For %d it becomes %g, unless you set base_lr.",
                *(self.base_lr, self.reference_batch_size, batch_size, scaled),
            )
            self.base_lr, self.reference_batch_size = scaled, batch_size

    def warmup_steps(self, length: RunLength) -> int:
        return self.warmup.steps_in(length) if self.warmup else 0

    def at(self, step: float, length: RunLength) -> float:
        """The rate for a step, counted from 0."""
        warmup_steps = self.warmup_steps(length)
        if self.warmup and step < warmup_steps:
            return self.base_lr * self.warmup.factor(step, warmup_steps)
        return self.decay.rate(self.base_lr, step, warmup_steps, length) if self.decay else self.base_lr
