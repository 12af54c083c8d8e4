"""Operators that Paddle lacks on a CPU, or is slow at. Where no gradient is wanted, kernels run them."""

import paddle
import paddle.nn.functional as F
from paddle import Tensor

from ppcore.kernels.autograd import needs_gradient
from ppcore.kernels.switch import runs_eagerly_on_kernels

_GELU_GAIN = 1.702


def attention(query: Tensor, key: Tensor, value: Tensor, heads: int, mask: Tensor | None = None) -> Tensor:
    """Scaled dot-product attention of [B, Q, D] queries to [B, L, D] keys. `mask` is added to the logits."""
    # The shapes come last: while a graph is traced they are tensors, which cannot be compared.
    if mask is None and _suit_kernels(query, key, value) and _are_alike(query, key, value):
        from ppcore.kernels.attention import attended

        return attended(query, key, value, heads)
    logits = paddle.matmul(
        _by_head(query * (query.shape[2] // heads) ** -0.5, heads), _by_head(key, heads), transpose_y=True
    )
    mixed = paddle.matmul(F.softmax(logits if mask is None else logits + mask), _by_head(value, heads))
    return paddle.concat(paddle.unstack(mixed, axis=1), axis=2)


def quick_gelu(x: Tensor) -> Tensor:
    """CLIP's activation."""
    if _suit_kernels(x):
        from ppcore.kernels.attention import sharpened_swish

        return sharpened_swish(x, _GELU_GAIN)
    return x * F.sigmoid(x * _GELU_GAIN)


def _are_alike(query: Tensor, key: Tensor, value: Tensor) -> bool:
    return key.shape == value.shape and key.shape[::2] == query.shape[::2]


def _by_head(x: Tensor, heads: int) -> Tensor:
    """[B, heads, L, D / heads]. A transposition would give a view, which Paddle is far slower to copy."""
    return paddle.stack(paddle.unstack(x.reshape([0, 0, heads, x.shape[2] // heads]), axis=2), axis=1)


def _suit_kernels(*tensors: Tensor) -> bool:
    return runs_eagerly_on_kernels(*tensors) and not needs_gradient(*tensors)
