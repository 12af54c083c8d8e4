"""The networks that turn each region's grid into the features that it is judged by."""

from collections.abc import Sequence
from typing import Literal

from paddle import ParamAttr, nn

from ppcore.config import register
from ppcore.modeling.backbones.resnet import last_stage
from ppcore.modeling.layers import NormKind, conv_then_norm, own_decay
from ppcore.structures import ShapeSpec


def _wide_linear(inputs: int, outputs: int, bias: ParamAttr | None = None) -> nn.Linear:
    return nn.Linear(inputs, outputs, nn.initializer.XavierUniform(fan_out=inputs), bias)


@register
class TwoFCHead(nn.Sequential):
    """Two linear layers.

    Args:
        out_channel: The width of each.
        resolution: Bins along each side of a region. It is checked against the extractor's.
    """

    def __init__(
        self, input_shape: Sequence[ShapeSpec], out_channel: int = 1024, resolution: int = 7
    ) -> None:
        super().__init__(
            ("flatten", nn.Flatten()),
            ("fc6", _wide_linear(input_shape[0].channels * resolution**2, out_channel)),
            ("act6", nn.ReLU()),
            ("fc7", nn.Linear(out_channel, out_channel)),
            ("act7", nn.ReLU()),
        )
        self.width, self.resolution = out_channel, resolution


@register
class XConvNormHead(nn.Sequential):
    """Convolutions with norms, and then one linear layer.

    Args:
        num_convs: How many convolutions.
        conv_dim: Their width.
        out_channel: The linear layer's.
        resolution: Bins along each side of a region. It is checked against the extractor's.
        norm_type: `gn` is group norm, and `bn` batch norm.
        stage_name: What the convolutions' names start with in a checkpoint.
    """

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_convs: int = 4,
        conv_dim: int = 256,
        out_channel: int = 1024,
        resolution: int = 7,
        norm_type: NormKind = "gn",
        stage_name: str = "",
    ) -> None:
        super().__init__()
        width, start = input_shape[0].channels, nn.initializer.KaimingNormal(fan_in=9 * conv_dim)
        for index in range(num_convs):
            conv = nn.Conv2D(width, conv_dim, 3, padding=1, weight_attr=start, bias_attr=False)
            self.add_sublayer(f"{stage_name}bbox_head_conv{index}", conv_then_norm(conv, norm_type, "relu"))
            width = conv_dim
        self.flatten = nn.Flatten()
        self.fc6 = _wide_linear(width * resolution**2, out_channel, own_decay(lr=2.0))
        self.act = nn.ReLU()
        self.width, self.resolution = out_channel, resolution


@register
class Res5Head(nn.Sequential):
    """ResNet's last stage, for a backbone that ends before it (C4). It gives maps, not vectors.

    Args:
        depth: Layers of the whole ResNet.
    """

    def __init__(self, input_shape: Sequence[ShapeSpec], depth: Literal[18, 34, 50, 101, 152] = 50) -> None:
        blocks, width = last_stage(input_shape[0].channels, depth)
        super().__init__(("res5", blocks))
        self.width, self.resolution = width, None


@register
class CascadeTwoFCHead(nn.LayerList):
    """A `TwoFCHead` for each stage.

    Args:
        out_channel: The width of each linear layer.
        resolution: Bins along each side of a region. It is checked against the extractor's.
        num_cascade_stage: How many stages.
    """

    __shared__ = ("num_cascade_stage",)

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        out_channel: int = 1024,
        resolution: int = 7,
        num_cascade_stage: int = 3,
    ) -> None:
        super().__init__(TwoFCHead(input_shape, out_channel, resolution) for _ in range(num_cascade_stage))


@register
class CascadeXConvNormHead(nn.LayerList):
    """An `XConvNormHead` for each stage.

    Args:
        num_convs: Convolutions in each.
        conv_dim: Their width.
        out_channel: The linear layer's.
        resolution: Bins along each side of a region. It is checked against the extractor's.
        norm_type: `gn` is group norm, and `bn` batch norm.
        num_cascade_stage: How many stages.
    """

    __shared__ = ("num_cascade_stage",)

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_convs: int = 4,
        conv_dim: int = 256,
        out_channel: int = 1024,
        resolution: int = 7,
        norm_type: NormKind = "gn",
        num_cascade_stage: int = 3,
    ) -> None:
        super().__init__(
            XConvNormHead(
                input_shape, num_convs, conv_dim, out_channel, resolution, norm_type, f"stage{stage}_"
            )
            for stage in range(num_cascade_stage)
        )
