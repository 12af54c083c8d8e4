"""The anchor-based head of YOLOv3 and PP-YOLO."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from collections.abc import Hashable, Sequence
from typing import Literal

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.feature_maps import check_stated, coarsest
from ppcore.modeling.geometry import cell_coordinates
from ppcore.modeling.layers import own_decay
from ppcore.modeling.losses.yolo import YOLOOutputs, YOLOv3Loss, yolo_boxes
from ppcore.processors.postprocess import BBoxPostProcess
from ppcore.structures import Batch, ShapeSpec
from ppcore.weights.class_rows import ClassRows

_COCO_ANCHORS = (
    (10, 13),
    (16, 30),
    (33, 23),
    (30, 61),
    (62, 45),
    (59, 119),
    (116, 90),
    (156, 198),
    (373, 326),
)


@register
class YOLOv3Head(nn.Layer):
    """Predicts a box, an objectness and class scores for each anchor in each cell.

    Args:
        num_classes: Classes to tell apart.
        anchors: Each anchor's width and height in the input's pixels; `auto` fits them to the data.
        anchor_masks: The anchors of each level, from coarse to fine.
        loss: The training loss.
        iou_aware: Also predict each box's IoU, and blend it into the objectness.
        iou_aware_factor: The IoU's share of that blend.
    """

    __inject__ = ("loss",)

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_classes: int,
        anchors: Sequence[Sequence[float]] | Literal["auto"] = _COCO_ANCHORS,
        anchor_masks: Sequence[Sequence[int]] = ((6, 7, 8), (3, 4, 5), (0, 1, 2)),
        loss: YOLOv3Loss = "YOLOv3Loss",
        iou_aware: bool = False,
        iou_aware_factor: float = 0.4,
    ) -> None:
        super().__init__()
        if isinstance(anchors, str):
            raise ValueError(
                "anchors: auto is fitted to the training data. Write it in the YOLOv3Head section, "
                "and name the data."
            )
        if not all(len(anchor) == 2 and min(anchor) > 0 for anchor in anchors):
            raise ValueError("anchors must be [width, height] pairs above 0.")
        used = [anchor for mask in anchor_masks for anchor in mask]
        if not all(anchor_masks) or len(set(used)) < len(used) or not set(used) <= set(range(len(anchors))):
            raise ValueError(
                f"anchor_masks must list anchors from 0 to {len(anchors) - 1}, none of them twice."
            )
        if iou_aware != (loss.iou_aware_loss is not None):
            raise ValueError("iou_aware and the loss's iou_aware_loss go together. Set both or neither.")
        self.levels = coarsest(input_shape, len(anchor_masks), "anchor_masks")
        self.strides = [input_shape[level].stride for level in self.levels]
        check_stated("the loss's downsample", loss.downsample and list(loss.downsample), self.strides)

        self.num_classes, self.anchors, self.anchor_masks = num_classes, anchors, anchor_masks
        self.criterion, self.iou_aware, self.iou_aware_factor = loss, iou_aware, iou_aware_factor
        self.yolo_output = nn.LayerList()
        for level, mask in zip(self.levels, anchor_masks, strict=True):
            outputs = len(mask) * (5 + num_classes + iou_aware)
            self.yolo_output.append(nn.Conv2D(input_shape[level].channels, outputs, 1, bias_attr=own_decay()))

    def use_post_process(self, post_process: BBoxPostProcess) -> None:
        """Take the decoding settings, which configs give to the architecture."""
        check_stated("post_process's downsample_ratio", post_process.decode.downsample_ratio, self.strides[0])
        self.postprocess = post_process

    def forward(self, features: Sequence[Tensor]) -> YOLOOutputs:
        predictions, overlaps, priors, grids = [], [], [], []
        for index, mask in enumerate(self.anchor_masks):
            output = self.yolo_output[index](features[self.levels[index]]).astype("float32")
            grids.append((output.shape[2], output.shape[3]))
            cells = cell_coordinates(output)
            if self.iou_aware:
                overlap, output = output.split([len(mask), len(mask) * (5 + self.num_classes)], axis=1)
                overlaps.append(overlap.flatten(1))
            predictions += output.flatten(2).split(len(mask), axis=1)
            for anchor in mask:
                constants = [self.strides[index], *self.anchors[anchor]]
                priors.append(
                    paddle.concat([cells, *[paddle.full_like(cells[:, :1], c) for c in constants]], axis=1)
                )
        offsets, objectness, classes = paddle.concat(predictions, axis=2).split(
            [4, 1, self.num_classes], axis=1
        )
        return YOLOOutputs(
            offsets.transpose([0, 2, 1]),
            objectness.squeeze(1),
            classes.transpose([0, 2, 1]),
            paddle.concat(overlaps, axis=1) if self.iou_aware else None,
            paddle.concat(priors),
            grids,
        )

    def loss(self, outputs: YOLOOutputs, batch: Batch) -> dict[str, Tensor]:
        return self.criterion(outputs, batch, self.anchors, self.anchor_masks)

    def decode(self, outputs: YOLOOutputs, batch: Batch) -> dict[str, Tensor]:
        settings = self.postprocess.decode
        confidence = F.sigmoid(outputs.objectness)
        if outputs.overlap is not None:
            share = self.iou_aware_factor
            confidence = confidence ** (1 - share) * F.sigmoid(outputs.overlap) ** share
        confidence = confidence * (confidence >= settings.conf_thresh).astype("float32")
        return {
            "boxes": yolo_boxes(outputs.offsets, outputs.priors, settings.scale_x_y),
            "scores": F.sigmoid(outputs.classes) * confidence.unsqueeze(2),
        }

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        """Each anchor's box and objectness rows carry over along with its class rows."""
        rows: dict[str, ClassRows] = {}
        for index, mask in enumerate(self.anchor_masks):
            labels: list[Hashable] = list(range(len(mask))) if self.iou_aware else []
            labels += [(slot, field) for slot in range(len(mask)) for field in (*range(5), *class_names)]
            rows |= {f"yolo_output.{index}.{kind}": ClassRows(0, labels) for kind in ("weight", "bias")}
        return rows
