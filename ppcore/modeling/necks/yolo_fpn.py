"""The top-down necks of YOLOv3, PP-YOLO and PP-YOLO tiny. All give their levels from coarse to fine."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import paddle
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.backbones.darknet import dark_conv
from ppcore.modeling.feature_maps import coarsest
from ppcore.modeling.geometry import cell_coordinates
from ppcore.modeling.layers import SPP, ConvNorm, DropBlock, freeze_norms
from ppcore.modeling.necks.pan import join
from ppcore.structures import ShapeSpec

MakeConv = Callable[[int, int, int], nn.Layer]


class CoordConv(nn.Layer):
    """A convolution that is also shown each cell's position."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self.conv = dark_conv(inputs + 2, outputs, kernel)

    def forward(self, x: Tensor) -> Tensor:
        cells = cell_coordinates(x)
        # Positions run from -1 to -0.5, not to 1: the published weights were trained so.
        positions = cells / (2 * cells[-1:].clip(min=1)) - 1
        planes = positions.transpose([1, 0]).reshape([1, 2, x.shape[2], x.shape[3]])
        return self.conv(paddle.concat([x, planes.astype(x.dtype).tile([x.shape[0], 1, 1, 1])], axis=1))


class _Block(nn.Layer):
    """Gives the `route` to the next level, and the `tip`, one step further, to the head."""

    def __init__(self, body: Sequence[tuple[str, nn.Layer]], tip: nn.Layer) -> None:
        super().__init__()
        self.conv_module = nn.Sequential(*body)
        self.tip = tip

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        route = self.conv_module(x)
        return route, self.tip(route)


class _Widths(NamedTuple):
    """A level's channels."""

    route: int
    tip: int
    handed_down: int


def _halving(top: int, levels: int) -> list[_Widths]:
    return [_Widths(top // 2**level, 2 * top // 2**level, 256 // 2**level) for level in range(levels)]


class _TopDown(nn.Layer):
    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        widths: Sequence[_Widths],
        make_block: Callable[[int, int, int], _Block],
        freeze_norm: bool = False,
    ) -> None:
        super().__init__()
        self.out_shape = []
        # Blocks and transitions take turns, as PaddleSlim's files number the convolutions in this order.
        for level, (shape, width) in enumerate(zip(reversed(input_shape), widths, strict=True)):
            inputs = shape.channels + (widths[level - 1].handed_down if level else 0)
            self.add_sublayer(f"yolo_block.{level}", make_block(level, inputs, width.route))
            self.out_shape.append(ShapeSpec(width.tip, shape.stride))
            if level < len(input_shape) - 1:
                self.add_sublayer(f"yolo_transition.{level}", dark_conv(width.route, width.handed_down, 1))
        if freeze_norm:
            freeze_norms(self)

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        route, tip = self._sub_layers["yolo_block.0"](features[-1])
        tips = [tip]
        for level in range(1, len(features)):
            from_above = self._sub_layers[f"yolo_transition.{level - 1}"](route)
            route, tip = self._sub_layers[f"yolo_block.{level}"](join(from_above, features[-1 - level]))
            tips.append(tip)
        return tips


def _alternating(inputs: int, width: int, pairs: int, conv: MakeConv) -> list[tuple[str, nn.Layer]]:
    """`pairs` of a narrowing 1x1 and a widening 3x3, then the 1x1 `route`."""
    body = []
    for pair in range(pairs):
        body.append((f"conv{2 * pair}", conv(inputs, width, 1)))
        body.append((f"conv{2 * pair + 1}", dark_conv(width, 2 * width, 3)))
        inputs = 2 * width
    return [*body, ("route", conv(inputs, width, 1))]


@register
class YOLOv3FPN(_TopDown):
    """YOLOv3's top-down neck.

    Args:
        freeze_norm: Keep every batch norm as loaded.
    """

    def __init__(self, input_shape: Sequence[ShapeSpec], freeze_norm: bool = False) -> None:
        def block(level: int, inputs: int, width: int) -> _Block:
            return _Block(_alternating(inputs, width, 2, dark_conv), dark_conv(width, 2 * width, 3))

        super().__init__(input_shape, _halving(512, len(input_shape)), block, freeze_norm)


@register
class PPYOLOFPN(_TopDown):
    """YOLOv3's neck with PP-YOLO's additions.

    Args:
        freeze_norm: Keep every batch norm as loaded.
        coord_conv: Show some convolutions each cell's position.
        conv_block_num: Pairs of 1x1 and 3x3 convolutions on each level.
        drop_block: Drop square patches in training.
        block_size: Side of those patches.
        keep_prob: Share of the map that they leave.
        spp: Pool at several sizes on the coarsest level.
    """

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        freeze_norm: bool = False,
        coord_conv: bool = False,
        conv_block_num: Literal[0, 2] = 2,
        drop_block: bool = False,
        block_size: int = 3,
        keep_prob: float = 0.9,
        spp: bool = False,
    ) -> None:
        conv: MakeConv = CoordConv if coord_conv else dark_conv

        def block(level: int, inputs: int, width: int) -> _Block:
            body = _alternating(inputs, width, conv_block_num, conv)
            if drop_block:
                place = 0 if conv_block_num == 0 else 4 if level == 0 else 2
                body.insert(place, ("dropblock", DropBlock(block_size, keep_prob)))
            if spp and level == 0:
                place, channels = (0, inputs) if conv_block_num == 0 else (3, width)
                body.insert(place, ("spp", SPP(dark_conv(4 * channels, channels, 1))))
            return _Block(body, conv(width, 2 * width, 3))

        super().__init__(
            input_shape, _halving(64 * 2 ** len(input_shape), len(input_shape)), block, freeze_norm
        )


@register
class PPYOLOTinyFPN(_TopDown):
    """PP-YOLO tiny's neck, of depthwise-separable convolutions.

    Args:
        detection_block_channels: Channels of each level, from coarse to fine.
        drop_block: Drop square patches in training.
        block_size: Side of those patches.
        keep_prob: Share of the map that they leave.
        spp: Pool at several sizes on the coarsest level.
    """

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        detection_block_channels: Sequence[int] = (160, 128, 96),
        drop_block: bool = False,
        block_size: int = 3,
        keep_prob: float = 0.9,
        spp: bool = False,
    ) -> None:
        def depthwise(width: int) -> ConvNorm:
            return ConvNorm(width, width, 5, groups=width, act="leaky", names=("conv", "batch_norm"))

        def block(level: int, inputs: int, width: int) -> _Block:
            steps = {
                "0": dark_conv(inputs, width, 1),
                "1": depthwise(width),
                "2": dark_conv(width, width, 1),
                "route": depthwise(width),
            }
            drop = [("dropblock", DropBlock(block_size, keep_prob))] if drop_block else []
            named = [(f"yolo_block.{level}.{name}", step) for name, step in steps.items()]
            return _Block([*drop, *named], dark_conv(width, width, 1))

        levels = coarsest(input_shape, len(detection_block_channels), "detection_block_channels")[::-1]
        widths = [_Widths(width, width, width) for width in detection_block_channels]
        super().__init__([input_shape[level] for level in levels], widths, block)
        self.levels, top = levels, input_shape[levels[-1]].channels
        self.spp = SPP(dark_conv(4 * top, top, 1)) if spp else nn.Identity()

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        maps = [features[level] for level in self.levels]
        maps[-1] = self.spp(maps[-1])
        return super().forward(maps)
