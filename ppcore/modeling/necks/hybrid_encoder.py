"""RT-DETR's neck."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

import copy
from collections.abc import Sequence

from paddle import ParamAttr, Tensor, nn

from ppcore.config import register
from ppcore.modeling.feature_maps import check_stated, coarsest
from ppcore.modeling.layers import Activation, ConvNorm, RepVggBlock
from ppcore.modeling.necks.pan import bottom_up, join
from ppcore.modeling.transformers.layers import MapEncoder, TransformerLayer, fan_in_uniform
from ppcore.structures import ShapeSpec


def silu_conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> ConvNorm:
    """A convolution, a norm and SiLU, which start as PyTorch's do."""
    attr = ParamAttr(initializer=fan_in_uniform(inputs // groups * kernel**2))
    return ConvNorm(inputs, outputs, kernel, stride, groups=groups, act="silu", conv_attr=attr)


class _Fusion(nn.Layer):
    """Mixes two joined levels: RepVGG blocks beside a plain 1x1, summed."""

    def __init__(self, width: int, hidden: int, depth: int, act: Activation) -> None:
        super().__init__()
        self.conv1, self.conv2 = silu_conv(2 * width, hidden), silu_conv(2 * width, hidden)
        self.bottlenecks = nn.Sequential(*(RepVggBlock(hidden, act) for _ in range(depth)))
        self.conv3 = nn.Identity() if hidden == width else silu_conv(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv3(self.bottlenecks(self.conv1(x)) + self.conv2(x))


@register
class HybridEncoder(nn.Layer):
    """Attention within chosen levels, then a convolutional pass down and up. Levels run fine to coarse.

    Args:
        hidden_dim: Channels of every level.
        use_encoder_idx: The levels that get attention, with 0 the finest of the three.
        num_encoder_layers: Attention layers on each of those.
        encoder_layer: The attention layer.
        pe_temperature: The longest wavelength of the position encoding, over 2 pi cells.
        expansion: Width inside the mixing blocks, over `hidden_dim`.
        depth_mult: Multiplies the three RepVGG blocks in each mixing block.
        act: Activation of the RepVGG blocks.
    """

    __inject__ = ("encoder_layer",)
    __shared__ = ("depth_mult", "act")

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        hidden_dim: int = 256,
        use_encoder_idx: Sequence[int] = (2,),
        num_encoder_layers: int = 1,
        encoder_layer: TransformerLayer = "TransformerLayer",
        pe_temperature: float = 10000.0,
        expansion: float = 1.0,
        depth_mult: float = 1.0,
        act: Activation = "silu",
    ) -> None:
        super().__init__()
        check_stated("encoder_layer's d_model", encoder_layer.d_model, hidden_dim)
        if hidden_dim % 4 or not set(use_encoder_idx) <= {0, 1, 2}:
            raise ValueError(
                "hidden_dim must be a multiple of 4, and use_encoder_idx chosen from 0, 1 and 2."
            )
        self.levels = coarsest(input_shape, 3, "HybridEncoder")[::-1]
        self.out_shape = [ShapeSpec(hidden_dim, input_shape[level].stride) for level in self.levels]
        self.attended = list(use_encoder_idx)

        def encoder() -> nn.Layer:
            return MapEncoder(
                [copy.deepcopy(encoder_layer) for _ in range(num_encoder_layers)], pe_temperature
            )

        def fusions() -> nn.LayerList:
            hidden, depth = int(hidden_dim * expansion), round(3 * depth_mult)
            return nn.LayerList([_Fusion(hidden_dim, hidden, depth, act) for _ in range(2)])

        widths = [input_shape[level].channels for level in self.levels]
        self.input_proj = nn.LayerList([ConvNorm(width, hidden_dim, names=("0", "1")) for width in widths])
        self.encoder = nn.LayerList([encoder() for _ in use_encoder_idx])
        self.lateral_convs = nn.LayerList([silu_conv(hidden_dim, hidden_dim) for _ in range(2)])
        self.fpn_blocks = fusions()
        self.downsample_convs = nn.LayerList([silu_conv(hidden_dim, hidden_dim, 3, 2) for _ in range(2)])
        self.pan_blocks = fusions()

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        return self.encode(features)

    def encode(self, features: Sequence[Tensor]) -> list[Tensor]:
        """`forward`, for a subclass: an export does not trace a call through `super`."""
        maps = [self.input_proj[index](features[level]) for index, level in enumerate(self.levels)]
        for index, level in enumerate(self.attended):
            maps[level] = self.encoder[index](maps[level])
        coarse = self.lateral_convs[0](maps[2])
        middle = self.lateral_convs[1](self.fpn_blocks[0](join(coarse, maps[1])))
        fine = self.fpn_blocks[1](join(middle, maps[0]))
        return bottom_up([fine, middle, coarse], self.downsample_convs, self.pan_blocks)
