"""PP-YOLOE's neck."""

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.backbones.cspresnet import RepResBlock, scaled
from ppcore.modeling.feature_maps import coarsest
from ppcore.modeling.layers import SPP, Activation, ConvNorm, DropBlock
from ppcore.modeling.necks.pan import down_and_up
from ppcore.modeling.transformers.layers import MapEncoder, TransformerLayer
from ppcore.structures import ShapeSpec


class _CrossStage(nn.Layer):
    """Sends half the channels through the blocks and half past them."""

    def __init__(
        self, inputs: int, outputs: int, depth: int, act: Activation, use_alpha: bool, spp: bool
    ) -> None:
        super().__init__()
        half = outputs // 2
        self.conv1 = ConvNorm(inputs, half, act=act)
        self.conv2 = ConvNorm(inputs, half, act=act)
        self.convs = nn.Sequential()
        for index in range(depth):
            self.convs.add_sublayer(str(index), RepResBlock(half, act, use_alpha, shortcut=False))
            if spp and index == (depth - 1) // 2:
                self.convs.add_sublayer("spp", SPP(ConvNorm(4 * half, half, act=act)))
        self.conv3 = ConvNorm(2 * half, outputs, act=act)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv3(paddle.concat([self.conv1(x), self.convs(self.conv2(x))], axis=1))


@register
class CustomCSPPAN(nn.Layer):
    """A top-down and a bottom-up pass of cross-stage blocks. It gives its levels from coarse to fine.

    Args:
        out_channels: Channels of each level, from coarse to fine.
        act: Activation.
        stage_num: Cross-stage groups at each step.
        block_num: Blocks in each group.
        drop_block: Drop square patches in training.
        block_size: Side of those patches.
        keep_prob: Share of the map that they leave.
        spp: Pool at several sizes on the coarsest level.
        width_mult: Multiplies `out_channels`.
        depth_mult: Multiplies `block_num`.
        use_alpha: Learn a weight for each RepVGG block's 1x1 branch.
        use_trans: Put a transformer encoder on the coarsest level first, as PP-YOLOE-SOD does.
        num_layers: Its layers.
        nhead: Their attention heads.
        dim_feedforward: Hidden width of their feed-forward networks.
        dropout: Their dropout rate.
        activation: Activation in their feed-forward networks.
    """

    __shared__ = ("width_mult", "depth_mult")

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        out_channels: Sequence[int] = (1024, 512, 256),
        act: Activation = "leaky",
        stage_num: int = 1,
        block_num: int = 3,
        drop_block: bool = False,
        block_size: int = 3,
        keep_prob: float = 0.9,
        spp: bool = False,
        width_mult: float = 1.0,
        depth_mult: float = 1.0,
        use_alpha: bool = False,
        use_trans: bool = False,
        num_layers: int = 4,
        nhead: int = 4,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "gelu",
    ) -> None:
        super().__init__()
        self.levels = coarsest(input_shape, len(out_channels), "out_channels")
        shapes = [input_shape[level] for level in self.levels]
        widths = [scaled(width, width_mult) for width in out_channels]
        self.out_shape = [ShapeSpec(width, shape.stride) for width, shape in zip(widths, shapes, strict=True)]

        def step(inputs: int, outputs: int, pooled: bool = False) -> nn.Sequential:
            depth, groups = scaled(block_num, depth_mult), nn.Sequential()
            for index in range(stage_num):
                groups.append(
                    _CrossStage(outputs if index else inputs, outputs, depth, act, use_alpha, pooled)
                )
            if drop_block:
                groups.add_sublayer("drop", DropBlock(block_size, keep_prob))
            return groups

        def attention() -> TransformerLayer:
            return TransformerLayer(shapes[0].channels, nhead, dim_feedforward, dropout, activation)

        self.encoder = MapEncoder([attention() for _ in range(num_layers)]) if use_trans else None
        self.fpn_stages = nn.LayerList([step(shapes[0].channels, widths[0], spp)])
        self.fpn_routes, self.pan_stages, self.pan_routes = nn.LayerList(), nn.LayerList(), nn.LayerList()
        for shape, coarse, fine in zip(shapes[1:], widths, widths[1:], strict=False):
            self.fpn_routes.append(ConvNorm(coarse, coarse // 2, act=act))
            self.fpn_stages.append(step(coarse // 2 + shape.channels, fine))
            self.pan_routes.append(ConvNorm(fine, fine, 3, 2, act=act))
            self.pan_stages.append(step(fine + coarse, coarse))

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        maps = [features[level] for level in self.levels]
        if self.encoder is not None:
            maps[0] = self.encoder(maps[0])
        return down_and_up(maps, self.fpn_routes, self.fpn_stages, self.pan_routes, self.pan_stages)
