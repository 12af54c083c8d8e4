"""Mask RT-DETR's loss. As in Mask2Former, masks are compared at random points only."""

from dataclasses import dataclass
from typing import Literal

import paddle
import paddle.nn.functional as F
from paddle import Tensor

from ppcore.config import register
from ppcore.errors import UserError
from ppcore.modeling.geometry import gather_rows
from ppcore.modeling.layers import doubled, resize_like
from ppcore.modeling.losses.detr import DINOLoss, SetTruth, Stages


@register
@dataclass(frozen=True)
class MaskDINOLoss(DINOLoss):
    """`DINOLoss`, plus cross-entropy (`mask`) and `dice` on the masks, which count in the matching too.

    Args:
        vfl_iou_type: With `use_vfl`, whose IoU the last layer's scores learn.
        num_sample_points: Points at which two masks are compared.
        oversample_ratio: This many times as many are drawn, to choose the least certain from.
        important_sample_ratio: The share of the points that are so chosen.
    """

    __shared__ = ("use_focal_loss", "num_sample_points")  # type: ignore[assignment]
    copies_in_group = 1

    vfl_iou_type: Literal["bbox", "mask"] = "bbox"
    num_sample_points: int = 12544
    oversample_ratio: float = 3.0
    important_sample_ratio: float = 0.75

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.num_sample_points, self.oversample_ratio) < 1 or not 0 < self.important_sample_ratio < 1:
            raise ValueError(
                "num_sample_points and oversample_ratio must be at least 1, and important_sample_ratio "
                "between 0 and 1."
            )

    @paddle.no_grad()
    def _further_costs(self, found: Stages, truth: SetTruth) -> dict[str, Tensor]:
        """The prototypes are read at the points before they are mixed, so no query's whole mask is made."""
        codes, prototypes, masks = _parts(found, truth)
        points, costs = self.num_sample_points, []
        for stage in codes.split(found.number):
            places = paddle.rand([len(masks), points, 2])
            logits, wanted = (
                paddle.matmul(stage, _read(prototypes, places)),
                _read(masks.astype("float32"), places),
            )
            chances = F.sigmoid(logits)
            entropy = F.softplus(logits).sum(axis=2).unsqueeze(1) - paddle.matmul(
                wanted, logits, transpose_y=True
            )
            shared = paddle.matmul(wanted, chances, transpose_y=True)
            dice = _dice(shared, wanted.sum(axis=2, keepdim=True) + chances.sum(axis=2).unsqueeze(1))
            costs.append((entropy / points, dice))
        return {
            name: paddle.concat(each)
            for name, each in zip(("mask", "dice"), zip(*costs, strict=True), strict=True)
        }

    def _further_errors(self, found: Stages, queries: Tensor, truth: SetTruth) -> dict[str, Tensor]:
        """[S * B, G * M] for S stages and G copies of each object. Padding is not worked on."""
        codes, prototypes, masks = _parts(found, truth)
        (images, objects), stages = masks.shape[:2], found.number
        grid = [stages, images, -1, objects]
        codes = gather_rows(codes, queries).reshape([*grid, codes.shape[2]]).transpose([1, 3, 0, 2, 4])
        is_used = truth.real.reshape(grid).sum(axis=[0, 2]).numpy() > 0
        unused = paddle.zeros([2, stages, codes.shape[3]])
        rows = [
            self._errors(codes[image, row], prototypes[image], masks[image, row])
            if is_used[image, row]
            else unused
            for image in range(images)
            for row in range(objects)
        ]
        errors = paddle.stack(rows).reshape([images, objects, 2, stages, -1]).transpose([2, 3, 0, 4, 1])
        return dict(zip(("mask", "dice"), errors.reshape([2, *queries.shape]).unbind(), strict=True))

    def _errors(self, codes: Tensor, prototypes: Tensor, mask: Tensor) -> Tensor:
        """Both errors [2, S, G] of the `codes` [S, G, K] that answer for one object's `mask` [H, W]."""
        logits = paddle.matmul(codes.flatten(0, 1), prototypes.flatten(1)).reshape(
            [-1, 1, *prototypes.shape[1:]]
        )
        places = self._places(logits.detach())
        logits = _read(logits, places).squeeze(1)
        wanted = _read(mask.astype("float32")[None, None], places.reshape([1, -1, 2])).reshape(logits.shape)
        chances = F.sigmoid(logits)
        entropy = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none").mean(axis=1)
        dice = _dice((chances * wanted).sum(axis=1), (chances + wanted).sum(axis=1))
        return paddle.stack([entropy, dice]).reshape([2, *codes.shape[:2]])

    def _places(self, logits: Tensor) -> Tensor:
        """[N, P, 2] from 0 to 1: mostly where these [N, 1, H, W] masks are least sure."""
        count, chosen = len(logits), int(self.num_sample_points * self.important_sample_ratio)
        drawn = paddle.rand([count, int(self.num_sample_points * self.oversample_ratio), 2])
        least_sure = _read(logits, drawn).squeeze(1).abs().topk(chosen, largest=False, sorted=False)[1]
        anywhere = paddle.rand([count, self.num_sample_points - chosen, 2])
        return paddle.concat([gather_rows(drawn, least_sure), anywhere], axis=1)

    @paddle.no_grad()
    def _quality(self, found: Stages, queries: Tensor, truth: SetTruth) -> Tensor:
        if self.vfl_iou_type == "bbox" or not found.is_last:
            return super()._quality(found, queries, truth)
        codes, prototypes, masks = _parts(found, truth)
        logits = paddle.matmul(gather_rows(codes, queries), prototypes.flatten(2))
        mine = doubled(logits.reshape([0, 0, *prototypes.shape[2:]]), "bilinear") > 0
        theirs = resize_like(masks.astype("float32"), mine, "bilinear") > 0.5
        mine, theirs = mine.reshape([0, -1, *theirs.shape[1:]]), theirs.unsqueeze(1)
        both, either = (
            each.astype("float32").sum(axis=[3, 4]).flatten(1) for each in (mine & theirs, mine | theirs)
        )
        return (both + 0.01) / (either + 0.01)


def _parts(found: Stages, truth: SetTruth) -> tuple[Tensor, Tensor, Tensor]:
    """The codes [S * B, Q, K], the prototypes [B, K, h, w], and the objects' masks [B, M, H, W]."""
    if found.codes is None or found.prototypes is None:
        raise UserError("MaskDINOLoss needs queries that predict masks. Set the transformer to MaskRTDETR.")
    if truth.masks is None:
        raise UserError(
            "MaskDINOLoss needs the objects' masks. Add Poly2Mask to TrainReader, after any resize."
        )
    return found.codes, found.prototypes, truth.masks


def _read(maps: Tensor, places: Tensor) -> Tensor:
    """[N, C, H, W] at [N, P, 2] places from 0 to 1, as [N, C, P]."""
    return F.grid_sample(maps, (2 * places - 1).unsqueeze(1), align_corners=False).squeeze(2)


def _dice(shared: Tensor, total: Tensor) -> Tensor:
    return 1 - (2 * shared + 1) / (total + 1)
