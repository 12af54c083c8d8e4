"""RT-DETR's decoder: it picks its queries from the encoder's best tokens and refines their boxes."""

from collections.abc import Sequence
from typing import Literal

import paddle
import paddle.nn.functional as F
from paddle import ParamAttr, Tensor, nn
from paddle.nn.initializer import Normal, XavierUniform

from ppcore.config import register
from ppcore.modeling.feature_maps import at_strides, check_stated
from ppcore.modeling.geometry import cell_coordinates, gather_rows, map_size
from ppcore.modeling.layers import Activation, ConvNorm, flatten_levels, prior_bias
from ppcore.modeling.losses.detr import Predictions, QueryOutputs, SetTruth
from ppcore.modeling.transformers.denoising import DenoisingQueries, denoising_queries, inverse_sigmoid
from ppcore.modeling.transformers.layers import (
    DecoderLayer,
    DeformableAttention,
    LinearStack,
    Stack,
    layer_norm,
    linear,
)
from ppcore.structures import Batch, ShapeSpec
from ppcore.weights.class_rows import ClassRows


@register
class RTDETRTransformer(nn.Layer):
    """Query selection, a deformable decoder, and the class and box predictors of every layer.

    Args:
        num_classes: Classes to tell apart.
        hidden_dim: Width of a token.
        num_queries: The most objects that an image can have.
        position_embed_type: How positions are encoded.
        feat_strides: The levels to read; null takes all that the neck gives.
        num_levels: The number of those levels. It is checked against them.
        num_decoder_points: Points that each attention head reads on each level, or a list by level.
        nhead: Attention heads.
        num_decoder_layers: Layers in the decoder.
        dim_feedforward: Hidden width of the feed-forward networks.
        dropout: Dropout rate throughout.
        activation: Activation in the feed-forward networks.
        num_denoising: About how many jittered objects to restore for each image in training; 0 is none.
        label_noise_ratio: Twice the chance that such an object gets a random class.
        box_noise_scale: How far its sides move, in half box sizes.
        learnt_init_query: Start queries from learnt vectors, not from the chosen tokens.
        eval_idx: The decoder layer that answers outside training. An earlier one is faster.
        cross_attn_sampling_method: `discrete` reads whole cells, and does not interpolate between them.
    """

    __shared__ = ("hidden_dim",)
    is_contrastive = True  # its denoising has far copies too

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_classes: int,
        hidden_dim: int = 256,
        num_queries: int = 300,
        position_embed_type: Literal["sine"] = "sine",
        feat_strides: Sequence[int] | None = None,
        num_levels: int | None = None,
        num_decoder_points: int | Sequence[int] = 4,
        nhead: int = 8,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 1024,
        dropout: float = 0.0,
        activation: Activation = "relu",
        num_denoising: int = 100,
        label_noise_ratio: float = 0.5,
        box_noise_scale: float = 1.0,
        learnt_init_query: bool = True,
        eval_idx: int = -1,
        cross_attn_sampling_method: Literal["default", "discrete"] = "default",
    ) -> None:
        super().__init__()
        self.levels = sorted(
            at_strides(self._maps_among(input_shape), feat_strides, "feat_strides"),
            key=lambda i: input_shape[i].stride,
        )
        check_stated("num_levels", num_levels, len(self.levels))
        if not -num_decoder_layers <= eval_idx < num_decoder_layers:
            raise ValueError(f"eval_idx is {eval_idx}, but num_decoder_layers is {num_decoder_layers}.")
        points = (
            [num_decoder_points] * len(self.levels)
            if isinstance(num_decoder_points, int)
            else num_decoder_points
        )
        if len(points) != len(self.levels) or min(points) < 1:
            raise ValueError(f"num_decoder_points needs a number from 1, or {len(self.levels)} of them.")
        self.eval_depth = eval_idx % num_decoder_layers + 1
        self.num_queries, self.num_denoising = num_queries, num_denoising
        self.label_noise_ratio, self.box_noise_scale = label_noise_ratio, box_noise_scale
        width = hidden_dim

        def projection(level: int) -> ConvNorm:
            attr = ParamAttr(initializer=XavierUniform())
            return ConvNorm(input_shape[level].channels, width, conv_attr=attr, names=("conv", "norm"))

        def decoder_layer() -> DecoderLayer:
            attention = self._attention(width, nhead, points, cross_attn_sampling_method == "discrete")
            return DecoderLayer(attention, width, nhead, dim_feedforward, dropout, activation, norm_decay=0.0)

        self.input_proj = nn.LayerList([projection(level) for level in self.levels])
        self.decoder = Stack([decoder_layer() for _ in range(num_decoder_layers)])
        self.denoising_class_embed = nn.Embedding(num_classes, width, weight_attr=Normal())
        self.tgt_embed = (
            nn.Embedding(num_queries, width, weight_attr=XavierUniform()) if learnt_init_query else None
        )
        self.query_pos_head = LinearStack([4, 2 * width, width], XavierUniform())
        self.enc_output = nn.Sequential(linear(width, width, XavierUniform()), layer_norm(width, 0.0))
        self._add_predictors(input_shape, width, num_classes, num_decoder_layers)

    def _maps_among(self, input_shape: Sequence[ShapeSpec]) -> Sequence[ShapeSpec]:
        """Those of the neck's outputs that the queries attend to."""
        return input_shape

    def _add_predictors(
        self, input_shape: Sequence[ShapeSpec], width: int, classes: int, layers: int
    ) -> None:
        def score_head() -> nn.Linear:
            return linear(width, classes, bias=prior_bias())

        def box_head() -> LinearStack:
            return LinearStack([width, width, width, 4], start_at_zero=True)

        self.enc_score_head, self.enc_bbox_head = score_head(), box_head()
        self.dec_score_head = nn.LayerList([score_head() for _ in range(layers)])
        self.dec_bbox_head = nn.LayerList([box_head() for _ in range(layers)])

    def _attention(
        self, width: int, heads: int, points: Sequence[int], discrete: bool
    ) -> DeformableAttention:
        return DeformableAttention(width, heads, points, discrete)

    def frame(self, batch: Batch) -> Tensor:
        """[1, 2] the width and height in pixels that boxes are fractions of: the whole input's."""
        return map_size(batch["image"]).unsqueeze(0)

    def forward(self, features: Sequence[Tensor], batch: Batch) -> QueryOutputs:
        maps = self._projected(features)
        tokens, class_logits, box_logits = self._best_tokens(maps, self.enc_score_head, self.enc_bbox_head)
        proposals = Predictions(F.sigmoid(box_logits), class_logits) if self.training else None
        return self._decode(self._first_queries(tokens), box_logits.detach(), proposals, maps, batch)

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        scores = {name: ClassRows(-1, class_names) for name in self.state_dict() if "score_head." in name}
        return {**scores, "denoising_class_embed.weight": ClassRows(0, class_names)}

    def _projected(self, features: Sequence[Tensor]) -> list[Tensor]:
        return [self.input_proj[index](features[level]) for index, level in enumerate(self.levels)]

    def _best_tokens(
        self, maps: Sequence[Tensor], score_head: nn.Layer, box_head: nn.Layer
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The tokens [B, Q, C] that score best, their class logits, and their box logits [B, Q, 4]."""
        anchor_logits, usable = _anchors(maps)
        tokens = self.enc_output(flatten_levels(maps) * usable)
        class_logits = score_head(tokens).astype("float32")
        # A tiny input has fewer tokens than queries. An exported graph cannot know, and asks for all.
        count = min(self.num_queries, tokens.shape[1]) if paddle.in_dynamic_mode() else self.num_queries
        best = class_logits.detach().max(axis=2).topk(count)[1]
        tokens = gather_rows(tokens, best)
        anchor_logits = paddle.gather(anchor_logits, best.flatten()).reshape([-1, count, 4])
        return tokens, gather_rows(class_logits, best), box_head(tokens).astype("float32") + anchor_logits

    def _first_queries(self, tokens: Tensor) -> Tensor:
        if self.tgt_embed is None:
            return tokens.detach()
        count = tokens.shape[1] if paddle.in_dynamic_mode() else self.num_queries
        return self.tgt_embed.weight[:count].unsqueeze(0).tile([tokens.shape[0], 1, 1])

    def _decode(
        self,
        queries: Tensor,
        box_logits: Tensor,
        proposals: Predictions | None,
        maps: Sequence[Tensor],
        batch: Batch,
    ) -> QueryOutputs:
        """In training, the tokens' own `proposals` are the first stage."""
        first, count = [proposals] if self.training and proposals else [], queries.shape[1]
        if not (self.training and self.num_denoising > 0 and "gt_bbox" in batch):
            return QueryOutputs(
                Predictions.of([*first, *self._refine(queries, box_logits, maps, None)]), None
            )
        noisy = self._denoising_queries(batch, count)
        queries = paddle.concat([noisy.content, queries], axis=1)
        both = self._refine_noisy(
            queries, paddle.concat([noisy.box_logits, box_logits], axis=1), maps, noisy.mask
        )
        refined = [stage.each(lambda part: part[:, -count:]) for stage in both]
        denoised = Predictions.of(both).each(lambda part: part[:, :, :-count])
        return QueryOutputs(Predictions.of([*first, *refined]), denoised)

    def _denoising_queries(self, batch: Batch, ordinary: int) -> DenoisingQueries:
        truth = SetTruth.of(batch, self.frame(batch))
        groups = max(self.num_denoising // truth.boxes.shape[1], 1)
        noise = (self.label_noise_ratio, self.box_noise_scale, self.is_contrastive)
        return denoising_queries(
            truth.boxes, truth.labels, truth.real, self.denoising_class_embed, groups, ordinary, *noise
        )

    def _refine(
        self, queries: Tensor, box_logits: Tensor, maps: Sequence[Tensor], mask: Tensor | None
    ) -> list[Predictions]:
        """Every layer's predictions in training; otherwise those of layer `eval_idx` alone."""
        layers, stages = self.decoder.layers, []
        previous = F.sigmoid(box_logits)
        for depth in range(len(layers) if self.training else self.eval_depth):
            reference = previous.detach()
            queries = layers[depth](queries, self.query_pos_head(reference), mask, reference, maps)
            step = self._box_predictor(depth)(queries).astype("float32")
            if self.training or depth == self.eval_depth - 1:
                # Through `previous`, a layer's loss also reaches the step before it, but no farther.
                stages.append(self._answer(queries, F.sigmoid(step + inverse_sigmoid(previous)), depth))
            previous = F.sigmoid(step + inverse_sigmoid(reference))
        return stages

    def _refine_noisy(
        self, queries: Tensor, box_logits: Tensor, maps: Sequence[Tensor], mask: Tensor
    ) -> list[Predictions]:
        return self._refine(queries, box_logits, maps, mask)

    def _box_predictor(self, depth: int) -> nn.Layer:
        return self.dec_bbox_head[depth]

    def _answer(self, queries: Tensor, boxes: Tensor, depth: int) -> Predictions:
        return Predictions(boxes, self.dec_score_head[depth](queries).astype("float32"))


@register
class RTDETRTransformerv2(RTDETRTransformer):
    """RT-DETRv2's decoder: `RTDETRTransformer`, with one more constant a layer in its checkpoints."""

    def _attention(
        self, width: int, heads: int, points: Sequence[int], discrete: bool
    ) -> DeformableAttention:
        attention = super()._attention(width, heads, points, discrete)
        attention.register_buffer("num_points_scale", paddle.to_tensor(attention.step_sizes, "float32"))
        return attention


def _anchors(maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Each token's starting box as logits [L, 4], and [L, 1] whether it is clear of the image's edges."""
    boxes = []
    for level, feature in enumerate(maps):
        centres = (cell_coordinates(feature) + 0.5) / map_size(feature)
        boxes.append(paddle.concat([centres, paddle.full_like(centres, 0.05 * 2**level)], axis=1))
    anchors = paddle.concat(boxes)
    usable = (paddle.minimum(anchors, 1 - anchors).min(axis=1, keepdim=True) > 0.01).astype("float32")
    return inverse_sigmoid(anchors) + (1 - usable) * 1e4, usable
