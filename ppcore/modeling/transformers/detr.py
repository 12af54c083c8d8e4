"""The original DETR's encoder and decoder."""

import math
from collections.abc import Sequence
from typing import Literal

import paddle
from paddle import Tensor, nn
from paddle.nn.initializer import Normal, XavierUniform

from ppcore.config import register
from ppcore.modeling.feature_maps import coarsest
from ppcore.modeling.geometry import cell_coordinates, map_size
from ppcore.modeling.layers import Activation
from ppcore.modeling.transformers.layers import (
    BLOCKED,
    DecoderLayer,
    MultiHeadAttention,
    Stack,
    TransformerLayer,
    fan_in_uniform,
    to_tokens,
)
from ppcore.structures import Batch, ShapeSpec


@register
class DETRTransformer(nn.Layer):
    """Encodes the coarsest map, and decodes a fixed set of learnt queries against it.

    It reads `im_shape`, so that the padding in a batch of mixed sizes is hidden from attention.

    Args:
        num_queries: The most objects that an image can have.
        position_embed_type: How positions are encoded.
        hidden_dim: Width of a token.
        nhead: Attention heads.
        num_encoder_layers: Layers in the encoder.
        num_decoder_layers: Layers in the decoder.
        dim_feedforward: Hidden width of the feed-forward networks.
        dropout: Dropout rate throughout.
        activation: Activation in the feed-forward networks.
    """

    __shared__ = ("hidden_dim",)

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_queries: int = 100,
        position_embed_type: Literal["sine"] = "sine",
        hidden_dim: int = 256,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
    ) -> None:
        super().__init__()
        if hidden_dim % 4:
            raise ValueError("hidden_dim must be a multiple of 4.")
        self.hidden_dim = hidden_dim
        (self.level,) = coarsest(input_shape, 1, "DETRTransformer")
        self.out_shape = [ShapeSpec(hidden_dim, input_shape[self.level].stride)]
        sizes = (hidden_dim, nhead, dim_feedforward, dropout, activation)
        encoder = [TransformerLayer(*sizes) for _ in range(num_encoder_layers)]
        for layer in encoder:
            XavierUniform()(layer.linear1.weight)
            XavierUniform()(layer.linear2.weight)
        decoder = [
            DecoderLayer(MultiHeadAttention(hidden_dim, nhead, dropout), *sizes)
            for _ in range(num_decoder_layers)
        ]
        self.encoder = Stack(encoder)
        self.decoder = Stack(decoder)
        self.decoder.norm = nn.LayerNorm(hidden_dim)
        channels = input_shape[self.level].channels
        start = fan_in_uniform(channels)
        self.input_proj = nn.Conv2D(channels, hidden_dim, 1, weight_attr=start, bias_attr=start)
        self.query_pos_embed = nn.Embedding(num_queries, hidden_dim, weight_attr=Normal())

    def frame(self, batch: Batch) -> Tensor:
        """[B, 2] the width and height in pixels that boxes are fractions of: the unpadded image's."""
        height, width = batch["im_shape"].split(2, axis=1)
        return paddle.concat([width, height], axis=1)

    def forward(self, features: Sequence[Tensor], batch: Batch) -> Tensor:
        """The queries [S, B, Q, C] after each decoder layer in training, and after the last otherwise."""
        feature = self.input_proj(features[self.level])
        cells = cell_coordinates(feature).unsqueeze(0)
        # The columns and rows that nearest-neighbour sampling would find inside each image: [B, 1, 2].
        used = paddle.ceil(self.frame(batch) * map_size(feature) / map_size(batch["image"])).unsqueeze(1)
        outside = (cells >= used).astype("float32").max(axis=2)
        mask = (outside * BLOCKED).unsqueeze([1, 2])
        position = self._sine_positions((cells + 1) / (used + 1e-6))

        memory = to_tokens(feature)
        for layer in self.encoder.layers:
            memory = layer(memory, position, mask)
        keys = memory + position
        query_position = self.query_pos_embed.weight.unsqueeze(0).tile([memory.shape[0], 1, 1])
        queries, stages = paddle.zeros_like(query_position), []
        for layer in self.decoder.layers:
            queries = layer(queries, query_position, None, keys, memory, mask)
            stages.append(queries)
        return self.decoder.norm(paddle.stack(stages if self.training else stages[-1:]))

    def _sine_positions(self, fractions: Tensor) -> Tensor:
        """[B, L, 2] (x, y) from 0 to 1 as [B, L, C]: y's sines and cosines interleaved, then x's."""
        count = self.hidden_dim // 4
        rates = paddle.to_tensor([2 * math.pi / 10000 ** (step / count) for step in range(count)], "float32")
        x, y = fractions.split(2, axis=2)
        angles = paddle.concat([y * rates, x * rates], axis=2)
        return paddle.stack([angles.sin(), angles.cos()], axis=3).flatten(2)
