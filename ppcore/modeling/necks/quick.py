"""A narrow feature pyramid."""

from collections.abc import Sequence
from typing import Literal

from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.layers import ConvNorm, doubled, resize_like
from ppcore.structures import ShapeSpec


@register
class LightFPN(nn.Layer):
    """A top-down pyramid of one width, from fine to coarse, that adds the levels which its backbone lacks.

    Args:
        out_channels: The width of every level.
        max_stride: Levels are added until the coarsest has this stride.
        min_stride: The finest level's stride; by default, the backbone's finest.
    """

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        out_channels: int = 64,
        max_stride: int = 32,
        min_stride: Literal[4, 8, 16, 32] | None = None,
    ) -> None:
        super().__init__()
        if out_channels < 1:
            raise ValueError("out_channels must be at least 1.")
        width = out_channels
        self.skipped = sum(level.stride < (min_stride or 0) for level in input_shape[:-1])
        input_shape = input_shape[self.skipped :]
        self.lateral = nn.LayerList([ConvNorm(level.channels, width) for level in input_shape])
        self.extra = nn.LayerList()
        strides = [level.stride for level in input_shape]
        while strides[-1] < max_stride:
            strides.append(2 * strides[-1])
            down, mix = ConvNorm(width, width, 3, 2, act="relu"), ConvNorm(width, width, 3, act="relu")
            self.extra.append(nn.Sequential(down, mix))
        self.smooth = nn.LayerList([ConvNorm(width, width, 3, act="relu") for _ in strides])
        self.finer = nn.LayerList()
        while strides[0] > (min_stride or strides[0]):
            strides.insert(0, strides[0] // 2)
            self.finer.append(ConvNorm(width, width, 3, act="relu"))
        self.out_shape = [ShapeSpec(width, stride) for stride in strides]

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        taken = features[self.skipped :]
        levels = [lateral(feature) for lateral, feature in zip(self.lateral, taken, strict=True)]
        for extra in self.extra:
            levels.append(extra(levels[-1]))
        outputs: list[Tensor] = []
        for index in reversed(range(len(levels))):
            level = levels[index] + resize_like(outputs[0], levels[index]) if outputs else levels[index]
            outputs.insert(0, self.smooth[index](level))
        for finer in self.finer:
            outputs.insert(0, finer(doubled(outputs[0])))
        return outputs
