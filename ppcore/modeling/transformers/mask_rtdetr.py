"""Mask RT-DETR's decoder: each query also gives a code, which mixes the neck's prototypes into its mask."""

from collections.abc import Sequence

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.geometry import centre_size, map_size
from ppcore.modeling.layers import prior_bias
from ppcore.modeling.losses.detr import Predictions, QueryOutputs
from ppcore.modeling.transformers.denoising import inverse_sigmoid
from ppcore.modeling.transformers.layers import LinearStack, layer_norm, linear
from ppcore.modeling.transformers.rtdetr import RTDETRTransformer
from ppcore.structures import Batch, ShapeSpec

_STRIDE = 4  # of the prototypes


@register
class MaskRTDETR(RTDETRTransformer):
    """`RTDETRTransformer` for masks. All its layers share their predictors.

    Each query starts from the box around the mask that its token gives.
    """

    predicts = "mask"
    is_contrastive = False

    def _maps_among(self, input_shape: Sequence[ShapeSpec]) -> Sequence[ShapeSpec]:
        if input_shape[-1].stride != _STRIDE:
            raise ValueError(f"it needs prototypes at stride {_STRIDE}. Set the neck to MaskHybridEncoder.")
        return input_shape[:-1]

    def _add_predictors(
        self, input_shape: Sequence[ShapeSpec], width: int, classes: int, layers: int
    ) -> None:
        self.dec_norm, self.score_head = layer_norm(width, 0.0), linear(width, classes, bias=prior_bias())
        self.bbox_head = LinearStack([width, width, width, 4], start_at_zero=True)
        self.mask_query_head = LinearStack([width, width, width, input_shape[-1].channels])

    def forward(self, features: Sequence[Tensor], batch: Batch) -> QueryOutputs:
        maps, prototypes = self._projected(features), features[-1].astype("float32")
        tokens, _, box_logits = self._best_tokens(maps, self.score_head, self.bbox_head)
        proposals = self._answer(tokens, F.sigmoid(box_logits), 0)
        assert proposals.codes is not None
        starts = inverse_sigmoid(_boxes_around_masks(proposals.codes.detach(), prototypes.detach()))
        return self._decode(self._first_queries(tokens), starts, proposals, maps, batch)._replace(
            prototypes=prototypes
        )

    def _box_predictor(self, depth: int) -> nn.Layer:
        return self.bbox_head

    def _answer(self, queries: Tensor, boxes: Tensor, depth: int) -> Predictions:
        normed = self.dec_norm(queries)
        logits, codes = self.score_head(normed), self.mask_query_head(normed)
        return Predictions(boxes, logits.astype("float32"), codes.astype("float32"))

    def _refine_noisy(
        self, queries: Tensor, box_logits: Tensor, maps: Sequence[Tensor], mask: Tensor
    ) -> list[Predictions]:
        """The queries answer before the first layer too."""
        return [
            self._answer(queries, F.sigmoid(box_logits), 0),
            *self._refine(queries, box_logits, maps, mask),
        ]


def _boxes_around_masks(codes: Tensor, prototypes: Tensor) -> Tensor:
    """[B, Q, 4] (cx, cy, w, h) from 0 to 1, which is all 0 for an empty mask."""
    logits = paddle.matmul(codes, prototypes.flatten(2))
    logits = logits.reshape([0, 0, prototypes.shape[2], prototypes.shape[3]])
    size, lows, highs = map_size(prototypes), [], []
    for axis in range(2):  # x, then y
        is_covered = (logits.max(axis=2 + axis) > 0).astype("float32")
        ends = paddle.ones_like(is_covered).cumsum(axis=2) / size[axis]  # of each column or row
        highs.append((ends * is_covered).max(axis=2))
        lows.append((ends - 1 / size[axis] + (1 - is_covered)).min(axis=2) * is_covered.max(axis=2))
    return centre_size(paddle.stack([*lows, *highs], axis=2))
