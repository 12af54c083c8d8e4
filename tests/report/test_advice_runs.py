"""Every kind of advice, for every task that gives any, is a command that runs."""

import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ppcore
from ppcore.cli.main import main
from ppcore.data.detection.labelled import LabelledFolder
from ppcore.data.tabular.source import CSVDataSet
from ppcore.metrics.errors import judge
from ppcore.report import advice
from ppcore.report.advice_for_lines import advise_reader
from ppcore.report.advice_for_tables import advise_regressor
from ppcore.weights.files import read_description
from tests.support import ROOT

STORED = ROOT / "tests/stored_formats/123bae8"
SCORES = {"quick": "AP", "quick_seg": "mask_AP", "quick_obb": "obb_AP", "quick_pose": "keypoint_AP"}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(advice, "_SHOWN", 99)
    shutil.copytree(STORED / "data", "data")
    Path("PHOTOS").mkdir()
    shutil.copy("data/bars/val/2.png", "PHOTOS")


def rising_run(name, score):
    """A stored run whose own score was still rising, and whose other scores were not."""
    folder = shutil.copytree(STORED / "runs" / name, Path("runs", name))
    lines = [{"step": n, "epoch": n, "AP": 0.5, score: n / 10} for n in (6, 9)]
    (folder / "metrics.jsonl").write_text("\n".join(map(json.dumps, lines)))
    facts = read_description(folder / "model_final.pdparams")["facts"]
    return advice.TrainingRecord.of(folder / "metrics.jsonl", facts, score)


def run_all(given):
    for each in given:
        words = shlex.split(each.command)[1:]
        assert main(words + ["max_iters=1", "fast_kernels=false"] * (words[0] == "train")) == 0, each.command


def classes_of(run):
    return list(ppcore.load(f"runs/{run}/model_final").class_names)


@pytest.mark.parametrize(("name", "score"), SCORES.items())
def test_a_detectors(name, score, monkeypatch):
    monkeypatch.setattr(advice, "_SMALL", 1000)
    record, dataset = rising_run(name, score), LabelledFolder("data/bars", "val").load()
    poor = [replace(image.objects, boxes=image.boxes.copy()) for image in dataset.images]
    for each in poor:
        each.boxes[:, 2] -= 0.6 * (each.boxes[:, 2] - each.boxes[:, 0])
    verdicts = list(map(judge, dataset.images, poor))
    scores = {"mAP/red": float(score != "AP"), f"{score}/red": 0.0}
    known = dataset, verdicts, np.full((3, 3), 5), {"wrong class": 0.2, "poor box": 0.2}, scores
    given = {
        *advice.advise(*known, record),
        *advice.advise(*known, replace(record, has_resize_in_training=False)),
    }
    assert len(given) == 6
    run_all(given)
    assert len(list(Path("runs").iterdir())) == 4 and classes_of(f"{name}_merged") == ["red or blue"]


@pytest.mark.parametrize("names", [("blue", "red"), ("blue", "green", "red")])
def test_a_classifiers(names):
    if "green" in names:
        Path("data/classes/green").mkdir()
        for file in Path("data/bars/train").glob("*.png"):
            shutil.copy(file, "data/classes/green")
    record, confusions = rising_run("quick_cls_n", "accuracy"), 10 * np.eye(len(names), dtype=int)
    confusions[0, [0, -1]] = 2, 8
    given = advice.advise_classifier(names, confusions, record)
    assert len(given) == 3
    if "green" in names:
        run_all(each for each in given if "merge" in each.command)
        assert classes_of("quick_cls_n_merged") == ["blue or red", "green"]
    else:
        run_all(given)


@pytest.mark.parametrize(
    ("name", "score"), [("quick_pose", "keypoint_AP"), ("quick_cls_n", "balanced_accuracy")]
)
def test_the_report_goes_by_the_tasks_own_score(name, score):
    rising_run(name, score)
    ppcore.evaluate(f"runs/{name}/model_final", output_eval="out")
    assert f"{score} was still rising" in Path("out/report.html").read_text("utf-8")


def earlier_run(name, score, values):
    """A stored run of a task that is not about photos, with this history."""
    shutil.copytree(ROOT / "tests/stored_formats/5bbd2aa/data", "data", dirs_exist_ok=True)
    folder = shutil.copytree(ROOT / "tests/stored_formats/5bbd2aa/runs" / name, Path("runs", name))
    lines = [{"step": n, "epoch": n, score: value} for n, value in zip((2, 6, 9), values, strict=True)]
    (folder / "metrics.jsonl").write_text("\n".join(map(json.dumps, lines)))
    ppcore.evaluate(folder / "model_final", output_eval="out", overrides={"EvalDataset.split": "all"})
    assert "Train for 20 epochs" in Path("out/report.html").read_text("utf-8")
    return advice.TrainingRecord.of(folder / "metrics.jsonl", {}, score)


def test_a_line_readers():
    record = earlier_run("crnn", "accuracy", (0.1, 0.5, 0.9))
    given = advise_reader([("1 2", "12")] * 3 + [("17", "11")] * 4, record)
    assert [each.title for each in given[1:]] == ["Train for 20 epochs", "Add more lines with 7"]
    run_all(given)


@pytest.mark.parametrize(
    ("name", "start"), [("bert_finetune", "SequenceClassification"), ("bert_mlm", "MaskedLM")]
)
def test_a_text_models(name, start):
    shutil.copytree(ROOT / f"tests/modeling/text/references/BertFor{start}", start)
    record = earlier_run(name, "accuracy", (0.1, 0.5, 0.9))
    Path("TEXTS.csv").write_text("text\na good film\n" if name == "bert_finetune" else "text\na [MASK]\n")
    given = advice.advise_classifier(("a", "b"), np.array([[2, 8], [0, 10]]), record, "texts")
    assert len(given) == 3
    run_all(given)


def test_a_regression_models():
    record = earlier_run("housing", "rmse", (1, 3, 2))
    dataset = CSVDataSet(shutil.copy("data/table.csv", "TABLE.csv")).load()
    dataset = replace(
        dataset, **{k: list(getattr(dataset, k)) * 5 for k in ("rows", "line_numbers", "paths")}
    )
    errors = (np.arange(len(dataset)) == 3).astype(float)
    given = advise_regressor(dataset, errors, {dataset.features[0]: ["unknown"]}, record)
    assert len(given) == 4 and f"TABLE.csv:{dataset.line_numbers[3]}" in given[0].evidence
    run_all(given)
