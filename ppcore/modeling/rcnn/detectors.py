"""Faster, Mask and Cascade R-CNN."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from collections.abc import Sequence
from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.assigners.overlap import Match
from ppcore.modeling.geometry import gather_rows
from ppcore.modeling.model import Model
from ppcore.modeling.rcnn.box_head import Found, StagedHead, Verdicts
from ppcore.modeling.rcnn.mask_head import MaskHead
from ppcore.modeling.rcnn.proposals import AnchorLevel, RPNHead
from ppcore.modeling.rcnn.regions import Regions, best, survivors
from ppcore.ops.nms import MultiClassNMS
from ppcore.processors.postprocess import DensePostProcess
from ppcore.processors.shapes import PastedMasks
from ppcore.structures import Batch

_CANDIDATES = 2000  # pairs of a region and a class that go on to NMS


class TwoStageOutputs(NamedTuple):
    """In training the regions are a sample that holds the objects, and nothing is `found`."""

    levels: list[AnchorLevel]
    stages: list[Verdicts]
    found: Found | None
    masks: Tensor | None  # [B, K, side * side] logits: of what is found, or of the first stage's positives


@register
class FasterRCNN(Model):
    """A two-stage detector. Each stage gives a fixed number of boxes, so that a batch exports as it is.

    Args:
        backbone: Extracts features from the image.
        neck: Mixes the backbone's levels; null for none.
        rpn_head: Proposes regions.
        bbox_head: Classifies and moves them.
        mask_head: Predicts the masks of the final boxes; null for none.
        nms: How duplicates are suppressed.
    """

    task = "DetectionTask"
    __inject__ = ("backbone", "neck", "rpn_head", "bbox_head", "mask_head", "nms")

    def __init__(
        self,
        backbone: nn.Layer = "ResNet",
        neck: nn.Layer | None = None,
        rpn_head: RPNHead = "RPNHead",
        bbox_head: StagedHead = "BBoxHead",
        mask_head: MaskHead | None = None,
        nms: MultiClassNMS = "MultiClassNMS",
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.neck = nn.Identity() if neck is None else neck
        self.rpn_head, self.bbox_head, self.mask_head, self.nms = rpn_head, bbox_head, mask_head, nms
        self.postprocess = (
            DensePostProcess(nms)
            if mask_head is None
            else PastedMasks(nms, mask_head.binary_thresh, most_iou=nms.nms_threshold)
        )

    def forward(self, batch: Batch) -> TwoStageOutputs:
        features = self.neck(self.backbone(batch["image"]))
        levels = self.rpn_head(features)
        regions = self.rpn_head.propose(levels, batch)
        if self.training:
            stages = self.bbox_head(features, self.bbox_head.sample(regions, batch), batch)
            if self.mask_head is None:
                return TwoStageOutputs(levels, stages, None, None)
            boxes, match = self._positives(stages[0].regions, batch)
            masks = self._masks(features, Regions(boxes, match.positive), match.of_objects(batch["gt_class"]))
            return TwoStageOutputs(levels, stages, None, masks)
        stages = self.bbox_head(features, regions, batch)
        found = self._candidates(stages, batch)
        if self.mask_head is None:
            return TwoStageOutputs(levels, stages, found, None)
        found = self._distinct(found, batch)  # masks are too costly to predict for duplicates
        return TwoStageOutputs(levels, stages, found, self._masks(features, found.regions(), found.labels))

    def loss(self, outputs: TwoStageOutputs, batch: Batch) -> dict[str, Tensor]:
        terms = self.rpn_head.loss(outputs.levels, batch) | self.bbox_head.loss(outputs.stages, batch)
        if self.mask_head is not None and outputs.masks is not None:
            regions = outputs.stages[0].regions if outputs.found is None else outputs.found.regions()
            boxes, match = self._positives(regions, batch)
            terms["loss_mask"] = self.mask_head.loss(outputs.masks[:, : boxes.shape[1]], boxes, match, batch)
        return {"loss": paddle.add_n(list(terms.values())), **terms}

    def decode(self, outputs: TwoStageOutputs, batch: Batch) -> dict[str, Tensor]:
        """`boxes` [B, K, 4] and `scores` [B, K, C], of which one in a row is set; with masks, their `codes`.

        Spare rows are all zero.
        """
        found = self._candidates(outputs.stages, batch) if outputs.found is None else outputs.found
        is_own = found.labels.unsqueeze(2) == paddle.arange(self.bbox_head.num_classes)
        decoded = {"boxes": found.boxes, "scores": is_own.astype("float32") * found.scores.unsqueeze(2)}
        if outputs.found is not None and outputs.masks is not None:
            decoded["codes"] = F.sigmoid(outputs.masks) * found.regions().real.unsqueeze(2)
        return decoded

    def _candidates(self, stages: Sequence[Verdicts], batch: Batch) -> Found:
        return self.bbox_head.candidates(stages, batch, _CANDIDATES, self.nms.score_threshold)

    def _distinct(self, found: Found, batch: Batch) -> Found:
        """NMS, for which each class is moved to a place of its own."""
        shifts = found.labels.astype("float32") * batch["im_shape"].max(axis=1, keepdim=True)
        apart = Regions(found.boxes + shifts.unsqueeze(2), found.regions().real)
        count = self.nms.keep_top_k if self.nms.keep_top_k > 0 else _CANDIDATES
        scores, rows = best(found.scores * survivors(apart, self.nms.nms_threshold), count)
        boxes = gather_rows(found.boxes, rows) * (scores > 0).astype("float32").unsqueeze(2)
        return Found(boxes, scores, gather_rows(found.labels, rows))

    def _positives(self, sampled: Regions, batch: Batch) -> tuple[Tensor, Match]:
        """The slots of a sample that may hold a positive."""
        assigner = self.bbox_head.assigner
        boxes, real = (each[:, : assigner.most_positives] for each in sampled)
        return boxes, assigner.matcher(0)(boxes, batch).only(real)

    def _masks(self, features: Sequence[Tensor], regions: Regions, labels: Tensor) -> Tensor:
        assert self.mask_head is not None
        return self.mask_head(
            features, regions, labels, self.bbox_head.head if self.bbox_head.gives_maps else None
        )


@register
class MaskRCNN(FasterRCNN):
    """Faster R-CNN with a mask for each object."""

    def __init__(
        self,
        backbone: nn.Layer = "ResNet",
        neck: nn.Layer | None = None,
        rpn_head: RPNHead = "RPNHead",
        bbox_head: StagedHead = "BBoxHead",
        mask_head: MaskHead = "MaskHead",
        nms: MultiClassNMS = "MultiClassNMS",
    ) -> None:
        super().__init__(backbone, neck, rpn_head, bbox_head, mask_head, nms)


@register
class CascadeRCNN(FasterRCNN):
    """Faster R-CNN whose boxes are refined in stages, with or without masks."""

    def __init__(
        self,
        backbone: nn.Layer = "ResNet",
        neck: nn.Layer | None = None,
        rpn_head: RPNHead = "RPNHead",
        bbox_head: StagedHead = "CascadeHead",
        mask_head: MaskHead | None = None,
        nms: MultiClassNMS = "MultiClassNMS",
    ) -> None:
        super().__init__(backbone, neck, rpn_head, bbox_head, mask_head, nms)
