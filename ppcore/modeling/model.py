"""What the trainer and the predictor ask of a model."""

from typing import Any, ClassVar

from paddle import Tensor, nn

from ppcore.structures import Batch


class Model(nn.Layer):
    """A network, its loss and its decoding: three steps that callers combine."""

    task: ClassVar[str]
    """The registered name of the task that this architecture solves."""

    def forward(self, batch: Batch) -> Any:
        """Raw outputs, of one type in train and in eval mode."""
        raise NotImplementedError

    def loss(self, outputs: Any, batch: Batch) -> dict[str, Tensor]:
        """Named scalar terms, with the total to minimise under `loss`."""
        raise NotImplementedError

    def decode(self, outputs: Any, batch: Batch) -> dict[str, Tensor]:
        """Dense, exportable predictions with the batch on the first axis, before any NMS."""
        raise NotImplementedError

    def drop_training_parts(self) -> None:
        """Remove any layers that only training runs. Pruning and folding go by what evaluation runs."""
