"""Hiera: a transformer with a convolutional network's four strides, which mostly attends within windows.

A map is kept as [cells, channels], row by row. Windows and pooling are then choices of rows, which Paddle
copies far faster than it transposes.
"""

from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.kernels.transformer import attention
from ppcore.modeling.transformers.layers import linear, to_tokens
from ppcore.structures import Array, ShapeSpec

_EPSILON = 1e-6
_FIRST_STRIDE = 4


@lru_cache(maxsize=32)
def window_cells(side: int, window: int) -> Array:
    """[windows, window * window]: the cells of a square map in each. Past its edge they are `side * side`."""
    count = -(-side // window)
    cells = np.pad(
        np.arange(side**2).reshape(side, side), (0, count * window - side), constant_values=side**2
    )
    return cells.reshape(count, window, count, window).swapaxes(1, 2).reshape(count**2, window**2)


@lru_cache(maxsize=32)
def _places_in_windows(side: int, window: int) -> Array:
    """Where each cell is among `window_cells`."""
    return np.argsort(window_cells(side, window), axis=None)[: side**2]


def take_rows(x: Tensor, rows: Array) -> Tensor:
    """[*rows.shape, C], from [N, C]."""
    return paddle.gather(x, paddle.to_tensor(rows.ravel())).reshape([*rows.shape, x.shape[1]])


def _halved(x: Tensor, side: int) -> Tensor:
    """The greatest of each 2 by 2 cells."""
    return reduce(paddle.maximum, (take_rows(x, corner) for corner in window_cells(side, 2).T))


def _in_windows(x: Tensor, side: int, window: int, padding: Tensor) -> Tensor:
    padded = paddle.concat([x, padding.unsqueeze(0)]) if side % window else x
    return take_rows(padded, window_cells(side, window))


class HieraBlock(nn.Layer):
    """Attention in windows, or with a `window` of 0 over the whole map. One that widens halves the map."""

    def __init__(self, inputs: int, width: int, num_heads: int, window: int) -> None:
        super().__init__()
        self.num_heads, self.window = num_heads, window
        self.attention_norm = nn.LayerNorm(inputs, _EPSILON)
        self.shortcut = linear(inputs, width) if inputs != width else None
        self.query, self.key, self.value = (linear(inputs, width) for _ in range(3))
        self.attention_output = linear(width, width)
        self.mlp_norm = nn.LayerNorm(width, _EPSILON)
        self.expand, self.contract = linear(width, 4 * width), linear(4 * width, width)

    def forward(self, x: Tensor, side: int) -> tuple[Tensor, int]:
        read, window = self.attention_norm(x), self.window or side
        # The map is padded with zeros before it is projected, so the cells past its edge hold the bias.
        key, value = (_in_windows(each(read), side, window, each.bias) for each in (self.key, self.value))
        query = self.query(read)
        if self.shortcut:
            x, query = _halved(self.shortcut(read), side), _halved(query, side)
            side, window = side // 2, window // 2
        mixed = attention(_in_windows(query, side, window, self.query.bias), key, value, self.num_heads)
        x = x + self.attention_output(take_rows(mixed.flatten(0, 1), _places_in_windows(side, window)))
        return x + self.contract(F.gelu(self.expand(self.mlp_norm(x)))), side


@register
class Hiera(nn.Layer):
    """The image encoder of SAM 2, for square images. The defaults are its tiny size.

    Args:
        width: The channels of the first stage. Each of the other three doubles them.
        num_heads: The attention heads of the first stage, which double likewise.
        depths: The blocks in each stage.
        windows: The side of a window in each stage, in cells.
        global_blocks: The blocks that attend to the whole map, counted from 0 through all stages.
        grid: The side of the learnt position embedding, which is stretched over the image.
    """

    def __init__(
        self,
        width: int = 96,
        num_heads: int = 1,
        depths: Sequence[int] = (1, 2, 7, 2),
        windows: Sequence[int] = (8, 4, 14, 7),
        global_blocks: Sequence[int] = (5, 7, 9),
        grid: int = 7,
    ) -> None:
        super().__init__()
        if len(depths) != 4 or len(windows) != 4 or any(window % 2 for window in windows[:3]):
            raise ValueError(
                "depths and windows each take four numbers, and the first three windows are even."
            )
        self.patch_embedding = nn.Conv2D(3, width, 7, _FIRST_STRIDE, 3)
        self.image_positions = self.create_parameter([1, width, grid, grid])
        self.window_positions = self.create_parameter([1, width, windows[0], windows[0]])
        self.blocks = nn.LayerList()
        for stage, depth in enumerate(depths):
            for place in range(depth):
                source = max(stage - 1, 0) if place == 0 else stage
                window = 0 if len(self.blocks) in global_blocks else windows[source]
                self.blocks.append(HieraBlock(width << source, width << stage, num_heads << stage, window))
        self._stage_ends = np.cumsum(depths).tolist()
        self.out_shape = [ShapeSpec(width << stage, _FIRST_STRIDE << stage) for stage in range(4)]

    def forward(self, image: Tensor) -> list[Tensor]:
        """Each stage's [B, C, H, W] map."""
        positions = self.positions(image.shape[2])
        stages = zip(*(self.encode(one, positions) for one in image.split(image.shape[0])), strict=True)
        sides = (image.shape[2] // shape.stride for shape in self.out_shape)
        return [
            paddle.stack(maps).transpose([0, 2, 1]).reshape([0, 0, side, side])
            for maps, side in zip(stages, sides, strict=True)
        ]

    def positions(self, image_side: int) -> Tensor:
        """[cells, C]: what is added to the first map of any image of this size."""
        side = image_side // _FIRST_STRIDE
        repeats = side // self.window_positions.shape[2]
        stretched = F.interpolate(self.image_positions, [side, side], mode="bicubic")
        return to_tokens(stretched + self.window_positions.tile([1, 1, repeats, repeats]))[0].contiguous()

    def encode(self, image: Tensor, positions: Tensor) -> list[Tensor]:
        """Each stage's [cells, C] map of one [1, 3, S, S] image."""
        patches = self.patch_embedding(image)
        x, side, maps = to_tokens(patches)[0] + positions, patches.shape[2], []
        for count, block in enumerate(self.blocks, start=1):
            x, side = block(x, side)
            if count in self._stage_ends:
                maps.append(x)
        return maps
