"""The head of GFL and GFLv2."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from collections.abc import Sequence

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.assigners.dense import ATSSAssigner
from ppcore.modeling.feature_maps import at_strides, check_stated
from ppcore.modeling.geometry import gather_rows
from ppcore.modeling.heads.distribution import DistributionHead, DistributionOutputs
from ppcore.modeling.heads.towers import FCOSFeat, add_level_scales, predictor
from ppcore.modeling.layers import prior_bias
from ppcore.modeling.losses.boxes import DistributionFocalLoss, GIoULoss, IouLoss
from ppcore.modeling.losses.scores import QualityFocalLoss, normaliser
from ppcore.ops.nms import NMS
from ppcore.structures import Batch, ShapeSpec
from ppcore.weights.class_rows import ClassRows


@register
class DGQP(nn.Layer):
    """GFLv2's estimate of a box's quality, from how sharp its sides' distributions are.

    Args:
        reg_topk: The likeliest bins of each side that it reads.
        reg_channels: Its inner width.
        add_mean: It reads their mean too.
    """

    def __init__(self, reg_topk: int = 4, reg_channels: int = 64, add_mean: bool = True) -> None:
        super().__init__()
        self.reg_topk, self.add_mean, small = reg_topk, add_mean, nn.initializer.Normal(std=0.01)
        self.dgqp_reg_conv1 = nn.Conv2D(4 * (reg_topk + add_mean), reg_channels, 1, weight_attr=small)
        self.dgqp_reg_conv2 = nn.Conv2D(reg_channels, 1, 1, weight_attr=small)
        # Checkpoints have both names.
        self.reg_conv1, self.reg_conv2 = self.dgqp_reg_conv1, self.dgqp_reg_conv2

    def forward(self, sides: Tensor) -> Tensor:
        """From logits [B, 4 * bins, H, W] to [B, 1, H, W], from 0 to 1."""
        summaries = []
        for side in sides.split(4, axis=1):
            likeliest = F.softmax(side, axis=1).topk(self.reg_topk, axis=1)[0]
            summaries += [likeliest, likeliest.mean(axis=1, keepdim=True)] if self.add_mean else [likeliest]
        return F.sigmoid(self.dgqp_reg_conv2(F.relu(self.dgqp_reg_conv1(paddle.concat(summaries, axis=1)))))


@register
class GFLHead(DistributionHead):
    """An anchor-free head whose class scores learn their boxes' IoU.

    Args:
        num_classes: Classes to tell apart.
        conv_feat: The towers in front of the predictors.
        dgqp_module: Scales the scores by an estimate of the box's quality (GFLv2); null does not.
        loss_class: The loss on class scores.
        loss_dfl: The loss on each side's distribution.
        loss_bbox: The loss on boxes.
        nms: How duplicates are suppressed.
        fpn_stride: The levels to predict from; null takes all that the neck gives.
        prior_prob: The class probability at the start of training.
        reg_max: The farthest that a side can be from its point, in strides.
        feat_in_chan: The towers' width. It is checked against theirs.
        cell_offset: Where an anchor point sits in its cell, from 0 to 1.
        grid_cell_scale: The side, in strides, of the square by which a point is assigned.
    """

    __inject__ = ("conv_feat", "dgqp_module", "loss_class", "loss_dfl", "loss_bbox", "nms")

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_classes: int,
        conv_feat: FCOSFeat = "FCOSFeat",
        dgqp_module: DGQP | None = None,
        loss_class: QualityFocalLoss = "QualityFocalLoss",
        loss_dfl: DistributionFocalLoss = "DistributionFocalLoss",
        loss_bbox: GIoULoss | IouLoss = "GIoULoss",
        nms: NMS = "MultiClassNMS",
        fpn_stride: Sequence[int] | None = None,
        prior_prob: float = 0.01,
        reg_max: int = 16,
        feat_in_chan: int | None = None,
        cell_offset: float = 0.0,
        grid_cell_scale: float = 4.0,
    ) -> None:
        levels = at_strides(input_shape, fpn_stride, "fpn_stride")
        strides, assigner = [input_shape[level].stride for level in levels], ATSSAssigner(as_published=True)
        super().__init__(levels, strides, cell_offset, grid_cell_scale, (assigner, assigner), 0, nms)
        check_stated("feat_in_chan", feat_in_chan, conv_feat.width)
        self.conv_feat, self.dgqp_module, self.num_classes = conv_feat, dgqp_module, num_classes
        self.loss_class, self.loss_dfl, self.loss_bbox = loss_class, loss_dfl, loss_bbox
        self.spare_rows = int(dgqp_module is not None)  # GFLv2's checkpoints have a class that means nothing
        self.gfl_head_cls = predictor(conv_feat.width, num_classes + self.spare_rows, prior_bias(prior_prob))
        self.gfl_head_reg = predictor(conv_feat.width, 4 * (reg_max + 1))
        self.scales = add_level_scales(self, strides)
        self.distribution_project = nn.Layer()
        self.distribution_project.register_buffer("project", paddle.arange(reg_max + 1, dtype="float32"))

    def predict_level(self, index: int, feature: Tensor) -> tuple[Tensor, Tensor]:
        for_classes, for_boxes = self.conv_feat(feature)
        scores = F.sigmoid(self.gfl_head_cls(for_classes).astype("float32"))
        sides = (
            self.gfl_head_reg(for_boxes).astype("float32") * self._sub_layers[self.scales[index]]["scale_reg"]
        )
        return scores if self.dgqp_module is None else scores * self.dgqp_module(sides), sides

    def bin_distances(self) -> Tensor:
        return self.distribution_project.project

    def decode(self, outputs: DistributionOutputs, batch: Batch) -> dict[str, Tensor]:
        decoded = super().decode(outputs, batch)
        return {"boxes": decoded["boxes"], "scores": decoded["scores"][:, :, : self.num_classes]}

    def loss(self, outputs: DistributionOutputs, batch: Batch) -> dict[str, Tensor]:
        """A positive's box counts for as much as its anchor's best score, or in GFLv2 its sigmoid."""
        chosen = self.assign(outputs, batch)
        found = self.positives(outputs, chosen, margin=0.1)
        best = gather_rows(outputs.scores.detach(), chosen.anchors).max(axis=2)
        weights = (best if self.dgqp_module is None else F.sigmoid(best)) * chosen.positive
        if "gt_labelled" in batch:
            batch = batch | {
                "gt_labelled": F.pad(batch["gt_labelled"], [0, 0, 0, self.spare_rows], value=1.0)
            }
        scores, total = self.taught_scores(outputs, chosen, batch), normaliser(weights.sum())
        classes = self.loss_class(scores, chosen.pick_labelled(scores), chosen.quality, chosen.positive)
        terms = {
            "loss_qfl": classes / normaliser(chosen.positive.sum(axis=1).clip(min=1).sum()),
            "loss_bbox": (self.loss_bbox(found.boxes, found.target_boxes) * weights).sum() / total,
            "loss_dfl": (self.loss_dfl(found.sides, found.target_distances) * weights).sum() / total,
        }
        return {"loss": paddle.add_n(list(terms.values())), **terms}

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        rows = ClassRows(0, [*class_names, *range(self.spare_rows)])
        return dict.fromkeys(["gfl_head_cls.weight", "gfl_head_cls.bias"], rows)
