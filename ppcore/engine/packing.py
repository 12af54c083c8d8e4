"""Treating many small tensors as one. On an accelerator, an operator costs more to launch than to run."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor, nn

_SMALL = 2**16  # elements; a larger tensor would cost a CPU more to copy than to launch


def packs_of(tensors: Sequence[Tensor]) -> list[list[int]]:
    """The places of those that are worth joining: the small ones of each type, and each large one alone."""
    packs: dict[object, list[int]] = {}
    for place, tensor in enumerate(tensors):
        packs.setdefault(tensor.dtype if tensor.size <= _SMALL else place, []).append(place)
    return list(packs.values())


def joined(tensors: Sequence[Tensor]) -> Tensor:
    """All their elements in one row. For a single tensor, that is its own memory."""
    rows = [tensor if tensor.ndim == 1 else tensor.reshape([-1]) for tensor in tensors]
    return rows[0] if len(rows) == 1 else paddle.concat(rows)


def parted(row: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    """The reverse of `joined`, but that each part stays flat."""
    return [row] if len(like) == 1 else row.split([int(tensor.size) for tensor in like])


def write_back(row: Tensor, tensors: Sequence[Tensor]) -> None:
    """Give tensors their parts of a row. They take over that memory, so nothing is launched for each."""
    for part, tensor in zip(parted(row, tensors), tensors, strict=True):
        part._share_buffer_to(tensor)


class PackedClip(nn.ClipGradByGlobalNorm):
    """Paddle's clipping by the norm of all gradients together, in a few operators."""

    def _dygraph_clip(self, params_grads: Sequence[tuple[Any, Tensor]]) -> Sequence[tuple[Any, Tensor]]:
        gradients = [gradient for weight, gradient in params_grads if weight.need_clip]
        packs = [[gradients[place] for place in pack] for pack in packs_of(gradients)]
        rows = [joined(pack) for pack in packs]
        for (_, row), pack in zip(super()._dygraph_clip([(row, row) for row in rows]), packs, strict=True):
            write_back(row, pack)
        return params_grads
