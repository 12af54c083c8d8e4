"""PicoDet's necks. Both give their levels from fine to coarse."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from paddle import ParamAttr, Tensor, nn

from ppcore.config import register
from ppcore.modeling.backbones.lcnet import separable_block
from ppcore.modeling.feature_maps import coarsest
from ppcore.modeling.layers import Activation, ConvNorm
from ppcore.modeling.necks.pan import CrossStage, bottom_up, join
from ppcore.structures import ShapeSpec


def depthwise_pointwise(
    inputs: int, outputs: int, kernel: int, stride: int, act: Activation, last_act: Activation | None
) -> nn.Sequential:
    """A convolution with a group for each output, then a 1x1, as one flat list of layers."""
    spatial = _conv(inputs, outputs, kernel, stride, act, outputs, ("dwconv", "bn1"))
    pointwise = _conv(outputs, outputs, 1, 1, last_act, 1, ("pwconv", "bn2"))
    last = [(name.replace("act", "last_act"), layer) for name, layer in pointwise.named_children()]
    return nn.Sequential(*spatial.named_children(), *last)


class _LightPAN(nn.Layer):
    """Brings three levels to one width, and passes down and up. A `mixer` takes two joined levels."""

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        width: int,
        num_features: int,
        act: Activation,
        spatial: Callable[[int, int], nn.Layer],
        mixer: Callable[[], nn.Layer],
    ) -> None:
        super().__init__()
        self.levels = coarsest(input_shape, 3, type(self).__name__)[::-1]
        shapes = [input_shape[level] for level in self.levels]
        self.out_shape = [ShapeSpec(width, shape.stride) for shape in shapes]

        self.conv_t = nn.Layer()
        self.conv_t.convs = nn.LayerList([_conv(shape.channels, width, 1, 1, act) for shape in shapes])
        if num_features == 4:
            self.first_top_conv, self.second_top_conv = spatial(width, 2), spatial(width, 2)
            self.out_shape.append(ShapeSpec(width, 2 * shapes[-1].stride))
        self.top_down_blocks = nn.LayerList([mixer(), mixer()])
        self.downsamples = nn.LayerList([spatial(width, 2), spatial(width, 2)])
        self.bottom_up_blocks = nn.LayerList([mixer(), mixer()])

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        fine, middle, coarse = [self.conv_t.convs[i](features[self.levels[i]]) for i in range(3)]
        middle = self.top_down_blocks[0](join(coarse, middle))
        fine = self.top_down_blocks[1](join(middle, fine))
        outputs = bottom_up([fine, middle, coarse], self.downsamples, self.bottom_up_blocks)
        if len(self.out_shape) == 4:
            outputs.append(self.first_top_conv(coarse) + self.second_top_conv(outputs[-1]))
        return outputs


@register
class LCPAN(_LightPAN):
    """A light top-down and bottom-up pass over three levels, mixed by separable convolutions.

    Args:
        out_channels: Channels of every level.
        kernel_size: Size of the depthwise kernels.
        num_features: 4 adds a level that is coarser than the backbone's.
        use_depthwise: Halve maps with depthwise convolutions, not full ones.
        act: Activation outside the mixing blocks, which always use hard swish.
    """

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        out_channels: int = 96,
        kernel_size: Literal[1, 3, 5, 7] = 5,
        num_features: Literal[3, 4] = 3,
        use_depthwise: bool = True,
        act: Activation = "hard_swish",
    ) -> None:
        def mixer() -> nn.Layer:
            joined = 2 * out_channels
            return nn.Sequential(
                *(separable_block(joined, out, kernel_size) for out in (joined, out_channels))
            )

        spatial = partial(_spatial, kernel_size, use_depthwise, act)
        super().__init__(input_shape, out_channels, num_features, act, spatial, mixer)


@register
class CSPPAN(_LightPAN):
    """The first PicoDet's neck: `LCPAN`'s passes, mixed by cross-stage blocks.

    Args:
        out_channels: Channels of every level.
        kernel_size: Size of the kernels that are not 1x1.
        num_features: 4 adds a level that is coarser than the backbone's.
        num_csp_blocks: Pairs of convolutions in each cross-stage block.
        use_depthwise: Make the large kernels depthwise.
        act: Activation.
    """

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        out_channels: int = 96,
        kernel_size: Literal[1, 3, 5, 7] = 5,
        num_features: Literal[3, 4] = 3,
        num_csp_blocks: int = 1,
        use_depthwise: bool = True,
        act: Activation = "hard_swish",
    ) -> None:
        half, spatial = out_channels // 2, partial(_spatial, kernel_size, use_depthwise, act)

        def pair() -> nn.Layer:
            return nn.Sequential(("conv1", _conv(half, half, 1, 1, act)), ("conv2", spatial(half, 1)))

        def mixer() -> nn.Layer:
            return CrossStage(
                main_conv=_conv(2 * out_channels, half, 1, 1, act),
                blocks=nn.Sequential(*(pair() for _ in range(num_csp_blocks))),
                short_conv=_conv(2 * out_channels, half, 1, 1, act),
                final_conv=_conv(2 * half, out_channels, 1, 1, act),
            )

        super().__init__(input_shape, out_channels, num_features, act, spatial, mixer)


def _spatial(kernel: int, separable: bool, act: Activation, width: int, stride: int) -> nn.Layer:
    if separable:
        return depthwise_pointwise(width, width, kernel, stride, act, act)
    return _conv(width, width, kernel, stride, act)


def _conv(
    inputs: int,
    outputs: int,
    kernel: int,
    stride: int,
    act: Activation | None,
    groups: int = 1,
    names: tuple[str, str] = ("conv", "bn"),
) -> ConvNorm:
    attr = ParamAttr(initializer=nn.initializer.KaimingUniform())
    return ConvNorm(
        inputs, outputs, kernel, stride, groups=groups, act=act, norm_decay=None, conv_attr=attr, names=names
    )
