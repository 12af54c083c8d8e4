"""A text model's work on either side of the network: texts to token ids, and logits to answers."""

import logging
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppcore.config import register
from ppcore.errors import UserError
from ppcore.processors.base import Processor
from ppcore.processors.classification import Classification, likeliest_classes, softmax
from ppcore.processors.collate import collate
from ppcore.processors.wordpiece import MASK, Encoding, WordPiece
from ppcore.structures import Array, Batch, Sample

log = logging.getLogger(__name__)

HIDDEN_SHARE = 0.15
NOT_HIDDEN = -1


@dataclass(frozen=True)
class Fills:
    """The likeliest tokens for each of one text's masks, best first."""

    tokens: Array  # [masks, K] str
    scores: Array  # [masks, K] float32


def as_inputs(encoding: Encoding) -> Sample:
    """The network's inputs, each [L] int64. Collation pads with zeros, which the mask then hides."""
    return {
        "input_ids": encoding.ids,
        "attention_mask": np.ones_like(encoding.ids),
        "token_type_ids": encoding.segments,
    }


def text_sample(source: Any) -> Sample:
    """A text, or a pair written as {"text": ..., "text_pair": ...}."""
    sample = dict(source) if isinstance(source, Mapping) else {"text": source}
    if sample.get("text_pair", "") is None:
        del sample["text_pair"]
    if sample.keys() - {"text_pair"} != {"text"} or not all(isinstance(t, str) for t in sample.values()):
        raise UserError('A text model takes a string, or a pair as {"text": "...", "text_pair": "..."}.')
    try:
        "".join(sample.values()).encode()
    except UnicodeError:
        raise UserError("The text is not valid Unicode. Send it as UTF-8.") from None
    return sample


def places_to_hide(ids: Array, tokenizer: WordPiece, rng: np.random.Generator | None = None) -> Array:
    """A share of the places of ordinary tokens. Without `rng`, a text always gets the same ones."""
    rng = rng or np.random.default_rng(zlib.crc32(ids.tobytes()))
    ordinary = np.flatnonzero(~np.isin(ids, [tokenizer.ids[token] for token in tokenizer.reserved]))
    return np.sort(rng.permutation(ordinary)[: max(1, round(HIDDEN_SHARE * len(ordinary)))])


@dataclass(frozen=True)
class _TextProcessor(Processor):
    __inject__ = ("tokenizer",)

    tokenizer: WordPiece

    def sample(self, source: Any) -> Sample:
        sample = text_sample(source)
        sample["encoding"] = self.tokenizer.encode(sample["text"], sample.get("text_pair"))
        if sample["encoding"].was_cut:
            log.warning("A text has more than %d tokens, so its end is not read.", self.tokenizer.max_length)
        return sample

    def preprocess(self, samples: Sequence[Sample]) -> Batch:
        return collate([self._inputs(sample) for sample in samples])

    def assets(self) -> dict[str, bytes]:
        return {"tokenizer.json": self.tokenizer.to_json().encode()}

    def _inputs(self, sample: Sample) -> Sample:
        return as_inputs(
            sample.get("encoding") or self.tokenizer.encode(sample["text"], sample.get("text_pair"))
        )


@register
@dataclass(frozen=True)
class TextClassProcessor(_TextProcessor):
    """Tokenises texts, and names the likeliest class.

    Args:
        tokenizer: The model's own.
        class_names: The classes, in the order of the logits.
    """

    class_names: Sequence[str]

    def postprocess(self, decoded: dict[str, Array], batch: Batch) -> list[Classification]:
        return likeliest_classes(decoded["logits"], self.class_names)


@register
@dataclass(frozen=True)
class MaskFillProcessor(_TextProcessor):
    """Tokenises texts, and proposes tokens for each [MASK].

    Args:
        tokenizer: The model's own.
        top_k: How many tokens are proposed for a mask.
    """

    top_k: int = 5

    def sample(self, source: Any) -> Sample:
        sample = super().sample(source)
        if self.tokenizer.ids[MASK] not in sample["encoding"].ids:
            where = f" in its first {self.tokenizer.max_length} tokens" * sample["encoding"].was_cut
            raise UserError(f"The text has no {MASK}{where}. Write {MASK} in place of the word to predict.")
        return sample

    def _inputs(self, sample: Sample) -> Sample:
        inputs = super()._inputs(sample)
        if sample.get("needs_masking"):  # a whole text from a data set, which the model is tested on
            ids = inputs["input_ids"] = inputs["input_ids"].copy()
            ids[places_to_hide(ids, self.tokenizer)] = self.tokenizer.ids[MASK]
        return inputs

    def postprocess(self, decoded: dict[str, Array], batch: Batch) -> list[Fills]:
        tokens, fills = self.tokenizer.tokens, []
        for logits, ids in zip(decoded["logits"], batch["input_ids"], strict=True):
            rows = softmax(logits[ids == self.tokenizer.ids[MASK]])[:, : len(tokens)]
            best = np.argsort(-rows, axis=1, kind="stable")[:, : self.top_k]
            names = np.array([tokens[index] for index in best.ravel()], str).reshape(best.shape)
            fills.append(Fills(names, np.take_along_axis(rows, best, axis=1)))
        return fills
