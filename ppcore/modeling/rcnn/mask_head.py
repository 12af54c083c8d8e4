"""Mask R-CNN's branch: a small mask for each region."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from collections.abc import Sequence

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.data.augment.masks import CROP_OVER_BOX
from ppcore.errors import UserError
from ppcore.modeling.assigners.overlap import Match
from ppcore.modeling.geometry import centre_size, gather_rows
from ppcore.modeling.layers import NormKind, conv_then_norm
from ppcore.modeling.rcnn.regions import Regions
from ppcore.modeling.rcnn.roi_align import RoIAlign
from ppcore.structures import Batch, ShapeSpec
from ppcore.weights.class_rows import ClassRows


@register
class MaskFeat(nn.Sequential):
    """Convolutions, and then a transposed one that doubles a region's grid.

    Args:
        out_channel: The width of each.
        num_convs: How many come before the transposed one.
        norm_type: `gn` is group norm, `bn` batch norm, and null none.
    """

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        out_channel: int = 256,
        num_convs: int = 4,
        norm_type: NormKind | None = None,
    ) -> None:
        layers, width = nn.Sequential(), input_shape[0].channels
        for number in range(1, num_convs + 1):
            start = nn.initializer.KaimingNormal(fan_in=9 * out_channel)
            conv = nn.Conv2D(width, out_channel, 3, padding=1, weight_attr=start, bias_attr=not norm_type)
            layers.add_sublayer(
                f"mask_inter_feat_{number}", conv_then_norm(conv, norm_type) if norm_type else conv
            )
            layers.add_sublayer(f"act{number}", nn.ReLU())
            width = out_channel
        start = nn.initializer.KaimingNormal(fan_in=4 * out_channel)
        layers.add_sublayer(
            "conv5_mask", nn.Conv2DTranspose(width, out_channel, 2, stride=2, weight_attr=start)
        )
        super().__init__(("upsample", layers), ("act", nn.ReLU()))
        self.width = out_channel


@register
class MaskHead(nn.Layer):
    """Predicts each region's mask, for the region's class.

    Args:
        num_classes: Classes to tell apart.
        roi_extractor: Cuts out each region's features.
        head: The network that each region goes through.
        binary_thresh: The probability from which a pixel belongs to the object.
    """

    __inject__ = ("roi_extractor", "head")
    predicts = "mask"

    def __init__(
        self,
        num_classes: int,
        roi_extractor: RoIAlign = "RoIAlign",
        head: MaskFeat = "MaskFeat",
        binary_thresh: float = 0.5,
    ) -> None:
        super().__init__()
        self.roi_extractor, self.head, self.binary_thresh = roi_extractor, head, binary_thresh
        start = nn.initializer.KaimingNormal(fan_in=num_classes)
        self.mask_fcn_logits = nn.Conv2D(head.width, num_classes, 1, weight_attr=start)

    def forward(
        self, features: Sequence[Tensor], regions: Regions, labels: Tensor, shared: nn.Layer | None
    ) -> Tensor:
        """[B, R, side * side] logits, which mean nothing in spare slots. `shared` comes before `head`."""
        pooled, count = self.roi_extractor(features, regions.boxes), labels.shape[1]
        if not paddle.in_dynamic_mode():
            logits = self._logits(pooled, labels.flatten(), shared)
        else:  # most slots are spare, and the network is costly
            rows = regions.real.flatten().nonzero().flatten()
            rows = rows if len(rows) else paddle.zeros([1], "int64")
            own = self._logits(paddle.gather(pooled, rows), paddle.gather(labels.flatten(), rows), shared)
            logits = paddle.scatter(paddle.zeros([len(pooled), own.shape[1]]), rows, own)
        return logits.reshape([-1, count, logits.shape[1]])

    def _logits(self, pooled: Tensor, labels: Tensor, shared: nn.Layer | None) -> Tensor:
        by_class = self.mask_fcn_logits(self.head(pooled if shared is None else shared(pooled)))
        return gather_rows(by_class.flatten(2), labels.unsqueeze(1)).squeeze(1).astype("float32")

    def loss(self, logits: Tensor, boxes: Tensor, match: Match, batch: Batch) -> Tensor:
        if "gt_mask_crops" not in batch:
            raise UserError("MaskHead needs its targets. List CropMasks after the reader's augmentations.")
        targets = _masks_within(boxes, match, batch, round(logits.shape[2] ** 0.5))
        each = F.binary_cross_entropy_with_logits(logits, targets, reduction="none").mean(axis=2)
        return (each * match.positive).sum() / match.positive.sum().clip(min=1)

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        return {f"mask_fcn_logits.{tensor}": ClassRows(0, class_names) for tensor in ("weight", "bias")}


@paddle.no_grad()
def _masks_within(boxes: Tensor, match: Match, batch: Batch, side: int) -> Tensor:
    """[B, R, side * side]: each box's object, read from its crop at the centres of a grid over the box."""
    centres, sizes = centre_size(boxes).flatten(0, 1).split(2, axis=1)
    own_centres, own_sizes = centre_size(match.of_objects(batch["gt_bbox"])).flatten(0, 1).split(2, axis=1)
    reach = (own_sizes * (CROP_OVER_BOX / 2)).clip(min=1e-3)
    steps = (paddle.arange(side, dtype="float32") + 0.5) / side - 0.5
    x, y = (((centres - own_centres) / reach).unsqueeze(2) + (sizes / reach).unsqueeze(2) * steps).unbind(1)
    shape = [len(x), side, side]
    grid = paddle.stack([x.unsqueeze(1).expand(shape), y.unsqueeze(2).expand(shape)], axis=3)
    crops = match.of_objects(batch["gt_mask_crops"].astype("float32")).flatten(0, 1).unsqueeze(1)
    return (
        (F.grid_sample(crops, grid, align_corners=False) > 127.5)
        .astype("float32")
        .reshape([len(boxes), -1, side**2])
    )
