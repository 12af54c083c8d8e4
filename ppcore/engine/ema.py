"""A running average of the weights, which is what gets evaluated and saved."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import paddle
from paddle import nn

from ppcore.engine.packing import joined, packs_of, parted
from ppcore.engine.trainer import Callback, Trainer
from ppcore.weights.freeze import frozen_as_loaded

_EXPONENTIAL_RAMP_STEPS = 2000


class WeightAverage(Callback):
    """An exponential moving average, corrected for its short history at the start."""

    def __init__(
        self,
        model: nn.Layer,
        decay: float,
        ramp: str = "threshold",
        leave_out: Sequence[str] = (),
        restart_epochs: int = -1,
    ) -> None:
        self.decay, self.ramp, self.restart_epochs = decay, ramp, restart_epochs
        still = frozen_as_loaded(model)  # a frozen guide is most of its detector
        self.live = {
            name: tensor
            for name, tensor in model.state_dict().items()
            if tensor.is_floating_point()
            and name not in still
            and not any(part in name for part in leave_out)
        }
        names = list(self.live)
        self._packs = [[names[place] for place in pack] for pack in packs_of(list(self.live.values()))]
        self._rows = [row.clone() for row in self._joined(self.live)]
        self.updates = 0
        self.history = 0.0  # the total weight of all the steps averaged so far; it tends to 1

    @property
    def averages(self) -> dict[str, paddle.Tensor]:
        """By name, to be read before the next step."""
        return {
            name: part.reshape(self.live[name].shape)
            for pack, row in zip(self._packs, self._rows, strict=True)
            for name, part in zip(pack, parted(row, [self.live[name] for name in pack]), strict=True)
        }

    @paddle.no_grad()
    def _joined(self, tensors: Mapping[str, paddle.Tensor]) -> list[paddle.Tensor]:
        return [joined([tensors[name] for name in pack]).detach() for pack in self._packs]

    def before_run(self, trainer: Trainer) -> None:
        trainer.ranks.share_tensors(self._rows)  # only the main rank loaded weights

    def before_step(self, trainer: Trainer) -> None:
        if self.restart_epochs > 0 and trainer.progress.closes(self.restart_epochs):
            self.updates, self.history = 0, 0.0

    @paddle.no_grad()
    def after_step(self, trainer: Trainer) -> None:
        decay = self._current_decay()
        self.history = decay * self.history + 1 - decay
        self.updates += 1
        newest_share = paddle.full([], (1 - decay) / self.history)
        for average, live in zip(self._rows, self._joined(self.live), strict=True):
            # Moving by a share of the difference leaves a tensor that never changes bit-identical.
            average.lerp_(live, newest_share)

    def _current_decay(self) -> float:
        if self.ramp == "threshold":
            return min(self.decay, (1 + self.updates) / (10 + self.updates))
        if self.ramp == "exponential":
            return self.decay * (1 - math.exp(-(1 + self.updates) / _EXPONENTIAL_RAMP_STEPS))
        return self.decay

    def state(self) -> dict[str, Any]:
        averages = {name: tensor.numpy() for name, tensor in self.averages.items()}
        return {"averages": averages, "updates": self.updates, "history": self.history}

    def restore(self, state: dict[str, Any]) -> None:
        self.updates, self.history = state["updates"], state["history"]
        stored = {name: paddle.to_tensor(array) for name, array in state["averages"].items()}
        self._rows = self._joined(self.averages | stored)
