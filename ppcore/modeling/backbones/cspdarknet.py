"""CSPDarkNet, the backbone of YOLOX and YOLOv5, and the blocks that YOLOX's neck and head share with it."""

from collections.abc import Sequence
from typing import Literal

import paddle
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.backbones.stages import StagedBackbone
from ppcore.modeling.layers import SPP, Residual
from ppcore.modeling.necks.hybrid_encoder import silu_conv
from ppcore.modeling.necks.pan import CrossStage
from ppcore.structures import ShapeSpec

_STEM_WIDTH = 64
# By `arch`, the channels and the blocks of each stage.
_STAGES = {
    "X": ((128, 3), (256, 9), (512, 9), (1024, 3)),
    "P5": ((128, 3), (256, 6), (512, 9), (1024, 3)),
    "P6": ((128, 3), (256, 6), (512, 9), (768, 3), (1024, 3)),
}


def spatial_conv(inputs: int, outputs: int, depthwise: bool, stride: int = 1, kernel: int = 3) -> nn.Layer:
    """One that looks at neighbours: whole, or split into a depthwise and a pointwise one."""
    if not depthwise:
        return silu_conv(inputs, outputs, kernel, stride)
    return nn.Sequential(
        ("dw_conv", silu_conv(inputs, inputs, kernel, stride, groups=inputs)),
        ("pw_conv", silu_conv(inputs, outputs)),
    )


def csp_layer(inputs: int, outputs: int, blocks: int, depthwise: bool, shortcut: bool = False) -> CrossStage:
    """Half the channels go through `blocks` bottlenecks, and half past them."""
    half, block = outputs // 2, Residual if shortcut else nn.Sequential
    bottlenecks = [
        block(("conv1", silu_conv(half, half)), ("conv2", spatial_conv(half, half, depthwise)))
        for _ in range(blocks)
    ]
    return CrossStage(
        conv1=silu_conv(inputs, half),
        bottlenecks=nn.Sequential(*bottlenecks),
        conv2=silu_conv(inputs, half),
        conv3=silu_conv(2 * half, outputs),
    )


def _pooling(width: int) -> nn.Layer:
    half = width // 2
    return nn.Sequential(
        ("conv1", silu_conv(width, half)), ("pool", SPP(nn.Identity())), ("conv2", silu_conv(4 * half, width))
    )


class _Focus(nn.Layer):
    """Halves an image's size by moving each 2 x 2 block of pixels into the channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = silu_conv(12, width, 3)

    def forward(self, image: Tensor) -> Tensor:
        phases = [image[:, :, row::2, column::2] for column, row in ((0, 0), (0, 1), (1, 0), (1, 1))]
        return self.conv(paddle.concat(phases, axis=1))


@register
class CSPDarkNet(StagedBackbone):
    """DarkNet with cross-stage blocks. Stages are numbered from 1, at strides 4, 8, 16, 32 and 64.

    Args:
        arch: `X` is YOLOX's form. `P5` is YOLOv5's, and `P6` the same with a fifth stage.
        depth_mult: Multiplies the blocks of each stage.
        width_mult: Multiplies the channels.
        depthwise: Split the 3 x 3 convolutions, as YOLOX-nano does.
        return_idx: Stages whose outputs go to the neck.
        act: Activation. Both names mean the same.
    """

    __shared__ = ("depth_mult", "width_mult", "act")

    def __init__(
        self,
        arch: Literal["X", "P5", "P6"] = "X",
        depth_mult: float = 1.0,
        width_mult: float = 1.0,
        depthwise: bool = False,
        return_idx: int | Sequence[int] = (2, 3, 4),
        act: Literal["silu", "swish"] = "silu",
    ) -> None:
        super().__init__()
        inputs, is_yolox = int(_STEM_WIDTH * width_mult), arch == "X"
        if inputs < 1:
            raise ValueError(f"width_mult is {width_mult}, which leaves no channels. YOLOX-nano has 0.25.")
        self.stem = _Focus(inputs) if is_yolox else spatial_conv(3, inputs, depthwise, 2, kernel=6)
        offered = {}
        for stage, (channels, blocks) in enumerate(_STAGES[arch], 1):
            width, is_last = int(channels * width_mult), stage == len(_STAGES[arch])
            parts = {"conv_layer": spatial_conv(inputs, width, depthwise, 2)}
            if is_last and is_yolox:
                parts["spp_layer"] = _pooling(width)
            depth, shortcut = max(round(blocks * depth_mult), 1), "spp_layer" not in parts
            parts["csp_layer"] = csp_layer(width, width, depth, depthwise, shortcut)
            if is_last and not is_yolox:
                parts["sppf_layer"] = _pooling(width)
            for kind, part in parts.items():
                self.add_sublayer(name := f"layers{len(self._sub_layers)}.stage{stage}.{kind}", part)
            offered[stage], inputs = (name, ShapeSpec(width, 2 ** (stage + 1))), width
        self.tap("return_idx", return_idx, offered)
