"""PP-YOLOE's head with a mask for each object."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment,override"

from collections.abc import Sequence
from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.data.augment.masks import MASK_STRIDE
from ppcore.errors import UserError
from ppcore.modeling.assigners.dense import Assigner, Assignment
from ppcore.modeling.geometry import gather_rows
from ppcore.modeling.heads.distribution import DistributionOutputs
from ppcore.modeling.heads.ppyoloe import LossWeights, PPYOLOEHead, gated_stems, predictors
from ppcore.modeling.layers import Activation, flatten_levels
from ppcore.modeling.losses.scores import normaliser
from ppcore.modeling.necks.hybrid_encoder import silu_conv
from ppcore.ops.nms import MultiClassNMS
from ppcore.processors.shapes import PrototypeMasks
from ppcore.structures import Batch, ShapeSpec


class MaskOutputs(NamedTuple):
    """The boxes, and what their masks are mixed from."""

    dense: DistributionOutputs
    codes: Tensor  # [B, L, K] each anchor's weights
    maps: Tensor  # [B, K, H / 4, W / 4]


@register
class PPYOLOEInsHead(PPYOLOEHead):
    """`PPYOLOEHead`, whose anchors also mix maps of the whole image into a mask.

    Args:
        mask_thr_binary: The probability above which a pixel belongs to the object.
        num_masks: How many maps are mixed.
        num_protos: Channels of the layers that make them.
        width_mult: Multiplies `num_protos`.
    """

    predicts = "mask"
    __inject__ = ("assigner", "nms")
    __shared__ = ("width_mult",)

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_classes: int,
        mask_thr_binary: float = 0.5,
        num_masks: int = 32,
        num_protos: int = 256,
        width_mult: float = 1.0,
        act: Activation = "swish",
        fpn_strides: Sequence[int] | None = None,
        grid_cell_offset: float = 0.5,
        reg_max: int = 16,
        assigner: Assigner = "TaskAlignedAssigner",
        nms: MultiClassNMS = "MultiClassNMS",
        loss_weight: LossWeights | None = None,
    ) -> None:
        super().__init__(
            *(input_shape, num_classes, act, fpn_strides),
            grid_cell_offset=grid_cell_offset,
            reg_max=reg_max,
            static_assigner=assigner,
            assigner=assigner,
            nms=nms,
            loss_weight=loss_weight,
        )
        if min(self.strides) != 2 * MASK_STRIDE:
            raise ValueError(
                f"masks are made from the level at stride 8, and fpn_strides ends at {min(self.strides)}."
            )
        self.finest = self.levels[self.strides.index(min(self.strides))]
        widths, inner = [input_shape[level].channels for level in self.levels], int(num_protos * width_mult)
        self.stem_ins, self.pred_ins = gated_stems(widths, act), predictors(widths, num_masks)
        self.proto = nn.Sequential(
            ("conv1", silu_conv(input_shape[self.finest].channels, inner, 3)),
            ("upsample", nn.Conv2DTranspose(inner, inner, 2, stride=2)),
            ("conv2", silu_conv(inner, inner, 3)),
            ("conv3", silu_conv(inner, num_masks)),
        )
        self.postprocess = PrototypeMasks(nms, MASK_STRIDE, mask_thr_binary)

    def forward(self, features: Sequence[Tensor]) -> MaskOutputs:
        codes = []
        for index, level in enumerate(self.levels):
            x = features[level]
            codes.append(self.pred_ins[index](self.stem_ins[index](x, F.adaptive_avg_pool2d(x, 1)) + x))
        maps = self.proto(features[self.finest]).astype("float32")
        return MaskOutputs(super().forward(features), flatten_levels(codes).astype("float32"), maps)

    def decode(self, outputs: MaskOutputs, batch: Batch) -> dict[str, Tensor]:
        return {**super().decode(outputs.dense, batch), "codes": outputs.codes, "maps": outputs.maps}

    def loss(self, outputs: MaskOutputs, batch: Batch) -> dict[str, Tensor]:
        """`loss_mask` has the weight of `iou`."""
        if "gt_segm" not in batch or batch["gt_segm"].shape[2:] != outputs.maps.shape[2:]:
            raise UserError(
                "PPYOLOEInsHead needs its targets. List Poly2Mask after the reader's last Resize, "
                "whose sides must be multiples of 32."
            )
        found = self.assign(outputs.dense, batch)
        terms = self._terms(outputs.dense, found, batch)
        masks = _mask_errors(outputs, found, batch["gt_segm"]).sum() / normaliser(found.quality.sum())
        return terms | {"loss": terms["loss"] + self.loss_weight["iou"] * masks, "loss_mask": masks}


def _mask_errors(outputs: MaskOutputs, found: Assignment, masks: Tensor) -> Tensor:
    """[B, P] each positive's cross-entropy over the cells in its object's box, divided by the box's area."""
    _, _, height, width = outputs.maps.shape
    logits = (gather_rows(outputs.codes, found.anchors) @ outputs.maps.flatten(2)).reshape(
        [0, 0, height, width]
    )
    targets = gather_rows(masks, found.objects).astype("float32")
    errors = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")

    def between(low: Tensor, high: Tensor, count: int) -> Tensor:
        cells = paddle.arange(count, dtype="float32")
        return ((cells >= low) & (cells < high)).astype("float32")

    left, top, right, bottom = (found.boxes / MASK_STRIDE).split(4, axis=2)
    inside = between(top, bottom, height).unsqueeze(2) @ errors @ between(left, right, width).unsqueeze(3)
    return inside.flatten(1) * found.positive / ((right - left) * (bottom - top)).flatten(1).clip(min=1e-3)
