"""ppcore's side of each measurement."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import paddle
from paddle import nn

from benchmarks.speed import measuring
from benchmarks.speed.measuring import BATCH, SIZE, Finished, OperatorCounter, StepClock
from ppcore.data.loader import Loader
from ppcore.engine.trainer import Callback, Trainer
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.experiment.resolving import resolve
from ppcore.kernels import fast_kernels, to_device, tune_cpu, tuned_for_batches
from ppcore.modeling.backbones.mobilenet import MobileNet
from ppcore.modeling.backbones.resnet import ResNet
from ppcore.workflows.train import run as training

_SIZES = "TrainReader.batch_transforms.BatchRandomResize.target_size"


def _checked(config: str, data: str, overrides: dict[str, Any]) -> CheckedConfig:
    common = {"use_gpu": False, "pretrain_weights": None, "TrainReader.batch_size": BATCH}
    return CheckedConfig.of(compose_config(config, data=data, overrides=common | overrides))


class _BeforeEachStep(Callback):
    def __init__(self, action: Callable[[Trainer], None]) -> None:
        self._action = action

    def before_step(self, trainer: Trainer) -> None:
        if trainer.progress.step:
            self._action(trainer)


def _train(
    config: str, data: str, overrides: dict[str, Any], between_steps: Callable[[Trainer], None]
) -> None:
    """Run the real trainer, until `between_steps` raises `Finished`."""
    with tempfile.TemporaryDirectory() as folder, suppress(Finished):
        checked = _checked(config, data, overrides | {"save_dir": folder})
        training.train(checked, evaluate=False, callbacks=[_BeforeEachStep(between_steps)])


def _count_flops(model: nn.Layer, hooks: ExitStack) -> list[int]:
    """A list that gathers each convolution's work, forward and backward, counted as if done directly."""
    flops: list[int] = []

    def note(conv: Any, inputs: Any, output: paddle.Tensor) -> Any:
        passes = 1 + (not inputs[0].stop_gradient) + (not conv.weight.stop_gradient)
        flops.append(2 * passes * output.size * conv.weight.size // conv.weight.shape[0])

    for layer in model.sublayers():
        if isinstance(layer, nn.Conv2D):
            hooks.callback(layer.register_forward_post_hook(note).remove)
    return flops


def train(config: str, data: str, steps: int) -> dict[str, Any]:
    """Time the steps. Then take one more on Paddle's own operators, as a GPU would, and count those."""
    clock, counter, scope = StepClock(steps), OperatorCounter(), ExitStack()
    result: dict[str, Any] = {}

    def between_steps(trainer: Trainer) -> None:
        if result:
            result["operators"] = counter.stop().total()
            result["gflop"] = sum(result["gflop"]) / BATCH / 1e9
            scope.close()
            raise Finished
        if clock.tick():
            result.update(clock.result(), gflop=_count_flops(trainer.objective, scope))
            scope.enter_context(fast_kernels(trainer.objective, enabled=False))
            counter.start()

    _train(config, data, {_SIZES: [SIZE]}, between_steps)
    return result


def memory(config: str, data: str, steps: int) -> dict[str, Any]:
    """Resident megabytes at each tenth of a long run, at sizes that change from step to step."""
    readings: dict[str, Any] = {}

    def between_steps(trainer: Trainer) -> None:
        if trainer.progress.step % (steps // 10) == 0:
            readings[str(trainer.progress.step)] = measuring.resident_mb()
        if trainer.progress.step >= steps:
            raise Finished

    _train(config, data, {_SIZES: [64, 96, 128], "LearningRate.base_lr": 0.001}, between_steps)
    return readings


@tuned_for_batches()
def read(config: str, data: str, batches: int) -> dict[str, Any]:
    tune_cpu()
    experiment = resolve(_checked(config, data, {"TrainReader.cache_mb": 0}))
    loader = Loader(experiment.dataset("TrainDataset"), experiment.parts["TrainReader"], seed=0, epochs=1)
    with fast_kernels(experiment.build_model()):  # as in training, where a kernel normalises the bytes
        return measuring.time_reader(map(to_device, loader.batches()), batches)


@tuned_for_batches()
def backbone(name: str, steps: int) -> dict[str, Any]:
    tune_cpu()
    if name == "MobileNetV1":
        net: nn.Layer = MobileNet(feature_maps=13)
    else:
        net = ResNet(18, freeze_at=-1, freeze_norm=False, return_idx=3)
    trained = [parameter for parameter in net.parameters() if not parameter.stop_gradient]
    optimizer = paddle.optimizer.Momentum(0.001, 0.9, trained)
    images = paddle.randn([BATCH, 3, SIZE, SIZE])

    def step() -> None:
        net(images)[-1].square().mean().backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)

    with fast_kernels(net):
        result = measuring.time_steps(step, steps)
        with ExitStack() as hooks:
            flops = _count_flops(net, hooks)
            net(images)
    return result | {"gflop": sum(flops) / BATCH / 1e9, "parameters": sum(tensor.size for tensor in trained)}


if __name__ == "__main__":
    measuring.serve(train, memory, read, backbone)
