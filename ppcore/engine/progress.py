"""How far a run has come."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

from ppcore.engine.schedule import RunLength

log = logging.getLogger(__name__)

Period: TypeAlias = int | Literal["auto"]
"""A number of epochs; `auto` is a quarter of the run."""


class Progress:
    """Counts finished steps, and the time since `started` on the monotonic clock.

    Schedules are written for the `planned` length. They stretch to the `length` that a time limit sets.
    """

    def __init__(self, length: RunLength, started: float | None = None) -> None:
        self.planned = self.length = length
        self.step = 0
        self.position = 0  # in the schedule: equal to `step`, unless a resume changed the epoch's length
        self.ended_early = False
        self.seconds_waiting = 0.0
        self._started = time.monotonic() if started is None else started

    @property
    def epoch(self) -> int:
        """The epoch, from 0, of the next step."""
        return self.position // self.length.steps_per_epoch

    @property
    def last_epoch(self) -> int:
        """The epoch, from 0, of the step just taken."""
        return max(self.position - 1, 0) // self.length.steps_per_epoch

    @property
    def step_in_epoch(self) -> int:
        return self.position % self.length.steps_per_epoch

    @property
    def finished(self) -> bool:
        return self.ended_early or self.position >= self.length.steps

    @property
    def seconds(self) -> float:
        """Time spent training, over all sittings."""
        return time.monotonic() - self._started

    def as_planned(self, steps_or_epochs: float) -> float:
        """The place in the planned run that matches a place in this one."""
        return steps_or_epochs * (self.planned.steps / self.length.steps)

    def end_at(self, steps: int) -> None:
        self.length = RunLength(steps, self.length.steps_per_epoch)

    def closes(self, epochs: Period) -> bool:
        """Whether the step just taken ended a whole number of such periods."""
        period = math.ceil(self.length.epochs / 4) if epochs == "auto" else epochs
        return self.step_in_epoch == 0 and self.epoch % period == 0

    def advance(self) -> None:
        self.step += 1
        self.position += 1

    @contextmanager
    def waiting_for_data(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.seconds_waiting += time.monotonic() - start

    def state(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "position": self.position,
            "steps": self.length.steps,
            "steps_per_epoch": self.length.steps_per_epoch,
            "seconds": self.seconds,
        }

    def restore(self, state: dict[str, Any]) -> None:
        before, now = RunLength(state["steps"], state["steps_per_epoch"]), self.length
        self.step = state["step"]
        self.position = state["position"] * now.steps_per_epoch // before.steps_per_epoch
        self._started -= state["seconds"]
        if before.steps_per_epoch != now.steps_per_epoch:
            log.warning(
                "An epoch now has %d steps, not %d, because the ranks, the batch size or the data changed. "
                "The run continues from the same point of the epoch, but will not equal an unbroken one.",
                *(now.steps_per_epoch, before.steps_per_epoch),
            )
