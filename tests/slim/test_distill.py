"""Whole runs with a teacher."""

import shutil
import sys

import numpy as np
import pytest

import ppcore
from ppcore.errors import UserError
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.experiment.resolving import resolve_for_training
from ppcore.kernels import to_device
from ppcore.workflows.train.teacher import DistillationSetup
from tests.support import (
    ROOT,
    TINY_DETECTOR,
    assert_same_tensors,
    lacking,
    metric_lines,
    tensors,
    write_table,
)
from tests.support.ranks import isolated, launch
from tests.support.slim import SMALL_MLP, TINY_BERT, command, fit, report_in

STUDENT = SMALL_MLP | {"MLP.hidden": [8]}
FEATURES = [{"MeanSquare": {"student": "hidden"}}, {"MeanSquare": {"student": "outputs"}}]


def examples_of(lesson):
    return lesson.add_unlabelled(lesson.student.dataset("TrainDataset"))


def set_up(config, data, overrides):
    student, _ = resolve_for_training(
        CheckedConfig.of(compose_config(config, data=data, overrides=overrides)), {}
    )
    return DistillationSetup(student)


def test_a_student_learns_from_the_teacher_alone_and_each_keeps_its_own_config(mlp, table):
    taught = {
        "Distill.teacher": str(mlp),
        "Distill.label_weight": 0,
        "epoch": 15,
        "LearningRate.base_lr": 0.02,
    }
    run = fit("housing", table, "out", STUDENT | taught)
    first, *_, last = (line["loss"] for line in metric_lines(run.folder))
    assert last < first / 2
    assert tensors(run.final).keys() == tensors(fit("housing", table, "alone", STUDENT).final).keys()
    assert tensors(run.final)["output.weight"].shape == (8, 1)  # the teacher's MLP.hidden is [32, 32]


@pytest.mark.parametrize("mutual", [False, True])
def test_a_resumed_run_equals_an_unbroken_one(mlp, table, mutual):
    settings = STUDENT | {"Distill": {"teacher": str(mlp), "terms": FEATURES, "mutual": mutual}}
    whole = fit("housing", table, "whole", settings)
    resumed = fit("housing", table, "resumed", settings, resume=whole.folder / "1.pdparams")
    assert_same_tensors(whole.final, resumed.final)


def test_two_ranks_distil_and_report(mlp, table, tmp_path):
    if not (shutil.which("unshare") and shutil.which("ip")) or isolated(["true"]).returncode:
        lacking("a network namespace, made by unshare and ip")
    options = ["MLP.hidden=[16]", "MLP.dropout=0", "epoch=2", "Distill.terms=[MeanSquare: {student: hidden}]"]
    options += ["pretrain_weights=null", "Prune.ratio=0.3"]  # only the main rank cuts
    arguments = ["-c", "housing", "--data", table, "--teacher", mlp, "-o", *options]
    script = [sys.executable, ROOT / "slim/distill.py", *arguments, "TrainReader.batch_size=4"]
    done = isolated(launch(script, "--nproc_per_node", 2), cwd=tmp_path)
    assert done.returncode == 0, done.output
    assert tensors("output/housing/model_final.pdparams")["output.weight"].shape == (8, 1)
    report = report_in("output/housing")
    assert (report["baseline"]["name"], report["result"]["name"]) == ("teacher", "student")
    assert report["size_ratio"] > 1


def test_other_classes_are_refused_by_name_and_another_order_is_adopted(detector, shapes):
    settings = {"Distill.teacher": str(detector), "class_names": ["triangle", "square", "circle"]}
    assert set_up(TINY_DETECTOR, shapes, settings).student.facts["class_names"][0] == "circle"
    settings["class_names"].append("star")
    with pytest.raises(UserError, match="class_names differ: only the student has star"):
        set_up(TINY_DETECTOR, shapes, settings)


def test_another_vocabulary_or_task_is_refused(bert, mlp, texts, tmp_path):
    tokenizer = shutil.copytree(TINY_BERT, tmp_path / "other") / "tokenizer.json"
    tokenizer.write_text(tokenizer.read_text("utf-8").replace('"film"', '"flick"'), "utf-8")
    with pytest.raises(UserError, match=r"vocabulary differ: only the student has flick \(id"):
        set_up("bert_finetune", texts, {"pretrain_weights": "other", "Distill.teacher": str(bert)})
    with pytest.raises(UserError, match="the teacher is for RegressionTask"):
        set_up("bert_finetune", texts, {"pretrain_weights": "other", "Distill.teacher": str(mlp)})


def test_a_bert_student_starts_from_the_chosen_layers(bert, texts):
    settings = {"pretrain_weights": str(bert), "TextEncoder.num_layers": 1, "LearningRate.base_lr": 0}
    settings |= {"max_iters": 1, "Distill": {"teacher": str(bert), "layers": [1]}}
    run = fit("bert_finetune", texts, "out", settings)
    ours, theirs = tensors(run.final), tensors(bert)
    assert all(np.array_equal(ours[name], theirs[name.replace("layers.0", "layers.1")]) for name in ours)
    assert "loss_SoftLabels" in metric_lines(run.folder)[0]
    with pytest.raises(UserError, match="the teacher's run from 0 to 1"):
        fit("bert_finetune", texts, "out", settings | {"Distill.layers": [2]})


def test_the_teacher_sees_pixels_in_its_own_units(detector, shapes):
    steps = [{"Decode": {}}, {"NormalizeImage": {"norm_type": "none"}}, {"Permute": {}}]
    config = compose_config(TINY_DETECTOR).without("crop_size")
    lesson = set_up(
        config, shapes, {"Distill.teacher": str(detector), "TrainReader.sample_transforms": steps}
    )
    pixels = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    batch = to_device({"image": np.float32(pixels.transpose(2, 0, 1)[None] / 255)})
    teacher = lesson.objective(lesson.student.build_model(), batch).teacher
    expected = lesson.predictor.processor.preprocess([{"image": pixels}])["image"]
    np.testing.assert_allclose(teacher.translate(batch)["image"].numpy(), expected, atol=1e-5)


def test_the_recipe_counts_the_images_that_the_teacher_will_label(detector, shapes, tmp_path):
    def length(own):
        recipe = ppcore.check(shapes, config="quick", overrides={"pretrain_weights": None, **own}).recipe
        return next(choice for choice in recipe if "epoch" in choice.settings)

    (tmp_path / "more").mkdir()
    for number in range(2000):
        (tmp_path / f"more/{number}.jpg").touch()
    alone, taught = length({}), length({"Distill": {"teacher": str(detector), "unlabeled": "more"}})
    assert "16 images" in alone.reason and "2016 images" in taught.reason
    assert taught.settings["epoch"] < alone.settings["epoch"]


def test_the_teacher_labels_new_images_and_never_the_validation_set(detector, shapes, tmp_path):
    (tmp_path / "more").mkdir()
    new = shutil.copy(next(shapes.rglob("*.[jp][pn]g")), tmp_path / "more")
    lesson = set_up(TINY_DETECTOR, shapes, {"Distill": {"teacher": str(detector), "unlabeled": "more"}})
    object.__setattr__(lesson.predictor.processor, "threshold", 0.0)
    examples, found = examples_of(lesson), ppcore.load(detector).predict(new, threshold=0)
    assert len(examples) == 17
    assert len(found)
    np.testing.assert_allclose(examples[16]["gt_bbox"], found.boxes, atol=1e-4)
    with pytest.raises(UserError, match="nothing but training and validation examples"):
        examples_of(
            set_up(TINY_DETECTOR, shapes, {"Distill": {"teacher": str(detector), "unlabeled": shapes}})
        )


def test_the_teacher_labels_texts_and_rows(bert, texts, mlp, table, tmp_path):
    (tmp_path / "more.txt").write_text("a very film\nthe film is\n")
    settings = {"pretrain_weights": str(bert), "Distill": {"teacher": str(bert), "unlabeled": "more.txt"}}
    row = examples_of(set_up("bert_finetune", texts, settings)).rows[-1]
    assert row.label == ppcore.load(bert).predict(row.text).label

    write_table(tmp_path / "more.csv", rows=5, seed=1)
    rows = examples_of(
        set_up("housing", table, {"Distill": {"teacher": str(mlp), "unlabeled": "more.csv"}})
    ).rows
    assert rows[-1]["y"] == pytest.approx(ppcore.load(mlp).predict(rows[-1])["y"])


def test_a_missing_teacher_is_a_fault(table, capsys):
    assert command("distill", "-c", "housing", "--data", table) == 2
    assert "--teacher CHECKPOINT" in capsys.readouterr().err
