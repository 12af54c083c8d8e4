"""BERT's tokenizer, as plain data that a checkpoint and a bundle can hold."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ppcore.config import register
from ppcore.errors import UserError, missing_extra
from ppcore.structures import Array

log = logging.getLogger(__name__)

UNKNOWN, START, SEPARATOR, MASK = "[UNK]", "[CLS]", "[SEP]", "[MASK]"
ALWAYS_RESERVED = ("[PAD]", UNKNOWN, START, SEPARATOR, MASK, *(f"[unused{n}]" for n in range(100)))
_LONGEST_WORD = 100  # characters; a longer one is unknown


@dataclass(frozen=True)
class Encoding:
    """`[CLS] first [SEP]`, and then `second [SEP]` for a pair."""

    ids: Array  # [L] int64
    segments: Array  # [L] int64: 1 for the second text
    was_cut: bool


@register
@dataclass(frozen=True)
class WordPiece:
    """Splits text into the pieces of a vocabulary. Reserved tokens are matched first, as they are written.

    Args:
        vocabulary: One token a line, in the order of their ids.
        lower_case: Lower the case of all but the reserved tokens.
        strip_accents: Remove accents; unset, they go when the case is lowered.
        split_chinese: Treat each Chinese character as a word.
        reserved_tokens: Tokens to keep whole, besides BERT's own and `[unused0]` to `[unused99]`.
        added_words: Tokens to keep whole after the case is lowered.
        max_length: The most tokens in an encoding. The ends of longer texts are cut off.
    """

    vocabulary: str
    lower_case: bool = True
    strip_accents: bool | None = None
    split_chinese: bool = True
    reserved_tokens: Sequence[str] = ()
    added_words: Sequence[str] = ()
    max_length: int = 512

    def __repr__(self) -> str:
        return f"<WordPiece of {len(self.tokens)} tokens>"

    @cached_property
    def tokens(self) -> list[str]:
        return self.vocabulary.split("\n")

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens) if token}

    @cached_property
    def reserved(self) -> list[str]:
        """Every token that stays whole. Each has its own id, so the vocabulary never grows."""
        listed = dict.fromkeys([*ALWAYS_RESERVED, *self.reserved_tokens])
        return [token for token in listed if token in self.ids]

    def reserving(self, wanted: Sequence[str]) -> "WordPiece":
        """With more reserved tokens. One that the vocabulary lacks takes its last `[unusedN]` row."""
        kept, tokens = list(dict.fromkeys([*self.reserved_tokens, *wanted])), list(self.tokens)
        spare = [i for i, t in enumerate(tokens) if re.fullmatch(r"\[unused\d+\]", t) and t not in kept]
        for token in (token for token in kept if token not in self.ids):
            if not spare:
                raise UserError(
                    f"reserved_tokens: {token} is not in the vocabulary, which has no [unusedN] row left "
                    "for it. List fewer new tokens."
                )
            row = spare.pop()
            log.info(
                "%s is new, and takes the id %d from %s. Training gives it a meaning.",
                token,
                row,
                tokens[row],
            )
            tokens[row] = token
        return replace(self, vocabulary="\n".join(tokens), reserved_tokens=kept)

    def encode(self, text: str, pair: str | None = None) -> Encoding:
        texts = [each for each in (text, pair) if each is not None]
        read = _LONGEST_WORD * max(self.max_length, 100)  # characters, so that a huge text costs no more
        parts = [self._splitter.encode(each[:read], add_special_tokens=False).ids for each in texts]
        lengths = _longest_cut_first([len(part) for part in parts], self.max_length - len(parts) - 1)
        ids, segments = [self.ids[START]], [0]
        for segment, (part, length) in enumerate(zip(parts, lengths, strict=True)):
            ids += [*part[:length], self.ids[SEPARATOR]]
            segments += [segment] * (length + 1)
        was_cut = sum(lengths) < sum(map(len, parts)) or max(map(len, texts)) > read
        return Encoding(np.array(ids, np.int64), np.array(segments, np.int64), was_cut)

    def to_json(self) -> str:
        """A `tokenizer.json` that gives the same ids in any language's `tokenizers` library."""
        standalone = self._build()
        standalone.enable_truncation(self.max_length)
        return standalone.to_str()

    @cached_property
    def _splitter(self) -> Any:
        return self._build()

    def _build(self) -> Any:
        try:
            from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
        except ModuleNotFoundError:
            raise missing_extra("The tokenizers library", "text") from None
        if lacking := [token for token in (UNKNOWN, START, SEPARATOR, MASK) if token not in self.ids]:
            raise UserError(f"The vocabulary has no {lacking[0]}, so it is not BERT's. Check vocab.txt.")
        splitter = Tokenizer(models.WordPiece(self.ids, unk_token=UNKNOWN))
        splitter.normalizer = normalizers.BertNormalizer(
            handle_chinese_chars=self.split_chinese,
            strip_accents=self.strip_accents,
            lowercase=self.lower_case,
        )
        splitter.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        splitter.post_processor = processors.BertProcessing(*((t, self.ids[t]) for t in (SEPARATOR, START)))
        splitter.decoder = decoders.WordPiece()
        splitter.add_special_tokens(self.reserved)
        splitter.add_tokens([word for word in self.added_words if word not in self.reserved])
        return splitter


def _longest_cut_first(lengths: list[int], room: int) -> list[int]:
    """How much of each text is kept. The library's own truncation is quadratic in a long pair."""
    if len(lengths) == 1:
        return [min(lengths[0], room)]
    short = min(*lengths, room // 2)
    long = min(max(lengths), room - short)
    return [short, long] if lengths[0] <= lengths[1] else [long, short]
