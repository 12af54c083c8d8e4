"""The convolutional building blocks that every family shares."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, TypeAlias

import paddle
import paddle.nn.functional as F
from paddle import ParamAttr, Tensor, nn
from paddle.regularizer import L2Decay

Activation: TypeAlias = Literal[
    "relu", "relu6", "leaky", "leaky_relu", "swish", "silu", "hard_swish", "hardswish", "mish", "gelu"
]
Resampling: TypeAlias = Literal["nearest", "bilinear"]
NormKind: TypeAlias = Literal["bn", "sync_bn", "gn"]

_NORM_GROUPS = 32


class LeakyReLU(nn.LeakyReLU):
    """`nn.LeakyReLU` that survives export: Paddle 3.3.1 loses that operator's slope in ONNX."""

    def forward(self, x: Tensor) -> Tensor:
        if paddle.in_dynamic_mode():
            return F.leaky_relu(x, self._negative_slope)
        return paddle.maximum(x, x * self._negative_slope)


_ACTIVATIONS: dict[Activation, Callable[[], nn.Layer]] = {
    "relu": nn.ReLU,
    "relu6": nn.ReLU6,
    "leaky": lambda: LeakyReLU(0.1),
    "leaky_relu": lambda: LeakyReLU(0.01),
    "swish": nn.Silu,
    "silu": nn.Silu,
    "hard_swish": nn.Hardswish,
    "hardswish": nn.Hardswish,
    "mish": nn.Mish,
    "gelu": nn.GELU,
}


def activation(name: Activation | None) -> nn.Layer:
    """The activation layer that a config names."""
    return nn.Identity() if name is None else _ACTIVATIONS[name]()


def own_decay(decay: float | None = 0.0, lr: float = 1.0) -> ParamAttr:
    """Give a parameter its own weight decay (None: the optimizer's) and rate multiplier."""
    return ParamAttr(learning_rate=lr, regularizer=None if decay is None else L2Decay(decay))


def prior_bias(probability: float = 0.01) -> nn.initializer.Constant:
    """The bias that makes a sigmoid classifier start at this probability."""
    return nn.initializer.Constant(math.log(probability / (1 - probability)))


def freeze(layer: nn.Layer) -> None:
    """Stop a layer from learning. Its batch norms keep, and use, their stored statistics."""
    for parameter in layer.parameters():
        parameter.trainable = False
    for part in layer.sublayers(include_self=True):
        part.frozen_as_loaded = True  # training thaws it if the pretrained weights turn out to lack it
        if isinstance(part, nn.BatchNorm2D):
            part._use_global_stats = True


def freeze_norms(layer: nn.Layer) -> None:
    """Freeze every batch norm inside a layer."""
    for part in layer.sublayers():
        if isinstance(part, nn.BatchNorm2D):
            freeze(part)


def reset_norms(layer: nn.Layer) -> None:
    """Have every norm inside a layer learn at the optimizer's own rate and decay, frozen or not."""
    for part in layer.sublayers():
        if isinstance(part, nn.BatchNorm2D):
            part._use_global_stats = None
        if isinstance(part, nn.BatchNorm2D | nn.LayerNorm | nn.GroupNorm):
            part.frozen_as_loaded = False
            for parameter in (each for each in (part.weight, part.bias) if each is not None):
                parameter.trainable, parameter.regularizer = True, None
                parameter.optimize_attr["learning_rate"] = 1.0


class ConvNorm(nn.Sequential):
    """Convolution, with "same" padding if its kernel is odd, batch norm, then an optional activation.

    Args:
        lr: Rate multiplier for both layers.
        norm_decay: The norm's weight decay; None leaves it to the optimizer.
        conv_attr: Replaces the convolution's attributes, `lr` included.
        names: What checkpoints call the convolution and the norm, which differs by family.
        padding: `SAME` pads as TensorFlow does, which under a stride may be on the far sides only.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int = 1,
        stride: int | tuple[int, int] = 1,
        *,
        groups: int = 1,
        act: Activation | None = None,
        lr: float = 1.0,
        norm_decay: float | None = 0.0,
        conv_attr: ParamAttr | None = None,
        names: tuple[str, str] = ("conv", "bn"),
        padding: Literal["SAME"] | None = None,
    ) -> None:
        conv = nn.Conv2D(
            in_channels,
            out_channels,
            kernel,
            stride,
            padding=padding or (kernel - 1) // 2,
            groups=groups,
            weight_attr=conv_attr or ParamAttr(learning_rate=lr),
            bias_attr=False,
        )
        norm = nn.BatchNorm2D(
            out_channels, weight_attr=own_decay(norm_decay, lr), bias_attr=own_decay(norm_decay, lr)
        )
        super().__init__((names[0], conv), (names[1], norm))
        if act is not None:
            self.add_sublayer("act", activation(act))

    def folded(self) -> tuple[Tensor, Tensor]:
        """The weight and bias of the one convolution that equals both layers in eval mode."""
        conv, norm, *_ = self.children()
        gain = norm.weight / (norm._variance + norm._epsilon).sqrt()
        return conv.weight * gain.reshape([-1, 1, 1, 1]), norm.bias - norm._mean * gain


def conv_then_norm(conv: nn.Layer, kind: NormKind | None, act: Activation | None = None) -> nn.Sequential:
    """Any convolution, with the kind of norm that a config names, if any, and an optional activation."""
    layers, channels = nn.Sequential(("conv", conv)), conv._out_channels
    if kind == "gn" and channels % _NORM_GROUPS:
        raise ValueError(f"norm_type: gn needs a width that is a multiple of {_NORM_GROUPS}, not {channels}.")
    if kind is not None:
        norm = partial(nn.GroupNorm, _NORM_GROUPS) if kind == "gn" else nn.BatchNorm2D
        layers.add_sublayer("norm", norm(channels, weight_attr=own_decay(), bias_attr=own_decay()))
    if act is not None:
        layers.add_sublayer("act", activation(act))
    return layers


class Residual(nn.Sequential):
    """Layers in turn, whose result is added to their input."""

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def resize_like(x: Tensor, reference: Tensor, mode: Resampling = "nearest", corners: bool = False) -> Tensor:
    """Resize NCHW features to another map's height and width. With `corners`, their outer cells coincide."""
    size = reference.shape[2:] if paddle.in_dynamic_mode() else paddle.shape(reference)[2:]
    return F.interpolate(x, size=size, mode=mode, align_corners=corners)


def doubled(x: Tensor, mode: Resampling = "nearest") -> Tensor:
    """NCHW features at twice their height and width. Paddle 3.3.1 cannot export a `scale_factor`."""
    return F.interpolate(x, size=scaled_size(x, 2), mode=mode)


def scaled_size(x: Tensor, factor: int) -> list[int] | Tensor:
    """A multiple of NCHW features' height and width, which follows them in an exported graph too."""
    sides = x.shape[2:]
    is_fixed = all(isinstance(side, int) and side > 0 for side in sides)
    return [factor * side for side in sides] if is_fixed else factor * paddle.shape(x)[2:]


def flatten_levels(levels: Sequence[Tensor]) -> Tensor:
    """Lay [B, C, H, W] maps end to end as [B, L, C], each in row-major order."""
    return paddle.concat([level.flatten(2) for level in levels], axis=2).transpose([0, 2, 1])


class ChannelGate(nn.Layer):
    """Squeeze and excitation: scales each channel by what its sublayers make of the channel means."""

    def __init__(self, *steps: tuple[str, nn.Layer]) -> None:
        super().__init__()
        for name, step in steps:
            self.add_sublayer(name, step)

    def forward(self, x: Tensor) -> Tensor:
        gate = F.adaptive_avg_pool2d(x, 1)
        for step in list(self.children()):
            gate = step(gate)
        return x * gate


class _HardSigmoid(nn.Layer):
    def __init__(self, slope: float) -> None:
        super().__init__()
        self.slope = slope

    def forward(self, x: Tensor) -> Tensor:
        return F.hardsigmoid(x, self.slope)


def squeeze_excite(
    channels: int, slope: float | None = None, attr: Callable[[], ParamAttr] = ParamAttr
) -> ChannelGate:
    """The mobile networks' gate: a quarter as wide inside, and ending in a hard sigmoid of this `slope`."""
    return ChannelGate(
        ("conv1", nn.Conv2D(channels, channels // 4, 1, weight_attr=attr(), bias_attr=attr())),
        ("relu", nn.ReLU()),
        ("conv2", nn.Conv2D(channels // 4, channels, 1, weight_attr=attr(), bias_attr=attr())),
        ("hardsigmoid", nn.Hardsigmoid() if slope is None else _HardSigmoid(slope)),
    )


class RepVggBlock(nn.Layer):
    """A 3x3 and a 1x1 branch, summed, which `reparameterize` merges into one convolution."""

    def __init__(self, channels: int, act: Activation, use_alpha: bool = False) -> None:
        super().__init__()
        self.conv1 = ConvNorm(channels, channels, 3)
        self.conv2 = ConvNorm(channels, channels, 1)
        one = nn.initializer.Constant(1.0)
        self.alpha = self.create_parameter([1], default_initializer=one) if use_alpha else None
        self.act = activation(act)
        self.merged = False

    def forward(self, x: Tensor) -> Tensor:
        if self.merged:
            return self.act(self.conv(x))
        return self.act(self.conv1(x) + self._weighted(self.conv2(x)))

    @paddle.no_grad()
    def reparameterize(self) -> None:
        """Merge the branches for inference. The block cannot be trained or saved as before afterwards."""
        if self.merged:
            return
        (wide, wide_bias), (narrow, narrow_bias) = self.conv1.folded(), self.conv2.folded()
        self.conv = nn.Conv2D(wide.shape[1], wide.shape[0], 3, padding=1)
        self.conv.weight.set_value(wide + self._weighted(F.pad(narrow, [1, 1, 1, 1])))
        self.conv.bias.set_value(wide_bias + self._weighted(narrow_bias))
        del self.conv1, self.conv2, self.alpha
        self.merged = True

    def _weighted(self, x: Tensor) -> Tensor:
        return x if self.alpha is None else x * self.alpha


class SPP(nn.Layer):
    """Spatial pyramid pooling: a map joined with its 5, 9 and 13 px maxima, then mixed by `conv`."""

    def __init__(self, conv: nn.Layer) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, x: Tensor) -> Tensor:
        # Pooling by 5 again widens the window by 4, at a quarter of the cost of the wide windows.
        pooled = [x]
        for _ in range(3):
            pooled.append(F.max_pool2d(pooled[-1], 5, stride=1, padding=2))
        return self.conv(paddle.concat(pooled, axis=1))


class DropBlock(nn.Layer):
    """Dropout of square patches, in training only."""

    def __init__(self, block_size: int, keep_prob: float) -> None:
        super().__init__()
        if block_size % 2 == 0 or not 0 < keep_prob <= 1:
            raise ValueError("block_size must be odd, and keep_prob above 0 and at most 1.")
        self.block_size = block_size
        self.keep_prob = keep_prob

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.keep_prob == 1:
            return x
        size = self.block_size
        seed_rate = (1 - self.keep_prob) / size**2
        for side in x.shape[2:]:
            seed_rate *= side / max(side - size + 1, 1)
        seeds = (paddle.rand(x.shape) < seed_rate).astype(x.dtype)
        kept = 1 - F.max_pool2d(seeds, size, stride=1, padding=size // 2)
        return x * (kept / kept.mean().clip(min=1e-6))
