"""`eval` and `infer` from the command line, on models trained for a moment."""

import json
import shutil

import numpy as np
import pytest

import ppcore
from ppcore.cli.main import main
from ppcore.media.image import read_image
from ppcore.weights.files import read_description
from tests.support import TINY_DETECTOR, assert_same_tensors
from tests.support.datasets import BOX, coco, write_files, write_set


def ppcore_(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def run(shapes, tmp_path_factory):
    overrides = {"save_dir": str(tmp_path_factory.mktemp("run")), "epoch": 10, "snapshot_epoch": 10}
    return ppcore.train(TINY_DETECTOR, shapes, overrides)


def test_training_ends_with_the_report_and_a_threshold_that_prediction_uses(run, shapes):
    assert "Training loss" in (run.folder / "report.html").read_text("utf-8")
    model = ppcore.load(run.final)
    for name in model.processor.class_names:
        assert {f"{key}/{name}" for key in ("AP", "mAP", "precision", "recall", "F1")} <= run.metrics.keys()
    photos = sorted(shapes.rglob("*.[jp][pn]g"))
    everything = np.concatenate([found.scores for found in model.predict(photos, threshold=0)])
    shown = sum(map(len, model.predict([read_image(photo) for photo in photos])))
    assert 0 < shown == (everything >= run.final_metrics["best_threshold"]).sum() < len(everything)


def test_eval_and_json_eval_agree_with_training(run, shapes, tmp_path, capsys):
    assert ppcore_("eval", "--weights", run.final, "--output_eval", tmp_path, "--classwise") == 0
    assert "precision" in capsys.readouterr().out
    assert json.loads((tmp_path / "metrics.json").read_text()) == pytest.approx(run.final_metrics, abs=1e-6)
    results = (tmp_path / "bbox.json").read_bytes()
    (tmp_path / "metrics.json").unlink()
    assert (
        ppcore_("eval", "-c", TINY_DETECTOR, "--data", shapes, "--output_eval", tmp_path, "--json_eval") == 0
    )
    assert json.loads((tmp_path / "metrics.json").read_text()) == pytest.approx(run.final_metrics, abs=1e-6)
    assert (tmp_path / "bbox.json").read_bytes() == results


def test_json_eval_needs_no_model_and_no_images(shared, tmp_path):
    folder = shared / "data/coco-eval-case"
    shutil.copyfile(folder / "instances_val2014_fakebbox100_results.json", tmp_path / "bbox.json")
    expected = json.loads((folder / "expected_bbox_stats.json").read_text())
    for config in ([], ["-c", "quick"]):
        assert ppcore_("eval", *config, "--data", folder, "--output_eval", tmp_path, "--json_eval") == 0
        metrics = json.loads((tmp_path / "metrics.json").read_text())
        assert {key: metrics[key] for key in expected} == pytest.approx(expected, abs=1e-9)
        (tmp_path / "metrics.json").unlink()


def test_json_eval_scores_all_of_a_file_that_has_no_splits(tmp_path):
    truth = coco({f"{number}.jpg": [BOX] for number in range(5)})
    write_files(
        tmp_path, {"truth.json": truth, "r.json": [row | {"score": 1} for row in truth["annotations"][:4]]}
    )
    arguments = [
        "--data",
        tmp_path / "truth.json",
        "--json_eval",
        tmp_path / "r.json",
        "--output_eval",
        tmp_path / "out",
    ]
    assert ppcore_("eval", *arguments) == 0
    assert json.loads((tmp_path / "out/metrics.json").read_text())["recall"] == 0.8


def test_eval_gives_a_checkpoint_the_threshold_that_it_lacks(run, shapes, tmp_path):
    overrides = {"save_dir": str(tmp_path), "epoch": 1, "pretrain_weights": str(run.final)}
    final = ppcore.train(TINY_DETECTOR, shapes, overrides, evaluate=False).final
    before = shutil.copyfile(final, tmp_path / "before.pdparams")
    assert ppcore_("eval", "--weights", final, "--output_eval", tmp_path, "--store_threshold") == 0
    assert (
        ppcore.load(final).processor.threshold
        == json.loads((tmp_path / "metrics.json").read_text())["best_threshold"]
    )
    assert_same_tensors(before, final)


def test_infer_takes_an_image_a_folder_and_a_list_and_keeps_the_trained_names(run, shapes, tmp_path):
    model = ppcore.load(run.final)  # it has learnt so little that it finds nothing in some photos
    photo = next(path for path in sorted(shapes.rglob("*.[jp][pn]g")) if model.predict(path, 0)).read_bytes()
    files = {"a (2).jpg": photo, "deep/b.JPG": photo, "._a.jpg": b"\0", "list.txt": ".\\deep\\B.jpg\r\n\r\n"}
    write_files(tmp_path, files | {"stock.txt": "person\nbicycle\ncar\nmotorcycle"})
    inputs = {
        ("--infer_img", tmp_path / "a (2).jpg", "--slice_infer", "--slice_size", 48): {"a (2).jpg"},
        ("--infer_list", tmp_path / "list.txt"): {"b.JPG"},
        ("--infer_dir", tmp_path): {"a (2).jpg", "deep/b.JPG"},  # and not the output of the runs before
    }
    for flags, names in inputs.items():
        options = ["--output_dir", tmp_path / "out", "--save_results", "--save_threshold", 0]
        options += [
            "-c",
            TINY_DETECTOR,
            "-o",
            f"TestDataset={{name: ImageFolder, anno_path: '{tmp_path}/stock.txt'}}",
        ]
        assert ppcore_("infer", "--weights", run.final, *flags, *options) == 0
        rows = json.loads((tmp_path / "out/bbox.json").read_text())
        assert {row["file_name"] for row in rows} == names and all(
            (tmp_path / "out" / n).exists() for n in names
        )
        assert {row["label"] for row in rows} <= set(read_description(run.final)["facts"]["class_names"])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "Name the input"),
        (["--infer_img", "absent.jpg"], "absent.jpg: cannot be read"),
        (["--infer_file", "rows.csv"], "not for a model of DetectionTask"),
        (
            ["--infer_img", "a.jpg", "--slice_infer", "False", "--slice_size", "320"],
            "slice_size has no effect",
        ),
        (["--infer_img", "a.jpg", "--slice_infer", "--overlap_ratio", "1"], "from 0 to 0.9"),
    ],
)
def test_infer_refuses_with_a_reason(run, tmp_path, capsys, flags, words):
    assert ppcore_("infer", "--weights", run.final, "--output_dir", tmp_path, *flags) == 2
    assert words in capsys.readouterr().err


def test_a_model_is_checked_against_data_of_other_classes(run, tmp_path, capsys):
    write_set(tmp_path / "val", "voc", {"a.jpg": [BOX]})
    for verb in ("check", "eval"):
        assert ppcore_(verb, "--weights", run.final, "--data", tmp_path) == 2
        assert "'cat', which the model does not have" in capsys.readouterr().err


def test_training_runs_the_checks_first(tmp_path, capsys):
    write_set(tmp_path / "set", "voc", {"a.jpg": [BOX], "b.jpg": [("dgo", *BOX[1:])]})
    write_files(tmp_path, {"set/label_list.txt": "cat\ndog"})
    assert (
        ppcore_("train", "-c", TINY_DETECTOR, "--data", tmp_path / "set", "-o", f"save_dir={tmp_path}/out")
        == 2
    )
    assert "b.xml:2: 'dgo'" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_anchors_auto_fits_the_data_and_travels_with_the_checkpoint(tmp_path):
    write_set(tmp_path / "set", "yolo", {f"{n}.jpg": [("cat", 10, 4, 22, 60)] for n in range(3)})
    overrides = {
        "save_dir": str(tmp_path),
        "pretrain_weights": None,
        "max_iters": 1,
        "MobileNet.scale": 0.25,
        "YOLOv3Head.anchors": "auto",
        "TrainReader.batch_transforms.BatchRandomResize.target_size": [64],
    }
    final = ppcore.train("yolov3_mobilenet_v1_roadsign", tmp_path / "set", overrides, evaluate=False).final
    anchors = np.array(read_description(final)["config"]["YOLOv3Head"]["anchors"])
    assert anchors.shape == (9, 2) and np.median(anchors, axis=0) == pytest.approx([8, 56], rel=0.1)
    again = ppcore.load("yolov3_mobilenet_v1_roadsign", overrides | {"weights": str(final)})
    photo = tmp_path / "set/0.jpg"
    assert np.array_equal(again.predict(photo, 0).boxes, ppcore.load(final).predict(photo, 0).boxes)


def test_predictions_that_were_only_saved_are_scored_later(run, shapes, tmp_path):
    assert ppcore_("eval", "--weights", run.final, "--save_prediction_only", "--output_eval", tmp_path) == 0
    assert not (tmp_path / "metrics.json").exists()
    scored = ppcore.evaluate(data=shapes, json_eval=tmp_path / "bbox.json")
    assert scored.metrics["AP"] == pytest.approx(run.final_metrics["AP"], abs=1e-6)
