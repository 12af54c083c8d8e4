"""`--profile`: where the time of a training step goes."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import paddle
from paddle import Tensor, nn

from ppcore.engine.trainer import Callback, Trainer
from ppcore.kernels.capabilities import on_accelerator

log = logging.getLogger(__name__)

_ROWS = 10
_DATA, _FORWARD, _BACKWARD, _OPTIMIZER = "data", "forward and loss", "backward", "optimizer"
_BETWEEN = "between steps"  # averaging, logs, evaluation and checkpoints


class _Stopwatch:
    """Charges all the time that passes to whatever was last named."""

    def __init__(self) -> None:
        self.seconds: defaultdict[Any, float] = defaultdict(float)
        self._running: Any = None
        self._since = 0.0

    def switch(self, name: Any) -> None:
        if on_accelerator():
            paddle.device.synchronize()
        now = time.perf_counter()
        if self._running is not None:
            self.seconds[self._running] += now - self._since
        self._running, self._since = name, now


class Profiler(Callback):
    """Times a few early steps, then names the slowest phase, transforms and layers. Training goes on."""

    def __init__(self, skipped_steps: int = 2, timed_steps: int = 20) -> None:
        self._to_skip, self._to_time = skipped_steps, timed_steps
        self._steps = 0
        self._in_step = False
        self._phases, self._layers = _Stopwatch(), _Stopwatch()
        self._hooks = ExitStack()

    def before_run(self, trainer: Trainer) -> None:
        steps_left = trainer.progress.length.steps - trainer.progress.position
        self._to_skip = min(self._to_skip, max(steps_left - 1, 0))
        trainer.cleanup.push(self._hooks)

    def before_step(self, trainer: Trainer) -> None:
        if self._to_skip or self._steps == self._to_time:
            return
        if not self._steps:
            self._watch(trainer)
        self._in_step = True
        self._enter(_DATA)

    def after_step(self, trainer: Trainer) -> None:
        self._to_skip = max(self._to_skip - 1, 0)
        if not self._in_step:
            return
        self._enter(_BETWEEN)
        self._in_step = False
        self._steps += 1
        if self._steps == self._to_time:
            self._hooks.close()

    def _watch(self, trainer: Trainer) -> None:
        """Hook the phases and the layers. Taking the hooks off again prints the report."""
        self._hooks.callback(self._report, trainer)
        objective: Any = trainer.objective
        handles = [
            objective.register_forward_pre_hook(lambda *_: self._enter(_FORWARD)),
            objective.register_forward_post_hook(lambda *_: self._enter(_BACKWARD)),
        ]
        for name, layer in _units(objective):
            handles.append(layer.register_forward_pre_hook(partial(self._before_layer, name)))
            handles.append(layer.register_forward_post_hook(partial(self._after_layer, name)))
        for handle in handles:
            self._hooks.callback(handle.remove)

        backward = trainer.precision.backward
        step = trainer.precision.step

        def timed_backward(loss: Tensor) -> None:
            backward(loss)
            self._enter(_DATA)  # of the next batch, when gradients accumulate

        def timed_step(optimizer: Any) -> None:
            self._enter(_OPTIMIZER)
            step(optimizer)

        for name, timed in {"backward": timed_backward, "step": timed_step}.items():
            setattr(trainer.precision, name, timed)
            self._hooks.callback(delattr, trainer.precision, name)

    def _enter(self, phase: str) -> None:
        if self._in_step:
            self._phases.switch(phase)
            self._layers.switch(None)

    def _before_layer(self, name: str, *_: Any) -> None:
        if self._in_step:
            self._layers.switch((name, _FORWARD))

    def _after_layer(self, name: str, layer: nn.Layer, inputs: Any, output: Any) -> None:
        if not self._in_step:
            return
        self._layers.switch(None)
        if isinstance(output, Tensor) and not output.stop_gradient:
            # A layer's backward pass runs from its output's gradient being ready until the next layer's is.
            output.register_hook(lambda _: self._layers.switch((name, _BACKWARD)))

    def _report(self, trainer: Trainer) -> None:
        if not self._steps:
            return
        phases = {name: seconds / self._steps for name, seconds in self._phases.seconds.items()}
        step = sum(phases.values())
        lines = [f"Profile of {self._steps} step(s), {step * 1000:.1f} ms each."]
        lines += [
            f"  {seconds * 1000:8.1f} ms {seconds / step:4.0%}  {name}" for name, seconds in phases.items()
        ]
        if phases[_DATA] > 0.1 * step:
            lines.append(
                "Data is the bottleneck: raise worker_num or TrainReader.cache_mb, or use smaller images."
            )
        else:
            lines.append("The model is the bottleneck: data arrives in time.")

        if transforms := trainer.loader.transform_seconds:
            lines.append("Slowest transforms, in processor time a batch:")
            lines += [f"  {transforms[name] * 1000:8.1f} ms  {name}" for name in _largest(transforms)]

        spent = self._layers.seconds
        totals = {name: spent.get((name, _FORWARD), 0) + spent.get((name, _BACKWARD), 0) for name, _ in spent}
        lines.append("Slowest layers, forward + backward in a step:")
        for name in _largest(totals):
            forward, backward = (spent[name, phase] / self._steps * 1000 for phase in (_FORWARD, _BACKWARD))
            lines.append(f"  {forward:8.1f} + {backward:6.1f} ms  {name}")
        log.info("%s", "\n".join(lines))


def _largest(seconds: Mapping[str, float]) -> list[str]:
    return sorted(seconds, key=lambda name: -seconds[name])[:_ROWS]


def _units(parent: nn.Layer, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The layers to time. A convolution's block stays whole, as a hook inside would stop it being fused."""
    for name, layer in parent.named_children():
        children = list(layer.children())
        is_block = isinstance(layer, nn.Sequential) and children and isinstance(children[0], nn.Conv2D)
        if is_block or not children:
            yield prefix + name, layer
        else:
            yield from _units(layer, f"{prefix}{name}.")
