"""ShuffleNetV2, and ESNet, which the first PicoDet made of it by adding channel gates."""

from collections.abc import Sequence

import paddle
from paddle import ParamAttr, Tensor, nn

from ppcore.config import register
from ppcore.modeling.backbones.stages import StagedBackbone, rounded_width
from ppcore.modeling.layers import Activation, ConvNorm, squeeze_excite
from ppcore.structures import ShapeSpec

_STEM = 24
_SHUFFLE_WIDTHS = {
    0.25: (24, 48, 96),
    0.33: (32, 64, 128),
    0.5: (48, 96, 192),
    1.0: (116, 232, 464),
    1.5: (176, 352, 704),
    2.0: (244, 488, 976),
}


def _conv(
    inputs: int, outputs: int, act: Activation | None, kernel: int = 1, stride: int = 1, groups: int = 1
) -> ConvNorm:
    attr, names = ParamAttr(initializer=nn.initializer.KaimingNormal()), ("_conv", "_batch_norm")
    return ConvNorm(inputs, outputs, kernel, stride, groups=groups, act=act, conv_attr=attr, names=names)


def _depthwise(width: int, stride: int = 1, act: Activation | None = None) -> ConvNorm:
    return _conv(width, width, act, 3, stride, groups=width)


def interleave(first: Tensor, second: Tensor) -> Tensor:
    """The channel shuffle: a channel of each map in turn."""
    return paddle.stack([first, second], axis=2).flatten(1, 2)


class _Halver(nn.Layer):
    """Two strided paths, each giving half the channels. ESNet gates one, and mixes them by convolving."""

    def __init__(self, inputs: int, inner: int, outputs: int, act: Activation, enhanced: bool) -> None:
        super().__init__()
        self._conv_dw_1, self._conv_linear_1 = _depthwise(inputs, 2), _conv(inputs, outputs // 2, act)
        self._conv_pw_2, self._conv_dw_2 = _conv(inputs, inner, act), _depthwise(inner, 2)
        self._se = squeeze_excite(inner) if enhanced else nn.Identity()
        self._conv_linear_2 = _conv(inner, outputs // 2, act)
        if enhanced:
            self._conv_dw_mv1 = _depthwise(outputs, act="hard_swish")
            self._conv_pw_mv1 = _conv(outputs, outputs, "hard_swish")
        self.enhanced = enhanced

    def forward(self, x: Tensor) -> Tensor:
        short = self._conv_linear_1(self._conv_dw_1(x))
        long = self._conv_linear_2(self._se(self._conv_dw_2(self._conv_pw_2(x))))
        if self.enhanced:
            return self._conv_pw_mv1(self._conv_dw_mv1(paddle.concat([short, long], axis=1)))
        return interleave(short, long)


class _Unit(nn.Layer):
    """Works on half the channels. ESNet gates the maps from before and after the depthwise step together."""

    def __init__(self, width: int, inner: int, act: Activation, enhanced: bool) -> None:
        super().__init__()
        self._conv_pw, self._conv_dw = _conv(width // 2, inner, act), _depthwise(inner)
        self._se = squeeze_excite(2 * inner) if enhanced else None
        self._conv_linear = _conv(2 * inner if enhanced else inner, width // 2, act)

    def forward(self, x: Tensor) -> Tensor:
        kept, worked = x.split(2, axis=1)
        before = self._conv_pw(worked)
        after = self._conv_dw(before)
        if self._se is not None:
            after = self._se(paddle.concat([before, after], axis=1))
        return interleave(kept, self._conv_linear(after))


class _ShuffleBackbone(StagedBackbone):
    """A stem and three stages of `depths` blocks. `inner` has each block's inner width."""

    def __init__(
        self,
        widths: Sequence[int],
        depths: Sequence[int],
        inner: Sequence[int],
        act: Activation,
        feature_maps: int | Sequence[int],
        enhanced: bool,
    ) -> None:
        super().__init__()
        self._conv1, self._max_pool = _conv(3, _STEM, act, 3, 2), nn.MaxPool2D(3, stride=2, padding=1)
        places = [(stage, place) for stage, depth in enumerate(depths) for place in range(depth)]
        channels, offered = _STEM, {}
        for number, ((stage, place), middle) in enumerate(zip(places, inner, strict=True), start=2):
            name, inputs, channels = f"{stage + 2}_{place + 1}", channels, widths[stage]
            if place:
                self.add_sublayer(name, _Unit(channels, middle, act, enhanced))
            else:
                self.add_sublayer(name, _Halver(inputs, middle, channels, act, enhanced))
            offered[number] = (name, ShapeSpec(channels, 8 * 2**stage))
        self.tap("feature_maps", feature_maps, offered)


@register
class ShuffleNetV2(_ShuffleBackbone):
    """ShuffleNetV2: each block works on half the channels, and then shuffles them all.

    Args:
        scale: Width: 0.25, 0.33, 0.5, 1, 1.5 or 2.
        act: Activation.
        feature_maps: Blocks, numbered from 2, whose outputs go to the neck.
    """

    def __init__(
        self, scale: float = 1.0, act: Activation = "relu", feature_maps: int | Sequence[int] = (5, 13, 17)
    ) -> None:
        if scale not in _SHUFFLE_WIDTHS:
            raise ValueError(f"scale is {scale}, but must be one of {list(_SHUFFLE_WIDTHS)}.")
        widths, depths = _SHUFFLE_WIDTHS[scale], (4, 8, 4)
        inner = [width // 2 for width, depth in zip(widths, depths, strict=True) for _ in range(depth)]
        super().__init__(widths, depths, inner, act, feature_maps, enhanced=False)


@register
class ESNet(_ShuffleBackbone):
    """Enhanced ShuffleNet, the backbone of the first PicoDet.

    Args:
        scale: Width multiplier.
        act: Activation.
        feature_maps: Blocks, numbered from 2, whose outputs go to the neck.
        channel_ratio: For each of the 13 blocks, its inner width over its stage's.
    """

    def __init__(
        self,
        scale: float = 1.0,
        act: Activation = "hard_swish",
        feature_maps: int | Sequence[int] = (4, 11, 14),
        channel_ratio: Sequence[float] = (1.0,) * 13,
    ) -> None:
        widths, depths = [rounded_width(width * scale, 16) for width in (128, 256, 512)], (3, 7, 3)
        outer = [width for width, depth in zip(widths, depths, strict=True) for _ in range(depth)]
        if len(channel_ratio) != len(outer):
            raise ValueError(f"channel_ratio needs {len(outer)} numbers, but has {len(channel_ratio)}.")
        inner = [rounded_width(int(a * b)) // 2 for a, b in zip(outer, channel_ratio, strict=True)]
        super().__init__(widths, depths, inner, act, feature_maps, enhanced=True)
