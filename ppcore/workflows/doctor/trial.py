"""A few training steps of a small detector on a device, held against the same steps on the CPU."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ppcore.data.loader import Loader
from ppcore.data.reader import TrainReader
from ppcore.engine.device import Precision, on_device
from ppcore.engine.objective import Supervised
from ppcore.engine.progress import Progress
from ppcore.engine.schedule import LearningRate, RunLength
from ppcore.engine.trainer import Trainer
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.kernels import fast_kernels
from ppcore.kernels.capabilities import CPU, Device
from ppcore.structures import Array, Sample
from ppcore.weights.load import arrays_of, assign

_STEPS, _BATCH, _SIDE, _RATE = 4, 4, 64, 0.005
# Cards multiply float32 with ten bits of precision, and a rounding can move an object to another cell.
_FLOAT_TOLERANCE, _HALF_TOLERANCE = 0.02, 0.05


class Trial(NamedTuple):
    name: str
    outcome: str
    passed: bool


def trials(device: Device) -> list[Trial]:
    """In float32 and, if the device has it, in mixed precision. On the CPU, it tries ppcore's kernels."""
    checked = CheckedConfig.of(compose_config("demo", overrides={"num_classes": 3}))
    with on_device("cpu"):
        weights = arrays_of(checked.build_model())
    wanted = _losses(checked, weights, CPU, amp=False, fast=False)

    def trial(name: str, amp: bool, tolerance: float) -> Trial:
        try:
            found = _losses(checked, weights, device, amp, fast=True)
        except Exception as error:  # a driver or a plugin can fail in any way, and that is the finding
            return Trial(name, f"FAILED with {type(error).__name__}: {str(error).strip()}", False)
        gap = float(np.abs(found / wanted - 1).max())
        passed = gap <= tolerance
        verdict = "as on the CPU" if passed else "DIFFERENT from the CPU's"
        losses = " ".join(f"{loss:.4f}" for loss in found)
        return Trial(
            name, f"losses {losses}, {verdict} (off by {gap:.2%}; {tolerance:.0%} is allowed)", passed
        )

    done = [trial(f"{device} in float32", False, _FLOAT_TOLERANCE)]
    half = f"{device} in half precision"
    if device.has_half_precision:
        return [*done, trial(half, True, _HALF_TOLERANCE)]
    return [*done, Trial(half, "not tried, as the device has none", True)]


def _losses(
    checked: CheckedConfig, weights: Mapping[str, Array], device: Device, amp: bool, fast: bool
) -> Array:
    """Every step has the same batch, so that the loss falls only if the updates are sound."""
    with on_device(str(device)):
        model = checked.build_model()
        assign(model, weights)
        trainer = Trainer(
            Supervised(model),
            Loader(_samples(), TrainReader((), (), _BATCH, shuffle=False), seed=0, epochs=_STEPS),
            checked.parts["OptimizerBuilder"].create(model),
            LearningRate(_RATE),
            Progress(RunLength(_STEPS, 1)),
            precision=Precision(amp, loss_scale=128),  # low enough for no step to be skipped
        )
        with fast_kernels(model, fast):
            trainer.run()
        trainer.losses.check(trainer.ranks)
        return np.array([row["loss"] for row in trainer.losses.state()["rows"]])


def _samples() -> list[Sample]:
    """Noise, with a rectangle whose colour is its class."""
    rng, samples = np.random.default_rng(0), []
    for number in range(_BATCH):
        image = rng.normal(0, 0.3, (3, _SIDE, _SIDE)).astype(np.float32)
        (left, top), (right, bottom) = rng.integers(2, 22, 2), rng.integers(40, 62, 2)
        image[number % 3, top:bottom, left:right] += 2
        truth = {"gt_class": np.array([number % 3]), "gt_score": np.ones(1, np.float32)}
        box = np.array([[left, top, right, bottom]], np.float32) + rng.random((1, 4), np.float32)
        samples.append({"image": image, "gt_bbox": box, **truth})
    return samples
