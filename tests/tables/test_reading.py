import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppcore import UserError
from ppcore.data.tabular.cells import parse_number
from ppcore.data.tabular.table import read_table, write_table

CLEAN = "size,town,price\n1250.5,Köln,-3\n80,,0.25\n,New York,7\n"
ROWS = [
    {"size": 1250.5, "town": "Köln", "price": -3},
    {"size": 80, "town": None, "price": 0.25},
    {"size": None, "town": "New York", "price": 7},
]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "t.csv", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n") + ",,,,\n\n",
        "Houses sold\n\n" + CLEAN + "Source: the registry,,\n",
        "sep=;\nsize;town;price\n1.250,5;Köln;\u22123\n80;;0,25\nN/A;New York;7\n",
        'size,town,price\n"1,250.50",Köln,-$3\n8e1,,$.25\nNA,"New York",+7\n',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_table_reads_the_same_however_it_was_saved(read, text, encoding):
    assert read(text, encoding).rows == ROWS


def test_a_file_without_a_header_gives_the_same_rows(shared):
    bare, headed = (read_table(shared / "data/housing" / name) for name in ("housing.data", "boston.csv"))
    assert bare.columns[-1] == "column_14"
    assert [list(row.values()) for row in bare.rows] == [list(row.values()) for row in headed.rows]
    assert len(bare.rows) == 506


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n1,250;2\n3;4\n", r"t.csv:2: a is 1,250, which reads two ways"),
        ("a,b\n1,2\n3,4\n5,6o\n", r"t.csv:4: b is '6o', in a column of numbers"),
        ("a,b\n1,2\n3\n5,6\n", r"t.csv:3: has 1 cells"),
        ("a,b\n1,2\n3,4,5\n5,6\n", r"t.csv:3: has 3 cells"),
        ("a,a\n1,2\n", "two columns are named a"),
        ("a,b\n", "no rows"),
        ("", "holds no table"),
    ],
)
def test_a_guess_is_refused_with_its_line(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_the_decimal_mark_can_be_stated(read):
    assert [read("a;b\n1,250;2\n", decimal=mark).rows[0]["a"] for mark in ",."] == [1.25, 1250]


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e12, 1e12), st.sampled_from(["{:.4f}", "{:,.4f}", "{:.6e}"]))
def test_numbers_read_back_in_either_convention(value, style):
    text = style.format(value)
    expected = float(text.replace(",", ""))
    assert parse_number(text, ".") == expected
    assert parse_number(text.translate(str.maketrans(".,", ",.")), ",") == expected


def test_written_text_is_never_a_formula(tmp_path):
    write_table(tmp_path / "t.csv", [["=1+1", "@x", "-2.5", "-a", "a,b"]])
    with (tmp_path / "t.csv").open() as file:
        assert list(csv.reader(file)) == [["'=1+1", "'@x", "-2.5", "'-a", "a,b"]]
