import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppcore.data.splits.holdout import identity_of
from ppcore.data.text.files import read_texts
from ppcore.data.text.source import TextDataSet
from ppcore.errors import UserError
from ppcore.tasks.text.classification import TextClassificationTask
from ppcore.tasks.text.masking import MaskedLanguageTask


def read(folder, name, contents, encoding="utf-8", labelled=True, **columns):
    (folder / name).write_bytes(contents.encode(encoding))
    rows = read_texts(folder / name, labelled=labelled, **columns).rows
    return [(row.text, row.text_pair, row.label) for row in rows]


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("a.tsv", "sentence\tlabel\ngood, very\t1\nbad\t0\n"),
        ("a.tsv", "\ufeffLabel\tText\r\n1\tgood, very\r\n\r\n0\tbad"),
        ("a.txt", "good, very\t1\nbad\t0\n"),
        ("a.txt", "1\tgood, very\n0\tbad\n"),
        ("a.csv", ',text,label\n0,"good, very",1\n1,bad,0\n'),
        ("a.csv", "id;review;stars;sentiment\n7;good, very;5;1\n9;bad;1;0\n"),
        ("a.csv", "sep=;\ntext;label\ngood, very;1\nbad;0\n"),
        ("a.csv", 'Reviews,\n\ntext,label\n"good, very",1\nbad,0\n'),
        ("a.csv", "Reviews of March\nby us, for you\ntext;label\ngood, very;1\nbad;0\n"),
        ("a.csv", "text|label\ngood, very|1\nbad|0\n"),
        ("a.csv", '"Best" reviews\ntext,label\n"good, very",1\nbad,0\n'),
        ("a.tsv", "Reviews\nof\nMarch\ntext\tlabel\ngood, very\t1\nbad\t0\n"),
        ("a.jsonl", '{"text": "good, very", "label": 1}\n\n{"label": 0, "text": "bad", "by": "x"}\n'),
        ("a.json", '[{"text": "good, very", "label": 1},\n{"text": "bad", "label": "0"}]'),
    ],
)
def test_one_set_as_people_save_it(tmp_path, name, contents):
    assert read(tmp_path, name, contents) == [("good, very", None, "1"), ("bad", None, "0")]


def test_pairs_chinese_and_unknown_headers(tmp_path):
    assert read(tmp_path, "a.csv", "premise,hypothesis,label\na,b,yes\n") == [("a", "b", "yes")]
    assert read(tmp_path, "a.csv", "评论,标签\n很好看,好评\n", "gbk") == [("很好看", None, "好评")]
    body = "".join(f"first {n}\tsecond {n}\t{n % 2}\n" for n in range(12))
    assert read(tmp_path, "a.tsv", body)[0] == ("first 0", "second 0", "0")
    assert read(tmp_path, "a.tsv", "q\tr\tsame\n" + body)[0] == ("first 0", "second 0", "0")
    named = {"text_columns": ["r"], "label_column": "q"}
    assert read(tmp_path, "a.tsv", "q\tr\tsame\n" + body, **named)[0] == ("second 0", None, "first 0")
    assert read(tmp_path, "a.txt", "one, two\n\nthree\n", labelled=False) == [
        ("one, two", None, ""),
        ("three", None, ""),
    ]


def test_an_accent_is_the_same_however_it_is_stored(tmp_path):
    (tmp_path / "a.tsv").write_text("text\tlabel\ncafe\u0301\tde\u0301çu\nthé noir\tdéçu\n")
    texts = TextDataSet(tmp_path / "a.tsv").load(labelled=True)
    assert (texts.class_names(), texts.rows[0].text) == (["déçu"], "café")
    assert texts.class_ids(["x", "de\u0301c\u0327u"]) == [1, 1]


def test_stray_quotes_in_a_tsv_swallow_no_rows(tmp_path):
    rows = read(tmp_path, "a.tsv", 'text\tlabel\n"so it begins\t1\nplain\t0\nand ends"\t1\n')
    assert [text for text, _, _ in rows] == ['"so it begins', "plain", 'and ends"']


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(st.text('ab ,;"\t\n中\u2028').map(lambda text: f"x{text}x"), min_size=1), st.sampled_from(",\t")
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, texts, delimiter):
    path = tmp_path_factory.getbasetemp() / ("written.csv" if delimiter == "," else "written.tsv")
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([["text", "label"], *([text, 1] for text in texts)])
    assert [row.text for row in read_texts(path, labelled=True).rows] == texts


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.csv", "text,label\ngood,1\nwell, no,0\n", r"a.csv:3: has 3 cells"),
        ("a.csv", 'text,label\ngood,1\n"open,0\nbad,0\n', r"a.csv:3: a quote is out of place"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text": \n', r"a.jsonl:2: is not JSON"),
        ("a.jsonl", json.dumps({"text": "a", "labels": [1, 2]}), "list of labels"),
        pytest.param("a.jsonl", "{}\n" + "[" * 100_000, "a.jsonl:2: is nested too deeply", id="deep lines"),
        pytest.param("a.json", '[{"a":' * 100_000, "a.json:1: is nested too deeply", id="deep list"),
        pytest.param("a.jsonl", '{"label": ' + "9" * 5000 + "}", "a.jsonl:1: has a number", id="long number"),
        ("a.tsv", "text\tlabel\n", "holds no examples"),
        ("a.txt", "good\nbad\n", "no column looks like the labels"),
        ("a.csv", "a,b,c,label\np,q,r,1\n", "not clear which of a, b, c, label holds the text"),
    ],
)
def test_faults_name_their_line(tmp_path, name, contents, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, contents)


def test_labels_are_names_in_any_case_or_indices(tmp_path, caplog):
    path = tmp_path / "a.tsv"
    path.write_text("text\tlabel\na\tpositive\nbb\t0\nccc\t1.0\n\t1\nddddd\tpositve\n")
    texts = TextDataSet(path).load(labelled=True)
    assert "a.tsv:5: rows with no text or no label are left out; there are 1" in caplog.text
    assert texts.class_ids(["NEGATIVE", "POSITIVE", "positve"]) == [1, 0, 1, 2]
    with pytest.raises(UserError, match=r"a.tsv:6: the label 'positve' .* Did you mean POSITIVE\?"):
        texts.class_ids(["NEGATIVE", "POSITIVE"])


def test_only_the_file_that_a_model_learnt_from_is_scored_in_part(tmp_path):
    def scored(name, count):
        (tmp_path / name).write_text("".join(f"text {n}\n" for n in range(count)))
        return len(MaskedLanguageTask().load(TextDataSet(tmp_path / name, "unseen"), facts))

    (tmp_path / "a.txt").write_text("".join(f"text {n}\n" for n in range(50)))
    facts = {"learnt_from": [identity_of(tmp_path / "a.txt")]}
    assert [scored("a.txt", 60), scored("renamed.txt", 50), scored("other.txt", 60)] == [6, 5, 60]


def test_a_lone_file_is_split_with_repeats_on_one_side(tmp_path):
    for name in ("train.csv", "test.csv"):
        (tmp_path / name).write_text("text,label\n" + "".join(f"text {n % 50},{n % 2}\n" for n in range(100)))

    def sides(path):
        found = TextClassificationTask.data_settings([path])
        sources = filter(None, (found["TrainDataset"], found["EvalDataset"]))
        return [
            TextClassificationTask().load(TextDataSet(each["path"], each["split"]), None) for each in sources
        ]

    train, val = sides(tmp_path)
    assert (len(train), len(val), val.path.name) == (90, 10, "train.csv")  # a test file picks no checkpoint
    assert not {row.text for row in train.rows} & {row.text for row in val.rows}
    assert [len(side) for side in sides(tmp_path / "test.csv")] == [100]
