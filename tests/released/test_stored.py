"""What the release stored opens, and gives the answers that it gave then."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import ppcore
from tests.released.program import MODELS, STORED, as_plain, assert_alike, ppcore_command, recorded

ANSWERS = recorded("answers")


@pytest.mark.parametrize("path", MODELS)
def test_a_model_predicts_and_scores_as_it_did(path):
    question, data = MODELS[path]
    assert_alike(as_plain(ppcore.load(path).predict(question)), ANSWERS[path]["prediction"])
    ppcore_command("eval", "--weights", path, "--data", data, "--output_eval", "scores")
    assert_alike(json.loads(Path("scores/metrics.json").read_text()), ANSWERS[path]["metrics"])


@pytest.mark.parametrize("run", ["shapes", "housing", "bert_finetune", "crnn"])
def test_a_resolved_config_finds_its_data_and_its_split(run):
    ppcore_command("eval", "-c", f"runs/{run}/config.yml", "--weights", f"runs/{run}/model_final")
    expected = json.loads((STORED / f"runs/{run}/metrics.json").read_text())
    assert_alike(json.loads(Path("metrics.json").read_text()), expected)


@pytest.mark.parametrize("name", ["housing", "bert_finetune", "crnn"])
def test_a_bundle_finds_the_data_that_it_names(name):
    ppcore_command("eval", "--weights", f"bundles/{name}")
    assert_alike(json.loads(Path("metrics.json").read_text()), ANSWERS[f"bundles/{name}"]["metrics"])


def test_a_run_is_extended():
    shutil.copy("runs/housing/config.yml", "housing.yml")
    before = Path("runs/housing/metrics.jsonl").read_text()
    ppcore_command("train", "-c", "housing.yml", "--eval", "-r", "auto", "-o", "max_iters=44")
    after = Path("runs/housing/metrics.jsonl").read_text()
    assert after.startswith(before)
    assert json.loads(after.splitlines()[-1])["step"] == 44


def test_every_shipped_config_is_still_shipped_and_its_resolved_form_is_accepted():
    for name, settings in recorded("configs").items():
        assert ppcore.load_config(name).name == name
        Path(f"{name}_resolved.yml").write_text(yaml.safe_dump(settings, sort_keys=False))
        assert "architecture" in ppcore_command("inspect", "-c", f"{name}_resolved.yml", "--config")
