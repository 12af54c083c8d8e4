"""From an image's features and a few marked points to masks."""

import math
from typing import NamedTuple

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.kernels.transformer import attention
from ppcore.modeling.transformers.layers import LinearStack, linear

_MASKS = 4  # one for a clear prompt, and three readings of an unclear one
_MARKS = 5  # the members of `ppcore.processors.outlines.Mark`


class ImageFeatures(NamedTuple):
    """Maps at strides of 16, 8 and 4. Each cell's four parts follow one another in the next finer map."""

    coarse: Tensor  # [N, D], row by row
    middle: Tensor  # [4 * N, D / 4]
    fine: Tensor  # [16 * N, D / 8]


class _Attention(nn.Layer):
    def __init__(self, width: int, inner: int, num_heads: int) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.query, self.key, self.value = (linear(width, inner) for _ in range(3))
        self.output = linear(inner, width)

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        parts = self.query(query), self.key(key), self.value(value)
        return self.output(attention(*parts, self.num_heads))


class _Exchange(nn.Layer):
    """The prompt's tokens read each other and the image, and then the image reads them."""

    def __init__(self, width: int, num_heads: int, mlp_width: int, is_first: bool) -> None:
        super().__init__()
        self.is_first = is_first
        self.among_tokens = _Attention(width, width, num_heads)
        self.from_image, self.to_image = (_Attention(width, width // 2, num_heads) for _ in range(2))
        self.mlp = LinearStack([width, mlp_width, width])
        self.norms = nn.LayerList(nn.LayerNorm(width) for _ in range(4))

    def forward(self, tokens: Tensor, cells: Tensor, prompt: Tensor, grid: Tensor) -> tuple[Tensor, Tensor]:
        if self.is_first:
            tokens = self.among_tokens(tokens, tokens, tokens)
        else:
            tokens = tokens + self.among_tokens(tokens + prompt, tokens + prompt, tokens)
        tokens, placed = self.norms[0](tokens), cells + grid
        tokens = self.norms[1](tokens + self.from_image(tokens + prompt, placed, cells))
        tokens = self.norms[2](tokens + self.mlp(tokens))
        return tokens, self.norms[3](cells + self.to_image(placed, tokens + prompt, tokens))


@register
class SamDecoder(nn.Layer):
    """SAM 2's prompt encoder and mask decoder.

    Args:
        width: The length of a token's vector.
        num_heads: Attention heads in each layer.
        mlp_width: The hidden width of its feed-forward networks.
    """

    def __init__(self, width: int = 256, num_heads: int = 8, mlp_width: int = 2048) -> None:
        super().__init__()
        self.width = width
        self.point_waves, self.grid_waves = (self.create_parameter([2, width // 2]) for _ in range(2))
        self.marks = self.create_parameter([_MARKS, width])
        self.answers = self.create_parameter([2 + _MASKS, width])  # for presence, quality and each mask
        self.layers = nn.LayerList(_Exchange(width, num_heads, mlp_width, first) for first in (True, False))
        self.last_look, self.last_norm = _Attention(width, width // 2, num_heads), nn.LayerNorm(width)
        # Each is a transposed convolution of size and stride 2: a cell gives its four parts.
        self.to_middle, self.to_fine = linear(width, width), linear(width // 4, width // 2)
        self.middle_norm = nn.LayerNorm(width // 4, 1e-6)
        self.mask_heads = nn.LayerList(LinearStack([width, width, width, width // 8]) for _ in range(_MASKS))
        self.quality_head = LinearStack([width, width, width, _MASKS])

    def positions(self, side: int) -> Tensor:
        """[1, side * side, D]: the centres of the coarse map's cells, encoded as points are."""
        centres = (np.mgrid[:side, :side][::-1].reshape(2, -1).T + 0.5) / side
        return _waves(paddle.to_tensor(centres, "float32"), self.grid_waves).unsqueeze(0)

    def forward(
        self, image: ImageFeatures, grid: Tensor, points: Tensor, marks: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The logits of four masks, [4, 16 * N] in the fine map's order, and the IoU that each expects.

        Args:
            grid: From `positions`.
            points: [P, 2], as shares of the image's width and height.
            marks: [P], what each point stands for. The place of a 0 is not read.
        """
        places = _waves(points, self.point_waves) * (marks > 0).astype("float32").unsqueeze(1)
        prompt = paddle.concat([self.answers, places + paddle.gather(self.marks, marks)]).unsqueeze(0)
        tokens, cells = prompt, image.coarse.unsqueeze(0)
        for layer in self.layers:
            tokens, cells = layer(tokens, cells, prompt, grid)
        tokens = self.last_norm(tokens + self.last_look(tokens + prompt, cells + grid, cells))
        _, quality, *masks = paddle.unstack(tokens, axis=1)[: 2 + _MASKS]
        middle = F.gelu(self.middle_norm(self.to_middle(cells).reshape(image.middle.shape) + image.middle))
        fine = F.gelu(self.to_fine(middle).reshape(image.fine.shape) + image.fine)
        filters = paddle.concat([head(token) for head, token in zip(self.mask_heads, masks, strict=True)])
        return paddle.matmul(filters, fine, transpose_y=True), F.sigmoid(self.quality_head(quality))[0]


def _waves(points: Tensor, frequencies: Tensor) -> Tensor:
    angles = paddle.matmul(2 * points - 1, frequencies) * math.tau
    return paddle.concat([angles.sin(), angles.cos()], axis=1)
