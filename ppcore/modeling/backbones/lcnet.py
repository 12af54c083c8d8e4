"""PP-LCNet, PicoDet's backbone."""

from collections.abc import Sequence

from paddle import ParamAttr, nn

from ppcore.config import register
from ppcore.modeling.backbones.stages import StagedBackbone, rounded_width
from ppcore.modeling.layers import Activation, ConvNorm, squeeze_excite
from ppcore.structures import ShapeSpec

# Each stage's output channels at scale 1, and its blocks' kernel sizes.
_STAGES = ((32, (3,)), (64, (3, 3)), (128, (3, 3)), (256, (3, 5, 5, 5, 5, 5)), (512, (5, 5)))


def separable_block(
    inputs: int,
    outputs: int,
    kernel: int,
    stride: int = 1,
    act: Activation = "hard_swish",
    gated: bool = False,
) -> nn.Sequential:
    """A depthwise and a pointwise convolution, with squeeze and excitation between them if `gated`."""
    block = nn.Sequential(("dw_conv", _conv(inputs, inputs, kernel, stride, act, groups=inputs)))
    if gated:
        block.add_sublayer("se", squeeze_excite(inputs))
    block.add_sublayer("pw_conv", _conv(inputs, outputs, 1, 1, act))
    return block


@register
class LCNet(StagedBackbone):
    """PP-LCNet, a MobileNetV1 tuned for CPUs.

    Args:
        scale: Width multiplier.
        feature_maps: Outputs that go to the neck: 3, 4 and 5 are those at strides 8, 16 and 32.
        act: Activation.
    """

    def __init__(
        self, scale: float = 1.0, feature_maps: Sequence[int] = (3, 4, 5), act: Activation = "hard_swish"
    ) -> None:
        super().__init__()
        channels, offered = rounded_width(16 * scale), {}
        self.conv1 = _conv(3, channels, 3, 2, act)
        for level, (width, kernels) in enumerate(_STAGES, start=1):
            name, blocks, outputs = f"blocks{level + 1}", nn.Sequential(), rounded_width(width * scale)
            for index, kernel in enumerate(kernels):
                stride = 2 if index == 0 and level > 1 else 1
                blocks.append(separable_block(channels, outputs, kernel, stride, act, gated=level == 5))
                channels = outputs
            self.add_sublayer(name, blocks)
            offered[level] = (name, ShapeSpec(outputs, 2**level))
        self.tap("feature_maps", feature_maps, offered)


def _conv(inputs: int, outputs: int, kernel: int, stride: int, act: Activation, groups: int = 1) -> ConvNorm:
    attr = ParamAttr(initializer=nn.initializer.KaimingNormal())
    return ConvNorm(inputs, outputs, kernel, stride, groups=groups, act=act, conv_attr=attr)
