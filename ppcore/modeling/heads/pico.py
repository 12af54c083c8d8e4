"""PicoDet's head, in its second version."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from collections.abc import Sequence

import paddle
import paddle.nn.functional as F
from paddle import ParamAttr, Tensor, nn

from ppcore.config import register
from ppcore.modeling.assigners.dense import Assigner
from ppcore.modeling.feature_maps import at_strides, check_stated
from ppcore.modeling.heads.distribution import DistributionHead, DistributionOutputs
from ppcore.modeling.heads.ppyoloe import GatedConv
from ppcore.modeling.layers import Activation, ConvNorm, prior_bias
from ppcore.modeling.losses.boxes import DistributionFocalLoss, GIoULoss, IouLoss
from ppcore.modeling.losses.scores import VarifocalLoss, normaliser
from ppcore.modeling.necks.lc_pan import depthwise_pointwise
from ppcore.ops.nms import NMS
from ppcore.structures import Batch, ShapeSpec
from ppcore.weights.class_rows import ClassRows


@register
class PicoFeat(nn.Layer):
    """For each level, a tower of depthwise-separable convolutions that classes and boxes share.

    Args:
        feat_in: Channels of each level. It is checked against the neck's.
        feat_out: The same.
        num_fpn_stride: The number of levels. It is checked against the neck's.
        num_convs: Separable convolutions in each tower.
        act: Activation.
        use_se: End each tower with a channel gate.
    """

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        feat_in: int | None = None,
        feat_out: int | None = None,
        num_fpn_stride: int | None = None,
        num_convs: int = 2,
        act: Activation = "hard_swish",
        use_se: bool = False,
    ) -> None:
        super().__init__()
        check_stated("num_fpn_stride", num_fpn_stride, len(input_shape))
        self.num_convs, self.use_se = num_convs, use_se

        def conv(width: int, kernel: int) -> ConvNorm:
            attr = ParamAttr(initializer=nn.initializer.Normal(std=0.01))
            groups = width if kernel > 1 else 1
            return ConvNorm(
                width, width, kernel, groups=groups, act=act, conv_attr=attr, names=("conv", "norm")
            )

        self.se = nn.LayerList()
        for level, shape in enumerate(input_shape):
            width = shape.channels
            check_stated("feat_in", feat_in, width)
            check_stated("feat_out", feat_out, width)
            for step in range(num_convs):
                self.add_sublayer(f"cls_conv_dw{level}.{step}", conv(width, 5))
                self.add_sublayer(f"cls_conv_pw{level}.{step}", conv(width, 1))
            if use_se:
                self.se.append(GatedConv(width, conv(width, 1)))

    def forward(self, x: Tensor, level: int) -> tuple[Tensor, Tensor]:
        """One level's features before and after the gate."""
        for step in range(self.num_convs):
            x = self._sub_layers[f"cls_conv_dw{level}.{step}"](x)
            x = self._sub_layers[f"cls_conv_pw{level}.{step}"](x)
        return x, self.se[level](x, F.adaptive_avg_pool2d(x, 1)) if self.use_se else x


def add_fixed_tensors(head: DistributionHead, reg_max: int) -> None:
    """PicoDet's checkpoints hold the bins' distances, and for each level a scale that nothing reads."""
    head.distribution_project = nn.Layer()
    head.distribution_project.register_buffer("project", paddle.arange(reg_max + 1, dtype="float32"))
    unread = ParamAttr(initializer=nn.initializer.Constant(1.0), trainable=False)
    for stride in head.strides:
        scale = nn.ParameterDict({"scale_reg": head.create_parameter([1], unread)})
        head.add_sublayer(f"p{stride.bit_length() - 1}_feat", scale)


@register
class PicoHeadV2(DistributionHead):
    """A light anchor-free head whose class scores are aligned with a learnt map of box quality.

    Args:
        num_classes: Classes to tell apart.
        conv_feat: The towers in front of the predictors.
        fpn_stride: The levels to predict from; null takes all that the neck gives.
        prior_prob: The class probability at the start of training.
        use_align_head: Multiply class scores by the learnt quality map.
        loss_class: The loss on class scores.
        loss_dfl: The loss on each side's distribution.
        loss_bbox: The loss on boxes.
        static_assigner_epoch: Epochs for which `static_assigner` is used.
        static_assigner: Chooses the positives at first.
        assigner: Chooses them afterwards.
        reg_max: The farthest that a side can be from its point, in strides.
        feat_in_chan: Channels of each level. It is checked against the neck's.
        nms: How duplicates are suppressed.
        cell_offset: Where an anchor point sits in its cell, from 0 to 1.
        act: Activation in the quality branch.
        grid_cell_scale: Side, in strides, of the anchor squares that the static assigner matches.
    """

    __inject__ = ("conv_feat", "loss_class", "loss_dfl", "loss_bbox", "static_assigner", "assigner", "nms")

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_classes: int,
        conv_feat: nn.Layer = "PicoFeat",
        fpn_stride: Sequence[int] | None = None,
        prior_prob: float = 0.01,
        use_align_head: bool = True,
        loss_class: VarifocalLoss = "VarifocalLoss",
        loss_dfl: DistributionFocalLoss = "DistributionFocalLoss",
        loss_bbox: GIoULoss | IouLoss = "GIoULoss",
        static_assigner_epoch: int = 60,
        static_assigner: Assigner = "ATSSAssigner",
        assigner: Assigner = "TaskAlignedAssigner",
        reg_max: int = 16,
        feat_in_chan: int | None = None,
        nms: NMS = "MultiClassNMS",
        cell_offset: float = 0.0,
        act: Activation = "hard_swish",
        grid_cell_scale: float = 5.0,
    ) -> None:
        levels = at_strides(input_shape, fpn_stride, "fpn_stride")
        strides = [input_shape[level].stride for level in levels]
        assigners = (static_assigner, assigner)
        super().__init__(levels, strides, cell_offset, grid_cell_scale, assigners, static_assigner_epoch, nms)
        self.conv_feat, self.use_align_head = conv_feat, use_align_head
        self.loss_class, self.loss_dfl, self.loss_bbox = loss_class, loss_dfl, loss_bbox

        small = nn.initializer.Normal(std=0.01)
        self.head_cls_list, self.head_reg_list = nn.LayerList(), nn.LayerList()
        self.cls_align = nn.LayerList()
        for level in levels:
            width = input_shape[level].channels
            check_stated("feat_in_chan", feat_in_chan, width)
            self.head_cls_list.append(
                nn.Conv2D(width, num_classes, 1, weight_attr=small, bias_attr=prior_bias(prior_prob))
            )
            self.head_reg_list.append(nn.Conv2D(width, 4 * (reg_max + 1), 1, weight_attr=small))
            if use_align_head:
                self.cls_align.append(depthwise_pointwise(width, 1, 5, 1, act, None))
        for index in range(len(levels)):  # PaddleDetection's checkpoints name each predictor twice
            self.add_sublayer(f"head_cls{index}", self.head_cls_list[index])
            self.add_sublayer(f"head_reg{index}", self.head_reg_list[index])
        add_fixed_tensors(self, reg_max)

    def predict_level(self, index: int, feature: Tensor) -> tuple[Tensor, Tensor]:
        tower, gated = self.conv_feat(feature, self.levels[index])
        scores = F.sigmoid(self.head_cls_list[index](gated).astype("float32"))
        if self.use_align_head:
            scores = (scores * F.sigmoid(self.cls_align[index](tower).astype("float32")) + 1e-9).sqrt()
        return scores, self.head_reg_list[index](gated)

    def bin_distances(self) -> Tensor:
        return self.distribution_project.project

    def loss(self, outputs: DistributionOutputs, batch: Batch) -> dict[str, Tensor]:
        found = self.positives(outputs, self.assign(outputs, batch), margin=0.1)
        scores = self.taught_scores(outputs, found.assignment, batch)
        quality, picked = found.assignment.quality, found.assignment.pick_labelled(scores)
        total = normaliser(quality.sum())
        sums = {
            "loss_vfl": self.loss_class(scores, picked, quality, (quality > 0).astype("float32")),
            "loss_bbox": (self.loss_bbox(found.boxes, found.target_boxes) * quality).sum(),
            "loss_dfl": (self.loss_dfl(found.sides, found.target_distances) * quality).sum(),
        }
        terms = {name: value / total for name, value in sums.items()}
        return {"loss": paddle.add_n(list(terms.values())), **terms}

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        return {name: ClassRows(0, class_names) for name in self.state_dict() if name.startswith("head_cls")}
