"""PP-YOLOv2's neck."""

from collections.abc import Sequence

from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.layers import SPP, Activation, ConvNorm, DropBlock
from ppcore.modeling.necks.pan import CrossStage, down_and_up
from ppcore.structures import ShapeSpec


@register
class PPYOLOPAN(nn.Layer):
    """A top-down and a bottom-up pass of cross-stage blocks. It gives its levels from coarse to fine.

    Args:
        act: Activation.
        conv_block_num: Pairs of 1x1 and 3x3 convolutions in each block.
        drop_block: Drop square patches in training.
        block_size: Side of those patches.
        keep_prob: Share of the map that they leave.
        spp: Pool at several sizes on the coarsest level, in place of its second 3x3.
    """

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        act: Activation = "mish",
        conv_block_num: int = 3,
        drop_block: bool = False,
        block_size: int = 3,
        keep_prob: float = 0.9,
        spp: bool = False,
    ) -> None:
        super().__init__()
        if spp and conv_block_num < 2:
            raise ValueError("spp needs a conv_block_num of at least 2.")
        shapes = input_shape[::-1]
        widths = [1024 // 2**level for level in range(len(shapes))]
        self.out_shape = [ShapeSpec(width, shape.stride) for width, shape in zip(widths, shapes, strict=True)]

        def conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> ConvNorm:
            return ConvNorm(inputs, outputs, kernel, stride, act=act, names=("conv", "batch_norm"))

        def block(inputs: int, outputs: int, pooled: bool = False) -> CrossStage:
            half, body = outputs // 2, nn.Sequential()
            for pair in range(conv_block_num):
                body.add_sublayer(f"{pair}.0", conv(half, half))
                if pooled and pair == 1:
                    body.add_sublayer("spp", SPP(conv(4 * half, half)))
                else:
                    body.add_sublayer(f"{pair}.1", conv(half, half, 3))
                if drop_block and pair == min(1, conv_block_num - 1):
                    body.add_sublayer("dropblock", DropBlock(block_size, keep_prob))
            return CrossStage(
                conv1=conv(inputs, half),
                conv_module=body,
                conv2=conv(inputs, half),
                conv3=conv(outputs, outputs),
            )

        self.fpn = nn.LayerList([block(shapes[0].channels, widths[0], spp)])
        self.fpn_transition, self.pan_transition, self.pan = nn.LayerList(), nn.LayerList(), nn.LayerList()
        for shape, coarse, fine in zip(shapes[1:], widths, widths[1:], strict=False):
            self.fpn_transition.append(conv(coarse, fine))
            self.fpn.append(block(fine + shape.channels, fine))
            self.pan_transition.append(conv(fine, fine, 3, 2))
            self.pan.append(block(fine + coarse, coarse))

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        return down_and_up(features[::-1], self.fpn_transition, self.fpn, self.pan_transition, self.pan)
