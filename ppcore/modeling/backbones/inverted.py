"""Networks of inverted residual blocks that take timm's weights: EfficientNet-Lite and MobileNetV4."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from paddle import nn

from ppcore.config import register
from ppcore.modeling.backbones.stages import StagedBackbone
from ppcore.modeling.layers import Activation, ConvNorm, Residual
from ppcore.structures import ShapeSpec

_STEM_WIDTH = 32


class _Group(NamedTuple):
    """Blocks of one width. Only the first has the stride."""

    blocks: Sequence[nn.Layer]
    outputs: int
    stride: int


class _GroupedBackbone(StagedBackbone):
    """A stem and groups of blocks. A stage ends with the last group at its stride."""

    def __init__(self, groups: Iterable[_Group], act: Activation, return_idx: Sequence[int]) -> None:
        super().__init__()
        self.stem = ConvNorm(3, _STEM_WIDTH, 3, 2, act=act)
        stride, offered = 2, {}
        for number, group in enumerate(groups):
            stride *= group.stride
            stage = max(stride.bit_length() - 3, 0)
            if stage > max(return_idx, default=0):
                break
            self.add_sublayer(f"blocks{number}", nn.Sequential(*group.blocks))
            offered[stage] = (f"blocks{number}", ShapeSpec(group.outputs, stride))
        self.tap("return_idx", return_idx, offered)


@register
class EfficientNetLite(_GroupedBackbone):
    """EfficientNet-Lite0, less its last block. It has no gates and no swish, so it quantizes well.

    Args:
        return_idx: The stages, from 0 at stride 4 to 3 at stride 32, whose outputs go to the neck.
    """

    def __init__(self, return_idx: Sequence[int] = (0, 1, 2, 3)) -> None:
        super().__init__(_efficient_groups(), "relu6", return_idx)


# A group's outputs, blocks, kernel and stride.
_EFFICIENT = ((16, 1, 3, 1), (24, 2, 3, 2), (40, 2, 5, 2), (80, 3, 3, 2), (112, 3, 5, 1), (192, 4, 5, 2))
_EXPANSION = 6


def _efficient_groups() -> Iterator[_Group]:
    inputs = _STEM_WIDTH
    for outputs, count, kernel, stride in _EFFICIENT:
        rest = [_efficient_block(outputs, outputs, kernel, 1) for _ in range(count - 1)]
        yield _Group([_efficient_block(inputs, outputs, kernel, stride), *rest], outputs, stride)
        inputs = outputs


def _efficient_block(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Layer:
    block = Residual() if inputs == outputs else nn.Sequential()
    inner = inputs if inputs == _STEM_WIDTH else _EXPANSION * inputs
    if inner > inputs:
        block.add_sublayer("pw_exp", ConvNorm(inputs, inner, act="relu6"))
    block.add_sublayer("dw_mid", ConvNorm(inner, inner, kernel, stride, groups=inner, act="relu6"))
    block.add_sublayer("pw_proj", ConvNorm(inner, outputs))
    return block


@register
class MobileNetV4(_GroupedBackbone):
    """MobileNetV4-Conv-S, less its last convolution.

    Args:
        return_idx: The stages, from 0 at stride 4 to 3 at stride 32, whose outputs go to the neck.
    """

    def __init__(self, return_idx: Sequence[int] = (0, 1, 2, 3)) -> None:
        super().__init__(_mobile_groups(), "relu", return_idx)


# The early groups' inner widths and outputs.
_MOBILE_PLAIN = ((32, 32), (96, 64))
# The late groups' outputs, and each block's depthwise kernels before and after it widens, and its expansion.
_MOBILE_INVERTED = (
    (96, ((5, 5, 3), (0, 3, 2), (0, 3, 2), (0, 3, 2), (0, 3, 2), (3, 0, 4))),
    (128, ((3, 3, 6), (5, 5, 4), (0, 5, 4), (0, 5, 3), (0, 3, 4), (0, 3, 4))),
)


def _mobile_groups() -> Iterator[_Group]:
    inputs = _STEM_WIDTH
    for inner, outputs in _MOBILE_PLAIN:
        pair = [ConvNorm(inputs, inner, 3, 2, act="relu"), ConvNorm(inner, outputs, act="relu")]
        yield _Group(pair, outputs, 2)
        inputs = outputs
    for outputs, (first, *rest) in _MOBILE_INVERTED:
        later = [_mobile_block(outputs, outputs, *shape) for shape in rest]
        yield _Group([_mobile_block(inputs, outputs, *first), *later], outputs, 2)
        inputs = outputs


def _mobile_block(inputs: int, outputs: int, before: int, after: int, expansion: int) -> nn.Layer:
    block, stride = (Residual(), 1) if inputs == outputs else (nn.Sequential(), 2)
    inner = inputs * expansion
    if before:
        block.add_sublayer("dw_start", ConvNorm(inputs, inputs, before, groups=inputs))
    block.add_sublayer("pw_exp", ConvNorm(inputs, inner, act="relu"))
    if after:
        block.add_sublayer("dw_mid", ConvNorm(inner, inner, after, stride, groups=inner, act="relu"))
    block.add_sublayer("pw_proj", ConvNorm(inner, outputs))
    return block
