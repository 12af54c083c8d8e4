"""Whole text models: an encoder, and a head that classifies or fills masks."""

from collections.abc import Sequence
from typing import ClassVar

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.model import Model
from ppcore.modeling.text.encoder import TextEncoder, small_normal, text_activation
from ppcore.processors.text import NOT_HIDDEN
from ppcore.structures import Batch
from ppcore.weights.class_rows import ClassRows

_BY_TOKEN = {0: "batch_size", 1: "sequence"}
_INPUT_AXES = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], _BY_TOKEN)


@register
class SequenceClassifier(Model):
    """Gives a text, or a pair of texts, one class.

    Args:
        encoder: The text encoder.
        num_classes: How many classes there are, which the data sets.
        dropout: The share of the classifier's input that is dropped in training.
    """

    task = "TextClassificationTask"
    __inject__ = ("encoder",)
    free_axes: ClassVar = {**_INPUT_AXES, "logits": {0: "batch_size"}}

    def __init__(
        self,
        encoder: TextEncoder = "TextEncoder",  # type: ignore[assignment]
        num_classes: int = 2,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        if not 0 <= dropout < 1:
            raise ValueError("dropout must be from 0 to below 1.")
        self.encoder = encoder
        self.pooler = nn.Linear(encoder.hidden_size, encoder.hidden_size, small_normal())
        self.act = nn.Tanh() if encoder.family == "bert" else nn.ReLU()
        self.dropout = nn.Dropout(dropout)
        self.classifier = nn.Linear(encoder.hidden_size, num_classes, small_normal())

    def forward(self, batch: Batch) -> Tensor:
        """[B, C] logits."""
        first = self.encoder(batch, first_only=True).squeeze(1)
        return self.classifier(self.dropout(self.act(self.pooler(first))))

    def loss(self, outputs: Tensor, batch: Batch) -> dict[str, Tensor]:
        return {"loss": F.cross_entropy(outputs, batch["label"])}

    def decode(self, outputs: Tensor, batch: Batch) -> dict[str, Tensor]:
        return {"logits": outputs}

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        return {"classifier.weight": ClassRows(1, class_names), "classifier.bias": ClassRows(0, class_names)}


@register
class MaskedLanguageModel(Model):
    """Predicts hidden tokens. Its output matrix is the encoder's token embedding.

    Args:
        encoder: The text encoder.
    """

    task = "MaskedLanguageTask"
    __inject__ = ("encoder",)
    free_axes: ClassVar = {**_INPUT_AXES, "logits": _BY_TOKEN}

    def __init__(self, encoder: TextEncoder = "TextEncoder") -> None:  # type: ignore[assignment]
        super().__init__()
        self.encoder = encoder
        self.transform = nn.Linear(encoder.hidden_size, encoder.hidden_size, small_normal())
        self.act = text_activation(encoder.act)
        self.transform_norm = nn.LayerNorm(encoder.hidden_size, encoder.norm_epsilon)
        self.token_bias = self.create_parameter(encoder.word_embeddings.weight.shape[:1], is_bias=True)

    def forward(self, batch: Batch) -> Tensor:
        """[B, L, D]. Logits are costly, so the loss asks only for those of the hidden tokens."""
        return self.encoder(batch)

    def loss(self, outputs: Tensor, batch: Batch) -> dict[str, Tensor]:
        answers = batch["hidden_ids"].flatten()
        places = paddle.nonzero((answers != NOT_HIDDEN) & (batch["attention_mask"].flatten() == 1)).flatten()
        logits = self._logits(paddle.gather(outputs.flatten(0, 1), places))
        return {"loss": F.cross_entropy(logits, paddle.gather(answers, places))}

    def decode(self, outputs: Tensor, batch: Batch) -> dict[str, Tensor]:
        """`logits` is [B, L, vocabulary]."""
        return {"logits": self._logits(outputs)}

    def _logits(self, x: Tensor) -> Tensor:
        x = self.transform_norm(self.act(self.transform(x)))
        return paddle.matmul(x, self.encoder.word_embeddings.weight, transpose_y=True) + self.token_bias
