"""Logging to a real MLflow store in a SQLite file, read back with MLflow's own client."""

import json
import os
import sys
import threading
from pathlib import Path

import pytest

import ppcore
from ppcore.cli.main import main
from ppcore.engine.trainer import Trainer
from tests.support import metric_lines

TABLE = "a,b,c++ / $,y\n" + "".join(f"{n},{n % 7},{n % 5},{n % 3}\n" for n in range(40))
SETTINGS = {
    "max_iters": 12,
    "log_iter": 2,
    "snapshot_epoch": 1,
    "TrainReader.batch_size": 8,
    "MLP.hidden": [4],
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('store')}/mlflow.db"


@pytest.fixture(autouse=True)
def project(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", tmp_path.name)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    Path("table.csv").write_text(TABLE)


@pytest.fixture
def client(project):
    import mlflow

    return mlflow.MlflowClient()


def runs_in(client):
    experiment = client.get_experiment_by_name(os.environ["MLFLOW_EXPERIMENT_NAME"])
    return client.search_runs([experiment.experiment_id], order_by=["start_time"])


def train(resume=None, **settings):
    return ppcore.train(
        "housing", "table.csv", SETTINGS | settings, name="v2", use_mlflow=True, resume=resume
    )


def assert_same_curves(client, run):
    lines = metric_lines("output/v2")
    for name in ("loss", "rmse"):
        logged = sorted(
            (point.step, point.value) for point in client.get_metric_history(run.info.run_id, name)
        )
        assert logged == [(line["step"], line[name]) for line in lines if name in line] != []


def test_settings_curves_and_results(client):
    del os.environ["MLFLOW_DISABLE_TELEMETRY"]
    result = train(target=["y", "c++ / $"])
    assert os.environ["MLFLOW_DISABLE_TELEMETRY"] == "true"
    (run,) = runs_in(client)
    assert (run.info.run_name, run.info.status) == ("v2", "FINISHED")
    assert run.data.params.items() >= {"MLP.hidden": "[4]", "architecture": "MLP"}.items()
    assert run.data.metrics["rmse/c_2b_2b _2f _24"] == result.metrics["rmse/c++ / $"]
    assert_same_curves(client, run)
    assert (
        json.loads(Path(client.download_artifacts(run.info.run_id, "metrics.json")).read_text())
        == result.metrics
    )


def test_a_resumed_run_goes_on_with_no_gap_and_no_repeat(client, monkeypatch):
    step = Trainer._step

    def interrupted(trainer, batches):
        if trainer.progress.step == 7:
            raise KeyboardInterrupt
        step(trainer, batches)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_step", interrupted)
        train()
    assert runs_in(client)[0].info.status == "KILLED"
    train(resume="auto")
    (run,) = runs_in(client)
    assert run.info.status == "FINISHED"
    assert_same_curves(client, run)

    train(resume="auto", max_iters=16)
    _, longer = runs_in(client)
    assert longer.data.params["max_iters"] == "16"
    assert_same_curves(client, longer)


def test_a_store_that_fails_midway_does_not_stop_training(client, monkeypatch, capsys):
    step = Trainer._step

    def deleting(trainer, batches):
        if trainer.progress.step == 3:
            client.delete_run(runs_in(client)[0].info.run_id)
        step(trainer, batches)

    monkeypatch.setattr(Trainer, "_step", deleting)
    assert train().final.is_file()
    assert "MLflow could not be written to" in capsys.readouterr().err


def test_no_step_waits_for_the_store_and_a_failed_upload_still_ends_the_run(client, monkeypatch):
    step, send, has_gone_on, waits = Trainer._step, type(client).log_batch, threading.Event(), []

    def stepping(trainer, batches):
        if trainer.progress.step == 10:
            has_gone_on.set()
        step(trainer, batches)

    def stalling(self, run_id, metrics=(), **keywords):
        if metrics:
            waits.append(has_gone_on.wait(20))
        send(self, run_id, metrics, **keywords)

    def refusing(*_):
        raise OSError("the store is full")

    monkeypatch.setattr("ppcore.engine.mlflow_log._SECONDS_BETWEEN_SENDS", 0)
    monkeypatch.setattr(Trainer, "_step", stepping)
    monkeypatch.setattr(type(client), "log_batch", stalling)
    monkeypatch.setattr(type(client), "log_artifact", refusing)
    train()
    (run,) = runs_in(client)
    assert waits and all(waits) and run.info.status == "FINISHED"
    assert_same_curves(client, run)


def test_faults_are_found_before_training(monkeypatch, capsys):
    command = ["train", "-c", "housing", "--data", "table.csv", "--use_mlflow"]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlight:///mlflow.db")
    assert main(command) == 2 and "Check MLFLOW_TRACKING_URI" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "mlflow", None)
    assert main(command) == 2 and 'pip install ".[mlflow]"' in capsys.readouterr().err
    assert not Path("output/housing/config.yml").exists()


def test_the_store_is_told_no_full_path(client, tmp_path):
    ppcore.train("housing", tmp_path / "table.csv", SETTINGS | {"save_dir": tmp_path}, use_mlflow=True)
    (run,) = runs_in(client)
    config = Path(client.download_artifacts(run.info.run_id, "config.yml")).read_text()
    told = f"{run.data.tags} {run.data.params} {config}"
    assert "path: table.csv" in config and str(tmp_path) not in told
