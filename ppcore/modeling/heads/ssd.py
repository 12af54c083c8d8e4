"""The head of SSD and SSDLite, and its loss."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.anchors import AnchorGeneratorSSD
from ppcore.modeling.assigners.dense import Truth
from ppcore.modeling.assigners.overlap import Match
from ppcore.modeling.feature_maps import check_stated
from ppcore.modeling.geometry import deltas_to, gather_rows, moved_by, pairwise_iou
from ppcore.modeling.layers import flatten_levels, own_decay
from ppcore.modeling.losses.boxes import SmoothL1Loss
from ppcore.modeling.losses.ignore_regions import labelled_logits
from ppcore.ops.nms import NMS
from ppcore.processors.postprocess import DensePostProcess
from ppcore.structures import Batch, ShapeSpec
from ppcore.weights.class_rows import ClassRows

# The levels that the head itself can add: inner width, outer width, stride and padding.
_EXTRA_LEVELS = ((256, 512, 2, 1), (256, 512, 2, 1), (128, 256, 2, 1), (128, 256, 1, 0), (128, 256, 1, 0))
_NEGATIVES_IF_EMPTY = 0.01  # of the anchors of an image with no object


class SSDOutputs(NamedTuple):
    """One prediction for each of the L anchors."""

    logits: Tensor  # [B, L, C + 1]; the last is the background
    deltas: Tensor  # [B, L, 4]
    levels: list[Tensor]  # the maps that the anchors lie on


@register
@dataclass(frozen=True)
class SSDLoss:
    """Smooth L1 on the positives' shifts, and cross-entropy on them and on the hardest negatives.

    Args:
        overlap_threshold: From this IoU an anchor learns its object, as does each object's best.
        neg_pos_ratio: Negatives for each positive.
        loc_loss_weight: The shifts' weight in the total.
        conf_loss_weight: The classes'.
        prior_box_var: What the shifts of x, y, width and height are divided by as targets.
    """

    overlap_threshold: float = 0.5
    neg_pos_ratio: float = 3.0
    loc_loss_weight: float = 1.0
    conf_loss_weight: float = 1.0
    prior_box_var: tuple[float, float, float, float] = (0.1, 0.1, 0.2, 0.2)

    @property
    def delta_weights(self) -> list[float]:
        return [1 / variance for variance in self.prior_box_var]

    def __call__(self, outputs: SSDOutputs, anchors: Tensor, batch: Batch) -> Tensor:
        match = self._assign(anchors, batch)
        labels = match.of_objects(batch["gt_class"])
        targets = paddle.where(
            match.positive > 0, labels, paddle.full_like(labels, outputs.logits.shape[2] - 1)
        )
        logits = labelled_logits(outputs.logits, batch)
        classes = F.cross_entropy(logits, targets.unsqueeze(2), reduction="none").squeeze(2)
        wanted = deltas_to(anchors, match.of_objects(batch["gt_bbox"]), self.delta_weights)
        boxes = SmoothL1Loss(loss_weight=self.loc_loss_weight)(outputs.deltas, wanted) * match.positive
        classes = classes * (match.positive + self._hardest(classes, match)) * self.conf_loss_weight
        return (classes + boxes).sum() / match.positive.sum().clip(min=1)

    @paddle.no_grad()
    def _assign(self, anchors: Tensor, batch: Batch) -> Match:
        """Of several objects whose best anchor is the same, the last gets it."""
        truth = Truth.of(batch)
        overlaps = pairwise_iou(truth.boxes, anchors)
        most, numbers = (
            overlaps.max(axis=1),
            truth.real * paddle.arange(1, truth.real.shape[1] + 1, dtype="float32"),
        )
        claimant = paddle.zeros_like(most).put_along_axis(overlaps.argmax(axis=2), numbers, 1, reduce="amax")
        objects = paddle.where(claimant > 0, claimant.astype("int64") - 1, overlaps.argmax(axis=1))
        positive = (claimant > 0) | (most >= self.overlap_threshold)
        return Match.of(objects, positive, ~positive, anchors, batch)

    @paddle.no_grad()
    def _hardest(self, losses: Tensor, match: Match) -> Tensor:
        length, positives = losses.shape[1], match.positive.sum(axis=1, keepdim=True)
        wanted = positives * self.neg_pos_ratio + (positives == 0).astype("float32") * (
            length * _NEGATIVES_IF_EMPTY
        )
        order = (losses * match.negative).argsort(axis=1, descending=True)
        is_hard = (paddle.arange(length, dtype="float32") < wanted).astype("float32") * gather_rows(
            match.negative, order
        )
        return paddle.zeros_like(losses).put_along_axis(order, is_hard, axis=1)


@register
class SSDHead(nn.Layer):
    """On each level, one convolution for its anchors' classes and one for their shifts.

    Args:
        num_classes: Classes to tell apart.
        anchor_generator: The anchors.
        loss: The loss.
        nms: How duplicates are suppressed.
        kernel_size: The convolutions' side.
        padding: Their padding. It is checked against that side.
        use_sepconv: They are depthwise-separable (SSDLite).
        conv_decay: The weight decay of those, in place of the optimizer's.
        use_extra_head: Make five more levels from the backbone's last.
    """

    __inject__ = ("anchor_generator", "loss", "nms")

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_classes: int,
        anchor_generator: AnchorGeneratorSSD = "AnchorGeneratorSSD",
        loss: SSDLoss = "SSDLoss",
        nms: NMS = "MultiClassNMS",
        kernel_size: int = 3,
        padding: int | None = None,
        use_sepconv: bool = False,
        conv_decay: float = 0.0,
        use_extra_head: bool = False,
    ) -> None:
        super().__init__()
        check_stated("padding", padding, kernel_size // 2)
        self.anchors, self.criterion, self.postprocess = anchor_generator, loss, DensePostProcess(nms)
        self.num_classes, widths = num_classes, [shape.channels for shape in input_shape]
        self.ssd_extra_head = nn.Layer()
        self.ssd_extra_head.convs = nn.LayerList()
        for inner, outer, stride, margin in _EXTRA_LEVELS if use_extra_head else ():
            convs = nn.Conv2D(widths[-1], inner, 1), nn.Conv2D(inner, outer, 3, stride, margin)
            self.ssd_extra_head.convs.append(nn.Sequential(convs[0], nn.ReLU(), convs[1], nn.ReLU()))
            widths.append(outer)
        if len(widths) != len(anchor_generator.shapes):
            raise ValueError(
                f"anchor_generator is for {len(anchor_generator.shapes)} levels, and there are {len(widths)}."
            )
        for level, (width, shapes) in enumerate(zip(widths, anchor_generator.shapes, strict=True)):
            for name, outputs in (("boxes", 4 * len(shapes)), ("scores", (num_classes + 1) * len(shapes))):
                conv = (
                    _separable(width, outputs, kernel_size, conv_decay)
                    if use_sepconv
                    else nn.Conv2D(width, outputs, kernel_size, padding=kernel_size // 2)
                )
                self.add_sublayer(f"{name}{level}", conv)

    def forward(self, features: Sequence[Tensor]) -> SSDOutputs:
        levels = list(features)
        for extra in self.ssd_extra_head.convs:
            levels.append(extra(levels[-1]))
        return SSDOutputs(
            self._rows("scores", levels, self.num_classes + 1), self._rows("boxes", levels, 4), levels
        )

    def _rows(self, name: str, levels: Sequence[Tensor], width: int) -> Tensor:
        maps = [self._sub_layers[f"{name}{index}"](level) for index, level in enumerate(levels)]
        rows = [flatten_levels([each]).reshape([0, -1, width]) for each in maps]
        return paddle.concat(rows, axis=1).astype("float32")

    def loss(self, outputs: SSDOutputs, batch: Batch) -> dict[str, Tensor]:
        return {
            "loss": self.criterion(
                outputs, self.anchors.lay_on(outputs.levels, batch["image"]).unsqueeze(0), batch
            )
        }

    def decode(self, outputs: SSDOutputs, batch: Batch) -> dict[str, Tensor]:
        anchors = self.anchors.lay_on(outputs.levels, batch["image"]).unsqueeze(0)
        return {
            "boxes": moved_by(anchors, outputs.deltas, self.criterion.delta_weights),
            "scores": F.softmax(outputs.logits)[:, :, : self.num_classes],
        }

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        """The background's rows carry over too."""
        return {
            name: ClassRows(
                0, [(anchor, label) for anchor in range(len(shapes)) for label in (*class_names, None)]
            )
            for level, shapes in enumerate(self.anchors.shapes)
            for name in self.state_dict()
            if name.removeprefix(f"scores{level}.") in ("weight", "bias", "pw_conv.weight")
        }


def _separable(inputs: int, outputs: int, kernel: int, decay: float) -> nn.Sequential:
    def conv(width: int, side: int, groups: int) -> nn.Conv2D:
        return nn.Conv2D(
            inputs, width, side, 1, side // 2, groups=groups, weight_attr=own_decay(decay), bias_attr=False
        )

    return nn.Sequential(
        ("dw_conv", conv(inputs, kernel, inputs)),
        ("bn", nn.BatchNorm2D(inputs, weight_attr=own_decay(), bias_attr=own_decay())),
        ("act", nn.ReLU6()),
        ("pw_conv", conv(outputs, 1, 1)),
    )
