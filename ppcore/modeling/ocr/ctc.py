"""The CTC head: a class, or a blank, for every step of a line."""

from collections.abc import Sequence

import paddle
import paddle.nn.functional as F
from paddle import ParamAttr, Tensor, nn
from paddle.regularizer import L2Decay

from ppcore.config import register
from ppcore.processors.ocr import BLANK
from ppcore.structures import ShapeSpec
from ppcore.weights.class_rows import ClassRows


def _linear(in_features: int, out_features: int, decay: float) -> nn.Linear:
    spread = nn.initializer.Uniform(-(in_features**-0.5), in_features**-0.5)
    weight, bias = (ParamAttr(initializer=spread, regularizer=L2Decay(decay)) for _ in range(2))
    return nn.Linear(in_features, out_features, weight, bias)


@register
class CTCHead(nn.Layer):
    """A linear classifier for each step.

    Args:
        num_classes: The dictionary's characters and the blank, which the dictionary sets.
        fc_decay: Its own weight decay.
        mid_channels: The width of a second linear layer before it, if there is one.
    """

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_classes: int,
        fc_decay: float = 0.0004,
        mid_channels: int | None = None,
    ) -> None:
        super().__init__()
        width = input_shape[-1].channels
        if mid_channels:
            self.fc1 = _linear(width, mid_channels, float(fc_decay))
        self.last = "fc2" if mid_channels else "fc"
        self.add_sublayer(self.last, _linear(mid_channels or width, num_classes, float(fc_decay)))

    def forward(self, steps: Tensor) -> Tensor:
        """From [B, T, D] to [B, T, N] logits."""
        for layer in list(self.children()):
            steps = layer(steps)
        return steps

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        labels = [BLANK, *class_names]
        return {f"{self.last}.weight": ClassRows(1, labels), f"{self.last}.bias": ClassRows(0, labels)}


def ctc_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean of the lines' whole negative log-likelihoods. `labels` [B, L] is padded with blanks."""
    count, steps, _ = logits.shape
    lengths = (labels != BLANK).astype("int64").sum(axis=1)
    by_step = logits.astype("float32").transpose([1, 0, 2])
    losses = F.ctc_loss(
        by_step, labels.astype("int32"), paddle.full([count], steps, "int64"), lengths, BLANK, "none"
    )
    return losses.mean()
