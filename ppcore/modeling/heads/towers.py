"""The two towers of convolutions that RetinaNet, FCOS and GFL run on every level."""

from collections.abc import Sequence

import paddle.nn.functional as F
from paddle import ParamAttr, Tensor, nn
from paddle.vision.ops import DeformConv2D

from ppcore.config import register
from ppcore.modeling.feature_maps import check_stated, common_width
from ppcore.modeling.layers import NormKind, conv_then_norm, own_decay
from ppcore.structures import ShapeSpec


def predictor(
    inputs: int, outputs: int, bias: ParamAttr | nn.initializer.Initializer | None = None
) -> nn.Conv2D:
    """A 3x3 convolution that starts with small weights."""
    return nn.Conv2D(
        inputs, outputs, 3, padding=1, weight_attr=nn.initializer.Normal(std=0.01), bias_attr=bias
    )


def add_level_scales(head: nn.Layer, strides: Sequence[int]) -> list[str]:
    """Give each level a learnt factor, `scale_reg`, and return the names of the layers that hold them."""
    names = [f"p{stride.bit_length() - 1}_feat" for stride in strides]
    for name in names:
        scale = head.create_parameter([1], default_initializer=nn.initializer.Constant(1.0))
        head.add_sublayer(name, nn.ParameterDict({"scale_reg": scale}))
    return names


class _DeformableConv(nn.Layer):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        zero, small = nn.initializer.Constant(0.0), nn.initializer.Normal(std=0.01)
        self.conv_offset = nn.Conv2D(inputs, 27, 3, padding=1, weight_attr=zero, bias_attr=own_decay(lr=2.0))
        self.conv_dcn = DeformConv2D(
            inputs, outputs, 3, padding=1, weight_attr=small, bias_attr=own_decay(lr=2.0)
        )
        self._out_channels = outputs

    def forward(self, x: Tensor) -> Tensor:
        offsets, trust = self.conv_offset(x).split([18, 9], axis=1)
        return self.conv_dcn(x, offsets, mask=F.sigmoid(trust))


@register
class FCOSFeat(nn.Layer):
    """One tower for classes and one for boxes, which all levels share.

    Args:
        feat_in: Channels of each level. It is checked against the neck's.
        feat_out: The towers' width.
        num_convs: Convolutions in each.
        norm_type: `gn` is group norm, `bn` batch norm, and null none.
        use_dcn: The convolutions are deformable.
    """

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        feat_in: int | None = None,
        feat_out: int = 256,
        num_convs: int = 4,
        norm_type: NormKind | None = "bn",
        use_dcn: bool = False,
    ) -> None:
        super().__init__()
        self.width, self.num_convs = common_width(input_shape), num_convs
        check_stated("feat_in", feat_in, self.width)
        for index in range(num_convs):
            for tower in ("cls", "reg"):
                conv = (
                    _DeformableConv(self.width, feat_out)
                    if use_dcn
                    else predictor(self.width, feat_out, ParamAttr(learning_rate=2.0))
                )
                self.add_sublayer(
                    f"fcos_head_{tower}_tower_conv_{index}", conv_then_norm(conv, norm_type, "relu")
                )
            self.width = feat_out

    def forward(self, feature: Tensor) -> tuple[Tensor, Tensor]:
        for_classes = for_boxes = feature
        for index in range(self.num_convs):
            for_classes = self._sub_layers[f"fcos_head_cls_tower_conv_{index}"](for_classes)
            for_boxes = self._sub_layers[f"fcos_head_reg_tower_conv_{index}"](for_boxes)
        return for_classes, for_boxes


@register
class RetinaFeat(FCOSFeat):
    """`FCOSFeat`, under the name that RetinaNet's configs use."""
