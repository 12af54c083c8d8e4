"""PP-HGNetV2, the backbone of RT-DETR-L, -X and -H."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import ParamAttr, Tensor, nn

from ppcore.config import register
from ppcore.modeling.backbones.stages import StagedBackbone
from ppcore.modeling.layers import Activation, ConvNorm, freeze, freeze_norms
from ppcore.structures import ShapeSpec


class _Size(NamedTuple):
    stem: tuple[int, int]  # its inner and its output channels
    inner: tuple[int, ...]  # channels of each stage's chained convolutions
    outputs: tuple[int, ...]
    blocks: tuple[int, ...]
    chain: int  # convolutions in a block's chain


_SIZES = {
    "S": _Size((24, 32), (32, 48, 96, 192), (64, 256, 512, 1024), (1, 1, 2, 1), 3),
    "M": _Size((24, 32), (32, 64, 128, 256), (96, 384, 768, 1536), (1, 1, 3, 1), 4),
    "L": _Size((32, 48), (48, 96, 192, 384), (128, 512, 1024, 2048), (1, 1, 3, 1), 6),
    "X": _Size((32, 64), (64, 128, 256, 512), (128, 512, 1024, 2048), (1, 2, 5, 2), 6),
    "H": _Size((48, 96), (96, 192, 384, 768), (192, 512, 1024, 2048), (2, 3, 6, 3), 6),
}


def _conv(
    inputs: int,
    outputs: int,
    lr: float,
    kernel: int = 1,
    stride: int = 1,
    groups: int = 1,
    act: Activation | None = "relu",
) -> ConvNorm:
    attr = ParamAttr(initializer=nn.initializer.KaimingNormal(), learning_rate=lr)
    return ConvNorm(inputs, outputs, kernel, stride, groups=groups, act=act, lr=lr, conv_attr=attr)


def _grown(x: Tensor) -> Tensor:
    """With one more row and column of zeros, so that a 2x2 window keeps the map's size."""
    return F.pad(x, [0, 0, 0, 0, 0, 1, 0, 1])  # the short form exports with a rank that ONNX Runtime misreads


class _Stem(nn.Layer):
    """Halves the image twice. In between, two 2x2 convolutions run beside a 2x2 maximum."""

    def __init__(self, inner: int, outputs: int, lr: float) -> None:
        super().__init__()
        self.stem1 = _conv(3, inner, lr, 3, 2)
        self.stem2a, self.stem2b = _conv(inner, inner // 2, lr, 2), _conv(inner // 2, inner, lr, 2)
        self.stem3, self.stem4 = _conv(2 * inner, inner, lr, 3, 2), _conv(inner, outputs, lr)

    def forward(self, image: Tensor) -> Tensor:
        x = _grown(self.stem1(image))  # nothing is negative here, so the zeros win no maximum
        both = [F.max_pool2d(x, 2, stride=1), self.stem2b(_grown(self.stem2a(x)))]
        return self.stem4(self.stem3(paddle.concat(both, axis=1)))


class _Block(nn.Layer):
    """Runs a chain of convolutions, and mixes the input with what every link of it gave."""

    def __init__(self, inputs: int, size: _Size, stage: int, lr: float, shortcut: bool) -> None:
        super().__init__()
        inner, outputs = size.inner[stage], size.outputs[stage]

        def link(width: int) -> nn.Layer:
            if stage < 2:
                return _conv(width, inner, lr, 3)
            pointwise, depthwise = _conv(width, inner, lr, act=None), _conv(inner, inner, lr, 5, groups=inner)
            return nn.Sequential(("conv1", pointwise), ("conv2", depthwise))

        self.layers = nn.LayerList([link(inner if index else inputs) for index in range(size.chain)])
        self.aggregation_squeeze_conv = _conv(inputs + size.chain * inner, outputs // 2, lr)
        self.aggregation_excitation_conv = _conv(outputs // 2, outputs, lr)
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        chain = [x]
        for link in self.layers:
            chain.append(link(chain[-1]))
        mixed = self.aggregation_excitation_conv(self.aggregation_squeeze_conv(paddle.concat(chain, axis=1)))
        return x + mixed if self.shortcut else mixed


@register
class PPHGNetV2(StagedBackbone):
    """PP-HGNetV2, a backbone tuned for GPUs. Stages are numbered from 0, at strides 4, 8, 16 and 32.

    Args:
        arch: The size.
        lr_mult_list: Learning-rate multipliers: the stem's, then each stage's.
        return_idx: Stages whose outputs go to the neck.
        freeze_stem_only: With `freeze_at` from 0, freeze the stem and no stage.
        freeze_at: Freeze the stem and the stages up to this one; -1 freezes nothing.
        freeze_norm: Keep every batch norm as loaded.
    """

    def __init__(
        self,
        arch: Literal["S", "M", "L", "X", "H"],
        lr_mult_list: Sequence[float] = (1.0, 1.0, 1.0, 1.0, 1.0),
        return_idx: int | Sequence[int] = (1, 2, 3),
        freeze_stem_only: bool = True,
        freeze_at: int = 0,
        freeze_norm: bool = True,
    ) -> None:
        super().__init__()
        if len(lr_mult_list) != 5:
            raise ValueError("lr_mult_list needs five numbers: the stem's, then each stage's.")
        size, offered = _SIZES[arch], {}
        self.stem, channels = _Stem(*size.stem, lr_mult_list[0]), size.stem[1]
        if freeze_at >= 0:
            freeze(self.stem)
        for stage, lr in enumerate(lr_mult_list[1:]):
            name, layers, blocks = f"stages.{stage}", nn.Sequential(), nn.Sequential()
            if stage:
                layers.add_sublayer("downsample", _conv(channels, channels, lr, 3, 2, channels, act=None))
            for index in range(size.blocks[stage]):
                blocks.append(_Block(channels, size, stage, lr, shortcut=index > 0))
                channels = size.outputs[stage]
            layers.add_sublayer("blocks", blocks)
            self.add_sublayer(name, layers)
            offered[stage] = (name, ShapeSpec(channels, 4 * 2**stage))
            if stage <= freeze_at and not freeze_stem_only:
                freeze(layers)
        self.tap("return_idx", return_idx, offered)
        if freeze_norm:
            freeze_norms(self)
