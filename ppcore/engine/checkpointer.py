"""Deciding when to save: by epoch, by time, at a new best, at the end, and when told to stop."""

import logging
import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from ppcore.engine.distributed import Ranks
from ppcore.engine.losses import DivergedError
from ppcore.engine.progress import Period, Progress
from ppcore.engine.run_folder import BEST, FINAL, RunFolder
from ppcore.engine.trainer import Callback, Trainer
from ppcore.engine.validation import Validation
from ppcore.errors import RunError, StoppedError
from ppcore.kernels.capabilities import on_accelerator
from ppcore.signals import handling_signals
from ppcore.structures import Array

log = logging.getLogger(__name__)

_STEPS_BETWEEN_POLLS = 10  # agreeing across ranks makes the host wait for the device


@dataclass(eq=False)
class Checkpointer(Callback):
    """Saves the run. It must be the last callback, so that the others have finished the step."""

    folder: RunFolder
    weights: Callable[[], Mapping[str, Array]]
    describe: Callable[[], Mapping[str, Any]]
    validation: Validation | None
    _: KW_ONLY
    every_epochs: Period
    every_minutes: float
    keep: int
    _told_to_stop: bool = field(default=False, init=False)

    def before_run(self, trainer: Trainer) -> None:
        self._saved_at, self._saved_step = time.monotonic(), trainer.progress.step
        trainer.cleanup.enter_context(handling_signals(self._on_signal, signal.SIGINT, signal.SIGTERM))

    def _on_signal(self, number: int, frame: object) -> None:
        if self._told_to_stop and number == signal.SIGINT:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        self._told_to_stop = True

    def after_step(self, trainer: Trainer) -> None:
        progress, ranks = trainer.progress, trainer.ranks
        if self.validation and self.validation.best_step == progress.step:
            self._save(trainer, BEST)
        if progress.finished:
            return
        stop = due = False
        if ranks.size == 1 or not on_accelerator() or progress.step % _STEPS_BETWEEN_POLLS == 0:
            overdue = time.monotonic() - self._saved_at >= 60 * self.every_minutes
            due = ranks.count(overdue or self._told_to_stop) > 0
            stop = due and ranks.count(self._told_to_stop) > 0
        stem = _periodic_stem(progress)
        if due or progress.closes(self.every_epochs):
            self._save(trainer, stem)
        if stop:
            raise StoppedError(f"Stopped, and saved as {self.folder.weights(stem)}. Add -r auto to continue.")

    def after_run(self, trainer: Trainer) -> None:
        self._save(trainer, FINAL)

    def after_fault(self, trainer: Trainer) -> None:
        """The rank that met the fault saves: the weights are the same on all."""
        if trainer.progress.step > self._saved_step:
            trainer.losses.check(Ranks())
            self._write(trainer, stem := _periodic_stem(trainer.progress))
            saved = self.folder.weights(stem)
            log.warning("The run is saved as %s. Mend the fault below, then add -r auto to continue.", saved)

    def _save(self, trainer: Trainer, stem: str) -> None:
        trainer.losses.check(trainer.ranks)
        with trainer.ranks.no_timeout():
            if trainer.ranks.is_main:
                self._write(trainer, stem)
        self._saved_at, self._saved_step = time.monotonic(), trainer.progress.step

    def _write(self, trainer: Trainer, stem: str) -> None:
        progress, state = trainer.progress, trainer.state()
        for name, array in state["weights"].items():
            if not np.isfinite(array).all():
                raise DivergedError(f"{name} is not finite after step {progress.step}")
        description = {**self.describe(), "step": progress.step, "epoch": progress.last_epoch}
        try:
            self.folder.save(stem, self.weights(), state, description)
        except OSError as error:
            raise RunError(
                f"{self.folder.weights(stem)}: cannot be written ({error.strerror}). The earlier checkpoints "
                "are whole: mend that, then add -r auto to continue."
            ) from error
        self.folder.keep_newest(self.keep)


def _periodic_stem(progress: Progress) -> str:
    return str(progress.last_epoch) if progress.closes(1) else f"step_{progress.step}"
