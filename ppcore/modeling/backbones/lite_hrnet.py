"""Lite-HRNet, and the plainer form of it that is TinyPose's backbone."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import paddle
import paddle.nn.functional as F
from paddle import ParamAttr, Tensor, nn

from ppcore.config import register
from ppcore.modeling.backbones.hrnet import Branches, Exchange, Steps, chosen_levels, total
from ppcore.modeling.backbones.shufflenet import interleave
from ppcore.modeling.layers import Activation, ChannelGate, ConvNorm, freeze_norms, resize_like
from ppcore.structures import ShapeSpec

_STEM, _BLOCKS = 32, 2
# By `network_type`: the finest branch's channels, and the modules in each stage.
_TYPES = {
    "lite_18": (40, (2, 4, 2)),
    "lite_30": (40, (3, 8, 3)),
    "naive": (30, (2, 4, 2)),
    "wider_naive": (40, (2, 4, 2)),
}


def _tiny() -> ParamAttr:
    return ParamAttr(initializer=nn.initializer.Normal(std=0.001))


def _conv(
    inputs: int, outputs: int, act: Activation | None = "relu", kernel: int = 1, stride: int = 1
) -> ConvNorm:
    return ConvNorm(inputs, outputs, kernel, stride, act=act, conv_attr=_tiny(), names=("conv", "norm"))


def _depthwise(width: int, stride: int = 1) -> ConvNorm:
    return ConvNorm(width, width, 3, stride, groups=width, conv_attr=_tiny(), names=("conv", "norm"))


def _link(inputs: int, outputs: int, stride: int | None, act: Activation | None) -> nn.Layer:
    """From one branch to another: a depthwise step if it has a `stride`, then a pointwise one."""
    shapes = [(inputs, inputs, 3, stride, 1, 1, inputs)] if stride else []
    layers: list[nn.Layer] = []
    for shape in (*shapes, (inputs, outputs, 1)):
        layers += [nn.Conv2D(*shape, weight_attr=_tiny(), bias_attr=False), nn.BatchNorm2D(shape[1])]
    return nn.Sequential(*layers, *[nn.ReLU()] * bool(act))


class _Stem(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        half = _STEM // 2
        self.conv1 = _conv(3, _STEM, kernel=3, stride=2)
        self.branch1 = nn.Sequential(_depthwise(half, 2), _conv(half, half))
        self.expand_conv, self.depthwise_conv = _conv(half, _STEM), _depthwise(_STEM, 2)
        self.linear_conv = _conv(_STEM, half)

    def forward(self, image: Tensor) -> Tensor:
        short, long = self.conv1(image).split(2, axis=1)
        return interleave(self.branch1(short), self.linear_conv(self.depthwise_conv(self.expand_conv(long))))


class _ShuffleUnit(nn.Layer):
    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.branch2 = nn.Sequential(_conv(half, half), _depthwise(half), _conv(half, half))

    def forward(self, x: Tensor) -> Tensor:
        kept, changed = x.split(2, axis=1)
        return interleave(kept, self.branch2(changed))


class _WeightingBlock(nn.Layer):
    """A shuffle unit on all branches at once, with gates in place of its pointwise convolutions."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        halves = [width // 2 for width in widths]
        joined = sum(halves)
        self.cross_resolution_weighting = nn.Sequential(
            ("conv1", _conv(joined, joined // 8)), ("conv2", _conv(joined // 8, joined, None))
        )
        self.depthwise_convs = nn.LayerList(list(map(_depthwise, halves)))
        self.spatial_weighting = nn.LayerList(
            [
                ChannelGate(
                    ("conv1.conv", nn.Conv2D(half, half // 4, 1, weight_attr=_tiny())),
                    ("relu", nn.ReLU()),
                    ("conv2.conv", nn.Conv2D(half // 4, half, 1, weight_attr=_tiny())),
                    ("sigmoid", nn.Sigmoid()),
                )
                for half in halves
            ]
        )

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        halves, last = [each.split(2, axis=1) for each in maps], len(maps) - 1
        pooled = [F.avg_pool2d(pair[1], 2 ** (last - level)) for level, pair in enumerate(halves)]
        gates = F.sigmoid(self.cross_resolution_weighting(paddle.concat(pooled, axis=1)))
        outputs = []
        for level, gate in enumerate(gates.split([each.shape[1] for each in pooled], axis=1)):
            kept, changed = halves[level]
            changed = self.depthwise_convs[level](changed * resize_like(gate, changed))
            outputs.append(interleave(kept, self.spatial_weighting[level](changed)))
        return outputs


class _LiteExchange(Exchange):
    """The finest branch counts twice, and the others see it after its own sum. The checkpoints need both."""

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        maps, outputs = list(maps), []
        for target in range(self.outputs):
            arrivals = self.arrivals(target, maps)
            outputs.append(total([arrivals[0], *arrivals]))
            maps[0] = outputs[0]
        return [F.relu(each) for each in outputs]


def _module(widths: Sequence[int], is_gated: bool) -> nn.Layer:
    def route(target: int, source: int) -> Steps:
        name, width = f"{target}.{source}", widths[source]
        if source > target:
            return {name: _link(width, widths[target], None, None)}
        halvings = [_link(width, width, 2, "relu") for _ in range(target - source - 1)]
        return {name: nn.Sequential(*halvings, _link(width, widths[target], 2, None))}

    if is_gated:
        blocks: nn.Layer = nn.Sequential(*(_WeightingBlock(widths) for _ in range(_BLOCKS)))
    else:
        units = [[_ShuffleUnit(width) for _ in range(_BLOCKS)] for width in widths]
        blocks = Branches([{str(level): nn.Sequential(*own)} for level, own in enumerate(units)])
    return nn.Sequential(("layers", blocks), ("fuse_layers", _LiteExchange(len(widths), len(widths), route)))


class _IterativeHead(nn.Layer):
    """From coarse to fine, each level is added to the enlarged result of the one before."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.projects = nn.LayerList()
        for inputs, outputs in pairwise([*widths[::-1], widths[0]]):
            steps = ("depthwise_conv", _depthwise(inputs)), ("pointwise_conv", _conv(inputs, outputs))
            self.projects.append(nn.Sequential(*steps))

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        outputs = [self.projects[0](maps[-1])]
        for step, finer in enumerate(maps[-2::-1], 1):
            outputs.append(
                self.projects[step](finer + resize_like(outputs[-1], finer, "bilinear", corners=True))
            )
        return outputs[::-1]


@register
class LiteHRNet(nn.Layer):
    """HRNet of shuffle units. Its branches are numbered from 0, at strides 4, 8, 16 and 32.

    Args:
        network_type: `lite_18` and `lite_30` are Lite-HRNet. The other two have no gates, and `wider_naive`
            is TinyPose's.
        return_idx: Branches whose outputs are returned.
        freeze_norm: Keep every batch norm as loaded.
    """

    def __init__(
        self,
        network_type: Literal["lite_18", "lite_30", "naive", "wider_naive"],
        return_idx: int | Sequence[int] = (0, 1, 2, 3),
        freeze_norm: bool = False,
    ) -> None:
        super().__init__()
        width, depths = _TYPES[network_type]
        self.levels, widths = chosen_levels(return_idx), [width * 2**level for level in range(4)]
        self.out_shape = [ShapeSpec(widths[max(level - 1, 0)], 4 * 2**level) for level in self.levels]
        self.stem = _Stem()
        for stage, depth in enumerate(depths):
            own = widths[: stage + 2]
            kept: list[Steps] = [{}] * (stage + 1) if stage else [{"0": _link(_STEM, width, 1, "relu")}]
            new = {f"{stage + 1}.0": _link(own[-2] if stage else _STEM, own[-1], 2, "relu")}
            self.add_sublayer(f"transition{stage}", Branches([*kept, new]))
            modules = [_module(own, is_gated=network_type.startswith("lite")) for _ in range(depth)]
            self.add_sublayer(f"stage{stage}", nn.Sequential(*modules))
        self.head_layer = _IterativeHead(widths)
        if freeze_norm:
            freeze_norms(self)

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = [self.stem(image)]
        for step in list(self.children())[1:]:
            maps = step(maps)
        return [maps[level] for level in self.levels]
