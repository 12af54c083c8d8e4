"""A `split` column in a table of texts or of numbers."""

import pytest

import ppcore
from ppcore.data.tabular.source import CSVDataSet
from ppcore.data.text.source import TextDataSet
from ppcore.errors import UserError


def write(path, splits, title="split"):
    rows = (f"film {n},{n},{split},{n % 2}\n" for n, split in enumerate(splits))
    path.write_text(f"text,x,{title},label\n{''.join(rows)}")
    return path


def of_texts(path, split):
    return sorted(row.line - 2 for row in TextDataSet(path, split).load(labelled=True).rows)


def of_numbers(path, split):
    return [int(row["x"]) for row in CSVDataSet(path, split).load().rows]


@pytest.mark.parametrize("read", [of_texts, of_numbers])
def test_each_row_is_where_its_column_says(tmp_path, read):
    path = write(tmp_path / "a.csv", ["Train", "valid", "", "test", "train", "dev"])
    sides = [read(path, split) for split in ("train", "val", "test", "trainval")]
    assert sides == [[0, 2, 4], [1, 5], [3], [0, 1, 2, 4, 5]]
    assert read(write(path, [0, 1, 0], "is_valid"), "val") == [1]
    with pytest.raises(UserError, match="has 'holdout', which is no split"):
        read(write(path, ["train", "holdout"]), "train")


@pytest.mark.parametrize("read", [of_texts, of_numbers])
def test_without_validation_rows_some_are_held_out_and_never_those_for_tests(tmp_path, read):
    path = write(tmp_path / "a.csv", ["train"] * 20 + ["test"] * 10)
    assert sorted(read(path, "train") + read(path, "val")) == list(range(20)) and read(path, "val")


def test_a_model_neither_learns_the_column_nor_is_chosen_by_test_rows(tmp_path):
    path = write(tmp_path / "a.csv", ["train"] * 10 + ["val"] * 7 + ["test"] * 5)
    run = ppcore.train("housing", path, {"max_iters": 1, "save_dir": tmp_path, "ignore_columns": ["text"]})
    assert "(7 rows)" in str(ppcore.evaluate(run.best))
    assert ppcore.load(run.best).predict({"x": 3}).keys() == {"label"}
