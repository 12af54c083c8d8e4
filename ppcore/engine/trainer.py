"""The one training loop."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext
from typing import Any

import numpy as np
import paddle
from paddle import nn

from ppcore.data.loader import Loader
from ppcore.engine.device import Precision
from ppcore.engine.distributed import Ranks
from ppcore.engine.losses import DivergedError, LossWindow
from ppcore.engine.optim import optimizer_state, restore_optimizer
from ppcore.engine.progress import Progress
from ppcore.engine.schedule import LearningRate
from ppcore.errors import UserError
from ppcore.kernels import to_device
from ppcore.kernels.capabilities import on_accelerator
from ppcore.structures import Batch
from ppcore.weights.load import arrays_of, assign


class Callback:
    """Something that happens around the steps. Its state is saved and restored with the run's."""

    def before_run(self, trainer: "Trainer") -> None:
        """Called after any restore. Whatever needs closing can be put on `trainer.cleanup`."""

    def before_step(self, trainer: "Trainer") -> None:
        pass

    def after_step(self, trainer: "Trainer") -> None:
        pass

    def after_run(self, trainer: "Trainer") -> None:
        """Called only when the run has reached its end, or was ended early on purpose."""

    def after_fault(self, trainer: "Trainer") -> None:
        """Called when a fault in the data ends the run between two updates. Other ranks may not know."""

    def state(self) -> dict[str, Any]:
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        pass


class Trainer:
    """Minimises an objective, step by step. It knows no task."""

    def __init__(
        self,
        objective: nn.Layer,
        loader: Loader,
        optimizer: paddle.optimizer.Optimizer,
        schedule: LearningRate,
        progress: Progress,
        callbacks: Sequence[Callback] = (),
        *,
        ranks: Ranks | None = None,
        precision: Precision | None = None,
        accumulate: int = 1,
        seed: int = 0,
        find_unused_parameters: bool = False,
    ) -> None:
        self.objective, self.loader, self.optimizer = objective, loader, optimizer
        self.schedule, self.progress, self.callbacks = schedule, progress, callbacks
        self.ranks = ranks or Ranks()
        self.precision = precision or Precision()
        self.accumulate, self.seed = accumulate, seed
        self.losses = LossWindow()
        self.cleanup = ExitStack()
        self._parameters = objective.parameters()
        # Looking for unused tensors makes the host wait for the device, which costs nothing on a CPU.
        self.find_unused_parameters = find_unused_parameters or not on_accelerator()
        self._replica = paddle.DataParallel(objective) if self.ranks.size > 1 else objective

    def run(self) -> None:
        """Train until the last step, or until a callback ends the run."""
        with self.cleanup, closing(self.loader):
            progress = self.progress
            start = progress.step_in_epoch * self.accumulate
            batches = self.loader.batches(progress.epoch, start, progress.as_planned)
            self.objective.train()
            self._notify("before_run")
            try:
                while not progress.finished:
                    self._notify("before_step")
                    self._step(batches)
                    self._notify("after_step")
            except UserError as fault:
                if not isinstance(fault, DivergedError):
                    self._notify("after_fault")
                raise
            self._notify("after_run")

    def _step(self, batches: Iterator[Batch]) -> None:
        progress = self.progress
        # Seeding each step anew makes dropout independent of where a run was resumed.
        paddle.seed(int(np.random.default_rng([self.seed, progress.step, self.ranks.rank]).integers(2**31)))
        self.optimizer.set_lr(self.schedule.at(progress.as_planned(progress.position), progress.planned))
        count = min(self.accumulate, len(self.loader) - progress.step_in_epoch * self.accumulate)
        # Gradients are averaged once, after the backward passes. Inside one, a lost rank would abort
        # the process unexplained, and Paddle's reducer does not support the CPU kernels' PyLayers.
        with self._replica.no_sync() if self.ranks.size > 1 else nullcontext():
            for _ in range(count):
                with progress.waiting_for_data():
                    batch = next(batches)
                self.precision.backward(self._loss(to_device(batch)) / count)
            self.ranks.average_gradients(self._parameters, self.find_unused_parameters)
        self.precision.step(self.optimizer)
        self.optimizer.clear_grad(set_to_zero=False)
        progress.advance()

    def _loss(self, batch: Batch) -> paddle.Tensor:
        try:
            with self.precision.autocast():
                terms = self._replica(batch)
        except Exception:
            # Losses are read late, and NaN weights may break something first: name the real cause.
            self.losses.check(Ranks())
            raise
        self.losses.add(self.progress.step + 1, terms)
        return terms["loss"]

    def _notify(self, hook: str) -> None:
        for callback in self.callbacks:
            getattr(callback, hook)(self)

    def state(self) -> dict[str, Any]:
        """Everything that the next step depends on, as arrays and plain values."""
        return {
            "weights": arrays_of(self.objective),
            "optimizer": optimizer_state(self.optimizer, self.objective),
            **{name: part.state() for name, part in self._stateful().items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        assign(self.objective, state["weights"])
        restore_optimizer(self.optimizer, self.objective, state["optimizer"])
        for name, part in self._stateful().items():
            if name in state:
                part.restore(state[name])

    def _stateful(self) -> dict[str, Any]:
        """These names are keys in stored checkpoints."""
        parts = (self.progress, self.precision, self.losses, *self.callbacks)
        return {type(part).__name__: part for part in parts}
