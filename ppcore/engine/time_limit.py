"""Fitting a run to a length of time."""

import logging
import statistics
import sys
from collections import deque
from collections.abc import Callable

from ppcore.engine.trainer import Callback, Trainer

log = logging.getLogger(__name__)

_STEPS_TIMED = 25
_STEPS_TO_SETTLE = 3  # the first ones compile kernels and fill caches
_STEPS_ASSUMED = 1000  # until then, so that the schedule hardly moves
_STEPS_BETWEEN_PLANS = 5  # agreeing across ranks makes the host wait for the device


class TimeLimit(Callback):
    """Sets the run's length from its pace, so that the schedule ends when the time does.

    Args:
        seconds: For the whole run, over all sittings.
        time_closing: Estimates the seconds that must be left after the last step, to evaluate and report.
        may_lengthen: Take more steps than were planned, if there is time.
    """

    def __init__(
        self, seconds: float, time_closing: Callable[[], float] = float, may_lengthen: bool = True
    ) -> None:
        self.seconds, self.time_closing, self.may_lengthen = seconds, time_closing, may_lengthen
        self._paces: deque[float] = deque(maxlen=_STEPS_TIMED)

    def before_run(self, trainer: Trainer) -> None:
        progress = trainer.progress
        self._last_step_at = self.seconds - self.time_closing()
        steps = _STEPS_ASSUMED
        if trainer.ranks.share(self._left(trainer)) <= 0:
            steps = 0 if progress.step else 1
            log.warning("The run's %.3g minutes leave no time to train. Give it more.", self.seconds / 60)
        elif progress.step:  # at the pace of the earlier sittings
            steps = max(int(progress.position * self._left(trainer) / progress.seconds), _STEPS_TO_SETTLE)
        self._end_in(trainer, steps)
        self._last = progress.seconds

    def after_step(self, trainer: Trainer) -> None:
        progress = trainer.progress
        now = progress.seconds
        self._paces.append(now - self._last)
        self._last = now
        timed = len(self._paces)
        if progress.finished or (timed > _STEPS_TO_SETTLE and progress.step % _STEPS_BETWEEN_PLANS):
            return
        if timed >= _STEPS_TO_SETTLE:
            # The median leaves out the steps that waited for an evaluation or a checkpoint.
            self._end_in(trainer, max(int(self._left(trainer) / statistics.median(self._paces)), 0))

    def _left(self, trainer: Trainer) -> float:
        return self._last_step_at - trainer.progress.seconds

    def _end_in(self, trainer: Trainer, steps: int) -> None:
        progress = trainer.progress
        most = sys.maxsize if self.may_lengthen else progress.planned.steps
        progress.end_at(min(progress.position + trainer.ranks.share(steps), most))
