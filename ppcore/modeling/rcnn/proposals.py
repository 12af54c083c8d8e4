"""The first stage: a region proposal network."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.anchors import AnchorGenerator
from ppcore.modeling.assigners.overlap import RPNTargetAssign
from ppcore.modeling.feature_maps import common_width
from ppcore.modeling.geometry import deltas_to, gather_rows, moved_by
from ppcore.modeling.layers import flatten_levels
from ppcore.modeling.rcnn.regions import Regions, best, shorter_sides, survivors, within_image
from ppcore.structures import Batch, ShapeSpec

_OUT = -1e4  # the logit of a box that is no proposal


class AnchorLevel(NamedTuple):
    """What the network makes of one level's L anchors."""

    anchors: Tensor  # [L, 4]
    logits: Tensor  # [B, L] that there is an object
    deltas: Tensor  # [B, L, 4]
    features: Tensor  # [B, C, H, W], which they were made of


@register
@dataclass(frozen=True)
class ProposalGenerator:
    """Turns the best anchors into proposals.

    Args:
        pre_nms_top_n: Anchors of each level that enter NMS.
        post_nms_top_n: Proposals for each image.
        nms_thresh: The IoU above which the lesser of two boxes of a level goes.
        min_size: The least side of a proposal, in pixels. It is at least 1.
    """

    pre_nms_top_n: int = 12000
    post_nms_top_n: int = 2000
    nms_thresh: float = 0.5
    min_size: float = 0.1

    def __post_init__(self) -> None:
        if min(self.pre_nms_top_n, self.post_nms_top_n) < 1:
            raise ValueError("pre_nms_top_n and post_nms_top_n must be at least 1.")

    def generate(self, levels: Sequence[AnchorLevel], im_shape: Tensor) -> Regions:
        """Best first."""
        found = [self._of_level(level, im_shape) for level in levels]
        logits, places = best(paddle.concat([pair[1] for pair in found], axis=1), self.post_nms_top_n)
        real = (logits > _OUT).astype("float32")
        boxes = gather_rows(paddle.concat([pair[0] for pair in found], axis=1), places)
        return Regions(boxes * real.unsqueeze(2), real)

    def _of_level(self, level: AnchorLevel, im_shape: Tensor) -> tuple[Tensor, Tensor]:
        logits, places = best(level.logits.detach(), self.pre_nms_top_n)
        anchors = paddle.gather(level.anchors, places.flatten()).reshape([-1, places.shape[1], 4])
        boxes = within_image(moved_by(anchors, gather_rows(level.deltas.detach(), places)), im_shape)
        is_large = (shorter_sides(boxes) >= max(self.min_size, 1.0)).astype("float32")
        kept = survivors(Regions(boxes, is_large), self.nms_thresh)
        return boxes, logits * kept + _OUT * (1 - kept)


@register
class RPNHead(nn.Layer):
    """Scores and moves anchors, whatever the class, to give the regions that the second stage looks at.

    Args:
        anchor_generator: The anchors.
        rpn_target_assign: Chooses those that it learns from.
        train_proposal: Makes the proposals in training.
        test_proposal: Makes them otherwise.
    """

    __inject__ = ("anchor_generator", "rpn_target_assign", "train_proposal", "test_proposal")

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        anchor_generator: AnchorGenerator = "AnchorGenerator",
        rpn_target_assign: RPNTargetAssign = "RPNTargetAssign",
        train_proposal: ProposalGenerator = "ProposalGenerator",
        test_proposal: ProposalGenerator = "ProposalGenerator",
    ) -> None:
        super().__init__()
        self.anchors, self.assigner = anchor_generator, rpn_target_assign
        self.train_proposal, self.test_proposal = train_proposal, test_proposal
        width, small = common_width(input_shape), nn.initializer.Normal(std=0.01)
        conv = nn.Conv2D(width, width, 3, padding=1, weight_attr=small)
        self.rpn_feat = nn.Sequential(("rpn_conv", conv), ("act", nn.ReLU()))
        self.rpn_rois_score = nn.Conv2D(width, anchor_generator.per_cell, 1, weight_attr=small)
        self.rpn_rois_delta = nn.Conv2D(width, 4 * anchor_generator.per_cell, 1, weight_attr=small)

    def forward(self, features: Sequence[Tensor]) -> list[AnchorLevel]:
        levels = []
        for index, anchors in enumerate(self.anchors.lay_on(features)):
            levels.append(AnchorLevel(anchors, *self._judge(self.rpn_feat(features[index])), features[index]))
        return levels

    def _judge(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        logits = flatten_levels([self.rpn_rois_score(hidden)]).flatten(1)
        deltas = flatten_levels([self.rpn_rois_delta(hidden)]).reshape([0, -1, 4])
        return logits.astype("float32"), deltas.astype("float32")

    def _judge_again(self, levels: Sequence[AnchorLevel], places: Tensor) -> tuple[Tensor, Tensor]:
        """At these [B, S] anchors alone, so that the backward pass does not cross whole maps of zeros."""
        cells = places // self.anchors.per_cell
        windows = _windows([level.features for level in levels], cells)
        logits, deltas = self._judge(self.rpn_feat(windows)[:, :, 1:2, 1:2])
        own = (places - cells * self.anchors.per_cell).reshape([-1, 1])
        logits, deltas = gather_rows(logits, own), gather_rows(deltas, own)
        return logits.reshape(places.shape), deltas.reshape([*places.shape, 4])

    def propose(self, levels: Sequence[AnchorLevel], batch: Batch) -> Regions:
        return (self.train_proposal if self.training else self.test_proposal).generate(
            levels, batch["im_shape"]
        )

    def loss(self, levels: Sequence[AnchorLevel], batch: Batch) -> dict[str, Tensor]:
        anchors = paddle.concat([level.anchors for level in levels])
        match = self.assigner.matcher()(anchors.unsqueeze(0), batch)
        places, is_drawn = self.assigner.sample(match)
        match = match.take(places).only(is_drawn)
        logits, deltas = self._judge_again(levels, places)
        wanted = deltas_to(F.embedding(places, anchors), match.of_objects(batch["gt_bbox"]))
        classes = F.binary_cross_entropy_with_logits(logits, match.positive, is_drawn, reduction="sum")
        boxes = ((deltas - wanted).abs().sum(axis=2) * match.positive).sum()
        slots = len(places) * self.assigner.batch_size_per_im
        return {"loss_rpn_cls": classes / slots, "loss_rpn_reg": boxes / slots}


def _windows(features: Sequence[Tensor], cells: Tensor) -> Tensor:
    """[B * S, C, 3, 3] around [B, S] cells, which are numbered through all levels. Zeros lie outside."""
    neighbours, first = [], 1  # cell 0 of `table` is the outside
    for _, _, height, width in (level.shape for level in features):
        numbers = paddle.arange(first, first + height * width, dtype="float32").reshape([1, 1, height, width])
        neighbours.append(F.unfold(numbers, 3, paddings=1).unsqueeze(3))
        first += height * width
    around = paddle.gather(flatten_levels(neighbours)[0].astype("int64"), cells.flatten())
    images, channels = features[0].shape[:2]
    outside = paddle.zeros([images, channels, 1], features[0].dtype)
    table = paddle.concat([outside, *(level.flatten(2) for level in features)], axis=2)
    planes = paddle.arange(images * channels).reshape([images, 1, channels, 1]) * first
    index = planes + around.reshape([images, -1, 1, 9])  # flat, as transposing the maps costs more
    return paddle.gather(table.flatten(), index.flatten()).reshape([-1, channels, 3, 3])
