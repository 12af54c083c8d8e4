"""Random weights that exercise a model as trained ones do.

A new model would hide faults in an export: its norms are identities, and its last layers are often zero.
"""

from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import nn

from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.core import Experiment
from ppcore.experiment.opening import open_checkpoint
from ppcore.experiment.resolving import resolve
from ppcore.weights.files import write_stored


def write_lifelike_checkpoint(checked: CheckedConfig, path: Path) -> Path:
    # With random weights all of a DETR's queries give one answer, so published ones are preferred.
    if (checked.settings.weights or "").startswith("hf://"):
        published = open_checkpoint(checked)
        experiment, model = published.experiment, published.network
    else:
        experiment = resolve(checked)
        model = _random_model(experiment)
    tensors = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    config = experiment.config
    write_stored(
        path, tensors, {"name": config.name, "config": dict(config), "facts": dict(experiment.facts)}
    )
    return path


def _random_model(experiment: Experiment) -> nn.Layer:
    model, rng = experiment.build_model(), np.random.default_rng(0)
    model.eval()
    norms: list[Any] = [layer for layer in model.sublayers() if isinstance(layer, nn.BatchNorm2D)]
    for layer in model.sublayers():
        if isinstance(layer, nn.Conv2D | nn.Linear) and float(layer.weight.std()) < 0.012:
            shape = layer.weight.shape
            fan_in = shape[0] if isinstance(layer, nn.Linear) else np.prod(shape[1:])
            layer.weight.set_value(rng.normal(0, fan_in**-0.5, shape).astype(np.float32))
    for norm in norms:
        norm.weight.set_value(rng.uniform(0.5, 1, norm.weight.shape).astype(np.float32))
        norm.bias.set_value(rng.uniform(0, 1, norm.bias.shape).astype(np.float32))
        norm.register_forward_pre_hook(_adopt_statistics)

    dataset = experiment.dataset("EvalDataset")
    samples = [dataset[index] for index in np.linspace(0, len(dataset) - 1, 4, dtype=int).tolist()]
    batch = experiment.predictor(model).processor.preprocess(samples)
    with paddle.no_grad():
        model({key: paddle.to_tensor(value) for key, value in batch.items()})
    return model


def _adopt_statistics(norm: nn.BatchNorm2D, inputs: tuple[paddle.Tensor]) -> None:
    values = inputs[0].numpy()
    norm._mean.set_value(values.mean(axis=(0, 2, 3)))
    norm._variance.set_value(values.var(axis=(0, 2, 3)) + values.var() / 4)
