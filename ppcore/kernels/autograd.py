"""Joining a kernel to Paddle's automatic differentiation."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import paddle
from paddle import Tensor
from paddle.autograd import PyLayer

Backward: TypeAlias = Callable[[Tensor, list[bool]], Sequence[Tensor | None]]
"""From the output's gradient, and which inputs want one, to a gradient for each input."""


def needs_gradient(*tensors: Tensor | None) -> bool:
    return paddle.is_grad_enabled() and any(
        tensor is not None and not tensor.stop_gradient for tensor in tensors
    )


def with_gradient(
    output: Tensor, inputs: Sequence[Tensor | None], backward: Backward, kept: Tensor | None = None
) -> Tensor:
    """Record that a kernel made `output` from `inputs`.

    `backward` must not refer to `output`, which would never be freed. It may read a detached one, `kept`.
    """
    if not needs_gradient(*inputs):
        return output
    present = [tensor for tensor in inputs if tensor is not None]
    return _Recorded.apply(_Record(output, inputs, backward, kept), *present)


class _Record:
    def __init__(
        self, output: Tensor, inputs: Sequence[Tensor | None], backward: Backward, kept: Tensor | None
    ) -> None:
        self.output, self.inputs, self.backward = output, inputs, backward
        self.wanted = [tensor is not None and not tensor.stop_gradient for tensor in inputs]
        self.read = [*inputs, kept]
        self.versions = _versions(self.read)


def _versions(tensors: Sequence[Tensor | None]) -> list[int]:
    return [tensor.inplace_version for tensor in tensors if tensor is not None]


class _Recorded(PyLayer):
    @staticmethod
    def forward(context: Any, record: _Record, *inputs: Tensor) -> Tensor:
        context.record = record
        return vars(record).pop("output")

    @staticmethod
    def backward(context: Any, *slopes: Tensor) -> Any:
        record = context.record
        if _versions(record.read) != record.versions:
            raise RuntimeError(
                "A tensor that the backward pass needs was changed in place after it was used."
            )
        gradients = record.backward(slopes[0].contiguous(), record.wanted)
        results = zip(record.inputs, gradients, record.wanted, strict=True)
        return tuple(
            gradient if wanted else None for tensor, gradient, wanted in results if tensor is not None
        )
