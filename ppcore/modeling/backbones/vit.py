"""The vision transformer, in DINOv2's layout and in CLIP's, which OWL-ViT has too."""

from collections.abc import Collection
from typing import Literal, TypeAlias

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from paddle.nn.initializer import Constant, Uniform

from ppcore.config import register
from ppcore.kernels.transformer import attention, quick_gelu
from ppcore.modeling.transformers.layers import to_tokens
from ppcore.structures import ShapeSpec

Family: TypeAlias = Literal["dinov2", "clip"]

_EPSILON = {"dinov2": 1e-6, "clip": 1e-5}


class LayerScale(nn.Layer):
    """A learnt factor for each channel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = self.create_parameter([width], default_initializer=Constant(1.0))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight


class PreNormLayer(nn.Layer):
    """Self-attention and a feed-forward network, each reading a normalised copy of what it is added to."""

    def __init__(self, family: Family, width: int, num_heads: int) -> None:
        super().__init__()
        self.num_heads, self.family = num_heads, family
        scale = LayerScale if family == "dinov2" else nn.Identity
        self.attention_norm = nn.LayerNorm(width, _EPSILON[family])
        self.query, self.key, self.value, self.attention_output = (_linear(width, width) for _ in range(4))
        self.attention_scale = scale(width)
        self.mlp_norm = nn.LayerNorm(width, _EPSILON[family])
        self.expand, self.contract = _linear(width, 4 * width), _linear(4 * width, width)
        self.mlp_scale = scale(width)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """`x` is [B, L, D]. `mask`, of 0 and `BLOCKED`, is added to the attention logits."""
        read = self.attention_norm(x)
        mixed = attention(self.query(read), self.key(read), self.value(read), self.num_heads, mask)
        x = x + self.attention_scale(self.attention_output(mixed))
        # Looked up at each call, since the kernels replace F.gelu only while they are on.
        act = F.gelu if self.family == "dinov2" else quick_gelu
        return x + self.mlp_scale(self.contract(act(self.expand(self.mlp_norm(x)))))

    def own_flops(self, x: Tensor, *rest: object) -> int:
        """Attention's two products, for summaries."""
        images, tokens, width = x.shape
        return 4 * images * tokens**2 * width


@register
class ViT(nn.Layer):
    """A vision transformer. The defaults are DINOv2-S, as in `hf://facebook/dinov2-small`.

    Args:
        family: `dinov2` has layer scale. `clip` has a norm before the first layer, and another GELU.
        width: The length of a token's vector.
        num_layers: Layers of attention.
        num_heads: Attention heads in each.
        patch_size: The side of a token's patch, which is the stride of the one feature map.
        grid: The patches along each side that have position embeddings. A PyTorch checkpoint's are
            resampled to it on loading, and they are resampled again for an image of another size.
    """

    def __init__(
        self,
        family: Family = "dinov2",
        width: int = 384,
        num_layers: int = 12,
        num_heads: int = 6,
        patch_size: int = 14,
        grid: int = 16,
    ) -> None:
        super().__init__()
        if min(width, num_layers, num_heads, patch_size, grid) < 1 or width % num_heads:
            raise ValueError("every size must be at least 1, and num_heads must divide width.")
        self.width, self.grid, is_clip = width, grid, family == "clip"
        self.patch_embedding = nn.Conv2D(
            3, width, patch_size, patch_size, bias_attr=False if is_clip else None
        )
        self.class_token = self.create_parameter([1, 1, width], default_initializer=_small())
        self.grid_positions = self.create_parameter([1, 1 + grid**2, width], default_initializer=_small())
        self.input_norm = nn.LayerNorm(width, _EPSILON[family]) if is_clip else nn.Identity()
        self.layers = nn.LayerList(PreNormLayer(family, width, num_heads) for _ in range(num_layers))
        self.norm = nn.LayerNorm(width, _EPSILON[family])
        self.out_shape = [ShapeSpec(width, patch_size)]

    def forward(self, image: Tensor) -> list[Tensor]:
        """The patches' tokens, as one [B, D, H / patch, W / patch] map."""
        return [self.tapped(image, [len(self.layers)])]

    def tapped(self, image: Tensor, taps: Collection[int]) -> Tensor:
        """The maps that these layers, counted from 1, would give if each were the last, as one deeper map."""
        (x, rows, columns), outputs = self._embed(image), []
        for index in range(max(taps)):
            x = self.layers[index](x)
            if index + 1 in taps:
                outputs.append(
                    self.norm(x)[:, 1:].transpose([0, 2, 1]).reshape([0, self.width, rows, columns])
                )
        return paddle.concat(outputs, axis=1)

    def encode(self, image: Tensor) -> tuple[Tensor, int, int]:
        """The class token and then the patches', [B, 1 + rows * columns, D], with the rows and columns."""
        x, rows, columns = self._embed(image)
        for layer in self.layers:
            x = layer(x)
        return self.norm(x), rows, columns

    def _embed(self, image: Tensor) -> tuple[Tensor, int, int]:
        patches = self.patch_embedding(image)
        rows, columns = patches.shape[2], patches.shape[3]
        x = to_tokens(patches) + self._patch_positions(rows, columns)
        first = paddle.zeros_like(x[:, :1]) + (self.class_token + self.grid_positions[:, :1])
        return self.input_norm(paddle.concat([first, x], axis=1)), rows, columns

    def _patch_positions(self, rows: int, columns: int) -> Tensor:
        positions = self.grid_positions[:, 1:]
        # While a graph with free axes is traced, the sizes are tensors.
        if isinstance(rows, int) and isinstance(columns, int) and rows == columns == self.grid:
            return positions
        square = positions.transpose([0, 2, 1]).reshape([1, self.width, self.grid, self.grid])
        return to_tokens(F.interpolate(square, [rows, columns], mode="bicubic"))


def _small() -> Uniform:
    """The usual deviation of 0.02. Paddle takes many seconds to draw a large model from a normal one."""
    return Uniform(-0.035, 0.035)


def _linear(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, _small())
