import csv
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppcore import UserError
from ppcore.data.tabular.cells import parse_number
from ppcore.data.tabular.table import read_table, write_table
from ppcore.processors.rows import RowProcessor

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


HOUSES = [f"{town},{n % 7 + 1},{n * 10.5}" for n, town in enumerate(["York", "Bath", "Leeds"] * 4, 1)]


@pytest.mark.parametrize("strays", [[3], [3, 8], [11]])
@pytest.mark.parametrize("cell", ['"as new', '"'])
def test_an_open_quote_is_refused_with_its_line(read, caplog, strays, cell):
    rows = [f"{row},{cell if index in strays else 'ok'}" for index, row in enumerate(HOUSES)]
    text = "\n".join(["town,rooms,price,note", *rows])
    if cell == '"' and len(strays) == 2:  # two ditto marks are sound CSV
        read(text)
        assert "t.csv:5: a quote opens here and closes on line 10" in caplog.text
    else:
        with pytest.raises(UserError, match=rf"t.csv:{strays[0] + 2}: a quote"):
            read(text)


def test_sound_quotes_are_read_in_silence(read, caplog):
    rows = read('note,price\n"two\nlines, ""so""" ,1\n"Big" house,2\n5" nail,3\n').rows
    assert [row["note"] for row in rows] == ['two\nlines, "so"', "Big house", '5" nail']
    assert not caplog.text


@pytest.mark.parametrize(
    ("place", "added"),
    [
        (12, ["Total,48,819"]),
        (12, ["Grand total:,,1"]),
        (12, ["合计,48,819"]),
        (12, [",48,819.0"]),
        (12, ["All towns,48,819"]),
        (12, ["Total,48,819", "Average,4.0,68.25"]),
        (3, ["Subtotal,9,63"]),
    ],
)
def test_totals_are_left_out_with_a_notice(read, caplog, place, added):
    clean = read("\n".join(["town,rooms,price", *HOUSES])).rows
    assert read("\n".join(["town,rooms,price", *HOUSES[:place], *added, *HOUSES[place:]])).rows == clean
    assert caplog.text.count("sums up others") == len(added)
    assert f"t.csv:{place + 2}:" in caplog.text


@pytest.mark.parametrize("name", ["Total", "Average"])
def test_a_category_that_is_called_like_a_total_stays(read, name):
    assert len(read("\n".join(["brand,pumps,price", *HOUSES]).replace("Leeds", name)).rows) == 12


def test_one_long_cell_costs_only_its_own_length(read):
    limit = csv.field_size_limit()
    rows = read("note,price\n" + "x" * 200_000 + ",1\n" + "short,2\n" * 2000).rows
    tracemalloc.start()
    fitted = RowProcessor.fit(rows, ["note"], ["price"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (list(map(len, fitted.categories["note"])), csv.field_size_limit()) == ([5, 200_000], limit)
    assert peak < 5e6
