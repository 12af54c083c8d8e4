"""Making a model's layers narrower, in place."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from paddle import ParamAttr, Tensor, nn

from ppcore.errors import UserError
from ppcore.modeling.model import Model
from ppcore.slim.channels import TensorAxis
from ppcore.structures import Array

Widths: TypeAlias = Mapping[str, Sequence[int | None]]
"""For each tensor that was cut, the length of each axis; None for one that is as the config builds it."""

_STATISTICS = ("_mean", "_variance")


def cut(model: nn.Layer, removed: Mapping[TensorAxis, Array]) -> Widths:
    """Remove these indices from the model's tensors."""
    state = model.state_dict()
    arrays = {slot.tensor: state[slot.tensor].numpy() for slot in removed}
    widths: dict[str, list[int | None]] = {name: [None] * array.ndim for name, array in arrays.items()}
    for (name, axis), indices in removed.items():
        arrays[name] = np.delete(arrays[name], indices, axis)
        widths[name][axis] = arrays[name].shape[axis]
    _replace(model, arrays)
    return widths


def narrow(model: nn.Layer, widths: Widths) -> None:
    """Give a model the shapes that `cut` left, ready for the weights. Doing so again changes nothing."""
    state, arrays = model.state_dict(), {}
    for name, lengths in widths.items():
        shape = state[name].shape if name in state else []
        if len(shape) != len(lengths) or any(
            (n or 0) > built for n, built in zip(lengths, shape, strict=True)
        ):
            raise UserError(
                f"The weights are of a pruned model whose {name} does not fit this config. Use the config "
                "that they were trained with."
            )
        arrays[name] = state[name].numpy()[tuple(slice(length) for length in lengths)]
    _replace(model, arrays)


def _replace(model: nn.Layer, arrays: Mapping[str, Array]) -> None:
    if isinstance(model, Model):
        model.drop_training_parts()  # the trace never saw them, so they would no longer fit
    state = model.state_dict()
    pending = {id(state[name]): array for name, array in arrays.items()}
    made: dict[int, Tensor] = {}  # layers may share a tensor
    for layer in model.sublayers(include_self=True):
        own = {key: old for key, old in layer._parameters.items() if id(old) in pending}
        for key, old in own.items():
            if id(old) not in made:
                made[id(old)] = _parameter_like(layer, old, pending[id(old)], key not in _STATISTICS)
            setattr(layer, key, made[id(old)])
        if own:
            _follow_weight(layer)


def _parameter_like(layer: nn.Layer, old: Tensor, array: Array, learns: bool) -> Tensor:
    """A layer that was cut must learn to make up for it, even if its config had frozen it."""
    rate = old.optimize_attr["learning_rate"]
    attributes = ParamAttr(learning_rate=rate, regularizer=old.regularizer, trainable=learns)
    parameter = layer.create_parameter(list(array.shape), attributes, is_bias=True)
    parameter.set_value(np.ascontiguousarray(array))
    return parameter


def _follow_weight(layer: nn.Layer) -> None:
    """Paddle's layers keep their widths a second time, as attributes."""
    if hasattr(layer, "_use_global_stats"):
        layer._num_features, layer._use_global_stats = layer._mean.shape[0], None
    if hasattr(layer, "_groups"):
        layer._out_channels, per_group = layer.weight.shape[:2]
        if layer._groups > 1:  # only a depthwise one is ever cut
            layer._groups = layer._out_channels
        layer._in_channels = per_group * layer._groups
