"""YOLOX's neck."""

from collections.abc import Sequence
from itertools import pairwise

from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.backbones.cspdarknet import csp_layer, spatial_conv
from ppcore.modeling.necks.hybrid_encoder import silu_conv
from ppcore.modeling.necks.pan import bottom_up, join
from ppcore.structures import ShapeSpec


@register
class YOLOCSPPAN(nn.Layer):
    """A top-down and a bottom-up pass of CSPDarkNet's blocks. Each level keeps its width.

    Args:
        depth_mult: Multiplies the three bottlenecks of each step.
        depthwise: Split the 3 x 3 convolutions, as YOLOX-nano does.
    """

    __shared__ = ("depth_mult",)

    def __init__(
        self, input_shape: Sequence[ShapeSpec], depth_mult: float = 1.0, depthwise: bool = False
    ) -> None:
        super().__init__()
        self.out_shape, blocks = list(input_shape), round(3 * depth_mult)
        steps = list(pairwise(shape.channels for shape in input_shape))
        self.lateral_convs = nn.LayerList([silu_conv(coarse, fine) for fine, coarse in steps[::-1]])
        self.fpn_blocks = nn.LayerList(
            [csp_layer(2 * fine, fine, blocks, depthwise) for fine, _ in steps[::-1]]
        )
        self.downsample_convs = nn.LayerList([spatial_conv(fine, fine, depthwise, 2) for fine, _ in steps])
        self.pan_blocks = nn.LayerList(
            [csp_layer(2 * fine, coarse, blocks, depthwise) for fine, coarse in steps]
        )

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        mixed, narrowed = features[-1], []
        for step in range(len(features) - 1):
            narrowed.append(self.lateral_convs[step](mixed))
            mixed = self.fpn_blocks[step](join(narrowed[-1], features[-2 - step]))
        return bottom_up([mixed, *narrowed[::-1]], self.downsample_convs, self.pan_blocks)
