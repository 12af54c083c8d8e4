"""Holding tensors still during a run."""

import logging

from ppcore.engine.trainer import Callback, Trainer
from ppcore.weights.freeze import Freeze

log = logging.getLogger(__name__)


class Freezer(Callback):
    """Keeps tensors frozen, for the whole run or until an epoch."""

    def __init__(self, freeze: Freeze, until_epoch: int | None) -> None:
        self.freeze, self.until_epoch = freeze, until_epoch
        self._frozen = False

    def before_step(self, trainer: Trainer) -> None:
        progress = trainer.progress
        epoch = progress.as_planned(progress.position) / progress.length.steps_per_epoch
        frozen = self.until_epoch is None or epoch < self.until_epoch
        if frozen != self._frozen:
            self.freeze.hold(frozen)
            if not frozen:
                log.info("Thawed %d tensors at epoch %d.", len(self.freeze.names), progress.epoch)
        self._frozen = frozen
