import csv

import numpy as np
import pytest

import ppcore
from ppcore import UserError
from ppcore.cli.main import main
from ppcore.data.tabular.source import CSVDataSet
from ppcore.weights.files import read_weights
from tests.support import write_table


def least_squares_rmse(path):
    """On the same split, with missing values at the mean and text one-hot encoded."""
    train, held_out = (CSVDataSet(path, split).load() for split in ("train", "val"))
    assert not set(train.line_numbers) & set(held_out.line_numbers)
    rows, columns = [*train.rows, *held_out.rows], [np.ones(len(train) + len(held_out))]
    for name in train.features:
        values = [row[name] for row in rows]
        if isinstance(values[0], str):
            columns += [np.array(values) == value for value in set(values)]
        else:
            numbers = np.array(values, float)
            columns.append(np.nan_to_num(numbers, nan=np.nanmean(numbers[: len(train)])))
    x, y = np.column_stack(columns), np.array([row[train.targets[0]] for row in rows])
    weights = np.linalg.lstsq(x[: len(train)], y[: len(train)])[0]
    return np.sqrt(np.mean((x @ weights - y)[len(train) :] ** 2))


@pytest.mark.parametrize(("name", "most"), [("boston.csv", 1.0), ("california.csv", 0.85)])
def test_the_housing_mlp_beats_least_squares_on_held_out_rows(shared, tmp_path, name, most):
    path = shared / "data/housing" / name
    run = ppcore.train("housing", path, {"save_dir": tmp_path})
    baseline = least_squares_rmse(path)
    print(name, run.metrics, baseline)
    assert run.metrics["rmse"] < most * baseline


def test_scaling_is_fitted_on_the_training_rows_only(tmp_path):
    path = write_table(tmp_path / "t.csv")
    run = ppcore.train("housing", path, {"save_dir": tmp_path, "max_iters": 1})
    column = np.loadtxt(path, delimiter=",", skiprows=1)[:, 1]
    used = column[np.array(CSVDataSet(path, "train").load().line_numbers) - 2]
    assert len(used) == 48
    assert read_weights(run.final).description["facts"]["numbers"]["b"] == pytest.approx(
        [used.mean(), used.std()]
    )


def test_several_targets_are_predicted_in_their_own_units_and_written_back(tmp_path):
    path = write_table(tmp_path / "t.csv", rows=300)
    run = ppcore.train("housing", path, {"save_dir": tmp_path, "max_iters": 300, "target": ["b", "y"]})
    held_out = CSVDataSet(path, "val").load().rows
    predicted = ppcore.load(run.final).predict(held_out)
    errors = np.array(
        [[guess[key] - row[key] for key in "by"] for row, guess in zip(held_out, predicted, strict=True)]
    )
    assert run.metrics["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)
    assert run.metrics["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-5)

    (tmp_path / "new.csv").write_text(f"note;c;a\n=x;{held_out[0]['c']};{held_out[0]['a']}\n")
    arguments = ["--weights", run.final, "--infer_file", tmp_path / "new.csv", "--output_dir", tmp_path]
    assert main(["infer", *map(str, arguments)]) == 0
    with (tmp_path / "new_predictions.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert float(row["predicted_b"]) == pytest.approx(predicted[0]["b"], rel=1e-5)
    assert row["note"] == "'=x"


def test_a_misspelt_target_names_the_nearest_column(shared, tmp_path):
    with pytest.raises(UserError, match=r"boston.csv: has no column medv. Did you mean MEDV\?"):
        ppcore.train("housing", shared / "data/housing/boston.csv", {"save_dir": tmp_path, "target": "medv"})
