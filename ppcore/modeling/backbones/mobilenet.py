"""MobileNetV1."""

from collections.abc import Sequence

from paddle import ParamAttr, nn
from paddle.regularizer import L2Decay

from ppcore.config import register
from ppcore.modeling.backbones.stages import StagedBackbone
from ppcore.modeling.layers import Activation, ConvNorm
from ppcore.structures import ShapeSpec

# Name, output channels at scale 1, and stride.
_BLOCKS = (
    ("conv2_1", 64, 1),
    ("conv2_2", 128, 2),
    ("conv3_1", 128, 1),
    ("conv3_2", 256, 2),
    ("conv4_1", 256, 1),
    ("conv4_2", 512, 2),
    *((f"conv5_{number}", 512, 1) for number in range(1, 6)),
    ("conv5_6", 1024, 2),
    ("conv6", 1024, 1),
)


@register
class MobileNet(StagedBackbone):
    """MobileNetV1: 13 depthwise-separable blocks.

    Args:
        scale: Width multiplier.
        feature_maps: Blocks, numbered from 1, whose outputs go to the neck.
        norm_decay: Weight decay of the batch norms.
        conv_decay: Weight decay of the convolutions, in place of the optimizer's.
        conv_learning_rate: Learning-rate multiplier for the convolutions.
        with_extra_blocks: Go on with SSD's blocks, numbered from 14, each of which halves the size.
        extra_block_filters: The inner and outer width of each of those.
    """

    def __init__(
        self,
        scale: float = 1.0,
        feature_maps: int | Sequence[int] = (4, 6, 13),
        norm_decay: float = 0.0,
        conv_decay: float = 0.0,
        conv_learning_rate: float = 1.0,
        with_extra_blocks: bool = False,
        extra_block_filters: Sequence[Sequence[int]] = ((256, 512), (128, 256), (128, 256), (64, 128)),
    ) -> None:
        super().__init__()

        def conv(
            inputs: int, outputs: int, kernel: int, stride: int, groups: int = 1, act: Activation = "relu"
        ) -> ConvNorm:
            attr = ParamAttr(
                initializer=nn.initializer.KaimingNormal(),
                learning_rate=conv_learning_rate,
                regularizer=L2Decay(conv_decay),
            )
            return ConvNorm(
                inputs,
                outputs,
                kernel,
                stride,
                groups=groups,
                act=act,
                norm_decay=norm_decay,
                conv_attr=attr,
                names=("_conv", "_batch_norm"),
            )

        shape, offered = ShapeSpec(int(32 * scale), 2), {}
        self.conv1 = conv(3, shape.channels, 3, 2)
        for number, (name, width, stride) in enumerate(_BLOCKS, start=1):
            inputs, shape = shape.channels, ShapeSpec(int(width * scale), shape.stride * stride)
            block = nn.Sequential(
                ("_depthwise_conv", conv(inputs, inputs, 3, stride, groups=inputs)),
                ("_pointwise_conv", conv(inputs, shape.channels, 1, 1)),
            )
            self.add_sublayer(name, block)
            offered[number] = (name, shape)
        for number, (inner, outer) in enumerate(extra_block_filters if with_extra_blocks else (), start=1):
            block = nn.Sequential(
                ("pointwise_conv", conv(shape.channels, inner, 1, 1, act="relu6")),
                ("normal_conv", conv(inner, outer, 3, 2, act="relu6")),
            )
            self.add_sublayer(f"conv7_{number}", block)
            shape = ShapeSpec(outer, shape.stride * 2)
            offered[len(_BLOCKS) + number] = (f"conv7_{number}", shape)
        self.tap("feature_maps", feature_maps, offered)
