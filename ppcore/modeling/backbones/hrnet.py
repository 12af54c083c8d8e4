"""HRNet, which keeps a map at every resolution throughout, and the steps that Lite-HRNet shares with it."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import TypeAlias

import paddle.nn.functional as F
from paddle import ParamAttr, Tensor, nn

from ppcore.config import register
from ppcore.modeling.layers import Activation, ConvNorm, freeze_norms, resize_like
from ppcore.structures import ShapeSpec

Steps: TypeAlias = Mapping[str, nn.Layer]
"""Layers that run in turn, under a checkpoint's names for them."""

_MODULES = (1, 4, 3)  # in the stages of two, three and four branches
_BLOCKS = 4


class Routes(nn.Layer):
    """A layer of several paths, each of which is some of its sublayers in turn."""

    def add_route(self, steps: Steps) -> list[str]:
        for name, step in steps.items():
            self.add_sublayer(name, step)
        return list(steps)

    def along(self, route: Sequence[str], x: Tensor) -> Tensor:
        for name in route:
            x = self._sub_layers[name](x)
        return x


class Branches(Routes):
    """Gives each map a route of its own. A route that has no map starts from the coarsest one."""

    def __init__(self, routes: Sequence[Steps]) -> None:
        super().__init__()
        self.routes = [self.add_route(steps) for steps in routes]

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [self.along(route, maps[min(level, len(maps) - 1)]) for level, route in enumerate(self.routes)]


class Exchange(Routes):
    """Each of the `outputs` finest levels becomes the sum of all `levels`, brought to its size and width."""

    def __init__(self, levels: int, outputs: int, route: Callable[[int, int], Steps]) -> None:
        super().__init__()
        pairs = product(range(outputs), range(levels))
        self.outputs = outputs
        self.routes = {pair: self.add_route(route(*pair) if pair[0] != pair[1] else {}) for pair in pairs}

    def arrivals(self, target: int, maps: Sequence[Tensor]) -> list[Tensor]:
        moved = [self.along(self.routes[target, source], each) for source, each in enumerate(maps)]
        return [*moved[: target + 1], *(resize_like(each, maps[target]) for each in moved[target + 1 :])]

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [F.relu(total(self.arrivals(target, maps))) for target in range(self.outputs)]


def total(maps: Sequence[Tensor]) -> Tensor:
    return sum(maps[1:], maps[0])


def chosen_levels(return_idx: int | Sequence[int]) -> list[int]:
    levels = sorted({return_idx} if isinstance(return_idx, int) else set(return_idx))
    if not levels or not set(levels) <= set(range(4)):
        raise ValueError(f"return_idx is {return_idx}, but must be chosen from [0, 1, 2, 3].")
    return levels


def _conv(
    inputs: int, outputs: int, kernel: int, stride: int = 1, act: Activation | None = "relu"
) -> ConvNorm:
    attr = ParamAttr(initializer=nn.initializer.Normal(std=0.01))
    return ConvNorm(inputs, outputs, kernel, stride, act=act, conv_attr=attr, names=("conv", "norm"))


class _Block(nn.Layer):
    """ResNet's basic block or, with an `inner` width, its bottleneck."""

    def __init__(self, inputs: int, outputs: int, inner: int | None = None) -> None:
        super().__init__()
        self.conv1 = _conv(inputs, inner, 1) if inner else _conv(inputs, outputs, 3)
        self.conv2 = _conv(inner, inner, 3) if inner else _conv(outputs, outputs, 3, act=None)
        self.conv3 = _conv(inner, outputs, 1, act=None) if inner else nn.Identity()
        self.conv_down = nn.Identity() if inputs == outputs else _conv(inputs, outputs, 1, act=None)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.conv_down(x) + self.conv3(self.conv2(self.conv1(x))))


def _module(name: str, widths: Sequence[int], outputs: int) -> nn.Layer:
    def route(target: int, source: int) -> Steps:
        stem, width = f"residual_{name}_layer_{target + 1}_{source + 1}", widths[source]
        if source > target:
            return {stem: _conv(width, widths[target], 1, act=None)}
        halvings = {f"{stem}_{step}": _conv(width, width, 3, 2) for step in range(1, target - source)}
        return halvings | {f"{stem}_{target - source}": _conv(width, widths[target], 3, 2, act=None)}

    branches = [
        {f"bb_{name}_branch_layer_{level}_{block + 1}": _Block(width, width) for block in range(_BLOCKS)}
        for level, width in enumerate(widths, 1)
    ]
    return nn.Sequential(
        ("branches_func", Branches(branches)), ("fuse_func", Exchange(len(widths), outputs, route))
    )


@register
class HRNet(nn.Layer):
    """HRNet. Its branches are numbered from 0, at strides 4, 8, 16 and 32.

    Args:
        width: Channels of the finest branch. Each coarser one has twice as many.
        return_idx: Branches whose outputs are returned.
        freeze_norm: Keep every batch norm as loaded.
    """

    def __init__(
        self, width: int = 18, return_idx: int | Sequence[int] = (0, 1, 2, 3), freeze_norm: bool = False
    ) -> None:
        super().__init__()
        if width < 1:
            raise ValueError(f"width is {width}. Give a number of channels, such as 32.")
        self.levels, widths = chosen_levels(return_idx), [width * 2**level for level in range(4)]
        self.out_shape = [ShapeSpec(widths[level], 4 * 2**level) for level in self.levels]
        self.conv_layer1_1, self.conv_layer1_2 = _conv(3, 64, 3, 2), _conv(64, 64, 3, 2)
        self.la1 = nn.Sequential(
            *(
                (f"block_layer2_{index + 1}", _Block(256 if index else 64, 256, 64))
                for index in range(_BLOCKS)
            )
        )
        for stage, modules in enumerate(_MODULES, 1):
            stem, own = f"transition_tr{stage}_layer_", widths[: stage + 1]
            kept: list[Steps] = [{}] * stage if stage > 1 else [{f"{stem}1": _conv(256, width, 3)}]
            new = {f"{stem}{stage + 1}": _conv(own[-2] if stage > 1 else 256, own[-1], 3, 2)}
            self.add_sublayer(f"tr{stage}", Branches([*kept, new]))
            layers = self.add_sublayer(f"st{stage + 1}", nn.Sequential())
            for index in range(1, modules + 1):
                is_last = len(own) == len(widths) and index == modules
                name, outputs = f"st{stage + 1}_{index}", 1 if is_last and self.levels == [0] else len(own)
                layers.add_sublayer(f"stage_{name}", _module(name, own, outputs))
        if freeze_norm:
            freeze_norms(self)

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = [self.la1(self.conv_layer1_2(self.conv_layer1_1(image)))]
        for stage in list(self.children())[3:]:
            maps = stage(maps)
        return [maps[level] for level in self.levels]
