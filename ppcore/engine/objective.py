"""All that the trainer knows of a model: something that turns a batch into named losses."""

from contextlib import AbstractContextManager
from typing import Any

import paddle
from paddle import Tensor, nn

from ppcore.structures import Batch


class Supervised(nn.Layer):
    """A model learning from the labels in its batches."""

    def __init__(self, model: nn.Layer) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Named scalar terms, with the total to minimise under `loss`."""
        outputs = self.model(batch)
        with full_precision():
            return self.model.loss(as_float32(outputs), batch)


def full_precision() -> AbstractContextManager[Any]:
    """The scope for a loss. Under `amp` its matrix products would be in float16, which is 0 below 6e-8."""
    return paddle.amp.auto_cast(False)


def as_float32(value: Any) -> Any:
    """A network's outputs, in any nest of tuples, lists and dicts, with each floating tensor in float32."""
    if isinstance(value, Tensor):
        return value.astype("float32") if value.is_floating_point() else value
    if type(value) is dict:
        return {key: as_float32(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(map(as_float32, value))
    return value
