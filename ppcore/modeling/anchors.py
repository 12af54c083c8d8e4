"""Anchor boxes: a few shapes, repeated at every cell of each level."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import paddle
from paddle import Tensor

from ppcore.config import register
from ppcore.modeling.feature_maps import check_stated
from ppcore.modeling.geometry import cell_coordinates, map_size
from ppcore.structures import ShapeSpec

Shapes = list[tuple[float, float]]
"""The width and height of each anchor of a cell."""


def _at_every_cell(feature: Tensor, shapes: Shapes, step: Tensor | float, offset: float) -> Tensor:
    """[H * W * A, 4] xyxy, cell after cell."""
    centres = ((cell_coordinates(feature) + offset) * step).tile([1, 2])
    around = paddle.to_tensor([[-w / 2, -h / 2, w / 2, h / 2] for w, h in shapes], "float32")
    return (centres.unsqueeze(1) + around).reshape([-1, 4])


def _for_each_level(setting: str, values: Sequence[Any], levels: int) -> list[Sequence[float]]:
    lists = list(values) if values and isinstance(values[0], Sequence) else [values]
    if len(lists) not in (1, levels) or len(set(map(len, lists))) > 1 or min(map(min, lists), default=0) <= 0:
        raise ValueError(f"{setting} needs positive numbers: one list, or {levels} that are equally long.")
    return lists * (levels // len(lists))


@register
class AnchorGenerator:
    """Anchors of each size in each shape.

    Args:
        anchor_sizes: The square roots of their areas, in pixels: one list for all levels, or one for each.
        aspect_ratios: Their heights over their widths, listed likewise.
        strides: Those of the levels. They are checked against the neck's.
        offset: Where their centres sit in a cell, from 0 to 1.
    """

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        anchor_sizes: Sequence[float] | Sequence[Sequence[float]] = (32, 64, 128, 256, 512),
        aspect_ratios: Sequence[float] | Sequence[Sequence[float]] = (0.5, 1.0, 2.0),
        strides: Sequence[float] | None = None,
        offset: float = 0.0,
    ) -> None:
        self.strides, self.offset = [shape.stride for shape in input_shape], offset
        check_stated("strides", strides and list(strides), self.strides)
        sizes = _for_each_level("anchor_sizes", anchor_sizes, len(input_shape))
        ratios = _for_each_level("aspect_ratios", aspect_ratios, len(input_shape))
        self.shapes: list[Shapes] = [
            [(size / math.sqrt(ratio), size * math.sqrt(ratio)) for size in own for ratio in ratios[level]]
            for level, own in enumerate(sizes)
        ]
        self.per_cell = len(self.shapes[0])

    def lay_on(self, features: Sequence[Tensor]) -> list[Tensor]:
        """Each level's anchors."""
        return [
            _at_every_cell(feature, self.shapes[level], float(self.strides[level]), self.offset)
            for level, feature in enumerate(features)
        ]


@register
class RetinaAnchorGenerator(AnchorGenerator):
    """Anchors whose sizes follow from each level's stride.

    Args:
        octave_base_scale: The smallest size, in strides.
        scales_per_octave: Sizes on each level, which are spread evenly towards twice that.
    """

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        octave_base_scale: float = 4,
        scales_per_octave: int = 3,
        aspect_ratios: Sequence[float] = (0.5, 1.0, 2.0),
        strides: Sequence[float] | None = None,
        offset: float = 0.0,
    ) -> None:
        if scales_per_octave < 1:
            raise ValueError("scales_per_octave must be at least 1.")
        scales = [octave_base_scale * 2 ** (step / scales_per_octave) for step in range(scales_per_octave)]
        sizes = [[shape.stride * scale for scale in scales] for shape in input_shape]
        super().__init__(input_shape, sizes, aspect_ratios, strides, offset)


@register
@dataclass(frozen=True)
class AnchorGeneratorSSD:
    """SSD's default boxes: on each level a square, its stretched forms, and a larger square.

    Args:
        steps: The pixels between each level's cells; 0 spreads them over the image.
        aspect_ratios: Each level's widths over heights. Their inverses are added.
        min_ratio: With no sizes given, the second level's as a percentage of `base_size`.
        max_ratio: Likewise, about the last level's.
        base_size: The side of the input that those percentages are of.
        min_sizes: The side of each level's square, in pixels.
        max_sizes: Each level's larger square has the geometric mean of its two sizes; [] is none.
        offset: Where their centres sit in a cell, from 0 to 1.
        clip: Cut them off at the image's edges.
        min_max_aspect_ratios_order: The larger square comes second, not last.
    """

    steps: Sequence[float] = (8, 16, 32, 64, 100, 300)
    aspect_ratios: Sequence[Sequence[float]] = ((2.0,), (2.0, 3.0), (2.0, 3.0), (2.0, 3.0), (2.0,), (2.0,))
    min_ratio: int = 15
    max_ratio: int = 90
    base_size: int = 300
    min_sizes: Sequence[float] = (30.0, 60.0, 111.0, 162.0, 213.0, 264.0)
    max_sizes: Sequence[float | Sequence[float]] = (60.0, 111.0, 162.0, 213.0, 264.0, 315.0)
    offset: float = 0.5
    clip: bool = False
    min_max_aspect_ratios_order: bool = False

    def __post_init__(self) -> None:
        if len({len(each) for each in (self.steps, self.aspect_ratios, *self._sizes())}) > 1:
            raise ValueError("steps, aspect_ratios, min_sizes and max_sizes need one entry for each level.")

    def _sizes(self) -> tuple[Sequence[float], Sequence[float | Sequence[float]]]:
        if self.min_sizes or self.max_sizes:
            return self.min_sizes, self.max_sizes
        levels = len(self.aspect_ratios)
        gap = (self.max_ratio - self.min_ratio) // max(levels - 2, 1)
        sizes = [self.base_size * (self.min_ratio + gap * level) / 100 for level in range(levels)]
        return [self.base_size / 10, *sizes[:-1]], [self.base_size / 5, *sizes[1:]]

    @property
    def shapes(self) -> list[Shapes]:
        """Those of each level."""
        levels = []
        for side, larger, ratios in zip(*self._sizes(), self.aspect_ratios, strict=True):
            stretches = [math.sqrt(each) for ratio in ratios for each in (ratio, 1 / ratio)]
            stretched = [(side * stretch, side / stretch) for stretch in stretches]
            means = [
                math.sqrt(side * each) for each in (larger if isinstance(larger, Sequence) else [larger])
            ]
            squares = [(mean, mean) for mean in means]
            others = squares + stretched if self.min_max_aspect_ratios_order else stretched + squares
            levels.append([(side, side), *others])
        return levels

    def lay_on(self, features: Sequence[Tensor], image: Tensor) -> Tensor:
        """The anchors of all levels, in the input's pixels."""
        size, levels = map_size(image), []
        for level, shapes in enumerate(self.shapes):
            step = float(self.steps[level]) if self.steps[level] else size / map_size(features[level])
            levels.append(_at_every_cell(features[level], shapes, step, self.offset))
        anchors = paddle.concat(levels)
        return paddle.minimum(anchors.clip(min=0), size.tile([2])) if self.clip else anchors
