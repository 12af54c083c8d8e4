"""PicoDet's first head, which the layout and main-body models use."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from collections.abc import Sequence

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.assigners.dense import Assigner
from ppcore.modeling.feature_maps import at_strides, check_stated
from ppcore.modeling.geometry import gather_rows
from ppcore.modeling.heads.distribution import DistributionHead, DistributionOutputs
from ppcore.modeling.heads.pico import add_fixed_tensors
from ppcore.modeling.layers import prior_bias
from ppcore.modeling.losses.boxes import DistributionFocalLoss, GIoULoss, IouLoss
from ppcore.modeling.losses.scores import VarifocalLoss, normaliser
from ppcore.ops.nms import NMS
from ppcore.structures import Batch, ShapeSpec
from ppcore.weights.class_rows import ClassRows


@register
class PicoHead(DistributionHead):
    """A light anchor-free head, in which one convolution on each level gives both classes and boxes.

    Args:
        num_classes: Classes to tell apart.
        conv_feat: The towers in front of the predictors.
        fpn_stride: The levels to predict from; null takes all that the neck gives.
        prior_prob: The class probability at the start of training.
        loss_class: The loss on class scores.
        loss_dfl: The loss on each side's distribution.
        loss_bbox: The loss on boxes.
        assigner: Chooses the positives.
        reg_max: The farthest that a side can be from its point, in strides.
        feat_in_chan: Channels of each level. It is checked against the neck's.
        nms: How duplicates are suppressed.
        cell_offset: Where an anchor point sits in its cell, from 0 to 1.
    """

    __inject__ = ("conv_feat", "loss_class", "loss_dfl", "loss_bbox", "assigner", "nms")

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_classes: int,
        conv_feat: nn.Layer = "PicoFeat",
        fpn_stride: Sequence[int] | None = None,
        prior_prob: float = 0.01,
        loss_class: VarifocalLoss = "VarifocalLoss",
        loss_dfl: DistributionFocalLoss = "DistributionFocalLoss",
        loss_bbox: GIoULoss | IouLoss = "GIoULoss",
        assigner: Assigner = "SimOTAAssigner",
        reg_max: int = 16,
        feat_in_chan: int | None = None,
        nms: NMS = "MultiClassNMS",
        cell_offset: float = 0.0,
    ) -> None:
        levels = at_strides(input_shape, fpn_stride, "fpn_stride")
        strides = [input_shape[level].stride for level in levels]
        super().__init__(levels, strides, cell_offset, 5.0, (assigner, assigner), 0, nms)
        self.conv_feat, self.sections = conv_feat, [num_classes, 4 * (reg_max + 1)]
        self.loss_class, self.loss_dfl, self.loss_bbox = loss_class, loss_dfl, loss_bbox
        add_fixed_tensors(self, reg_max)
        small, bias = nn.initializer.Normal(std=0.01), prior_bias(prior_prob)
        for index, level in enumerate(levels):
            width = input_shape[level].channels
            check_stated("feat_in_chan", feat_in_chan, width)
            predictor = nn.Conv2D(width, sum(self.sections), 1, weight_attr=small, bias_attr=bias)
            self.add_sublayer(f"head_cls{index}", predictor)

    def predict_level(self, index: int, feature: Tensor) -> tuple[Tensor, Tensor]:
        tower, _ = self.conv_feat(feature, self.levels[index])
        logits, sides = self._sub_layers[f"head_cls{index}"](tower).split(self.sections, axis=1)
        return F.sigmoid(logits.astype("float32")), sides

    def bin_distances(self) -> Tensor:
        return self.distribution_project.project

    def loss(self, outputs: DistributionOutputs, batch: Batch) -> dict[str, Tensor]:
        """A positive's box counts for as much as its anchor's best score, of any class."""
        chosen = self.assign(outputs, batch)
        found = self.positives(outputs, chosen, margin=0.1)
        weights = gather_rows(outputs.scores.detach(), chosen.anchors).max(axis=2) * chosen.positive
        total, overlaps_at_all = normaliser(weights.sum()), (chosen.quality > 0).astype("float32")
        scores = self.taught_scores(outputs, chosen, batch)
        classes = self.loss_class(scores, chosen.pick_labelled(scores), chosen.quality, overlaps_at_all)
        terms = {
            "loss_vfl": classes / normaliser(chosen.positive.sum()),
            "loss_bbox": (self.loss_bbox(found.boxes, found.target_boxes) * weights).sum() / total,
            "loss_dfl": (self.loss_dfl(found.sides, found.target_distances) * weights).sum() / total,
        }
        return {"loss": paddle.add_n(list(terms.values())), **terms}

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        """The box rows carry over along with the class rows."""
        rows = ClassRows(0, [*class_names, *range(self.sections[1])])
        return {name: rows for name in self.state_dict() if name.startswith("head_cls")}
