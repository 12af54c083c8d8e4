"""Making up for cut channels before any training.

Channels are correlated, so much of what one carried can be had from those that stay. Each layer that lost
inputs is fitted by least squares to give its old outputs, which spares fine-tuning from learning them again.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import paddle.nn.functional as F
import scipy.linalg
from paddle import Tensor, nn

from ppcore.slim.channels import TensorAxis
from ppcore.slim.distillation import evaluating
from ppcore.structures import Array, Batch

_MOST_SAMPLES, _MOST_VALUES = 32, 10**7  # in the batch
_MOST_PLACES = 12_000
_RIDGE = 0.3


def samples_to_refit_on(batch: Batch) -> int:
    """How many samples like those of this batch make a good fit, in little memory."""
    values = max(math.prod(value.shape[1:]) for value in batch.values() if isinstance(value, Tensor))
    return min(max(_MOST_VALUES // values, 2), _MOST_SAMPLES)


def refit(pruned: nn.Layer, whole: nn.Layer, removed: Mapping[TensorAxis, Array], batch: Batch) -> None:
    """Adjust, in place, the model that was `whole` until `removed` was cut from it.

    Layers are fitted as the batch reaches them, so each also makes up for the errors before it. One that runs
    several times is fitted to its first call.
    """
    paths = [path for path, layer in whole.named_sublayers() if _lost_inputs(path, layer, removed)]
    wanted: dict[str, Array] = {}

    def record(path: str, layer: nn.Layer, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if path not in wanted:
            lost = removed.get(TensorAxis(f"{path}.weight", _output_axis(layer)), np.zeros(0, int))
            wanted[path] = np.delete(_output_rows(layer, output), lost, axis=1)

    def fit(path: str, layer: nn.Layer, inputs: tuple[Tensor, ...]) -> None:
        if path in wanted:
            errors = wanted.pop(path) - _output_rows(layer, layer.forward(*inputs))
            change = _least_squares(_input_rows(layer, inputs[0]), errors)
            change = np.moveaxis(change, 1, _output_axis(layer)).reshape(layer.weight.shape)
            layer.weight.set_value(layer.weight.numpy() + change)

    def run(model: nn.Layer, attach: Callable[..., Any], hook: Callable[..., None]) -> None:
        layers = dict(model.named_sublayers())
        with ExitStack() as hooks, evaluating(model):
            for path in paths:
                hooks.callback(attach(layers[path], partial(hook, path)).remove)
            model(batch)

    run(whole, nn.Layer.register_forward_post_hook, record)
    run(pruned, nn.Layer.register_forward_pre_hook, fit)


def _lost_inputs(path: str, layer: nn.Layer, removed: Mapping[TensorAxis, Array]) -> bool:
    is_plain = type(layer) is nn.Linear or (type(layer) is nn.Conv2D and _pads_evenly_with_zeros(layer))
    return is_plain and TensorAxis(f"{path}.weight", 1 - _output_axis(layer)) in removed


def _pads_evenly_with_zeros(layer: nn.Conv2D) -> bool:
    padding: Any = layer._padding
    return layer._padding_mode == "zeros" and not isinstance(padding, str) and np.size(padding) <= 2


def _output_axis(layer: nn.Layer) -> int:
    return 0 if isinstance(layer, nn.Conv2D) else 1


def _chosen(places: int) -> Array:
    """The same for a layer's input and its output."""
    return np.sort(np.random.default_rng(0).permutation(places)[:_MOST_PLACES])


def _output_rows(layer: nn.Layer, output: Tensor) -> Array:
    values = np.moveaxis(output.numpy(), 1, -1) if isinstance(layer, nn.Conv2D) else output.numpy()
    rows = values.reshape(-1, values.shape[-1])
    return rows[_chosen(len(rows))]


def _input_rows(layer: nn.Layer, inputs: Tensor) -> Array:
    """All that the layer reads at each chosen place. A whole batch's patches might not fit in memory."""
    if not isinstance(layer, nn.Conv2D):
        return _output_rows(layer, inputs)
    window: Any = layer._kernel_size, layer._stride, layer._padding, layer._dilation
    parts = []
    for index in range(len(inputs)):
        patches = F.unfold(inputs[index : index + 1], *window).numpy()[0].T
        samples, places = np.divmod(_chosen(len(inputs) * len(patches)), len(patches))
        parts.append(patches[places[samples == index]])
    return np.concatenate(parts)


def _least_squares(rows: Array, errors: Array) -> Array:
    """The [inputs, outputs] change of weight. The fewer the rows, the more the ridge holds it near zero."""
    peak = np.abs(rows).max() or 1  # the squares of an untrained model's values can overflow
    rows, errors, is_tall = rows / peak, errors / peak, len(rows) >= rows.shape[1]
    gram = (rows.T @ rows if is_tall else rows @ rows.T).astype(np.float64)
    gram[np.diag_indices_from(gram)] += _RIDGE * max(gram.trace(), 1e-12) / len(rows)
    solve = partial(scipy.linalg.cho_solve, scipy.linalg.cho_factor(gram, overwrite_a=True))
    return (solve(rows.T @ errors) if is_tall else rows.T @ solve(errors)).astype(rows.dtype)
