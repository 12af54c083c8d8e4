"""All that the trainer, the predictor and the exporter ask of a model."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar

from paddle import Tensor, nn

from ppcore.structures import Batch
from ppcore.weights.files import Weights


class Model(nn.Layer):
    """A network, its loss and its decoding: three steps that callers combine. The rest has defaults."""

    task: ClassVar[str] = ""
    """The registered name of the task that this architecture solves."""

    free_axes: ClassVar[Mapping[str, Mapping[int, str]]] = {"image": {2: "height", 3: "width"}}
    """By input or output, the axes besides the batch that may have any length when exported, with names."""

    feature_layer: ClassVar[str | None] = None
    """The child that `features` runs. While that is frozen, a run shows it each image only once."""

    pretrained_parts: Mapping[str, str] = MappingProxyType({})
    """By sublayer, the weights that it alone starts from."""

    def forward(self, batch: Batch) -> Any:
        """Raw outputs, of one type in train and in eval mode."""
        raise NotImplementedError

    def loss(self, outputs: Any, batch: Batch) -> dict[str, Tensor]:
        """Named scalar terms, with the total to minimise under `loss`."""
        raise NotImplementedError

    def decode(self, outputs: Any, batch: Batch) -> dict[str, Tensor]:
        """Dense, exportable predictions with the batch on the first axis, before any NMS."""
        raise NotImplementedError

    def features(self, image: Tensor) -> Tensor:
        """What a `Fitter` learns from or, given a `feature_layer`, what `forward` may take for `image`."""
        raise NotImplementedError

    def adapt_weights(self, weights: Weights) -> Weights:
        """A file's tensors, in the form in which this model is to load them."""
        return weights

    def drop_training_parts(self) -> None:
        """Remove any layers that only training runs. Pruning and folding go by what evaluation runs."""
