"""CLIP's tokenizer: lower-case words, cut by byte-pair encoding."""

from collections.abc import Mapping, Sequence

from ppcore.errors import missing_extra

_START, _END = "<|startoftext|>", "<|endoftext|>"
_WORD = r"'(?:[stmd]|re|ve|ll)|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


def clip_token_ids(
    texts: Sequence[str], vocabulary: Mapping[str, int], merges: str, padding: str | None = None
) -> list[list[int]]:
    """Each text's ids, from a start token to an end token.

    Args:
        merges: The contents of `merges.txt`.
        padding: The token that pads, which stands alone wherever a text has it.
    """
    try:
        from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
    except ModuleNotFoundError:
        raise missing_extra("tokenizers", "text") from None

    lines = [line.split() for line in merges.splitlines() if line and not line.startswith("#version")]
    pairs = [(first, second) for first, second in lines]
    tokenizer = Tokenizer(models.BPE(dict(vocabulary), pairs, unk_token=_END, end_of_word_suffix="</w>"))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_WORD), behavior="removed", invert=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.add_special_tokens([padding] if padding else [])
    return [[vocabulary[_START], *tokenizer.encode(text).ids, vocabulary[_END]] for text in texts]
