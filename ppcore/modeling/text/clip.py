"""CLIP's text tower, which turns a phrase into a vector that images can be held against."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import paddle
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.backbones.vit import PreNormLayer
from ppcore.modeling.transformers.layers import BLOCKED
from ppcore.structures import Array
from ppcore.weights.files import Weights
from ppcore.weights.load import load_strictly

_WORDS, _POSITIONS = (f"embeddings.{kind}_embedding.weight" for kind in ("token", "position"))


@register
@dataclass(frozen=True)
class ClipTextTower:
    """Encodes prompts once, as a checkpoint is loaded. It is no layer of the model, so no export holds it.

    Args:
        width: The length of a token's vector, and of a prompt's.
        num_layers: Layers of attention.
        num_heads: Attention heads in each.
    """

    width: int = 512
    num_layers: int = 12
    num_heads: int = 8

    @paddle.no_grad()
    def encode(self, token_ids: Sequence[Sequence[int]], weights: Weights) -> Array:
        """[P, D] vectors of length 1. `weights` are the text model's, under the names in `transformers`."""
        tensors = dict(weights.tensors)
        words, positions = tensors.pop(_WORDS), tensors.pop(_POSITIONS)
        network = _Network(self)
        load_strictly(network, replace(weights, tensors=tensors, from_pytorch=True))
        length = max(map(len, token_ids))
        padded = np.array([[*ids, *[0] * (length - len(ids))] for ids in token_ids])
        read = network(paddle.to_tensor(words[padded] + positions[:length], "float32")).numpy()
        ends = read[np.arange(len(padded)), [len(ids) - 1 for ids in token_ids]]
        return ends / np.linalg.norm(ends, axis=1, keepdims=True)


class _Network(nn.Layer):
    def __init__(self, tower: ClipTextTower) -> None:
        super().__init__()
        layers = (PreNormLayer("clip", tower.width, tower.num_heads) for _ in range(tower.num_layers))
        self.layers = nn.LayerList(layers)
        self.final_layer_norm = nn.LayerNorm(tower.width)
        self.text_projection = nn.Linear(tower.width, tower.width, bias_attr=False)

    def forward(self, x: Tensor) -> Tensor:
        """A token sees none that follow it, so padding changes nothing."""
        mask = paddle.triu(paddle.full([x.shape[1]] * 2, BLOCKED), diagonal=1)
        for layer in self.layers:
            x = layer(x, mask)
        return self.text_projection(self.final_layer_norm(x))
