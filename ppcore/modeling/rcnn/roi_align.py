"""Cutting a fixed grid of features out of the pyramid, for each region."""

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.kernels.switch import runs_eagerly_on_kernels
from ppcore.structures import ShapeSpec


@register
class RoIAlign(nn.Layer):
    """Averages bilinear samples into a grid, on the level that suits each region's size.

    Args:
        resolution: Bins along each side of a region.
        sampling_ratio: Samples along each side of a bin; 0 takes one for each cell that it spans.
        canconical_level: A region of `canonical_size` is read at a stride of 2 to this power.
        canonical_size: The square root of that region's area, in pixels.
        start_level: The finest of the neck's levels that is read, from 0.
        end_level: The coarsest.
        half_pixel: A cell's value lies at its centre, not at its top left corner. PaddleDetection 2.6
            did this for `aligned: true`, so set it for weights from that release or an earlier one.
    """

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        resolution: int = 14,
        sampling_ratio: int = 0,
        canconical_level: int = 4,
        canonical_size: float = 224,
        start_level: int = 0,
        end_level: int = 3,
        half_pixel: bool = False,
    ) -> None:
        super().__init__()
        self.read = slice(start_level, end_level + 1)
        shapes = input_shape[self.read]
        if resolution < 1 or len({shape.channels for shape in shapes}) != 1:
            raise ValueError(
                "resolution must be positive, and the levels from start_level to end_level of one width."
            )
        self.resolution, self.sampling_ratio, self.half_pixel = resolution, max(sampling_ratio, 0), half_pixel
        self.strides = [shape.stride for shape in shapes]
        per_stride = canonical_size / 2**canconical_level
        # A region that is exactly as large as a limit must reach it, whatever the rounding.
        self.least_sides = [stride * per_stride - 1e-6 * canonical_size for stride in self.strides[1:]]
        self.out_shape = [shapes[0]]

    def forward(self, features: Sequence[Tensor], boxes: Tensor) -> Tensor:
        """From `boxes` [B, R, 4] to [B * R, C, resolution, resolution]."""
        maps = [each.astype("float32") for each in features[self.read]]
        left, top, right, bottom = boxes.unbind(2)
        sides = ((right - left).clip(min=0) * (bottom - top).clip(min=0)).sqrt()
        levels, strides = paddle.zeros_like(sides), paddle.full_like(sides, self.strides[0])
        for index, least in enumerate(self.least_sides):
            is_larger = (sides >= least).astype("float32")
            levels = levels + is_larger
            strides = strides + is_larger * (self.strides[index + 1] - self.strides[index])
        if self.half_pixel:
            boxes = boxes - 0.5 * strides.unsqueeze(2)
        if runs_eagerly_on_kernels(*maps):
            from ppcore.kernels.regions import aligned_regions

            return aligned_regions(maps, self.strides, boxes, levels, self.resolution, self.sampling_ratio)
        return self._on_every_level(maps, boxes, levels)

    def _on_every_level(self, maps: Sequence[Tensor], boxes: Tensor, levels: Tensor) -> Tensor:
        """No shape depends on the boxes. On the levels of others a region is a point, which costs little."""
        counts = paddle.ones_like(levels).sum(axis=1).astype("int32")
        shares = []
        for level, stride in enumerate(self.strides):
            is_own = (levels == level).astype("float32").reshape([-1, 1])
            own = boxes.reshape([-1, 4]) * is_own
            pooled = paddle.vision.ops.roi_align(
                maps[level], own, counts, self.resolution, 1 / stride, self.sampling_ratio, aligned=False
            )
            shares.append(pooled * is_own.reshape([-1, 1, 1, 1]))
        return sum(shares[1:], shares[0])
