import csv

import numpy as np
import pytest

import ppcore
from ppcore import UserError
from ppcore.cli.main import main
from ppcore.data.tabular.source import CSVDataSet
from ppcore.tasks.regression.task import RegressionTask
from ppcore.weights.files import read_weights
from tests.support import write_table

pytestmark = pytest.mark.long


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
    assert run.final_metrics["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)
    assert run.final_metrics["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-5)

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


def write_houses(path, rows, seed=0):
    rng = np.random.default_rng(seed)
    towns, zones = rng.choice(["Bath", "New York"], rows), rng.choice([1204, 1310], rows)
    lines = [f"{t},{z},{(t == 'Bath') * 200 + rng.normal():.3f}" for t, z in zip(towns, zones, strict=True)]
    path.write_text("\n".join(["town,zone,price", *lines]))
    return path


@pytest.fixture(scope="module")
def houses(tmp_path_factory):
    folder = tmp_path_factory.mktemp("houses")
    settings = {"save_dir": folder, "max_iters": 5, "text_columns": ["zone"]}
    return ppcore.train("housing", write_houses(folder / "houses.csv", 50), settings)


def test_a_category_matches_in_any_case_and_spacing(houses, caplog):
    model = ppcore.load(houses.final)
    exact = model.predict({"town": "New York", "zone": "1204"})
    assert "town" not in caplog.text
    for town, zone in (("new  york ", 1204), ("NEW\xa0YORK", 1204.0)):
        assert model.predict({"town": town, "zone": zone}) == exact
    assert "town is 'new  york ', which is taken for 'New York'" in caplog.text
    assert model.predict({"town": "Oxford", "zone": "1204"}) != exact
    assert "town is 'Oxford', which the model does not know" in caplog.text


def test_a_files_unknown_categories_are_named_with_their_line(houses, tmp_path, capsys):
    rows = ["Bath,1204,1", "Oxford,1204,1", "Oxford,1310,1", *(f"town {n},1310,1" for n in range(500))]
    (tmp_path / "new.csv").write_text("\n".join(["town,zone,price", *rows]))
    ppcore.infer(houses.final, infer_file=tmp_path / "new.csv", output_dir=tmp_path)
    ppcore.evaluate(houses.final, tmp_path / "new.csv")
    said = capsys.readouterr().err
    assert said.count("new.csv:3: town is 'Oxford', which the model does not know") == 2
    assert len(said.splitlines()) < 20


def test_a_model_without_fingerprints_knows_its_table_by_the_targets_mean(houses, tmp_path):
    facts = read_weights(houses.final).description["facts"]
    facts = {key: value for key, value in facts.items() if key != "learnt"}

    def scored(path):
        source = RegressionTask.data_settings([path])["EvalDataset"]
        return len(RegressionTask().load(CSVDataSet(source["path"], source["split"]), facts))

    assert scored(write_houses(tmp_path / "renamed.csv", 50)) == 10
    assert scored(write_houses(tmp_path / "new.csv", 50, seed=1)) == 50
    assert scored(write_houses(tmp_path / "houses.csv", 50, seed=2)) == 50
