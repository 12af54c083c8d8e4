"""The second stage: classifying and moving each region, once or in a cascade."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.assigners.dense import Truth
from ppcore.modeling.assigners.overlap import BBoxAssigner
from ppcore.modeling.feature_maps import check_stated
from ppcore.modeling.geometry import deltas_to, gather_rows, moved_by
from ppcore.modeling.losses.ignore_regions import labelled_logits
from ppcore.modeling.rcnn.regions import Regions, best, shorter_sides, within_image
from ppcore.modeling.rcnn.roi_align import RoIAlign
from ppcore.structures import Batch, ShapeSpec
from ppcore.weights.class_rows import ClassRows

Weights = tuple[float, float, float, float]


class Verdicts(NamedTuple):
    """What one stage makes of its regions."""

    regions: Regions
    logits: Tensor  # [B, R, C + 1]; the last is the background
    deltas: Tensor  # [B, R, C, 4], or [B, R, 1, 4] for all classes alike

    def deltas_for(self, rows: Tensor, labels: Tensor) -> Tensor:
        """[B, K, 4]: those of these regions, for these classes."""
        kinds = self.deltas.shape[2]
        return gather_rows(self.deltas.flatten(1, 2), rows * kinds + labels if kinds > 1 else rows)


class Found(NamedTuple):
    """Pairs of a box and a class, best first. A spare slot's score is 0."""

    boxes: Tensor  # [B, K, 4]
    scores: Tensor  # [B, K]
    labels: Tensor  # [B, K] int64

    def regions(self) -> Regions:
        return Regions(self.boxes, (self.scores > 0).astype("float32"))


class StagedHead(nn.Layer):
    """A subclass adds its stages. Each but the first looks at the boxes that the one before it gave."""

    __inject__ = ("roi_extractor", "head", "bbox_assigner")

    def __init__(
        self, roi_extractor: RoIAlign, head: nn.Layer, assigner: BBoxAssigner, num_classes: int
    ) -> None:
        super().__init__()
        self.roi_extractor, self.head = roi_extractor, head
        self.assigner, self.num_classes = assigner, num_classes
        self.suffixes: list[str] = []  # of each stage's tensors and loss terms
        self.delta_weights: list[Weights] = []
        self.loss_weights: list[float] = []

    def add_stage(
        self, suffix: str, body: nn.Layer, kinds: int, weights: Weights, loss_weight: float
    ) -> None:
        check_stated("head's resolution", body.resolution, self.roi_extractor.resolution)
        self.assigner.matcher(len(self.suffixes))
        for name, outputs, deviation in (("score", self.num_classes + 1, 0.01), ("delta", 4 * kinds, 0.001)):
            linear = nn.Linear(body.width, outputs, nn.initializer.Normal(std=deviation))
            self.add_sublayer(f"bbox_{name}{suffix}", linear)
        self.suffixes.append(suffix)
        self.delta_weights.append(weights)
        self.loss_weights.append(loss_weight)

    def describe(self, stage: int, pooled: Tensor) -> Tensor:
        """From the regions' grids to [B * R, width]."""
        raise NotImplementedError

    def sample(self, proposals: Regions, batch: Batch) -> Regions:
        """Those to learn from, with the objects' own boxes among them. Positives come first."""
        truth = Truth.of(batch)
        offered = Regions(
            paddle.concat([proposals.boxes, truth.boxes], axis=1),
            paddle.concat([proposals.real, truth.real], axis=1),
        )
        places, is_drawn = self.assigner.sample(
            self.assigner.matcher(0)(offered.boxes, batch).only(offered.real)
        )
        return Regions(gather_rows(offered.boxes, places), is_drawn)

    def forward(self, features: Sequence[Tensor], regions: Regions, batch: Batch) -> list[Verdicts]:
        stages: list[Verdicts] = []
        for stage, suffix in enumerate(self.suffixes):
            if stage:
                regions = self._refined(stages[-1], self.delta_weights[stage - 1], batch)
            described = self.describe(stage, self.roi_extractor(features, regions.boxes))
            count = regions.real.shape[1]
            logits = self._sub_layers[f"bbox_score{suffix}"](described).astype("float32")
            deltas = self._sub_layers[f"bbox_delta{suffix}"](described).astype("float32")
            logits = logits.reshape([-1, count, self.num_classes + 1])
            stages.append(Verdicts(regions, logits, deltas.reshape([-1, count, deltas.shape[1] // 4, 4])))
        return stages

    def _refined(self, last: Verdicts, weights: Weights, batch: Batch) -> Regions:
        boxes = moved_by(last.regions.boxes, last.deltas.detach().squeeze(2), weights)
        boxes = within_image(boxes, batch["im_shape"])
        return Regions(boxes, last.regions.real * (shorter_sides(boxes) > 0).astype("float32"))

    def loss(self, stages: Sequence[Verdicts], batch: Batch) -> dict[str, Tensor]:
        terms = {}
        for stage, verdicts in enumerate(stages):
            regions = verdicts.regions
            match = self.assigner.matcher(stage)(regions.boxes, batch).only(regions.real)
            labels, is_taught = match.of_objects(batch["gt_class"]), match.positive + match.negative
            targets = paddle.where(match.positive > 0, labels, paddle.full_like(labels, self.num_classes))
            classes = F.cross_entropy(
                labelled_logits(verdicts.logits, batch), targets.unsqueeze(2), reduction="none"
            )
            deltas = verdicts.deltas_for(paddle.arange(labels.shape[1]).expand_as(labels), labels)
            wanted = deltas_to(regions.boxes, match.of_objects(batch["gt_bbox"]), self.delta_weights[stage])
            scale, suffix = self.loss_weights[stage] / is_taught.sum().clip(min=1), self.suffixes[stage]
            terms[f"loss_bbox_cls{suffix}"] = (classes.squeeze(2) * is_taught).sum() * scale
            terms[f"loss_bbox_reg{suffix}"] = (
                (deltas - wanted).abs().sum(axis=2) * match.positive
            ).sum() * scale
        return terms

    def candidates(self, stages: Sequence[Verdicts], batch: Batch, count: int, threshold: float) -> Found:
        """The last stage's best boxes, each under one class, with the mean of all stages' scores."""
        last, chances = stages[-1], F.softmax(stages[0].logits)
        for later in stages[1:]:
            chances = chances + F.softmax(later.logits)
        chances = chances[:, :, : self.num_classes] * (last.regions.real.unsqueeze(2) / len(stages))
        scores, pairs = best(chances.flatten(1), count)
        rows = pairs // self.num_classes
        labels = pairs - rows * self.num_classes
        boxes = moved_by(
            gather_rows(last.regions.boxes, rows), last.deltas_for(rows, labels), self.delta_weights[-1]
        )
        boxes = within_image(boxes, batch["im_shape"])
        real = ((scores > threshold) & (shorter_sides(boxes) > 0)).astype("float32")
        return Found(boxes * real.unsqueeze(2), scores * real, labels)

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        """The background's row carries over too."""
        labels: dict[str, Sequence[Hashable]] = {
            "bbox_score": [*class_names, None],
            "bbox_delta": [(n, side) for n in class_names for side in range(4)],
        }
        return {
            f"{name}.{tensor}": ClassRows(axis, labels[name[:10]])
            for name in self._sub_layers
            if name.startswith("bbox_score") or name == "bbox_delta"
            for tensor, axis in (("weight", 1), ("bias", 0))
        }


@register
class BBoxHead(StagedHead):
    """Gives each region a class, and a box for each class.

    Args:
        num_classes: Classes to tell apart.
        roi_extractor: Cuts out each region's features.
        head: The network that each region goes through.
        bbox_assigner: Chooses the regions that it learns from.
        bbox_weight: What the shifts of x, y, width and height are multiplied by as targets.
    """

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_classes: int,
        roi_extractor: RoIAlign = "RoIAlign",
        head: nn.Sequential = "TwoFCHead",
        bbox_assigner: BBoxAssigner = "BBoxAssigner",
        bbox_weight: Weights = (10.0, 10.0, 5.0, 5.0),
    ) -> None:
        super().__init__(roi_extractor, head, bbox_assigner, num_classes)
        self.add_stage("", head, num_classes, bbox_weight, 1.0)
        self.gives_maps = head.resolution is None
        # A mask head goes on from such maps.
        self.out_shape = [ShapeSpec(head.width, input_shape[0].stride)] if self.gives_maps else input_shape

    def describe(self, stage: int, pooled: Tensor) -> Tensor:
        described = self.head(pooled)
        return F.adaptive_avg_pool2d(described, 1).flatten(1) if self.gives_maps else described


@register
class CascadeHead(StagedHead):
    """Moves each region in stages, each of which learns from better boxes than the one before it.

    Args:
        num_classes: Classes to tell apart.
        roi_extractor: Cuts out each region's features.
        head: The networks that each region goes through, one for each stage.
        bbox_assigner: Chooses the regions that it learns from.
        bbox_weight: For each stage, what the shifts of x, y, width and height are multiplied by as targets.
        num_cascade_stages: How many stages. It is checked against `head`'s.
        stage_loss_weights: Each stage's weight in the total. Unset, they are equal and add up to 1.
    """

    __shared__ = ("num_cascade_stages",)
    gives_maps = False

    def __init__(
        self,
        num_classes: int,
        roi_extractor: RoIAlign = "RoIAlign",
        head: nn.LayerList = "CascadeTwoFCHead",
        bbox_assigner: BBoxAssigner = "BBoxAssigner",
        bbox_weight: Sequence[Sequence[float]] = ((10, 10, 5, 5), (20, 20, 10, 10), (30, 30, 15, 15)),
        num_cascade_stages: int | None = None,
        stage_loss_weights: Sequence[float] | None = None,
    ) -> None:
        super().__init__(roi_extractor, head, bbox_assigner, num_classes)
        count = len(head)
        check_stated("num_cascade_stages", num_cascade_stages, count)
        shares = stage_loss_weights or [1 / max(count, 1)] * count
        if not 0 < count <= min(map(len, (bbox_weight, shares, bbox_assigner.cascade_iou))):
            raise ValueError(
                f"bbox_weight, stage_loss_weights and cascade_iou need an entry for each of {count} stages."
            )
        for stage, body in enumerate(head):
            x, y, width, height = bbox_weight[stage]
            self.add_stage(f"_stage{stage}", body, 1, (x, y, width, height), shares[stage])

    def describe(self, stage: int, pooled: Tensor) -> Tensor:
        return self.head._sub_layers[str(stage)](pooled)
