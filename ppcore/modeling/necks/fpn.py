"""The feature pyramid network of the R-CNNs, RetinaNet, FCOS and GFL."""

from collections.abc import Sequence

import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.layers import NormKind, conv_then_norm, resize_like
from ppcore.structures import ShapeSpec

_LAST_STAGE = 5  # checkpoints number the levels as ResNet does, back from its last


@register
class FPN(nn.Layer):
    """Adds each level to the finer one below it, and goes on to coarser levels than the backbone has.

    Args:
        out_channel: The width of every level.
        extra_stage: Further levels, each half the size of the last.
        has_extra_convs: Convolutions make them. Otherwise they take every second cell.
        use_c5: The first such convolution reads the backbone's last level, and not the pyramid's.
        relu_before_extra_convs: A ReLU comes before each of the others.
        norm_type: `gn` is group norm, `bn` batch norm, and null none.
    """

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        out_channel: int = 256,
        extra_stage: int = 1,
        has_extra_convs: bool = False,
        use_c5: bool = True,
        relu_before_extra_convs: bool = True,
        norm_type: NormKind | None = None,
    ) -> None:
        super().__init__()

        def add(name: str, inputs: int, kernel: int, stride: int = 1) -> str:
            start = nn.initializer.XavierUniform(fan_out=inputs if kernel == 1 else 9 * out_channel)
            conv = nn.Conv2D(
                inputs, out_channel, kernel, stride, kernel // 2, weight_attr=start, bias_attr=not norm_type
            )
            self.add_sublayer(name, conv_then_norm(conv, norm_type) if norm_type else conv)
            return name

        self.laterals, self.smoothers, self.extras = [], [], []
        for stage, shape in enumerate(input_shape, start=_LAST_STAGE + 1 - len(input_shape)):
            lateral = f"fpn_inner_res{stage}_sum" + ("" if stage == _LAST_STAGE else "_lateral")
            self.laterals.append(add(lateral, shape.channels, 1))
            self.smoothers.append(add(f"fpn_res{stage}_sum", out_channel, 3))
        self.extra_stage, self.uses_relu = extra_stage, relu_before_extra_convs
        self.reads_backbone = use_c5 and has_extra_convs
        for index in range(extra_stage if has_extra_convs else 0):
            inputs = input_shape[-1].channels if use_c5 and not index else out_channel
            self.extras.append(add(f"fpn_{_LAST_STAGE + 1 + index}", inputs, 3, 2))
        strides = [shape.stride for shape in input_shape]
        strides += [strides[-1] * 2 ** (index + 1) for index in range(extra_stage)]
        self.out_shape = [ShapeSpec(out_channel, stride) for stride in strides]

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        levels: list[Tensor] = []
        above = None
        for index in range(len(features) - 1, -1, -1):
            own = self._sub_layers[self.laterals[index]](features[index])
            above = own if above is None else own + resize_like(above, own)
            levels = [self._sub_layers[self.smoothers[index]](above), *levels]
        top = features[-1] if self.reads_backbone else levels[-1]
        for index in range(self.extra_stage):
            if self.extras:
                top = self._sub_layers[self.extras[index]](F.relu(top) if index and self.uses_relu else top)
            else:
                top = F.max_pool2d(top, 1, stride=2)
            levels.append(top)
        return levels
