"""Attention and the transformer layers made from it."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from paddle.nn.initializer import Assign, Constant, Initializer, Uniform, XavierUniform

from ppcore.config import register
from ppcore.modeling import layers
from ppcore.modeling.geometry import cell_coordinates, map_size
from ppcore.modeling.layers import Activation, own_decay

BLOCKED = -1e9
"""Added to an attention logit to hide that key from that query."""


def fan_in_uniform(inputs: int) -> Uniform:
    """PyTorch's default for weights and biases, which the transformer recipes assume."""
    return Uniform(-(inputs**-0.5), inputs**-0.5)


def linear(
    inputs: int, outputs: int, weight: Initializer | None = None, bias: Initializer | None = None
) -> nn.Linear:
    """A linear layer that starts from `fan_in_uniform` unless told otherwise."""
    return nn.Linear(inputs, outputs, weight or fan_in_uniform(inputs), bias or fan_in_uniform(inputs))


def layer_norm(width: int, decay: float | None) -> nn.LayerNorm:
    """A layer norm with its own weight decay; None leaves that to the optimizer."""
    return nn.LayerNorm(width, weight_attr=own_decay(decay), bias_attr=own_decay(decay))


def to_tokens(feature: Tensor) -> Tensor:
    """[B, C, H, W] as [B, H * W, C]."""
    return feature.flatten(2).transpose([0, 2, 1])


class LinearStack(nn.Layer):
    """Linear layers through these widths, with ReLU between them."""

    def __init__(
        self, widths: Sequence[int], weight: Initializer | None = None, start_at_zero: bool = False
    ) -> None:
        super().__init__()
        self.layers = nn.LayerList([linear(inputs, outputs, weight) for inputs, outputs in pairwise(widths)])
        if start_at_zero:
            self.layers[len(self.layers) - 1] = linear(widths[-2], widths[-1], Constant(0.0), Constant(0.0))

    def forward(self, x: Tensor) -> Tensor:
        for index in range(len(self.layers)):
            x = self.layers[index](F.relu(x) if index else x)
        return x


class Stack(nn.Layer):
    """Holds an encoder's or a decoder's layers under the names that checkpoints give them."""

    def __init__(self, layers: Sequence[nn.Layer]) -> None:
        super().__init__()
        self.layers = nn.LayerList(layers)


class MapEncoder(Stack):
    """Encoder layers over the cells of an NCHW map, whose positions are sines of its rows and columns."""

    def __init__(self, layers: Sequence[nn.Layer], temperature: float = 10000.0) -> None:
        super().__init__(layers)
        width = layers[0].d_model if layers else 4
        if width % 4:
            raise ValueError(f"attention needs a multiple of 4 channels, and this level has {width}.")
        self.rates = [temperature ** (-4 * step / width) for step in range(width // 4)]

    def forward(self, feature: Tensor) -> Tensor:
        rates = paddle.to_tensor(self.rates, "float32")
        across, down = [cells * rates for cells in cell_coordinates(feature).split(2, axis=1)]
        position = paddle.concat([down.sin(), down.cos(), across.sin(), across.cos()], axis=1).unsqueeze(0)
        tokens = to_tokens(feature)
        for layer in self.layers:
            tokens = layer(tokens, position)
        return tokens.transpose([0, 2, 1]).reshape([0, 0, feature.shape[2], feature.shape[3]])


class MultiHeadAttention(nn.Layer):
    """Scaled dot-product attention whose query, key and value projections share one matrix."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"nhead ({heads}) must divide the hidden width ({width}).")
        self.head_shape = [0, 0, heads, width // heads]
        self.in_proj_weight = self.create_parameter([width, 3 * width], default_initializer=XavierUniform())
        self.in_proj_bias = self.create_parameter([3 * width], is_bias=True)
        self.out_proj = nn.Linear(width, width, XavierUniform())
        self.dropout = nn.Dropout(dropout)

    def forward(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
        """`mask`, of 0 and `BLOCKED`, broadcasts to [B, heads, queries, keys]."""
        weights, biases = self.in_proj_weight.split(3, axis=1), self.in_proj_bias.split(3)
        query = self._heads(F.linear(query, weights[0], biases[0]) * self.head_shape[3] ** -0.5)
        key = self._heads(F.linear(key, weights[1], biases[1]))
        value = self._heads(F.linear(value, weights[2], biases[2]))
        logits = paddle.matmul(query, key, transpose_y=True)
        attention = self.dropout(F.softmax(logits if mask is None else logits + mask))
        return self.out_proj(paddle.matmul(attention, value).transpose([0, 2, 1, 3]).flatten(2))

    def own_flops(self, query: Tensor, key: Tensor, *rest: object) -> int:
        """The work outside `out_proj`, for summaries: three projections and attention's two products."""
        (images, queries, width), keys = query.shape, key.shape[1]
        return 2 * images * width * ((queries + 2 * keys) * width + 2 * queries * keys)

    def _heads(self, tokens: Tensor) -> Tensor:
        return tokens.reshape(self.head_shape).transpose([0, 2, 1, 3])


class DeformableAttention(nn.Layer):
    """Each head of each query reads a few learnt points around the query's box, on every level.

    `points` has their number on each level. If `discrete`, each reads one cell, and does not learn to move.
    """

    def __init__(self, width: int, heads: int, points: Sequence[int], discrete: bool = False) -> None:
        super().__init__()
        self.width, self.heads, self.points, self.discrete = width, heads, list(points), discrete
        self.step_sizes = [1 / count for count in points for _ in range(count)]
        # At first each head looks in its own direction, and each point one step farther.
        angles = np.arange(heads) * 2 * math.pi / heads
        directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        directions /= np.abs(directions).max(axis=1, keepdims=True)
        steps = np.concatenate([np.arange(1, count + 1) for count in points])
        start = (directions[:, None] * steps[:, None]).ravel().astype(np.float32)
        self.sampling_offsets = nn.Linear(width, start.size, Constant(0.0), Assign(start))
        self.attention_weights = nn.Linear(width, heads * sum(points), Constant(0.0))
        self.value_proj = nn.Linear(width, width, XavierUniform())
        self.output_proj = nn.Linear(width, width, XavierUniform())
        self.sampling_offsets.weight.trainable = self.sampling_offsets.bias.trainable = not discrete

    def forward(self, query: Tensor, boxes: Tensor, features: Sequence[Tensor]) -> Tensor:
        """`boxes` [B, Q, 4] are (cx, cy, w, h) from 0 to 1, and `features` are [B, C, H, W] maps."""
        samples = len(self.step_sizes)
        centres, sizes = [part.tile([1, 1, self.heads * samples]) for part in boxes.split(2, axis=2)]
        steps = paddle.to_tensor([size for size in self.step_sizes for _ in "xy"] * self.heads, "float32")
        places = 2 * centres - 1 + self.sampling_offsets(query) * sizes * steps  # from -1 to 1
        places = places.reshape([0, 0, self.heads, samples, 2]).transpose([0, 2, 1, 3, 4]).flatten(0, 1)
        weights = F.softmax(self.attention_weights(query).reshape([0, 0, self.heads, samples]))

        read = []
        for level, level_places in enumerate(places.split(self.points, axis=2)):
            feature = features[level]
            values = self.value_proj(to_tokens(feature)).transpose([0, 2, 1]).astype("float32")
            values = values.reshape([-1, self.width // self.heads, feature.shape[2], feature.shape[3]])
            read.append(self._read(values, level_places.astype("float32")))
        weights = weights.transpose([0, 2, 1, 3]).flatten(0, 1).unsqueeze(1)
        mixed = (paddle.concat(read, axis=3) * weights).sum(axis=3)  # [B * heads, C / heads, Q]
        return self.output_proj(mixed.reshape([-1, self.width, query.shape[1]]).transpose([0, 2, 1]))

    def _read(self, values: Tensor, places: Tensor) -> Tensor:
        if not self.discrete:
            return F.grid_sample(values, places, align_corners=False)
        # The published weights were trained on the cell half a step down and to the right.
        shifted = places.detach() + 1 / map_size(values)
        return F.grid_sample(values, shifted, "nearest", padding_mode="border", align_corners=False)


class _AttentionLayer(nn.Layer):
    """Self-attention first and a feed-forward network last, each added to its input and normalised."""

    def __init__(
        self, width: int, heads: int, hidden: int, dropout: float, act: Activation, weight: Initializer | None
    ) -> None:
        super().__init__()
        self.self_attn = MultiHeadAttention(width, heads, dropout)
        self.linear1 = linear(width, hidden, weight)
        self.linear2 = linear(hidden, width, weight)
        self.act = layers.activation(act)
        self.dropout = nn.Dropout(dropout)

    def _attend_to_self(self, x: Tensor, position: Tensor, mask: Tensor | None) -> Tensor:
        placed = x + position
        return x + self.dropout(self.self_attn(placed, placed, x, mask))

    def _feed_forward(self, x: Tensor) -> Tensor:
        return x + self.dropout(self.linear2(self.dropout(self.act(self.linear1(x)))))


@register
class TransformerLayer(_AttentionLayer):
    """A transformer encoder layer.

    Args:
        d_model: Width of a token.
        nhead: Attention heads.
        dim_feedforward: Hidden width of the feed-forward network.
        dropout: Dropout rate throughout.
        activation: Activation in the feed-forward network.
    """

    def __init__(
        self,
        d_model: int = 256,
        nhead: int = 8,
        dim_feedforward: int = 1024,
        dropout: float = 0.0,
        activation: Activation = "relu",
    ) -> None:
        super().__init__(d_model, nhead, dim_feedforward, dropout, activation, weight=None)
        self.d_model = d_model
        self.norm1, self.norm2 = nn.LayerNorm(d_model), nn.LayerNorm(d_model)

    def forward(self, x: Tensor, position: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.norm2(self._feed_forward(self.norm1(self._attend_to_self(x, position, mask))))


class DecoderLayer(_AttentionLayer):
    """A transformer decoder layer. `cross_attn` is called with the placed queries, then `*memory`."""

    def __init__(
        self,
        cross_attn: nn.Layer,
        width: int,
        heads: int,
        hidden: int,
        dropout: float,
        act: Activation,
        norm_decay: float | None = None,
    ) -> None:
        super().__init__(width, heads, hidden, dropout, act, XavierUniform())
        self.cross_attn = cross_attn
        self.norm1, self.norm2, self.norm3 = (layer_norm(width, norm_decay) for _ in range(3))

    def forward(self, x: Tensor, position: Tensor, mask: Tensor | None, *memory: object) -> Tensor:
        x = self.norm1(self._attend_to_self(x, position, mask))
        x = self.norm2(x + self.dropout(self.cross_attn(x + position, *memory)))
        return self.norm3(self._feed_forward(x))
