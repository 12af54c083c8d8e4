"""The command line predicts as `predict` does, from a config, a checkpoint and a bundle alike."""

import json

import numpy as np
import pytest

import ppcore
from ppcore.cli.main import main
from tests.support.bundles import CHECKPOINT, FIXTURE, FIXTURES, SCENE, assert_same_boxes


@pytest.fixture(params=["config", "config with the key", "checkpoint", "bundle"])
def model_flags(request, tmp_path):
    config = FIXTURES / "shapes.yml"
    if request.param == "config with the key":
        text = config.read_text().replace("target_size: 128", "target_size: *image_size")
        (config := tmp_path / "anchored.yml").write_text(f"image_size: &image_size 128\n{text}")
    flags = {"checkpoint": ["--weights", CHECKPOINT], "bundle": ["--weights", FIXTURE]}
    return flags.get(request.param, ["-c", config, "--weights", CHECKPOINT])


def inferred(folder, *flags):
    saving = ["--infer_img", SCENE, "--output_dir", folder, "--save_results", "--threshold", 0.1]
    assert main(["infer", *map(str, [*saving, *flags])]) == 0
    rows = json.loads((folder / "bbox.json").read_text())
    boxes = np.reshape([row["bbox"] for row in rows], (-1, 4))
    boxes[:, 2:] += boxes[:, :2]
    names = ppcore.load(FIXTURE).class_names
    return ppcore.Detections(
        boxes, [row["score"] for row in rows], [names.index(row["label"]) for row in rows]
    )


def test_image_size_has_one_meaning(model_flags, tmp_path, capsys):
    resized = ppcore.load(FIXTURE, {"processor.sample_transforms.Resize.target_size": 192})
    expected = resized.predict(SCENE, 0.1)
    assert len(expected) and not np.array_equal(
        expected.scores, ppcore.load(FIXTURE).predict(SCENE, 0.1).scores
    )
    for spelling in (["-o", "image_size=192"], ["--image_size", 192]):
        assert_same_boxes(expected, inferred(tmp_path, *model_flags, *spelling))

    assert main(["infer", *map(str, model_flags), "--infer_img", str(SCENE), "-o", "image_size=8"]) == 2
    assert "at least 32 pixels" in capsys.readouterr().err


@pytest.mark.parametrize("source", [CHECKPOINT, FIXTURE])
def test_load_takes_image_size_as_an_override(source):
    expected = ppcore.load(FIXTURE).predict(SCENE, 0.1, image_size=192)
    assert_same_boxes(expected, ppcore.load(source, {"image_size": 192}).predict(SCENE, 0.1))


@pytest.mark.parametrize("source", [CHECKPOINT, FIXTURE])
def test_an_export_keeps_the_size(source, tmp_path):
    bundle = ppcore.export(source, output_dir=tmp_path, image_size=192, with_nms=True)
    expected = ppcore.load(FIXTURE).predict(SCENE, 0.1, image_size=192)
    assert_same_boxes(expected, ppcore.load(bundle).predict(SCENE, 0.1))


@pytest.mark.parametrize("source", [CHECKPOINT, FIXTURE])
def test_classes_and_iou(source, tmp_path):
    model = ppcore.load(FIXTURE)
    expected = model.predict(SCENE, 0.1, classes=["circle", 2], iou=0.95)
    assert len(expected) > len(model.predict(SCENE, 0.1, classes=["circle", 2]))
    assert_same_boxes(
        expected, inferred(tmp_path, "--weights", source, "--classes", "circle", 2, "--iou", 0.95)
    )


def test_evaluation_follows_the_size(shapes):
    by_hand = ppcore.evaluate(FIXTURE, shapes, {"processor.sample_transforms.Resize.target_size": 64}).metrics
    assert by_hand != ppcore.evaluate(FIXTURE, shapes).metrics
    assert ppcore.evaluate(FIXTURE, shapes, image_size=64).metrics == by_hand
    assert ppcore.evaluate(CHECKPOINT, shapes, ["image_size=64"]).metrics == pytest.approx(by_hand, abs=1e-3)
