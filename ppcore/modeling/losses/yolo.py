"""The loss of YOLOv3 and PP-YOLO, and the anchor-based predictions that it judges."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import Tensor

from ppcore.config import register
from ppcore.modeling.geometry import centre_size, corners, gather_rows, pairwise_iou, sum_at
from ppcore.modeling.losses.boxes import IouAwareLoss, IouLoss
from ppcore.modeling.losses.ignore_regions import beyond_doubt, has_doubts
from ppcore.structures import Batch

_LARGEST_LOG_SIZE = 20.0  # keeps a wild prediction's area finite


class YOLOOutputs(NamedTuple):
    """N predictions an image, by level, then anchor, then cell in row-major order."""

    offsets: Tensor  # [B, N, 4] logits of the centre within its cell, and logs of size over anchor size
    objectness: Tensor  # [B, N] logits
    classes: Tensor  # [B, N, C] logits
    overlap: Tensor | None  # [B, N] logits of the box's own IoU, from an IoU-aware head
    priors: Tensor  # [N, 5] cell column and row, stride, anchor width and height in pixels
    grids: list[tuple[int, int]]  # each level's rows and columns


def yolo_boxes(offsets: Tensor, priors: Tensor, scale_x_y: float) -> Tensor:
    """xyxy boxes in the input's pixels, from `offsets` [..., 4] and their `priors` [..., 5]."""
    centre_logits, log_sizes = offsets.split(2, axis=-1)
    cells, strides, anchors = priors.split([2, 1, 2], axis=-1)
    centres = (cells + _within_cell(centre_logits, scale_x_y)) * strides
    return corners(paddle.concat([centres, log_sizes.clip(max=_LARGEST_LOG_SIZE).exp() * anchors], axis=-1))


def _within_cell(logits: Tensor, scale_x_y: float) -> Tensor:
    return F.sigmoid(logits) * scale_x_y - (scale_x_y - 1) / 2


class _Targets(NamedTuple):
    """Each of M claims by an object on a prediction. An object makes one, or one for every anchor."""

    boxes: Tensor  # [B, M, 4] the object's
    rows: Tensor  # [B, M] into the N predictions
    weight: Tensor  # [B, M] the object's score; 0 for padding and for a claim that failed
    within_cell: Tensor  # [B, M, 2]
    log_sizes: Tensor  # [B, M, 2]
    classes: Tensor  # [B, M, C] 1 for the class of every object that shares the prediction


@register
@dataclass(frozen=True)
class YOLOv3Loss:
    """Each object trains the best-shaped anchor in the cell that holds its centre.

    Args:
        ignore_thresh: A prediction whose IoU with some object is above this is not taught to be background.
        label_smooth: Move class targets away from 0 and 1, by at most 1/40.
        downsample: The levels' strides. It is checked against the neck's.
        scale_x_y: How far a centre can range, in cells. Above 1 it is trained with L1, not cross-entropy.
        iou_loss: An extra loss on the boxes' overlap.
        iou_aware_loss: The loss for an IoU-aware head's extra output.
        iou_thresh: An object also trains each free anchor whose shape has an IoU above this with its own.
    """

    __inject__ = ("iou_loss", "iou_aware_loss")

    ignore_thresh: float = 0.7
    label_smooth: bool = False
    downsample: Sequence[int] | None = None
    scale_x_y: float = 1.0
    iou_loss: IouLoss | None = None
    iou_aware_loss: IouAwareLoss | None = None
    iou_thresh: float = 1.0

    def __call__(
        self,
        outputs: YOLOOutputs,
        batch: Batch,
        anchors: Sequence[Sequence[float]],
        masks: Sequence[Sequence[int]],
    ) -> dict[str, Tensor]:
        truth = batch["gt_bbox"] * (batch["gt_score"] > 0).astype("float32").unsqueeze(2)
        targets = _targets(outputs, batch, anchors, masks, self.iou_thresh)
        height, width = batch["image"].shape[2:]
        areas = centre_size(targets.boxes)[..., 2:].prod(axis=2)
        box_weight = targets.weight * (2 - areas / (height * width))  # small objects count for more

        offsets = gather_rows(outputs.offsets, targets.rows)
        centre_logits, log_sizes = offsets.split(2, axis=-1)
        terms = {
            "loss_xy": self._centre_errors(centre_logits, targets.within_cell).sum(2) * box_weight,
            "loss_wh": (log_sizes - targets.log_sizes).abs().sum(2) * box_weight,
        }
        priors = paddle.gather(outputs.priors, targets.rows.flatten()).reshape([*targets.rows.shape, 5])
        boxes = yolo_boxes(offsets, priors, self.scale_x_y)
        if self.iou_loss is not None:
            terms["loss_iou"] = self.iou_loss(boxes, targets.boxes) * box_weight
        if self.iou_aware_loss is not None and outputs.overlap is not None:
            logits = gather_rows(outputs.overlap, targets.rows)
            terms["loss_iou_aware"] = self.iou_aware_loss(logits, boxes, targets.boxes) * targets.weight
        terms["loss_obj"] = self._objectness_errors(outputs, targets, truth, batch)
        terms["loss_cls"] = self._class_errors(outputs, targets).sum(2) * targets.weight

        losses = {name: term.sum() / truth.shape[0] for name, term in terms.items()}
        return {"loss": paddle.add_n(list(losses.values())), **losses}

    def _centre_errors(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.scale_x_y == 1:
            return _cross_entropy(logits, targets)
        return (_within_cell(logits, self.scale_x_y) - targets).abs()

    def _objectness_errors(
        self, outputs: YOLOOutputs, targets: _Targets, truth: Tensor, batch: Batch
    ) -> Tensor:
        with paddle.no_grad():
            boxes = yolo_boxes(outputs.offsets, outputs.priors, self.scale_x_y)
            clear = (pairwise_iou(truth, boxes).max(axis=1) <= self.ignore_thresh).astype("float32")
            if has_doubts(batch):
                clear *= beyond_doubt(boxes, batch)
            if "gt_labelled" in batch:  # a prediction is not punished if it is of a class that has no labels
                clear *= gather_rows(batch["gt_labelled"], outputs.classes.argmax(axis=2))
            scores = sum_at(targets.rows, targets.weight, boxes.shape[1])
            positive = scores > 0
        return _cross_entropy(outputs.objectness, positive.astype("float32")) * paddle.where(
            positive, scores, clear
        )

    def _class_errors(self, outputs: YOLOOutputs, targets: _Targets) -> Tensor:
        margin = 1 / max(outputs.classes.shape[2], 40) if self.label_smooth else 0.0
        wanted = targets.classes * (1 - 2 * margin) + margin
        return _cross_entropy(gather_rows(outputs.classes, targets.rows), wanted)


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none")


@paddle.no_grad()
def _targets(
    outputs: YOLOOutputs,
    batch: Batch,
    anchors: Sequence[Sequence[float]],
    masks: Sequence[Sequence[int]],
    iou_thresh: float,
) -> _Targets:
    # Where each anchor's predictions start, and its grid. An anchor in no mask keeps an empty grid.
    layout, start = [(0, 0, 0)] * len(anchors), 0
    for mask, (rows, columns) in zip(masks, outputs.grids, strict=True):
        for anchor in mask:
            layout[anchor] = (start, columns, rows)
            start += rows * columns

    sizes, anchor_sizes = centre_size(batch["gt_bbox"])[..., 2:], paddle.to_tensor(anchors, "float32")
    shared = paddle.minimum(sizes.unsqueeze(2), anchor_sizes).prod(axis=3)  # [B, objects, anchors]
    fits = shared / (sizes.prod(axis=2, keepdim=True) + anchor_sizes.prod(axis=1) - shared)
    claims = len(anchors) if iou_thresh < 1 else 1
    fit, anchor = (part.flatten(1) for part in fits.topk(claims))
    is_best = paddle.arange(fit.shape[1]) % claims == 0
    boxes, scores, labels = (
        batch[key].repeat_interleave(claims, axis=1) for key in ("gt_bbox", "gt_score", "gt_class")
    )
    centres, sizes = centre_size(boxes).split(2, axis=2)
    first, grid = F.embedding(anchor, paddle.to_tensor(layout, "float32")).split([1, 2], axis=2)

    height, width = batch["image"].shape[2:]
    position = centres / paddle.to_tensor([width, height], "float32") * grid
    cell = paddle.minimum(position.floor(), grid - 1).clip(min=0)
    rows = (first[..., 0] + cell[..., 1] * grid[..., 0] + cell[..., 0]).astype("int64")
    usable = (scores > 0) & (sizes > 0).all(axis=2) & (grid[..., 0] > 0) & (is_best | (fit > iou_thresh))

    def rivals(claimants: Tensor) -> Tensor:
        return ((rows.unsqueeze(2) == rows.unsqueeze(1)) & claimants.unsqueeze(1)).astype("float32")

    # An object's best anchor is its own until a later object's is the same. Any other must still be free.
    if claims > 1:
        usable = usable & (is_best | (rivals(usable).tril(-1).sum(axis=2) == 0))
    sharing = rivals(usable)  # [B, M, M]
    last_to_claim = usable & (sharing.triu(1).sum(axis=2) == 0)
    return _Targets(
        boxes * (scores > 0).astype("float32").unsqueeze(2),
        rows,
        weight=scores * last_to_claim.astype("float32"),
        within_cell=position - cell,
        log_sizes=(sizes / F.embedding(anchor, anchor_sizes)).clip(min=1e-9).log(),
        classes=(sharing @ F.one_hot(labels, outputs.classes.shape[2])).clip(max=1),
    )
