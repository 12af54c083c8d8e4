"""RetinaNet's head."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from collections.abc import Sequence
from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.anchors import AnchorGenerator
from ppcore.modeling.assigners.overlap import MaxIoUAssigner
from ppcore.modeling.geometry import deltas_to, moved_by
from ppcore.modeling.heads.towers import FCOSFeat, predictor
from ppcore.modeling.layers import flatten_levels, prior_bias
from ppcore.modeling.losses.boxes import SmoothL1Loss
from ppcore.modeling.losses.ignore_regions import labelled_only
from ppcore.modeling.losses.scores import FocalLoss, normaliser
from ppcore.ops.nms import NMS
from ppcore.processors.postprocess import DensePostProcess
from ppcore.structures import Batch
from ppcore.weights.class_rows import ClassRows


class RetinaOutputs(NamedTuple):
    """One prediction for each of the L anchors."""

    scores: Tensor  # [B, L, C] from 0 to 1
    deltas: Tensor  # [B, L, 4]
    anchors: Tensor  # [1, L, 4]


@register
class RetinaHead(nn.Layer):
    """Scores and moves every anchor, and learns from all of them by the focal loss.

    Args:
        num_classes: Classes to tell apart.
        conv_feat: The towers in front of the predictors.
        anchor_generator: The anchors.
        bbox_assigner: Chooses the positives.
        loss_class: The loss on class scores.
        loss_bbox: The loss on the anchors' shifts.
        nms: How duplicates are suppressed.
        prior_prob: The class probability at the start of training.
        weights: What the shifts of x, y, width and height are multiplied by as targets.
    """

    __inject__ = ("conv_feat", "anchor_generator", "bbox_assigner", "loss_class", "loss_bbox", "nms")

    def __init__(
        self,
        num_classes: int,
        conv_feat: FCOSFeat = "RetinaFeat",
        anchor_generator: AnchorGenerator = "RetinaAnchorGenerator",
        bbox_assigner: MaxIoUAssigner = "MaxIoUAssigner",
        loss_class: FocalLoss = "FocalLoss",
        loss_bbox: SmoothL1Loss = "SmoothL1Loss",
        nms: NMS = "MultiClassNMS",
        prior_prob: float = 0.01,
        weights: tuple[float, float, float, float] = (1.0, 1.0, 1.0, 1.0),
    ) -> None:
        super().__init__()
        self.conv_feat, self.anchors, self.assigner = conv_feat, anchor_generator, bbox_assigner
        self.loss_class, self.loss_bbox, self.postprocess = loss_class, loss_bbox, DensePostProcess(nms)
        self.num_classes, self.delta_weights = num_classes, weights
        self.retina_cls = predictor(
            conv_feat.width, num_classes * self.anchors.per_cell, prior_bias(prior_prob)
        )
        self.retina_reg = predictor(conv_feat.width, 4 * self.anchors.per_cell)

    def forward(self, features: Sequence[Tensor]) -> RetinaOutputs:
        towers = [self.conv_feat(feature) for feature in features]
        logits = flatten_levels([self.retina_cls(pair[0]) for pair in towers]).astype("float32")
        deltas = flatten_levels([self.retina_reg(pair[1]) for pair in towers]).astype("float32")
        anchors = paddle.concat(self.anchors.lay_on(features)).unsqueeze(0)
        return RetinaOutputs(
            F.sigmoid(logits.reshape([0, -1, self.num_classes])), deltas.reshape([0, -1, 4]), anchors
        )

    def loss(self, outputs: RetinaOutputs, batch: Batch) -> dict[str, Tensor]:
        match = self.assigner(outputs.anchors, batch)
        scores = labelled_only(outputs.scores, batch) * (match.positive + match.negative).unsqueeze(2)
        wanted = deltas_to(outputs.anchors, match.of_objects(batch["gt_bbox"]), self.delta_weights)
        count = normaliser(match.positive.sum())
        classes = self.loss_class(scores, match.of_objects(batch["gt_class"]), match.positive) / count
        boxes = (self.loss_bbox(outputs.deltas, wanted) * match.positive).sum() / count
        return {"loss": classes + boxes, "loss_cls": classes, "loss_reg": boxes}

    def decode(self, outputs: RetinaOutputs, batch: Batch) -> dict[str, Tensor]:
        return {
            "boxes": moved_by(outputs.anchors, outputs.deltas, self.delta_weights),
            "scores": outputs.scores,
        }

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        rows = ClassRows(
            0, [(anchor, name) for anchor in range(self.anchors.per_cell) for name in class_names]
        )
        return dict.fromkeys(["retina_cls.weight", "retina_cls.bias"], rows)
