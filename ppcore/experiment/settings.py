"""The top-level keys that belong to no module."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Literal

_DEVICE_SWITCHES = ("use_npu", "use_xpu", "use_mlu", "use_gcu")
DEVICE_KEYS = ("device", "use_gpu", *_DEVICE_SWITCHES)


@dataclass(frozen=True)
class Settings:
    """Top-level keys, for every task.

    Args:
        pretrain_weights: What training starts from, loaded leniently: a path, a URL or `hf://owner/name`.
        weights: What evaluation and prediction use, loaded strictly; the run's final model if unset.
        save_dir: Runs are written to `<save_dir>/<config stem>/`.
        output_eval: Where evaluation writes its results; the working folder if unset.
        device: Any that Paddle has, such as `cpu`, `gpu:1` or `npu`. `auto` takes an accelerator if it can.
        use_gpu: With `device: auto`, false means the CPU, and true warns if there is no accelerator.
        use_npu: True turns `device: auto` into `npu`.
        use_xpu: True turns it into `xpu`.
        use_mlu: True turns it into `mlu`.
        use_gcu: True turns it into `gcu`.
        norm_type: `sync_bn` shares batch-norm statistics between the ranks, on a device that can.
        fleet: Train across machines, under `paddle.distributed.launch`.
        find_unused_parameters: Allow ranks to leave some tensors out of a step.
        fast_kernels: Use ppcore's own CPU operators.
        seed: Decides the initial weights, the data order and the augmentation.
        epoch: Passes over the data. `auto` is 360 / sqrt(examples), from 10 to 100.
        max_iters: The run's length in steps. Of this and `epoch`, the later set wins, or else the shorter.
        minutes: The run's length in wall time, which its schedule is stretched to. It ends sooner only at
            an `epoch` or `max_iters` that is given with -o.
        accumulate_steps: Batches whose gradients make one step.
        early_stop_patience: With --eval, stop after this many evaluations without a gain.
        worker_num: Workers that prepare batches. `auto` is 1 on a CPU; otherwise the spare cores, up to 8.
        worker_type: `auto` is `process` with an accelerator under Linux, and otherwise `thread`.
        log_iter: Steps between log lines.
        use_vdl: Also log to VisualDL.
        vdl_log_dir: Where to; `vdl` in the run's folder if unset.
        use_mlflow: Also log the settings, curves and results to MLflow.
        snapshot_epoch: Epochs between checkpoints, and between evaluations. `auto` is a quarter of the run.
        snapshot_minutes: The longest time between checkpoints.
        keep_checkpoints: How many periodic checkpoints are kept, besides the best and the final one.
        freeze: Names or globs of layers and tensors that do not learn: a string, a list or a nested mapping.
        unfreeze_epoch: The epoch, from 0, at which they start to.
        amp: Mixed precision, on a device that has half precision.
        init_loss_scaling: The first loss scale under `amp`.
        custom_white_list: More operators to run in half precision under `amp`.
        custom_black_list: More operators to keep in full precision under `amp`.
        use_ema: Evaluate and save a moving average of the weights.
        ema_decay: The share of the average that each step keeps.
        ema_decay_type: How that share starts: min(decay, (1+t)/(10+t)), an exponential ramp, or constant.
        ema_black_list: Tensors whose names contain any of these are not averaged.
        cycle_epoch: Restart the average after this many epochs; -1 never does.
    """

    __shared__: ClassVar[Sequence[str]]

    pretrain_weights: str | None = None
    weights: str | None = None
    save_dir: Path = Path("output")
    output_eval: Path | None = None

    device: str = "auto"
    use_gpu: bool | None = None
    use_npu: bool = False
    use_xpu: bool = False
    use_mlu: bool = False
    use_gcu: bool = False
    norm_type: Literal["bn", "sync_bn"] = "bn"
    fleet: bool = False
    find_unused_parameters: bool = False
    fast_kernels: bool = True

    seed: int = 0
    epoch: int | Literal["auto"] = "auto"
    max_iters: int | None = None
    minutes: float | None = None
    accumulate_steps: int = 1
    early_stop_patience: int | None = None
    worker_num: int | Literal["auto"] = 1
    worker_type: Literal["auto", "thread", "process"] = "auto"

    log_iter: int = 20
    use_vdl: bool = False
    vdl_log_dir: Path | None = None
    use_mlflow: bool = False
    snapshot_epoch: int | Literal["auto"] = 1
    snapshot_minutes: float = 10
    keep_checkpoints: int = 5

    freeze: str | Sequence[Any] | Mapping[Any, Any] | None = None
    unfreeze_epoch: int | None = None

    amp: bool = False
    init_loss_scaling: float = 1024.0
    custom_white_list: Sequence[str] = ()
    custom_black_list: Sequence[str] = ()

    use_ema: bool = False
    ema_decay: float = 0.9998
    ema_decay_type: Literal["threshold", "exponential", "normal"] = "threshold"
    ema_black_list: Sequence[str] = ()
    cycle_epoch: int = -1

    def __post_init__(self) -> None:
        faults = []
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if isinstance(value, int | float) and not value >= least:
                faults.append(f"{name} must be at least {least}, not {value}.")
        if not 0 <= self.ema_decay < 1:
            faults.append(f"ema_decay must be from 0 to below 1, not {self.ema_decay}.")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            faults.append(f"minutes must be a number above 0, not {self.minutes}.")
        if self.seed >= 2**32:
            faults.append(f"seed must be below {2**32}.")
        if self.unfreeze_epoch is not None and not self.freeze:
            faults.append("unfreeze_epoch has no effect, as nothing is frozen. Remove it.")
        if self.worker_type == "process" and not hasattr(os, "fork"):
            faults.append("worker_type cannot be process on a system without fork. Use thread.")
        if len(switches := self._switches_on()) > 1:
            faults.append(f"{' and '.join(switches)} are true, but a run has one kind of device. Keep one.")
        if faults:
            raise ValueError("\n".join(faults))

    def device_asked_for(self) -> tuple[str, str]:
        """The key that decides, and the device's name or `auto`."""
        if self.device != "auto":
            return "device", self.device
        if switches := self._switches_on():
            return switches[0], switches[0].removeprefix("use_")
        return "device", "cpu" if self.use_gpu is False else "auto"

    def _switches_on(self) -> list[str]:
        return [key for key in _DEVICE_SWITCHES if getattr(self, key)]


Settings.__shared__ = [field.name for field in fields(Settings)]

_LEAST = {
    **dict.fromkeys(["seed", "worker_num", "snapshot_minutes", "unfreeze_epoch"], 0),
    **dict.fromkeys(["epoch", "max_iters", "accumulate_steps", "early_stop_patience", "log_iter"], 1),
    **dict.fromkeys(["snapshot_epoch", "keep_checkpoints", "init_loss_scaling"], 1),
}
