"""A threshold for each class, wherever one is taken."""

import json

import numpy as np
import pytest

import ppcore
from ppcore.cli.main import main
from ppcore.errors import UserError
from tests.support.bundles import FIXTURE, SCENE
from tests.support.serving import serving
from tests.support.stored import STORED


@pytest.fixture(scope="module")
def model():
    return ppcore.load(FIXTURE)


@pytest.fixture(scope="module")
def wanted(model):
    """Weak circles too, no square, and the triangles as ever."""
    least = {"circle": 0.03, "square": 1, "triangle": model.processor.threshold}
    found = model.predict(SCENE, 0)
    labels = [label for label, score in zip(found.labels, found.scores, strict=True) if score >= least[label]]
    assert labels.count("circle") > model.predict(SCENE).labels.count("circle")
    assert "square" in model.predict(SCENE).labels
    return labels


def test_in_python(model, wanted):
    by_class = {"circle": 0.03, "square": 1}
    assert model.predict(SCENE, by_class).labels == model.predict(SCENE, {0: 0.03, 1: 1}).labels == wanted
    loaded = ppcore.load(FIXTURE, threshold=by_class)
    assert next(loaded.stream([SCENE])).prediction.labels == wanted
    assert loaded.predict(SCENE, 0.3).labels == model.predict(SCENE, 0.3).labels


def test_on_the_command_line(wanted, tmp_path):
    flags = ["--infer_img", str(SCENE), "--output_dir", str(tmp_path), "--save_results"]
    assert main(["infer", "--weights", str(FIXTURE), "--threshold", "circle=0.03", "square=1", *flags]) == 0
    assert [row["label"] for row in json.loads((tmp_path / "bbox.json").read_text())] == wanted


def test_in_a_request(wanted):
    with serving(FIXTURE) as client:
        answer = client.post("/predict?threshold=circle=0.03&threshold=square=1", content=SCENE.read_bytes())
    assert answer.json()["predictions"][0]["labels"] == wanted


def test_a_tracker_follows_them_and_reports_the_true_scores(model):
    def followed(threshold):
        return list(model.stream([SCENE] * 4, threshold, track=True))[-1].prediction

    usual, without = followed(None), followed({"square": 0.999})
    assert "square" in usual.labels
    assert without.labels == [label for label in usual.labels if label != "square"]
    assert set(followed({"square": 0.2}).scores) <= set(model.predict(SCENE, 0).scores)
    assert not without.data


@pytest.mark.parametrize(
    ("threshold", "fault"),
    [
        ({"cirlce": 0.3}, "Did you mean circle"),
        ({"circle": 30}, "from 0 to 1"),
        ({"circle": np.nan}, "from 0"),
        ("circle", "NAME="),
    ],
)
def test_a_wrong_one_is_refused(model, threshold, fault):
    with pytest.raises(UserError, match=fault):
        model.predict(SCENE, threshold)


def test_a_model_without_classes_takes_one():
    with pytest.raises(UserError, match="one threshold"):
        ppcore.load(STORED / "bundles/crnn").predict(SCENE, {"a": 0.3})
