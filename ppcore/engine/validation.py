"""Scoring the model during a run, remembering its best, and stopping when it no longer improves."""

import logging
import math
from collections.abc import Callable, Mapping
from typing import Any

from ppcore.engine.logs import MetricsFile
from ppcore.engine.progress import Period
from ppcore.engine.trainer import Callback, Trainer

log = logging.getLogger(__name__)


class Validation(Callback):
    """Calls `evaluate` every few epochs and at the end, and judges by the figure named `score`."""

    def __init__(
        self,
        evaluate: Callable[[], Mapping[str, float]],
        metrics: MetricsFile,
        *,
        score: str,
        higher_is_better: bool,
        every_epochs: Period,
        patience: int | None = None,
        scores_start: bool = False,
        prefers_latest: bool = False,
    ) -> None:
        self.evaluate, self.metrics = evaluate, metrics
        self.score, self.sign = score, 1 if higher_is_better else -1
        self.every_epochs, self.patience = every_epochs, patience
        self.scores_start = scores_start  # for weights that were trained already
        self.prefers_latest = prefers_latest  # for a score that can fall as the model improves
        self.start: float | None = None
        self.best: float | None = None
        self.best_step = -1
        self.since_gain = 0  # evaluations
        self.latest: dict[str, float] = {}

    def before_run(self, trainer: Trainer) -> None:
        if self.scores_start and trainer.progress.step == 0:
            self.start = self.evaluate()[self.score]
            log.info("The starting weights score %s %.4f.", self.score, self.start)
        self._end_if_stale(trainer)

    def after_run(self, trainer: Trainer) -> None:
        if self.start is not None and self.best is not None and self.sign * (self.best - self.start) < 0:
            log.warning(
                "This run did not improve on its pretrain_weights: they score %s %.4f, and its best is %.4f. "
                "Keep using them, or train for longer or with a lower LearningRate.base_lr.",
                *(self.score, self.start, self.best),
            )

    def after_step(self, trainer: Trainer) -> None:
        progress = trainer.progress
        if not (progress.closes(self.every_epochs) or progress.finished):
            return
        trainer.losses.check(trainer.ranks)
        self.latest = dict(self.evaluate())
        self.metrics.record(progress, self.latest)

        score = self.latest[self.score]
        gain = math.inf if self.best is None or self.prefers_latest else self.sign * (score - self.best)
        self.since_gain = 0 if gain > 0 else self.since_gain + 1
        if gain >= 0 and not math.isnan(score):  # of equal scores, the longer trained is kept
            self.best, self.best_step = score, progress.step
        log.info("epoch %d  %s %.4f  (best %.4f)", progress.last_epoch + 1, self.score, score, self.best or 0)
        self._end_if_stale(trainer)

    def _end_if_stale(self, trainer: Trainer) -> None:
        if self.patience is not None and self.since_gain >= self.patience:
            log.info("Stopping early: %s has not improved in %d evaluations.", self.score, self.since_gain)
            trainer.progress.ended_early = True

    def state(self) -> dict[str, Any]:
        return {
            "score": self.score,
            "start": self.start,
            "best": self.best,
            "best_step": self.best_step,
            "since_gain": self.since_gain,
            "latest": self.latest,
        }

    def restore(self, state: dict[str, Any]) -> None:
        if state["score"] == self.score:
            self.start, self.best, self.best_step = state["start"], state["best"], state["best_step"]
            self.since_gain, self.latest = state["since_gain"], state["latest"]
