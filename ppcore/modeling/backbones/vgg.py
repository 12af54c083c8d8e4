"""VGG, as SSD changed and extended it."""

from collections.abc import Sequence
from typing import Literal

from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.backbones.stages import StagedBackbone
from ppcore.structures import ShapeSpec

_CONVS = {16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}
_WIDTHS = (64, 128, 256, 512, 512)


def _block(*convs: nn.Conv2D) -> nn.Sequential:
    steps = [((f"conv{index}", conv), (f"act{index}", nn.ReLU())) for index, conv in enumerate(convs)]
    return nn.Sequential(*(layer for step in steps for layer in step))


class _UnitLength(nn.Layer):
    """Scales each cell's vector to length 1, and then each channel by a learnt factor."""

    def __init__(self, channels: int, start: float) -> None:
        super().__init__()
        self.scale = self.create_parameter([channels], default_initializer=nn.initializer.Constant(start))

    def forward(self, x: Tensor) -> Tensor:
        length = (x * x).sum(axis=1, keepdim=True).clip(min=1e-20).sqrt()
        return x / length * self.scale.reshape([1, -1, 1, 1])


@register
class VGG(StagedBackbone):
    """VGG with its linear layers as convolutions. It gives its fourth block's output, theirs, and extra ones.

    Args:
        depth: Layers in the original network.
        normalizations: For each output, the length that its vectors start with; -1 leaves them as they are.
        extra_block_filters: Each extra block's inner width, outer width, padding, stride and kernel.
    """

    def __init__(
        self,
        depth: Literal[16, 19] = 16,
        normalizations: Sequence[float] = (20.0, -1, -1, -1, -1, -1),
        extra_block_filters: Sequence[Sequence[int]] = (
            (256, 512, 1, 2, 3),
            (128, 256, 1, 2, 3),
            (128, 256, 0, 1, 3),
            (128, 256, 0, 1, 3),
        ),
    ) -> None:
        super().__init__()
        channels = 3
        for index, (count, width) in enumerate(zip(_CONVS[depth], _WIDTHS, strict=True)):
            if index:
                self.add_sublayer(f"pool{index}", nn.MaxPool2D(2, stride=2, ceil_mode=True))
            convs = [nn.Conv2D(width if place else channels, width, 3, padding=1) for place in range(count)]
            self.add_sublayer(f"conv_block_{index}", _block(*convs))
            channels = width
        self.pool5 = nn.MaxPool2D(3, stride=1, padding=1)
        self.fc6, self.act6 = nn.Conv2D(channels, 1024, 3, padding=6, dilation=6), nn.ReLU()
        self.fc7, self.act7 = nn.Conv2D(1024, 1024, 1), nn.ReLU()
        outputs = [("conv_block_3", ShapeSpec(channels, 8)), ("act7", ShapeSpec(1024, 16))]
        for number, (inner, outer, padding, stride, kernel) in enumerate(extra_block_filters, start=6):
            last = outputs[-1][1]
            block = _block(
                nn.Conv2D(last.channels, inner, 1), nn.Conv2D(inner, outer, kernel, stride, padding)
            )
            self.add_sublayer(f"conv{number}", block)
            outputs.append((f"conv{number}", ShapeSpec(outer, last.stride * stride)))
        self.tap("outputs", range(len(outputs)), dict(enumerate(outputs)))
        self.normalised = [index for index, start in enumerate(normalizations[: len(outputs)]) if start != -1]
        for index in self.normalised:
            self.add_sublayer(
                f"norm{index}", _UnitLength(self.out_shape[index].channels, normalizations[index])
            )

    def forward(self, image: Tensor) -> list[Tensor]:
        features = super().forward(image)
        for index in self.normalised:
            features[index] = self._sub_layers[f"norm{index}"](features[index])
        return features
