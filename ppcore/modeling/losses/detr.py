"""Set prediction: each object is matched to one query, and the other queries learn to say nothing."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor

from ppcore.config import register
from ppcore.errors import UserError
from ppcore.modeling.geometry import centre_size, corners, gather_rows, giou, iou
from ppcore.modeling.losses.ignore_regions import beyond_doubt, has_doubts, without_ignored
from ppcore.modeling.losses.scores import VarifocalLoss, focal_terms, normaliser
from ppcore.structures import Batch

_COEFFICIENTS: dict[Any, float] = {
    "class": 1.0,
    "bbox": 5.0,
    "giou": 2.0,
    "no_object": 0.1,
    "mask": 5.0,
    "dice": 5.0,
}


class Predictions(NamedTuple):
    """Q queries' answers at each of S stages. The last stage is the model's answer."""

    boxes: Tensor  # [S, B, Q, 4] (cx, cy, w, h) from 0 to 1
    logits: Tensor  # [S, B, Q, C], with one more for "no object" under a softmax
    codes: Tensor | None = None  # [S, B, Q, K], for masks: the weight of each prototype

    @staticmethod
    def of(stages: Sequence["Predictions"]) -> "Predictions":
        """From stages that each lack the first axis."""
        boxes, logits = paddle.stack([s.boxes for s in stages]), paddle.stack([s.logits for s in stages])
        codes = [stage.codes for stage in stages if stage.codes is not None]
        return Predictions(boxes, logits, paddle.stack(codes) if codes else None)

    def each(self, change: Callable[[Tensor], Tensor]) -> "Predictions":
        codes = None if self.codes is None else change(self.codes)
        return Predictions(change(self.boxes), change(self.logits), codes)


class QueryOutputs(NamedTuple):
    """What a DETR's `forward` gives."""

    found: Predictions
    denoised: Predictions | None  # the denoising queries', in training
    prototypes: Tensor | None = None  # [B, K, H, W], for masks


class Stages(NamedTuple):
    """Some of the `Predictions`, with their stages folded into the batch."""

    boxes: Tensor
    logits: Tensor
    codes: Tensor | None
    prototypes: Tensor | None
    number: int
    is_last: bool


class SetTruth(NamedTuple):
    """The ground truth in the queries' terms."""

    boxes: Tensor  # [B, M, 4] (cx, cy, w, h) from 0 to 1
    labels: Tensor  # [B, M]
    real: Tensor  # [B, M] float32, 0 on padding
    ignored: Batch  # the batch's entries that say what is not taught, with boxes from 0 to 1
    masks: Tensor | None = None  # [B, M, H, W]; they are never repeated

    @classmethod
    def of(cls, batch: Batch, frame: Tensor) -> "SetTruth":
        """`frame` [B or 1, 2] is the width and height that boxes are fractions of."""
        real = (batch["gt_score"] > 0).astype("float32")
        boxes = centre_size(batch["gt_bbox"]) / frame.tile([1, 2]).unsqueeze(1)
        ignored = {"gt_labelled": batch["gt_labelled"]} if "gt_labelled" in batch else {}
        if has_doubts(batch):
            ignored |= {"gt_has_doubts": real, "gt_bbox": corners(boxes), "gt_score": real}
        return cls(boxes * real.unsqueeze(2), batch["gt_class"], real, ignored, batch.get("gt_segm"))

    def repeated(self, stages: int = 1, copies: int = 1) -> "SetTruth":
        """As [stages * B, copies * M]."""
        grid = [stages, copies]
        ignored = {key: paddle.concat([value] * stages) for key, value in self.ignored.items()}
        return SetTruth(
            self.boxes.tile([*grid, 1]), self.labels.tile(grid), self.real.tile(grid), ignored, self.masks
        )


@register
@dataclass(frozen=True)
class HungarianMatcher:
    """Match objects to queries one to one, at the least total cost.

    Args:
        matcher_coeff: Weights of the `class`, `bbox` (L1) and `giou` costs, and of `mask` and `dice`.
        use_focal_loss: Scores are sigmoids with a focal cost, not a softmax.
        alpha: The focal cost's weight of positives.
        gamma: The focal cost's power.
    """

    __shared__ = ("use_focal_loss",)

    matcher_coeff: Mapping[Literal["class", "bbox", "giou", "mask", "dice"], float] | None = None
    use_focal_loss: bool = False
    alpha: float = 0.25
    gamma: float = 2.0

    @paddle.no_grad()
    def __call__(
        self, boxes: Tensor, logits: Tensor, truth: SetTruth, **further: Tensor
    ) -> tuple[Tensor, Tensor]:
        """For `boxes` [B, Q, 4] and their `logits`: each object's query [B, M], and whether it has one.

        Any `further` costs are [B, M, Q], under the names of their weights.
        """
        from scipy.optimize import linear_sum_assignment

        # A NaN must reach the loss, where the trainer explains it, and not stop the solver.
        costs = np.nan_to_num(
            self._costs(boxes, logits, truth, further).numpy(), nan=1e9, posinf=1e9, neginf=-1e9
        )
        real = truth.real.numpy() > 0
        queries, matched = np.zeros(real.shape, np.int64), np.zeros(real.shape, np.float32)
        for image, objects in enumerate(map(np.flatnonzero, real)):
            rows, columns = linear_sum_assignment(costs[image, objects])
            queries[image, objects[rows]], matched[image, objects[rows]] = columns, 1
        return paddle.to_tensor(queries), paddle.to_tensor(matched)

    def _costs(self, boxes: Tensor, logits: Tensor, truth: SetTruth, further: Mapping[str, Tensor]) -> Tensor:
        """[B, M, Q]"""
        scores = F.sigmoid(logits) if self.use_focal_loss else F.softmax(logits)
        scores = gather_rows(scores.transpose([0, 2, 1]), truth.labels)
        if self.use_focal_loss:
            as_positive, as_negative = focal_terms(scores, self.alpha, self.gamma)
            class_cost = as_positive - as_negative
        else:
            class_cost = -scores
        wanted, boxes = truth.boxes.unsqueeze(2), boxes.unsqueeze(1)
        weights = _COEFFICIENTS | dict(self.matcher_coeff or {})
        return (
            weights["class"] * class_cost
            + weights["bbox"] * (wanted - boxes).abs().sum(axis=3)
            - weights["giou"] * giou(corners(wanted), corners(boxes))
            + sum(weights[name] * cost for name, cost in further.items())
        )


@register
@dataclass(frozen=True)
class DETRLoss:
    """Class, L1 and GIoU losses on matched queries.

    Args:
        matcher: Pairs objects with queries.
        loss_coeff: Weights of `class`, `bbox` (L1) and `giou`, and of `no_object` under a softmax.
        aux_loss: Also train every earlier stage, with its own matching.
        use_focal_loss: Scores are sigmoids with a focal loss, not a softmax.
        use_vfl: With `use_focal_loss`, train each score towards its box's IoU.
    """

    __inject__ = ("matcher",)
    __shared__ = ("use_focal_loss",)

    matcher: HungarianMatcher = "HungarianMatcher"
    loss_coeff: Mapping[Literal["class", "bbox", "giou", "no_object", "mask", "dice"], float] | None = None
    aux_loss: bool = True
    use_focal_loss: bool = False
    use_vfl: bool = False

    def __post_init__(self) -> None:
        if self.use_vfl and not self.use_focal_loss:
            raise ValueError("use_vfl needs use_focal_loss: true.")

    def __call__(self, outputs: QueryOutputs, truth: SetTruth) -> dict[str, Tensor]:
        objects = normaliser(truth.real.sum())
        terms: dict[str, Tensor] = {}
        for suffix, found in self._last_and_earlier(outputs.found, outputs.prototypes).items():
            wanted = truth.repeated(found.number)
            queries, matched = self.matcher(
                found.boxes, found.logits, wanted, **self._further_costs(found, wanted)
            )
            losses = self._terms(found, queries, wanted._replace(real=matched), objects)
            terms |= {name + suffix: value for name, value in losses.items()}
        terms |= self._extra_terms(outputs, truth, objects, list(terms))
        return {"loss": paddle.add_n(list(terms.values())), **terms}

    def _extra_terms(
        self, outputs: QueryOutputs, truth: SetTruth, objects: Tensor, names: list[str]
    ) -> dict[str, Tensor]:
        if outputs.denoised is not None:
            raise UserError("DETRLoss cannot train denoising queries. Use DINOLoss, or set num_denoising: 0.")
        return {}

    def _last_and_earlier(self, found: Predictions, prototypes: Tensor | None) -> dict[str, Stages]:
        """By the suffix of their terms."""
        groups = {"": Stages(*found.each(lambda part: part[-1]), prototypes, 1, True)}
        if self.aux_loss and (earlier := found.boxes.shape[0] - 1):
            groups["_aux"] = Stages(
                *found.each(lambda part: part[:-1].flatten(0, 1)), prototypes, earlier, False
            )
        return groups

    def _further_costs(self, found: Stages, truth: SetTruth) -> dict[str, Tensor]:
        """What counts in the matching besides classes and boxes."""
        return {}

    def _further_errors(self, found: Stages, queries: Tensor, truth: SetTruth) -> dict[str, Tensor]:
        """The same for the loss, with a value for each of the `queries`."""
        return {}

    def _quality(self, found: Stages, queries: Tensor, truth: SetTruth) -> Tensor:
        """What the score of each of the `queries` should be, with `use_vfl`."""
        return iou(corners(gather_rows(found.boxes.detach(), queries)), corners(truth.boxes))

    def _terms(self, found: Stages, queries: Tensor, truth: SetTruth, objects: Tensor) -> dict[str, Tensor]:
        """Summed over the stages, where `queries` [B, M] answer for the `truth`'s real rows."""
        weights = _COEFFICIENTS | dict(self.loss_coeff or {})
        every_box, logits, boxes = found.boxes, found.logits, gather_rows(found.boxes, queries)
        if self.use_focal_loss:
            quality = self._quality(found, queries, truth) if self.use_vfl else None
            scores = without_ignored(
                F.sigmoid(logits), lambda: corners(every_box), queries, truth.real, truth.ignored
            )
            loss_class = weights["class"] * _sigmoid_loss(scores, queries, truth, quality) / objects
        else:
            loss_class = found.number * _softmax_loss(
                logits, every_box, queries, truth, weights["class"], weights["no_object"]
            )
        errors = {
            "bbox": (boxes - truth.boxes).abs().sum(axis=2),
            "giou": 1 - giou(corners(boxes), corners(truth.boxes)),
        }
        errors |= self._further_errors(found, queries, truth)
        return {
            "loss_class": loss_class,
            **{
                f"loss_{name}": weights[name] * (e * truth.real).sum() / objects for name, e in errors.items()
            },
        }


@register
@dataclass(frozen=True)
class DINOLoss(DETRLoss):
    """`DETRLoss`, plus the same terms (`_dn`) on the denoising queries, which need no matching."""

    copies_in_group: ClassVar[int] = 2  # of each object: a near one, and a far one

    def _extra_terms(
        self, outputs: QueryOutputs, truth: SetTruth, objects: Tensor, names: list[str]
    ) -> dict[str, Tensor]:
        terms = {f"{name}_dn": paddle.zeros([]) for name in names}
        if outputs.denoised is None:
            return terms
        numbers = paddle.arange(outputs.denoised.boxes.shape[2])
        near_copies = numbers.reshape([-1, self.copies_in_group, truth.real.shape[1]])[:, 0]  # [groups, M]
        groups = near_copies.shape[0]
        for suffix, found in self._last_and_earlier(outputs.denoised, outputs.prototypes).items():
            queries = near_copies.reshape([1, -1]).tile([found.boxes.shape[0], 1])
            losses = self._terms(found, queries, truth.repeated(found.number, groups), objects * groups)
            terms |= {f"{name}{suffix}_dn": value for name, value in losses.items()}
        return terms


def _at_labels(values: Tensor, queries: Tensor, truth: SetTruth) -> Tensor:
    """From [B, Q, C], each object's query's value for that object's class, as [B, M]."""
    return gather_rows(values.flatten(1), queries * values.shape[2] + truth.labels)


def _sigmoid_loss(scores: Tensor, queries: Tensor, truth: SetTruth, quality: Tensor | None) -> Tensor:
    """The sum of the varifocal loss towards `quality`, or without one, of the focal loss."""
    picked = _at_labels(scores, queries, truth)
    if quality is not None:
        return VarifocalLoss()(scores, picked, quality, truth.real)
    as_positive, as_negative = focal_terms(picked)
    return focal_terms(scores)[1].sum() + ((as_positive - as_negative) * truth.real).sum()


def _softmax_loss(
    logits: Tensor, boxes: Tensor, queries: Tensor, truth: SetTruth, matched: float, other: float
) -> Tensor:
    """The mean cross-entropy, with these weights on the matched queries and on the others."""
    surprise = -F.log_softmax(logits)
    at_nothing = surprise[..., -1]
    if (
        labelled := truth.ignored.get("gt_labelled")
    ) is not None:  # a class with no labels is as good as none
        barred = paddle.concat([labelled, paddle.zeros_like(labelled[:, :1])], axis=1).unsqueeze(1)
        at_nothing = -paddle.logsumexp(-surprise - 1e4 * barred, axis=[2])
    if has_doubts(truth.ignored):
        at_nothing = at_nothing * beyond_doubt(corners(boxes), truth.ignored)
    of_matched = (_at_labels(surprise, queries, truth) * truth.real).sum()
    of_others = at_nothing.sum() - (gather_rows(at_nothing, queries) * truth.real).sum()
    count = truth.real.sum()
    total_weight = matched * count + other * (logits.shape[0] * logits.shape[1] - count)
    return (matched * of_matched + other * of_others) / total_weight.clip(min=1e-9)
