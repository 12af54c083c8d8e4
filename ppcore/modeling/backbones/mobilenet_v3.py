"""MobileNetV3."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from paddle import ParamAttr, Tensor, nn

from ppcore.config import register
from ppcore.modeling.backbones.stages import StagedBackbone, rounded_width
from ppcore.modeling.layers import Activation, ConvNorm, Residual, freeze_norms, own_decay, squeeze_excite
from ppcore.structures import ShapeSpec


class _Run(NamedTuple):
    """Blocks that are alike but for their inner widths. Only the first has the stride."""

    outputs: int
    inner: tuple[int, ...]
    kernel: int
    stride: int
    gated: bool
    act: Activation

    def scaled(self, factor: float) -> "_Run":
        """The first block's inner width stays, as it works at the stride before."""
        inner = (self.inner[0], *(int(width * factor) for width in self.inner[1:]))
        return self._replace(outputs=int(self.outputs * factor), inner=inner)


_RUNS = {
    "large": (
        _Run(16, (16,), 3, 1, False, "relu"),
        _Run(24, (64, 72), 3, 2, False, "relu"),
        _Run(40, (72, 120, 120), 5, 2, True, "relu"),
        _Run(80, (240, 200, 184, 184), 3, 2, False, "hard_swish"),
        _Run(112, (480, 672), 3, 1, True, "hard_swish"),
        _Run(160, (672, 960, 960), 5, 2, True, "hard_swish"),
    ),
    "small": (
        _Run(16, (16,), 3, 2, True, "relu"),
        _Run(24, (72, 88), 3, 2, False, "relu"),
        _Run(40, (96, 240, 240), 5, 2, True, "hard_swish"),
        _Run(48, (120, 144), 5, 1, True, "hard_swish"),
        _Run(96, (288, 576, 576), 5, 2, True, "hard_swish"),
    ),
}
_BLOCKS_PER_RATE = 3


@register
class MobileNetV3(StagedBackbone):
    """MobileNetV3: inverted residual blocks, some with squeeze and excitation.

    Args:
        scale: Width multiplier.
        model_name: `large` has 15 blocks, and `small` has 11.
        feature_maps: Blocks, numbered from 2, whose outputs go to the neck. Strides 8, 16 and 32 end
            at 7, 13 and 16 in `large`, and at 4, 9 and 12 in `small`.
        lr_mult_list: Learning-rate multiplier for each three blocks in turn. The last holds for the rest.
        conv_decay: Weight decay of the convolutions, in place of the optimizer's.
        norm_decay: Weight decay of the batch norms.
        freeze_norm: Keep every batch norm as loaded.
        multiplier: A further width multiplier for the blocks at stride 32.
        with_extra_blocks: Go on with SSDLite's blocks: one that widens, and others that each halve the size.
            Of the usual blocks, `feature_maps` may then name the first of a width, and gets its expansion.
        extra_block_filters: The inner and outer width of each block that halves the size.
    """

    def __init__(
        self,
        scale: float = 1.0,
        model_name: Literal["large", "small"] = "large",
        feature_maps: int | Sequence[int] = (6, 12, 15),
        lr_mult_list: Sequence[float] = (1.0,),
        conv_decay: float = 0.0,
        norm_decay: float = 0.0,
        freeze_norm: bool = False,
        multiplier: float = 1.0,
        with_extra_blocks: bool = False,
        extra_block_filters: Sequence[Sequence[int]] = ((256, 512), (128, 256), (128, 256), (64, 128)),
    ) -> None:
        super().__init__()
        if not lr_mult_list:
            raise ValueError("lr_mult_list needs at least one number.")
        lr = lr_mult_list[0]  # that of the block being built

        def rate_of(index: int) -> float:
            return lr_mult_list[min(index // _BLOCKS_PER_RATE, len(lr_mult_list) - 1)]

        def attr() -> ParamAttr:
            return own_decay(conv_decay, lr)

        def conv(
            inputs: int,
            outputs: int,
            act: Activation | None,
            kernel: int = 1,
            stride: int = 1,
            groups: int = 1,
            padding: Literal["SAME"] | None = None,
        ) -> ConvNorm:
            return ConvNorm(
                *(inputs, outputs, kernel, stride),
                groups=groups,
                act=act,
                lr=lr,
                norm_decay=norm_decay,
                conv_attr=attr(),
                padding=padding,
            )

        shape, offered = ShapeSpec(rounded_width(16 * scale), 2), {}
        self.conv1 = conv(3, shape.channels, "hard_swish", 3, 2)
        *runs, last = _RUNS[model_name]
        blocks = [(run, place) for run in (*runs, last.scaled(multiplier)) for place in range(len(run.inner))]
        self._offer_expansions: list[str] = []
        for index, (run, place) in enumerate(blocks):
            lr = rate_of(index)
            inner, stride = rounded_width(run.inner[place] * scale), 1 if place else run.stride
            before, shape = shape, ShapeSpec(rounded_width(run.outputs * scale), shape.stride * stride)
            block = Residual() if shape == before else nn.Sequential()
            block.add_sublayer("expand_conv", conv(before.channels, inner, run.act))
            block.add_sublayer("bottleneck_conv", conv(inner, inner, run.act, run.kernel, stride, inner))
            if run.gated:
                block.add_sublayer("mid_se", squeeze_excite(inner, slope=0.2, attr=attr))
            block.add_sublayer("linear_conv", conv(inner, shape.channels, None))
            self.add_sublayer(name := f"conv{index + 2}", block)
            if not with_extra_blocks:
                offered[index + 2] = (name, shape)
            elif shape != before:
                offered[index + 2] = (name, ShapeSpec(inner, before.stride))
                self._offer_expansions.append(name)
        if with_extra_blocks:
            lr, number = rate_of(len(blocks)), len(blocks) + 2
            self.add_sublayer(f"conv{number}", conv(shape.channels, inner, "hard_swish"))
            shape = ShapeSpec(inner, shape.stride)
            offered[number] = (f"conv{number}", shape)
            for inner, outer in extra_block_filters:
                block = nn.Sequential(
                    ("pointwise_conv", conv(shape.channels, inner, "relu6")),
                    ("depthwise_conv", conv(inner, outer, "relu6", 3, 2, inner, "SAME")),
                    ("normal_conv", conv(outer, outer, "relu6")),
                )
                number, shape = number + 1, ShapeSpec(outer, 2 * shape.stride)
                self.add_sublayer(f"conv{number}", block)
                offered[number] = (f"conv{number}", shape)
        self.tap("feature_maps", feature_maps, offered)
        if freeze_norm:
            freeze_norms(self)

    def run_stage(self, name: str, x: Tensor) -> tuple[Tensor, Tensor]:
        if name not in self._offer_expansions:
            x = self._sub_layers[name](x)
            return x, x
        expand, *rest = self._sub_layers[name].children()
        x = expansion = expand(x)
        for layer in rest:
            x = layer(x)
        return x, expansion
