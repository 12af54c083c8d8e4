"""Scoring a pipeline from end to end."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image

import ppcore
from tests.support.bundles import with_processor
from tests.support.datasets import coco, write_files
from tests.support.parts import SPOT, part
from tests.support.pipelines import paint_sign, photo_of, write_pipeline

PARTS = [[20, 10, 116, 58], [130, 100, 226, 148]]


def write_signs(root, image, objects):
    """From (class, box, attributes) for each object."""
    names = list(dict.fromkeys(name for name, _, _ in objects))
    document = coco({"a.png": [(name, *box) for name, box, _ in objects]}, names, image.shape[1::-1])
    for record, (_, _, attributes) in zip(document["annotations"], objects, strict=True):
        record["attributes"] = attributes
    return write_files(root, {"val/a.png": Image.fromarray(image), "val/labels.json": document})


def test_each_object_is_charged_to_the_stage_that_lost_it(toys, tmp_path):
    image = photo_of(size=(300, 400))
    left, top, right, bottom = paint_sign(image, "RGBR", 20, 110)
    image[200:224, 250:340] = 0
    paint_sign(image, "GG", 250, 20)  # a false alarm
    objects = [
        (paint_sign(image, "RGB", 20, 20), "RGB"),
        (paint_sign(image, "BR", 140, 20), "b-r"),
        (paint_sign(image, "BB", 20, 200), "GG"),
        ([left, top, right - 28, bottom], "RGB"),  # the box that is found holds one more letter
        ([250, 200, 340, 224], "RR"),  # it is found, and nothing is read
        ([250, 110, 340, 134], "RR"),  # there is nothing to see
        (paint_sign(image, "RR", 140, 260), ""),  # its text is not labelled
    ]
    data = write_files(tmp_path / "set", {"val/a.png": Image.fromarray(image)})
    corners = [[[x1, y1], [x2, y1], [x2, y2], [x1, y2]] for (x1, y1, x2, y2), _ in objects]
    records = [
        {"points": points, "transcription": text} for points, (_, text) in zip(corners, objects, strict=True)
    ]
    (data / "val/Label.txt").write_text(f"a.png\t{json.dumps(records)}")

    result = ppcore.evaluate(toys / "signs", data, output_eval=tmp_path / "scores")
    expected = {
        "accuracy": 1 / 6,
        "loose_accuracy": 2 / 6,
        "loose_precision": 2 / 5,
        "loose_hmean": 4 / 11,
        "line/recall": 5 / 7,
        "line/precision": 5 / 6,
        "text/loose_accuracy": 2 / 4,
        "text/loose_accuracy_on_true_crops": 3 / 6,
        **{"line/missed": 1, "text/dropped": 1, "line/bad_crops": 1, "text/wrong": 2, "text/loose_wrong": 1},
    }
    assert {key: result.metrics[key] for key in expected} == pytest.approx(expected)
    assert "not found by line" in str(result) and "1 of 6 objects are right" in str(result)
    assert json.loads((tmp_path / "scores/metrics.json").read_text()) == result.metrics
    assert "dropped, as text gave no answer" in (tmp_path / "scores/report.html").read_text()


@pytest.fixture
def chain(toys, tmp_path):
    """Whatever is not white, and its colour."""
    stages = {"name": "thing", "weights": toys / "signs/line"}, {"name": "colour", "weights": toys / "colour"}
    return write_pipeline(tmp_path / "chain.yml", *stages)


def test_a_classifier_is_scored_by_an_attribute_or_by_the_class_before_merging(chain, tmp_path, capsys):
    image = photo_of()
    red, blue = paint_sign(image, "RR", 20, 20), paint_sign(image, "BB", 200, 120)
    data = write_signs(
        tmp_path / "set", image, [("red", red, {"paint": "red"}), ("blue", blue, {"paint": "red"})]
    )
    merged = {"merge_classes": {"text": ["red", "blue"]}, "shape": "box"}

    def accuracy(attribute):
        return ppcore.evaluate(chain, data, merged | {"colour.attribute": attribute}).metrics.get(
            "colour/accuracy"
        )

    assert (accuracy("paint"), accuracy("class"), accuracy(None)) == (0.5, 1.0, None)
    assert "attribute colour. Set the stage's attribute to one of paint" in capsys.readouterr().err
    with pytest.raises(ppcore.UserError, match="A pipeline gives no verdict"):
        ppcore.evaluate(chain, data, target_recall=0.9)


def test_a_later_detector_is_not_blamed_for_what_it_was_never_shown(toys, tmp_path):
    config = write_pipeline(
        tmp_path / "nested.yml",
        {"name": "outer", "weights": toys / "signs/line"},
        {"name": "inner", "weights": toys / "signs", "margin": 0.5},
    )
    image = photo_of()
    objects = [
        ("text", paint_sign(image, "RGB", 40, 40), {"text": "RGB"}),
        ("text", [200, 150, 280, 180], {"text": "R"}),
    ]
    metrics = ppcore.evaluate(config, write_signs(tmp_path / "set", image, objects), {"shape": "box"}).metrics
    assert (metrics["accuracy"], metrics["outer/missed"]) == (0.5, 1) and "inner/missed" not in metrics


@ppcore.register
@dataclass(frozen=True)
class FindsTwoParts:
    def __call__(self, decoded, batch):
        return [ppcore.Detections(np.float32(PARTS), np.float32([0.9, 0.8]), np.zeros(2, int))]


def test_an_anomaly_stage_marks_the_defect_in_the_photo_and_is_scored(inspector, tmp_path):
    image = photo_of(size=(160, 240))
    image[10:58, 20:116], image[100:148, 130:226] = part(3), part(4, SPOT)
    finder = with_processor(tmp_path / "finder", find_boxes=FindsTwoParts())
    stages = (
        {"name": "part", "weights": finder},
        {"name": "grade", "weights": inspector / "bundle/quick_anomaly_n"},
    )
    found = ppcore.load(config := write_pipeline(tmp_path / "p.yml", *stages)).predict(image)
    good, bad = found.data["grade"]
    assert bad.is_anomalous and not good.is_anomalous and bad.heat_map.shape == (48, 96)
    alone = ppcore.load(stages[1]["weights"]).predict(crop := part(4, SPOT))
    assert np.array_equal(bad.regions.masks, np.pad(alone.regions.masks, [(0, 0), (100, 12), (130, 14)]))
    assert json.loads(json.dumps(found.to_dicts()))[1]["grade"]["regions"][0]["mask"]["size"] == [160, 240]
    assert (np.array(found.draw(image)) != image).any(axis=2)[bad.regions.masks[0]].mean() > 0.9
    assert np.array_equal(bad.draw(crop), alone.draw(crop))

    objects = [("circle", box, {"grade": grade}) for box, grade in zip(PARTS, ("OK", "spot"), strict=True)]
    assert ppcore.evaluate(config, write_signs(tmp_path / "set", image, objects)).metrics["accuracy"] == 1
