"""A tiny image classifier, from its folders to its bundle."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import ppcore
from ppcore.metrics.classification import doubted_labels, top_accuracy
from ppcore.modeling.classifier import ImageClassifier
from tests.support import ROOT, assert_same_tensors, tensors
from tests.support.classes import COLOURS, write_photo

TINY = {
    "pretrain_weights": str(ROOT / "tests/modeling/vit/dinov2"),
    "ViT": {"width": 16, "num_layers": 2, "num_heads": 2, "patch_size": 4, "grid": 7},
    "image_size": 28,
    "epoch": 8,
    "snapshot_epoch": 4,
    "keep_checkpoints": 3,
    "LearningRate.base_lr": 0.05,
    "ImageClassifier.dropout": 0.0,
    "TrainReader.batch_size": 8,
    "fast_kernels": False,
}


def train(data, folder, overrides=(), **keywords):
    return ppcore.train("quick_cls", data, {**TINY, "save_dir": str(folder), **dict(overrides)}, **keywords)


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def trained(colours, tmp_path_factory):
    return train(colours, tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="module")
def bundle(trained, tmp_path_factory):
    return ppcore.export(trained.final, output_dir=tmp_path_factory.mktemp("bundles"))


@pytest.fixture
def seen(monkeypatch):
    """The size of each batch that goes through a backbone."""
    sizes, features = [], ImageClassifier.features
    monkeypatch.setattr(
        ImageClassifier, "features", lambda *both: sizes.append(len(both[1])) or features(*both)
    )
    return sizes


def test_cached_features_teach_what_the_images_do(trained, colours, tmp_path, seen):
    assert trained.metrics["accuracy"] == trained.metrics["macro_F1"] == 1
    from_images = train(colours, tmp_path, {"unfreeze_epoch": 99}, evaluate=False)
    assert sum(seen) == 8 * 24
    for name, wanted in tensors(from_images.final).items():
        np.testing.assert_allclose(tensors(trained.final)[name], wanted, atol=1e-3)


def test_the_backbone_sees_only_what_is_new_to_it(trained, colours, tmp_path, seen):
    root = shutil.copytree(colours, tmp_path / "moved")
    write_photo(root / "train/red/red_0.png", 1000, COLOURS["red"])
    train(root, tmp_path, {"epoch": 1})
    assert seen == [1]
    for change in ({"image_size": 24}, {"ViT.num_heads": 4}, {"pretrain_weights": None}):
        seen.clear()
        train(root, tmp_path, {"epoch": 1, **change}, evaluate=False)
        assert sum(seen) == 24


def test_a_resumed_run_ends_the_same(trained, colours, tmp_path, monkeypatch):
    monkeypatch.setenv("PPCORE_CACHE", str(tmp_path / "empty"))
    resumed = train(colours, tmp_path, resume=trained.folder / "3.pdparams")
    assert_same_tensors(resumed.final, trained.final)


def test_without_freeze_the_backbone_learns(trained, colours, tmp_path):
    thawed = train(colours, tmp_path, {"freeze": None, "epoch": 1}, evaluate=False)
    name = "backbone.layers.0.expand.weight"
    assert 0 < np.abs(tensors(thawed.final)[name] - tensors(trained.final)[name]).max() < 0.01


def test_the_report_finds_a_planted_wrong_label(trained, colours, tmp_path):
    root = shutil.copytree(colours, tmp_path / "set")
    (root / "val/red/red_1.png").rename(root / "val/blue/<b>.png")
    result = ppcore.evaluate(trained.final, root, output_eval=tmp_path)
    assert result.metrics["accuracy"] == pytest.approx(8 / 9)
    (row,) = rows_of(tmp_path / "label_mistakes.csv")
    assert (row["image"], row["label"], row["prediction"]) == ("val/blue/<b>.png", "blue", "red")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert 'title="labelled blue, predicted red">1<' in page
    assert page.count(">val/blue/&lt;b&gt;.png<") == 2  # the worst, and doubted


def test_an_unsplit_folder_is_scored_whole_unless_the_model_learnt_from_it(trained, colours):
    assert "9 of 9 images" in str(ppcore.evaluate(trained.final, colours / "val"))
    with pytest.raises(ppcore.UserError, match="trained on every example"):
        ppcore.evaluate(trained.final, colours / "train")


def test_a_class_that_the_model_lacks_is_named(trained, colours, tmp_path, capfd):
    root = shutil.copytree(colours, tmp_path / "set")
    (root / "val/red").rename(root / "val/rad")
    assert "6 of 6 images" in str(ppcore.evaluate(trained.final, root))
    assert "no class 'rad', so its 3 images are left out" in capfd.readouterr().err
    assert "9 of 9" in str(ppcore.evaluate(trained.final, root, {"rename_classes": {"rad": "red"}}))
    assert not ppcore.check(root, weights=trained.final).usable


def test_the_bundle_answers_as_the_checkpoint_does(trained, bundle, colours):
    photo = colours / "val/green/green_0.png"
    wanted, model = ppcore.load(trained.final).predict(photo), ppcore.load(bundle)
    found = model.predict(np.array(Image.open(photo))[..., ::-1], bgr=True)
    assert (found.label, found.class_id, model.class_names) == ("green", 1, tuple(COLOURS))
    np.testing.assert_allclose(found.probabilities, wanted.probabilities, atol=1e-4)
    assert ppcore.evaluate(bundle, colours).metrics == trained.metrics


def test_infer_lists_draws_and_sorts_into_a_set_that_reads_back(bundle, colours, tmp_path):
    names = ["../blue", "green: 50%", "red"]
    photos, renaming = colours / "val", {"processor.class_names": names}
    ppcore.infer(bundle, None, renaming, infer_dir=photos, output_dir=tmp_path, save_labels="folders")
    rows = rows_of(tmp_path / "predictions.csv")
    assert [row["prediction"] for row in rows] == np.repeat(names, 3).tolist()
    assert Image.open(tmp_path / "red/red_0.png").tobytes() != Image.open(photos / "red/red_0.png").tobytes()
    assert (tmp_path / "folders_labels/red/red_red_0.png").read_bytes() == (
        photos / "red/red_0.png"
    ).read_bytes()
    result = ppcore.check(tmp_path / "folders_labels")
    assert (result.classes, result.to_dict()["images"]) == (names, 9)
    assert "model-labelled" in str(result)
    with pytest.raises(ppcore.UserError, match="--save_labels folders"):
        ppcore.infer(bundle, infer_dir=photos, output_dir=tmp_path, save_labels="coco")


def test_a_video_gets_a_class_for_each_frame(bundle, colours, tmp_path):
    ppcore.infer(bundle, infer_video=colours / "val/red", output_dir=tmp_path)
    assert [row["prediction"] for row in rows_of(tmp_path / "predictions.csv")] == ["red"] * 3
    assert (tmp_path / "red.mp4").is_file()


def test_pruning_thaws_the_backbone_and_a_teacher_labels_more(trained, colours, tmp_path, capfd):
    write_photo(tmp_path / "more/new.png", 1001, COLOURS["red"])
    overrides = {"save_dir": str(tmp_path), "epoch": 2, "Distill.unlabeled": str(tmp_path / "more")}
    pruned = ppcore.prune(trained.final, colours / "val", overrides, ratio=0.1)
    said = capfd.readouterr().err
    assert "Training on 7 examples" in said
    assert "of 3 images are right" in said  # not the 6 others of this new set, which it has now learnt
    before, after = tensors(trained.final), tensors(pruned.final)
    assert sum(a.size for a in after.values()) < sum(a.size for a in before.values())
    assert not np.array_equal(before["backbone.norm.weight"], after["backbone.norm.weight"])
    assert json.loads((pruned.folder / "slim_report.json").read_text())["result"]["score"] == 1


def test_a_transformer_is_quantized_with_scales_of_each_run(bundle, colours, tmp_path):
    int8 = ppcore.quantize(bundle, colours, output_dir=tmp_path)
    assert json.loads((int8 / "slim_report.json").read_text())["result"]["details"]["int8"] == "dynamic"
    assert ppcore.evaluate(int8, colours).metrics["accuracy"] == 1


def test_top_accuracy_and_doubted_labels():
    probabilities = np.array([[0.6, 0.3, 0.1], [0.05, 0.05, 0.9], [0.4, 0.35, 0.25], [0.1, 0.8, 0.1]])
    assert [top_accuracy([1, 0, 2, 1], probabilities, count) for count in (1, 2, 3)] == [0.25, 0.75, 1]
    assert doubted_labels([1, 0, 2, 1], probabilities).tolist() == [1, 0]
