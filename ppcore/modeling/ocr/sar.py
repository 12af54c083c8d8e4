"""The SAR head ("Show, Attend and Read"): it writes one character at a time, looking back at the image.

With N CTC classes it has N + 2 of its own: the N - 1 characters from 0, unknown, the mark that both
starts and ends a text, and padding, which is never predicted.
"""

from collections.abc import Sequence

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.processors.ocr import BLANK
from ppcore.structures import ShapeSpec
from ppcore.weights.class_rows import ClassRows

_IGNORED = -1e9  # added to the attention scores of padding


class _Attention(nn.Layer):
    """The decoder's tensors, and its look at the line for each state of the decoder."""

    def __init__(self, channels: int, width: int, key_width: int, num_tokens: int) -> None:
        super().__init__()
        self.conv1x1_1 = nn.Linear(width, key_width)
        self.conv3x3_1 = nn.Conv2D(channels, key_width, 3, padding=1)
        self.conv1x1_2 = nn.Linear(key_width, 1)
        self.rnn_decoder = nn.LSTM(width, width, num_layers=2)
        self.embedding = nn.Embedding(num_tokens, width, padding_idx=num_tokens - 1)
        self.prediction = nn.Linear(2 * width + channels, num_tokens - 1)

    def forward(self, states: Tensor, keys: Tensor, columns: Tensor, bias: Tensor, summary: Tensor) -> Tensor:
        """[B, L, classes] logits. `states` is [B, L, D], and `keys` and `columns` are [B, T, ...]."""
        scores = self.conv1x1_2(paddle.tanh(self.conv1x1_1(states).unsqueeze(2) + keys.unsqueeze(1)))
        seen = paddle.matmul(F.softmax(scores.squeeze(3) + bias), columns)
        return self.prediction(paddle.concat([states, seen, summary.expand_as(states)], axis=2))


@register
class SARHead(nn.Layer):
    """An LSTM decoder with attention. In PP-OCRv3 it guides training, and is left out of the export.

    Args:
        num_classes: The CTC head's, which the dictionary sets.
        max_text_length: The longest text. The start and end marks do not count.
        enc_dim: The width of its LSTMs.
        d_k: The width of its attention.
        enc_drop_rnn: The share of values that is dropped between the encoder's layers in training.
        pred_dropout: The share of logits that is.
    """

    __shared__ = ("max_text_length",)

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_classes: int,
        max_text_length: int = 25,
        enc_dim: int = 512,
        d_k: int = 512,
        enc_drop_rnn: float = 0.1,
        pred_dropout: float = 0.1,
    ) -> None:
        super().__init__()
        channels = input_shape[-1].channels
        self.max_text_length, self.mark, self.padding = max_text_length, num_classes, num_classes + 1
        lstm = nn.LSTM(channels, enc_dim, num_layers=2, dropout=enc_drop_rnn)
        self.encoder = nn.LayerDict({"rnn_encoder": lstm, "linear": nn.Linear(enc_dim, enc_dim)})
        self.decoder = _Attention(channels, enc_dim, d_k, num_classes + 2)
        self.dropout = nn.Dropout(pred_dropout)

    def tokens(self, labels: Tensor) -> Tensor:
        """From CTC's labels [B, L] to: the mark, the characters, the mark, and padding.

        PaddleOCR's width is `max_text_length`, which mutual learning sums over. A longer text widens it.
        """
        width = max(self.max_text_length, labels.shape[1] + 2)
        shifted = F.pad(labels, [0, 0, 1, width - 1 - labels.shape[1]], value=BLANK)
        places, lengths = paddle.arange(width), (labels != BLANK).astype("int64").sum(axis=1, keepdim=True)
        is_mark = (places == 0).expand_as(shifted) | (places == lengths + 1)
        others = paddle.full_like(shifted, self.padding) - is_mark.astype("int64")
        return paddle.where(shifted != BLANK, shifted - 1, others)

    def forward(self, features: Tensor, valid_ratio: Tensor, labels: Tensor) -> Tensor:
        """[B, width, N + 1] logits for the token after each true one."""
        *line, summary = self._look(features, valid_ratio)
        inputs = paddle.concat([summary, self.decoder.embedding(self.tokens(labels))], axis=1)
        states = self.decoder.rnn_decoder(inputs)[0][:, 1:]
        return self.dropout(self.decoder(states, *line, summary))

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(
            logits[:, :-1].flatten(0, 1), self.tokens(labels)[:, 1:].flatten(), ignore_index=self.padding
        )

    def read(self, features: Tensor, valid_ratio: Tensor) -> Tensor:
        """[B, max_text_length, N + 1] probabilities, each step given the last one's likeliest token."""
        *line, summary = self._look(features, valid_ratio)
        _, memory = self.decoder.rnn_decoder(summary)
        token, steps = paddle.full([features.shape[0], 1], self.mark, "int64"), []
        for _ in range(self.max_text_length):
            state, memory = self.decoder.rnn_decoder(self.decoder.embedding(token), memory)
            steps.append(F.softmax(self.decoder(state, *line, summary)))
            token = steps[-1].argmax(axis=2)
        return paddle.concat(steps, axis=1)

    def _look(self, features: Tensor, valid_ratio: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """A line's keys and columns, a bias that hides its padding, and the state at its end [B, 1, D]."""
        keys, columns = (
            x.squeeze(2).transpose([0, 2, 1]) for x in (self.decoder.conv3x3_1(features), features)
        )
        places = paddle.arange(columns.shape[1], dtype="float32")
        last = (valid_ratio * columns.shape[1]).ceil().clip(1, columns.shape[1]).reshape([-1, 1, 1]) - 1
        encoded = self.encoder["rnn_encoder"](columns)[0]
        summary = self.encoder["linear"](paddle.matmul((places == last).astype(encoded.dtype), encoded))
        return keys, columns, (places > last).astype("float32") * _IGNORED, summary

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        labels = [*class_names, ("unknown",), ("mark",)]
        return {
            "decoder.embedding.weight": ClassRows(0, [*labels, ("padding",)]),
            "decoder.prediction.weight": ClassRows(1, labels),
            "decoder.prediction.bias": ClassRows(0, labels),
        }
