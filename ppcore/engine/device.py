"""Where the model runs, and at what precision."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import paddle
import paddle.distributed as dist
from paddle import nn

from ppcore.kernels import tune_cpu
from ppcore.kernels.capabilities import CPU, Device, accelerators, on_accelerator
from ppcore.kernels.tuning import usable_cores

log = logging.getLogger(__name__)

_MOST_WORKERS = 8


def use_device(wanted: Device | None) -> Device:
    """Make a device Paddle's current one. None takes an accelerator if there is one, or else the CPU.

    Without a number, it is this rank's, or the one that the calling program has set.

    Raises:
        ValueError: If it cannot be had.
    """
    found, current = accelerators(), Device.current()
    wanted = wanted or Device((current if current.is_accelerator else [*found, CPU][0]).kind)
    if not wanted.is_accelerator:
        paddle.set_device("cpu")
        tune_cpu(processes=_ranks_on_this_machine())
        return CPU
    if not any(wanted in (device, Device(device.kind)) for device in found):
        raise ValueError(
            f"device is {wanted}, but Paddle has only {', '.join(map(str, [CPU, *found]))}. "
            "Choose one of those with -o device=NAME, or see what is missing with `ppcore doctor`."
        )
    is_launched = dist.get_world_size() > 1
    if is_launched:
        _require_own_device(wanted)
    if is_launched or wanted != Device(current.kind):
        paddle.set_device(str(wanted))
    return Device.current()


def _require_own_device(wanted: Device) -> None:
    if wanted.number is not None:
        raise ValueError(
            f"device is {wanted}, but each rank needs its own. Set device={wanted.kind}, "
            "and give the numbers to the launcher, as in --devices 0,1."
        )
    if wanted.is_plugin and dist.ParallelEnv().device_type != wanted.kind:
        raise ValueError(
            f"the launcher gave the ranks no {wanted.kind} devices. "
            f"Start it with PADDLE_XCCL_BACKEND={wanted.kind}, or pass -o device=cpu."
        )


@contextmanager
def on_device(device: str | None = None) -> Iterator[None]:
    """Work on this device, or on whichever the block chooses, and then go back to the present one."""
    earlier = paddle.get_device()
    try:
        if device and device != earlier:
            paddle.set_device(device)
        yield
    finally:
        if paddle.get_device() != earlier:
            paddle.set_device(earlier)


@contextmanager
def leaving_paddle_as_found() -> Iterator[None]:
    """Give the program that calls ppcore its device and its random numbers back afterwards."""
    states = {name: paddle.get_rng_state(name) for name in {"cpu", paddle.get_device()}}
    try:
        with on_device():
            yield
    finally:
        for name, state in states.items():
            with on_device(name):
                paddle.set_rng_state(state)


def _ranks_on_this_machine() -> int:
    ranks = dist.ParallelEnv()
    host = ranks.current_endpoint.rpartition(":")[0]
    return max(sum(endpoint.rpartition(":")[0] == host for endpoint in ranks.trainer_endpoints), 1)


def choose_workers(count: int | str, kind: str) -> tuple[int, bool]:
    """How many workers prepare batches, and whether they are processes, with each `auto` settled.

    A CPU's cores belong to the step. An accelerator's step needs one core and the interpreter, which
    threads would take from it.
    """
    if isinstance(count, str):
        spare_cores = usable_cores() // _ranks_on_this_machine() - 1
        count = min(max(spare_cores, 1), _MOST_WORKERS) if on_accelerator() else 1
    return count, kind == "process" or (kind == "auto" and on_accelerator() and sys.platform == "linux")


def synchronise_norms(model: nn.Layer) -> nn.Layer:
    """Make the batch norms that learn share their statistics between ranks. Frozen ones stay as they are."""
    for parent in model.sublayers(include_self=True):
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.BatchNorm2D) and not child._use_global_stats:
                parent.add_sublayer(name, nn.SyncBatchNorm.convert_sync_batchnorm(child))
    return model


class Precision:
    """Automatic mixed precision with loss scaling, or plain float32 when it is off."""

    def __init__(
        self,
        amp: bool = False,
        loss_scale: float = 1024.0,
        in_half: Sequence[str] = (),
        in_full: Sequence[str] = (),
    ) -> None:
        self.enabled = amp and Device.current().has_half_precision
        if amp and not self.enabled:
            log.warning(
                "amp needs half precision, which %s lacks, so this run is in float32.", Device.current()
            )
        self.in_half, self.in_full = set(in_half), set(in_full)
        self.scaler = paddle.amp.GradScaler(enable=self.enabled, init_loss_scaling=loss_scale)

    def autocast(self) -> AbstractContextManager[Any]:
        return paddle.amp.auto_cast(self.enabled, self.in_half, self.in_full)

    def backward(self, loss: paddle.Tensor) -> None:
        self.scaler.scale(loss).backward()

    def step(self, optimizer: paddle.optimizer.Optimizer) -> None:
        """Update the weights, unless the scaled gradients overflowed."""
        self.scaler.step(optimizer)
        self.scaler.update()

    def state(self) -> dict[str, Any]:
        return dict(self.scaler.state_dict())

    def restore(self, state: dict[str, Any]) -> None:
        if state and self.enabled:
            self.scaler.load_state_dict(state)  # type: ignore[arg-type]
