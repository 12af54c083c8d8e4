"""Fitting any recipe's choices, which are made for one CPU, to the batch, the ranks and the device."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ppcore.tasks.recipe import Choice, Recipe

_ACCELERATOR_EFFORT = 3
_MOST_RATE_GAIN = 2.0  # steps of Adam and Muon have a size of their own, which no batch makes safe to exceed


@dataclass(frozen=True)
class Machine:
    """What a run trains on.

    Args:
        batch_size: On each rank.
        accumulate: The batches that make one update.
        accelerator: Its name, or None for the CPU.
    """

    batch_size: int
    ranks: int = 1
    accumulate: int = 1
    accelerator: str | None = None
    has_half_precision: bool = False

    def fit(
        self, recipe: Recipe, choices: Sequence[Choice], examples: int, usual_batch: int, rate: float | None
    ) -> list[Choice]:
        """The recipe's choices for this machine.

        Args:
            usual_batch: The batch for which the recipe chooses.
            rate: The one that suits that batch, or None if something else scales it.
        """
        batch, factor, reasons = self.batch_size * self.ranks * self.accumulate, 1.0, ""
        if batch > usual_batch:
            updates = math.ceil(max(examples // (self.batch_size * self.ranks), 1) / self.accumulate)
            factor = max(examples // usual_batch, 1) / updates
            reasons = f"; a batch of {batch} needs {factor:.2g} times as many for the same number of updates"
        if self.accelerator:
            factor *= _ACCELERATOR_EFFORT
            reasons += f"; {self.accelerator} has time for {_ACCELERATOR_EFFORT} times as many"
        fitted = [
            Choice(settings | {"epoch": round(settings["epoch"] * factor)}, reason + reasons)
            if "epoch" in settings
            else Choice(settings, reason)
            for settings, reason in choices
        ]
        if rate is not None and min(batch, examples) > usual_batch:
            gain = min(math.sqrt(min(batch, examples) / usual_batch), _MOST_RATE_GAIN)
            reason = f"a batch of {batch} gives steadier gradients than one of {usual_batch}"
            fitted.append(Choice({"LearningRate.base_lr": float(f"{rate * gain:.3g}")}, reason))
        return [*fitted, *self._for_accelerator(recipe, choices)]

    def _for_accelerator(self, recipe: Recipe, choices: Sequence[Choice]) -> Iterator[Choice]:
        is_thawed = recipe.thawing and any(recipe.thawing[0] in each.settings for each in choices)
        if self.accelerator and recipe.thawing and not is_thawed:
            yield Choice(dict([recipe.thawing]), f"{self.accelerator} has time for every stage to learn")
        if self.has_half_precision:
            yield Choice({"amp": True}, f"{self.accelerator} has half precision")
