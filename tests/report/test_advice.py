"""Each planted weakness is named, with a command that ppcore takes."""

import shlex
from pathlib import Path

import numpy as np
import pytest

import ppcore
from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.metrics.detection import score_detections
from ppcore.report.advice import TrainingRecord
from ppcore.report.detection import DetectionReport
from ppcore.structures import Detections

NAMES = ("circle", "it's <b>")
BOXES = np.array([[0, 0, 100, 100], [200, 0, 300, 100], [400, 0, 410, 10]], float)
CLASS_IDS = np.array([0, 1, 0])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "my run"
    folder.mkdir()
    (folder / "config.yml").write_text(ppcore.load_config("quick", {"recipe": None}).to_yaml())
    return folder


def report(folder, rows=slice(None), class_ids=CLASS_IDS, scores=(0.5, 0.5), counts=(500, 500), boxes=BOXES):
    unset = np.zeros(3, bool)
    images = [
        LabelledImage(Path("a.jpg"), index, 416, 416, BOXES, CLASS_IDS, unset, unset, np.ones(3))
        for index in range(10)
    ]
    dataset = LabelledImages(images, NAMES, (1, 2))
    found = [Detections(boxes.astype(np.float32), np.full(3, 0.9, np.float32), class_ids, NAMES)[rows]] * 10
    history = folder / "metrics.jsonl"
    history.write_text(
        "".join(f'{{"step": {n}, "epoch": {n}, "AP": {ap}}}\n' for n, ap in zip((6, 9), scores, strict=True))
    )
    record = TrainingRecord.of(history, {"box_counts": dict(zip(NAMES, counts, strict=True))})
    return DetectionReport(dataset, found, score_detections(dataset, found), "11point", record=record)


def retrained(advice):
    """The config that the advice's command would train."""
    words = shlex.split(advice.command)
    return ppcore.load_config(words[words.index("-c") + 1], words[words.index("-o") + 1 :])


def test_a_model_with_no_weakness_gets_no_advice(folder):
    assert report(folder).advice == []


def test_missed_small_objects_call_for_a_larger_input(folder):
    [advice] = report(folder, rows=slice(2)).advice
    assert "10 objects are under 24 px at the input. 0% of them are found, against 100%" in advice.evidence
    assert retrained(advice)["EvalReader"]["sample_transforms"][1]["Resize"]["target_size"] == 640


def test_a_rising_score_calls_for_a_longer_run(folder):
    [advice] = report(folder, scores=(0.4, 0.5)).advice
    assert retrained(advice)["epoch"] == 20


def test_a_weak_class_with_few_boxes_calls_for_more_labels(folder):
    assert report(folder, rows=[0, 2]).advice == []
    [advice] = report(folder, rows=[0, 2], counts=(500, 7)).advice
    assert "it's <b> has 7 and scores 0.00" in advice.evidence


def test_confused_classes_are_named_and_stay_text(folder):
    confused = report(folder, class_ids=np.array([0, 0, 0]), scores=(0.49, 0.5))
    first, second = confused.advice
    assert retrained(first)["merge_classes"] == {"circle or it's <b>": list(NAMES)}
    assert second.title == "Train for 20 epochs"
    confused.write(folder)
    assert "Check the labels of circle and it&#39;s &lt;b&gt;" in (folder / "report.html").read_text()


def test_half_covered_objects_call_for_a_look_at_the_labels(folder):
    halved = BOXES.copy()
    halved[1, 3] = 40
    [advice] = report(folder, boxes=halved).advice
    assert advice.title == "Check how the boxes of it's <b> are drawn"
    assert shlex.split(advice.command)[1:4] == ["check", "-c", "my run/config.yml"]
