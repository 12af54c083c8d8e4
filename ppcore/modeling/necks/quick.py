"""A narrow feature pyramid."""

from collections.abc import Sequence

from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.layers import ConvNorm, resize_like
from ppcore.structures import ShapeSpec


@register
class LightFPN(nn.Layer):
    """A top-down pyramid of one width, from fine to coarse, that can add coarser levels of its own.

    Args:
        out_channels: The width of every level.
        max_stride: Levels are added until the coarsest has this stride.
    """

    def __init__(
        self, input_shape: Sequence[ShapeSpec], out_channels: int = 64, max_stride: int = 32
    ) -> None:
        super().__init__()
        if out_channels < 1:
            raise ValueError("out_channels must be at least 1.")
        width = out_channels
        self.lateral = nn.LayerList([ConvNorm(level.channels, width) for level in input_shape])
        self.extra = nn.LayerList()
        strides = [level.stride for level in input_shape]
        while strides[-1] < max_stride:
            strides.append(2 * strides[-1])
            down, mix = ConvNorm(width, width, 3, 2, act="relu"), ConvNorm(width, width, 3, act="relu")
            self.extra.append(nn.Sequential(down, mix))
        self.smooth = nn.LayerList([ConvNorm(width, width, 3, act="relu") for _ in strides])
        self.out_shape = [ShapeSpec(width, stride) for stride in strides]

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        levels = [lateral(feature) for lateral, feature in zip(self.lateral, features, strict=True)]
        for extra in self.extra:
            levels.append(extra(levels[-1]))
        outputs: list[Tensor] = []
        for index in reversed(range(len(levels))):
            level = levels[index] + resize_like(outputs[0], levels[index]) if outputs else levels[index]
            outputs.insert(0, self.smooth[index](level))
        return outputs
