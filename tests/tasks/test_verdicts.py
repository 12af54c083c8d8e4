"""Choosing and storing the threshold of a verdict, checked by what the model then predicts."""

import json
import shutil

import numpy as np
import pytest

import ppcore
from dataset.shapes.generate import generate
from ppcore.cli.main import main
from ppcore.data.classification.images import ClassedImages, classed_image
from ppcore.errors import UserError
from tests.support import ROOT
from tests.support.bundles import CHECKPOINT, FIXTURE
from tests.support.classes import write_photo

TINY = {
    "pretrain_weights": str(ROOT / "tests/modeling/vit/dinov2"),
    "ViT": {"width": 16, "num_layers": 2, "num_heads": 2, "patch_size": 4, "grid": 7},
    "image_size": 28,
    "max_iters": 60,
    "LearningRate.base_lr": 0.02,
    "fast_kernels": False,
}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("scenes"), train=2, valid=24, seed=7)


@pytest.mark.parametrize("model", [CHECKPOINT, FIXTURE], ids=["checkpoint", "bundle"])
def test_a_detector_keeps_the_promised_rates(model, scenes, tmp_path):
    own = (shutil.copytree if model.is_dir() else shutil.copy)(model, tmp_path / model.name)
    flags = ["--target_recall", "0.7", "--good_classes", "circle", "square", "--store_threshold"]
    assert (
        main(["eval", "--weights", str(own), "--data", str(scenes), "--output_eval", str(tmp_path), *flags])
        == 0
    )
    metrics = json.loads((tmp_path / "metrics.json").read_text())

    photos = sorted(scenes.glob("images/valid_*"))
    is_bad = np.array(["triangle" in (scenes / f"annotations/{p.stem}.xml").read_text() for p in photos])
    is_rejected = np.array(["triangle" in found.labels for found in ppcore.load(own).predict(photos)])
    assert metrics["image_recall"] == is_rejected[is_bad].mean() >= 0.7
    assert metrics["false_reject_rate"] == is_rejected[~is_bad].mean()
    assert metrics["image_recall/low"] < 0.9 < metrics["AUROC"]
    assert ppcore.load(own).processor.threshold == metrics["threshold"]
    assert "--max_false_rejects 0.02" in (tmp_path / "report.html").read_text()
    assert ppcore.evaluate(own, scenes).metrics["image_recall"] == metrics["image_recall"]


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """Eight good parts to each bad one, which is only a little redder."""
    root, rng = tmp_path_factory.mktemp("parts"), np.random.default_rng(0)
    for split, counts in (("train", (96, 12)), ("val", (30, 20))):
        for name, count, red in zip(("OK", "scratch"), counts, (120, 145), strict=True):
            for index in range(count):
                colour = (int(rng.normal(red, 12)), 128, 128)
                write_photo(root / split / name / f"{index}.png", rng.integers(2**30), colour)
    return root


@pytest.fixture(scope="module")
def classifier(parts, tmp_path_factory):
    return ppcore.train("quick_cls", parts, {**TINY, "save_dir": str(tmp_path_factory.mktemp("runs"))})


def test_a_rare_class_is_not_given_up(classifier, parts, tmp_path):
    plain = ppcore.train("quick_cls", parts, {**TINY, "save_dir": str(tmp_path), "balance_classes": False})
    assert classifier.metrics["recall/scratch"] >= max(0.6, plain.metrics["recall/scratch"] + 0.2)
    recalls = [classifier.metrics[f"recall/{name}"] for name in ("OK", "scratch")]
    assert classifier.metrics["balanced_accuracy"] == pytest.approx(np.mean(recalls))
    assert classifier.metrics["image_recall"] == recalls[1]


def test_classes_weigh_alike_and_an_image_one_on_average():
    images = [classed_image(ROOT, n, (8, 8), int(n >= 8)) for n in range(10)]
    weighed = ClassedImages.of(images, ["a", "b", "unused"]).balanced()
    assert [weighed[n]["weight"] for n in (0, 9)] == [10 / 16, 10 / 4]


def test_a_classifier_and_its_bundle_answer_by_the_stored_threshold(classifier, parts, tmp_path):
    own = shutil.copy(classifier.best, tmp_path / "own.pdparams")
    good, bad = (sorted(parts.glob(f"val/{name}/*")) for name in ("OK", "scratch"))

    def rates(model):
        found = [[each.label == "scratch" for each in ppcore.load(model).predict(p)] for p in (bad, good)]
        return [np.mean(each) for each in found]

    strict = ppcore.evaluate(own, parts, target_recall=1, store_threshold=True).metrics
    bundle = ppcore.export(own, output_dir=tmp_path)
    assert rates(own) == rates(bundle) == [1, strict["false_reject_rate"]]
    mild = ppcore.evaluate(bundle, parts, max_false_rejects=0, store_threshold=True).metrics
    assert rates(bundle) == [mild["image_recall"], 0]
    assert mild["threshold"] > strict["threshold"]


@pytest.mark.parametrize(
    ("keywords", "fault"),
    [
        ({"target_recall": 95}, "from 0 to 1"),
        ({"target_recall": 0.9, "max_false_rejects": 0.1}, "Give one"),
        ({"target_recall": 0.9, "good_classes": "Ok"}, "no class Ok"),
        ({"target_recall": 0.9, "good_classes": ["OK", "scratch"]}, "classes that fail"),
        ({"store_threshold": True}, "Add --target_recall"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(classifier, parts, keywords, fault):
    with pytest.raises(UserError, match=fault):
        ppcore.evaluate(classifier.best, parts, **keywords)


def test_a_model_of_tables_gives_no_verdict(regression):
    with pytest.raises(UserError, match="gives no verdict"):
        ppcore.evaluate(regression[1], regression[2], target_recall=0.9)
