import json
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from ppcore.data.grouping import grouped_by_length
from ppcore.errors import UserError
from ppcore.processors.text import text_sample
from ppcore.processors.wordpiece import WordPiece
from ppcore.weights.text_checkpoint import describe_text_model


@pytest.fixture(scope="module")
def tokenizer(references):
    return WordPiece(**describe_text_model(str(references / "BertForMaskedLM"))["tokenizer"])


def split(tokenizer, text):
    return " ".join(tokenizer.tokens[index] for index in tokenizer.encode(text).ids[1:-1])


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("hello bert[unused17]", "hello bert [unused17]"),
        ("[CLS] a,[unused1]b [SEP]", "[CLS] a , [unused1] b [SEP]"),
        ("Good[unused1][unused10]!中[MASK]文", "good [unused1] [unused10] ! 中 [MASK] 文"),
        ("[unused50] [unused100]", "[ [UNK] ] [ [UNK] ]"),  # not in this vocabulary, and not listed
    ],
)
def test_reserved_tokens_are_matched_whole_before_anything_else(tokenizer, text, tokens):
    assert split(tokenizer, text) == tokens


def test_listed_tokens_never_grow_the_vocabulary(tokenizer):
    more = tokenizer.reserving(["[unused100]", "<Cut>"])
    assert split(more, "a[unused100],<Cut>b") == "a [unused100] , <Cut> b"
    assert (more.ids["[unused100]"], more.ids["<Cut>"]) == (tokenizer.ids["[unused100]"], 20)
    assert Tokenizer.from_str(more.to_json()).get_vocab_size() == len(tokenizer.tokens)
    assert more.reserving(["<Cut>"]) == more
    with pytest.raises(UserError, match=r"no \[unusedN\] row left"):
        tokenizer.reserving([f"<{n}>" for n in range(22)])


def test_words_added_in_pytorch_keep_their_ids(copied):
    folder = copied("BertForMaskedLM")
    theirs = Tokenizer.from_file(str(folder / "tokenizer.json"))
    theirs.add_tokens(["covid"])
    theirs.add_special_tokens(["<E1>"])
    theirs.save(str(folder / "tokenizer.json"))
    ours = WordPiece(**describe_text_model(str(folder))["tokenizer"])
    assert ours.encode("<E1>COVID <e1>").ids.tolist() == theirs.encode("<E1>COVID <e1>").ids
    assert json.loads(ours.to_json())["model"]["vocab"]["covid"] == 100


texts = st.lists(st.sampled_from(["good ", "Film", "[unused2]", "中", "é", ",", " ", "[", "\n"])).map("".join)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(texts, st.none() | texts, st.integers(5, 14))
def test_cutting_agrees_with_the_librarys_own(tokenizer, text, pair, max_length):
    ours = WordPiece(tokenizer.vocabulary, max_length=max_length)
    found, expected = ours.encode(text, pair), Tokenizer.from_str(ours.to_json()).encode(text, pair)
    assert (found.ids.tolist(), found.segments.tolist()) == (expected.ids, expected.type_ids)


@pytest.mark.parametrize("source", [3, None, {"txt": "a"}, {"text": "a", "text_pair": 1}, "\ud800"])
def test_what_is_not_text_is_refused(source):
    with pytest.raises(UserError):
        text_sample(source)


def test_grouping_keeps_every_example_and_removes_most_padding():
    rng = np.random.default_rng(0)
    lengths, order = rng.integers(3, 60, 2005), rng.permutation(2005)
    grouped = grouped_by_length(order, lengths, 16)
    longest = lengths[grouped[:2000]].reshape(-1, 16).max(axis=1)
    assert sorted(grouped) == list(range(2005))
    assert 16 * longest.sum() < 1.05 * lengths.sum()
    assert abs(np.corrcoef(longest[:50], np.arange(50))[0, 1]) < 0.5
    assert grouped_by_length(np.arange(3), [5, 1, 2], 16).tolist() == [0, 1, 2]


@pytest.mark.parametrize("filler", ["hello bert ", "中文", "a", " "])
def test_a_huge_text_costs_no_more_than_max_length_allows(tokenizer, filler):
    huge = "good " + filler * (20_000_000 // len(filler))
    start = time.process_time()
    encoding = tokenizer.encode(huge, huge)
    assert time.process_time() - start < 2
    assert encoding.was_cut
    assert encoding.ids[:5].tolist() == tokenizer.encode(huge[:5000], huge[:5000]).ids[:5].tolist()


def test_a_deeply_nested_config_is_refused(copied):
    folder = copied("BertForMaskedLM")
    (folder / "config.json").write_text("[" * 200_000)
    with pytest.raises(UserError, match=r"config.json: is not a JSON object"):
        describe_text_model(str(folder))
