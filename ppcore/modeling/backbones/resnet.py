"""ResNet and its b, c, d and deformable variants."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Literal

import paddle.nn.functional as F
from paddle import ParamAttr, Tensor, nn
from paddle.vision.ops import DeformConv2D

from ppcore.config import register
from ppcore.modeling.backbones.stages import StagedBackbone
from ppcore.modeling.layers import Activation, ConvNorm, freeze, freeze_norms, own_decay
from ppcore.structures import ShapeSpec

BLOCKS_PER_STAGE = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


class DeformableConvNorm(nn.Layer):
    """A 3x3 convolution that learns where to sample and how far to trust each sample (DCNv2)."""

    def __init__(self, channels: int, stride: int, groups: int, lr: float, norm_decay: float) -> None:
        super().__init__()
        zero = nn.initializer.Constant(0.0)
        self.conv_offset = nn.Conv2D(channels, 27, 3, stride, padding=1, weight_attr=zero, bias_attr=zero)
        rate = ParamAttr(learning_rate=lr)
        self.conv = DeformConv2D(
            channels, channels, 3, stride, padding=1, groups=groups, weight_attr=rate, bias_attr=False
        )
        self.norm = nn.BatchNorm2D(
            channels, weight_attr=own_decay(norm_decay, lr), bias_attr=own_decay(norm_decay, lr)
        )

    def forward(self, x: Tensor) -> Tensor:
        offsets, trust = self.conv_offset(x).split([18, 9], axis=1)
        return self.norm(self.conv(x, offsets, mask=F.sigmoid(trust)))


@dataclass(frozen=True)
class _Style:
    """How one stage's layers are made."""

    variant: str
    norm_decay: float
    lr: float = 1.0
    groups: int = 1
    deformable: bool = False

    def conv(
        self, inputs: int, outputs: int, kernel: int, stride: int = 1, act: Activation | None = None
    ) -> ConvNorm:
        return ConvNorm(
            inputs,
            outputs,
            kernel,
            stride,
            groups=self.groups if kernel == 3 else 1,
            act=act,
            lr=self.lr,
            norm_decay=self.norm_decay,
            names=("conv", "norm"),
        )

    def middle(self, channels: int, stride: int) -> nn.Layer:
        if self.deformable:
            return DeformableConvNorm(channels, stride, self.groups, self.lr, self.norm_decay)
        return self.conv(channels, channels, 3, stride)

    def projection(self, inputs: int, outputs: int, stride: int) -> nn.Layer:
        if self.variant == "d" and stride == 2:
            pool = nn.AvgPool2D(2, stride=2, ceil_mode=True)
            return nn.Sequential(("pool", pool), ("conv", self.conv(inputs, outputs, 1)))
        return self.conv(inputs, outputs, 1, stride)


class BasicBlock(nn.Layer):
    """Two 3x3 convolutions beside a shortcut."""

    def __init__(self, inputs: int, outputs: int, stride: int, first: bool, style: _Style) -> None:
        super().__init__()
        # Paddle's ResNet-18 and -34 project even where the shape stays, in the very first block.
        self.short = style.projection(inputs, outputs, stride) if first else nn.Identity()
        self.branch2a = style.conv(inputs, outputs, 3, stride, "relu")
        self.branch2b = style.middle(outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.branch2b(self.branch2a(x)) + self.short(x))


class Bottleneck(nn.Layer):
    """A 3x3 convolution between two 1x1s that narrow and widen, beside a shortcut."""

    def __init__(
        self, inputs: int, width: int, outputs: int, stride: int, first: bool, style: _Style
    ) -> None:
        super().__init__()
        early_stride, late_stride = (stride, 1) if style.variant == "a" else (1, stride)
        short = style.projection(inputs, outputs, stride) if first else nn.Identity()
        self.branch2a = style.conv(inputs, width, 1, early_stride, "relu")
        self.branch2b = style.middle(width, late_stride)
        self.branch2c = style.conv(width, outputs, 1)
        self.short = short  # last, as PaddleSlim's files number the convolutions in this order

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.branch2c(F.relu(self.branch2b(self.branch2a(x)))) + self.short(x))


@register
class ResNet(StagedBackbone):
    """A residual network. Stages are numbered from 0, at strides 4, 8, 16 and 32.

    Args:
        depth: Layers in the whole network.
        ch_in: Channels that leave the stem.
        variant: `b` is torchvision's; `a` strides early; `c` has a deep stem; `d` also pools shortcuts.
        lr_mult_list: Learning-rate multiplier for each of the four stages.
        groups: Groups in each 3x3 convolution (ResNeXt), for depths from 50.
        base_width: Channels in each group in stage 0, for depths from 50.
        norm_decay: Weight decay of the batch norms.
        freeze_norm: Keep every batch norm as loaded.
        freeze_at: Freeze the stem and the stages up to this one; -1 freezes nothing.
        freeze_stem_only: With `freeze_at` from 0, freeze the stem and no stage.
        return_idx: Stages whose outputs go to the neck.
        dcn_v2_stages: Stages with deformable convolutions; -1 is none.
        num_stages: Stages to build.
    """

    def __init__(
        self,
        depth: Literal[18, 34, 50, 101, 152] = 50,
        ch_in: int = 64,
        variant: Literal["a", "b", "c", "d"] = "b",
        lr_mult_list: Sequence[float] = (1.0, 1.0, 1.0, 1.0),
        groups: int = 1,
        base_width: int = 64,
        norm_decay: float = 0.0,
        freeze_norm: bool = True,
        freeze_at: int = 0,
        freeze_stem_only: bool = False,
        return_idx: int | Sequence[int] = (0, 1, 2, 3),
        dcn_v2_stages: int | Sequence[int] = (-1,),
        num_stages: Literal[1, 2, 3, 4] = 4,
    ) -> None:
        super().__init__()
        deformable = {dcn_v2_stages} if isinstance(dcn_v2_stages, int) else set(dcn_v2_stages)
        if not deformable <= set(range(-1, num_stages)):
            raise ValueError(f"dcn_v2_stages is {dcn_v2_stages}, but stages run from 0 to {num_stages - 1}.")
        if not num_stages <= len(lr_mult_list) <= 4:
            raise ValueError(f"lr_mult_list needs one number for each stage, but has {len(lr_mult_list)}.")
        if depth < 50 and (groups, base_width) != (1, 64):
            raise ValueError("groups and base_width need a depth of 50 or more.")

        self.conv1 = _stem(ch_in, _Style(variant, norm_decay), "conv1" if groups == 1 else "res_conv1")
        self.pool = nn.MaxPool2D(3, stride=2, padding=1)
        channels, offered = ch_in, {}
        for stage, count in enumerate(BLOCKS_PER_STAGE[depth][:num_stages]):
            style = _Style(variant, norm_decay, lr_mult_list[stage], groups, stage in deformable)
            name = f"res{stage + 2}"
            blocks, channels = _stage(stage, count, channels, depth, style, base_width)
            self.add_sublayer(name, blocks)
            offered[stage] = (name, ShapeSpec(channels, 4 * 2**stage))
            if stage <= freeze_at and not freeze_stem_only:
                freeze(blocks)
        self.tap("return_idx", return_idx, offered)
        if freeze_at >= 0:
            freeze(self.conv1)
        if freeze_norm:
            freeze_norms(self)

    def keep_resolution(self, stage: int) -> None:
        """Take the stride out of a stage, so that it and those after it work at twice the resolution."""
        name = f"res{stage + 2}"
        for layer in self._sub_layers[name].sublayers():
            if isinstance(layer, nn.AvgPool2D):
                raise ValueError("a ResNet of variant d cannot lose a stride. Use variant b.")
            if isinstance(layer, nn.Conv2D | DeformConv2D):
                layer._stride = [1, 1]
        least = self._strides[name]
        self._strides = {key: own // 2 if own >= least else own for key, own in self._strides.items()}
        shapes = zip(self._tapped, self.out_shape, strict=True)
        self.out_shape = [ShapeSpec(shape.channels, self._strides[key]) for key, shape in shapes]


def last_stage(inputs: int, depth: int) -> tuple[nn.Sequential, int]:
    """The last stage alone, with frozen norms, and its width."""
    blocks, channels = _stage(3, 3, inputs, depth, _Style("b", 0.0))
    freeze_norms(blocks)
    return blocks, channels


def _stage(
    stage: int, count: int, channels: int, depth: int, style: _Style, base_width: int = 64
) -> tuple[nn.Sequential, int]:
    blocks, outputs = nn.Sequential(), (64 if depth < 50 else 256) * 2**stage
    for index in range(count):
        first = index == 0
        stride = 2 if first and stage > 0 else 1
        block = (
            BasicBlock(channels, outputs, stride, first, style)
            if depth < 50
            else Bottleneck(channels, base_width * style.groups * 2**stage, outputs, stride, first, style)
        )
        blocks.add_sublayer(f"res{stage + 2}{_block_letter(index, count)}", block)
        channels = outputs
    return blocks, outputs


def _stem(channels: int, style: _Style, name: str) -> nn.Sequential:
    if style.variant in "ab":
        return nn.Sequential((name, style.conv(3, channels, 7, 2, "relu")))
    half = channels // 2
    return nn.Sequential(
        ("conv1_1", style.conv(3, half, 3, 2, "relu")),
        ("conv1_2", style.conv(half, half, 3, 1, "relu")),
        ("conv1_3", style.conv(half, channels, 3, 1, "relu")),
    )


def _block_letter(index: int, count: int) -> str:
    """Caffe's names: a, b, c, ... in short stages, and a, b1, b2, ... in long ones."""
    return f"b{index}" if count > 10 and index > 0 else ascii_lowercase[index]
