"""A cheaper model that gives the same answers."""

import copy
from itertools import pairwise
from typing import TypeVar

import paddle
from paddle import nn

from ppcore.modeling.model import Model

Network = TypeVar("Network", bound=nn.Layer)


@paddle.no_grad()
def folded_copy(model: Network) -> Network:
    """A copy for inference, with branches merged and each batch norm inside the convolution before it.

    A layer merges its own branches by having a `reparameterize()` method.
    """
    folded = copy.deepcopy(model)
    if isinstance(folded, Model):
        folded.drop_training_parts()
    folded.eval()
    for layer in folded.sublayers(include_self=True):
        if hasattr(layer, "reparameterize"):
            layer.reparameterize()
    for layer in folded.sublayers(include_self=True):
        # Only there does being next to each other mean that one feeds the other.
        if type(layer).forward is nn.Sequential.forward:
            for (conv_name, conv), (norm_name, norm) in pairwise(list(layer._sub_layers.items())):
                if type(conv) is nn.Conv2D and isinstance(norm, nn.BatchNorm2D | nn.SyncBatchNorm):
                    layer.add_sublayer(conv_name, _with_norm(conv, norm))
                    layer.add_sublayer(norm_name, nn.Identity())
    folded.eval()
    return folded


def _with_norm(conv: nn.Conv2D, norm: nn.Layer) -> nn.Conv2D:
    """A new layer, since the old one may be used elsewhere too."""
    gain = (1 if norm.weight is None else norm.weight) / (norm._variance + norm._epsilon).sqrt()
    shift = (0 if conv.bias is None else conv.bias) - norm._mean
    folded = copy.deepcopy(conv)
    folded.weight = _parameter(folded, conv.weight * gain.reshape([-1, 1, 1, 1]))
    folded.bias = _parameter(folded, shift * gain + (0 if norm.bias is None else norm.bias))
    return folded


def _parameter(layer: nn.Layer, value: paddle.Tensor) -> paddle.Tensor:
    parameter = layer.create_parameter(value.shape, is_bias=True)
    parameter.set_value(value)
    return parameter
