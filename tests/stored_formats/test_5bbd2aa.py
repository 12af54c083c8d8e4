"""What commit 5bbd2aa stored opens, gives the answers that it gave then, and resumes."""

import json
import pickle
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import yaml

import ppcore
from ppcore.experiment.checked_config import CheckedConfig
from tests.stored_formats.answers import as_plain, assert_alike
from tests.support.stored import STORED

pytestmark = pytest.mark.usefixtures("in_5bbd2aa")

ANSWERS, QUICK, CONFIGS = (
    json.loads((STORED / f"{n}.json").read_text()) for n in ("answers", "quick", "configs")
)
SCENE = "shapes/scene.png"
# By a word in a model's path: what it was asked, and the data that it was scored on.
QUESTIONS = {
    "shapes": (SCENE, "data/photos"),
    "housing": ({"town": "north", "a": 1, "b": 450, "c": None}, "data/table.csv"),
    "bert_finetune": ("the film is very", "data/texts.tsv"),
    "bert_mlm": ("the [MASK] is very", "data/texts.tsv"),
    "crnn": ("data/lines/line_0.png", "data/lines"),
}


@pytest.mark.parametrize("path", ANSWERS)
def test_a_model_predicts_and_scores_as_it_did(path):
    question, data = next(asked for word, asked in QUESTIONS.items() if word in path)
    assert_alike(as_plain(ppcore.load(path).predict(question)), ANSWERS[path]["prediction"])
    assert_alike(ppcore.evaluate(path, data=data).metrics, ANSWERS[path]["metrics"])


@pytest.mark.parametrize("run", ["shapes", "housing", "bert_finetune", "crnn"])
def test_a_runs_config_finds_its_data_and_its_split(run):
    found = ppcore.evaluate(f"runs/{run}/model_final", config=f"runs/{run}/config.yml").metrics
    assert_alike(found, json.loads(Path(f"runs/{run}/metrics.json").read_text()))


@pytest.mark.parametrize("name", ["housing", "bert_finetune", "crnn"])
def test_a_bundle_finds_the_data_that_it_names(name):
    assert_alike(ppcore.evaluate(f"bundles/{name}").metrics, ANSWERS[f"bundles/{name}"]["metrics"])


def test_a_run_is_extended():
    log = Path("runs/housing/metrics.jsonl")
    before = log.read_text()
    ppcore.train("runs/housing/config.yml", overrides={"max_iters": 44}, name="housing", resume="auto")
    assert log.read_text().startswith(before)
    assert json.loads(log.read_text().splitlines()[-1])["step"] == 44


def test_an_unfinished_run_predicts_as_it_did_and_resumes_to_the_end_that_it_had(monkeypatch):
    monkeypatch.chdir("unfinished")
    found = ppcore.load("0.pdparams").predict({"a": 1, "b": 450, "c": 0})
    assert found == {"y": pytest.approx(10.162491, abs=1e-5)}
    assert ppcore.train("tiny.yml", resume="0").final_metrics["rmse"] == pytest.approx(1.493306, abs=1e-4)


def test_the_resolved_form_of_each_shipped_config_is_accepted():
    for name, settings in CONFIGS.items():
        Path("config.yml").write_text(yaml.safe_dump(settings, sort_keys=False))
        architecture = CheckedConfig.of(ppcore.load_config("config.yml")).plans["architecture"].cls.__name__
        assert architecture == ("Detector" if name in ("quick", "demo") else settings["architecture"])


def seeded_tensors(shapes):
    """Weights for a model too large to keep, at scales that let a signal through it."""
    tensors = {}
    for name, shape in shapes.items():
        noise = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
        if len(shape) > 1:
            values = noise * np.sqrt(3 / np.prod(shape[1:]))
        else:
            values = 0.1 * noise + (not name.endswith(("bias", "_mean")))
        tensors[name] = values.astype(np.float32)
    return tensors


def test_quick_at_its_real_size_predicts_as_it_did_alone_and_under_todays_config():
    text = json.dumps(QUICK["description"]).encode()
    body = pickle.dumps(seeded_tensors(QUICK["shapes"]), protocol=4) + text
    Path("w.pdparams").write_bytes(body + struct.pack("<QI", len(text), zlib.crc32(body)) + b"ppcore\r\n")
    for model in (ppcore.load("w.pdparams"), ppcore.load("quick", {"weights": "w.pdparams"})):
        assert_alike(as_plain(model.predict(SCENE, threshold=0)[:5]), QUICK["prediction"])
