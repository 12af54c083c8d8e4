"""Keeping, dropping, renaming and merging classes, and scoring data that has others."""

import shutil
from collections import Counter

import pytest

import ppcore
from ppcore.cli.main import main
from ppcore.weights.files import read_description
from tests.support import TINY_DETECTOR
from tests.support.datasets import write_files, write_set
from tests.support.stored import STORED

NAMES = ("car", "bus", "lorry", "7")
PHOTOS, SHAPES = STORED / "data/photos", STORED / "runs/shapes/model_final.pdparams"
ALL = {"EvalDataset.split": "all"}


@pytest.fixture(scope="module")
def traffic(tmp_path_factory):
    """Each split has one car, two buses, three lorries and four of the class 7."""
    folder = tmp_path_factory.mktemp("traffic")
    boxes = [
        (name, 9 * n, 10 * k, 9 * n + 20, 10 * k + 20) for k, name in enumerate(NAMES) for n in range(k + 1)
    ]
    for split in ("train", "val"):
        write_set(folder / split, "coco", {f"{split}{n}.jpg": boxes[n::4] for n in range(4)}, NAMES)
    return folder


def scored_classes(metrics):
    return [key.removeprefix("F1/") for key in metrics if key.startswith("F1/")]


@pytest.mark.parametrize(
    ("option", "counts"),
    [
        ("keep_classes=[7, car]", {"car": 1, "7": 4}),
        ("drop_classes=[bus]", {"car": 1, "lorry": 3, "7": 4}),
        ("rename_classes={car: bus, bus: car, 7: sign}", {"bus": 1, "car": 2, "lorry": 3, "sign": 4}),
        ("rename_classes.lorry=car", {"car": 4, "bus": 2, "7": 4}),
        ("merge_classes={big: [bus, lorry]}", {"car": 1, "big": 5, "7": 4}),
    ],
)
def test_check_shows_the_classes_as_training_will_see_them(traffic, option, counts):
    result = ppcore.check(traffic, config=TINY_DETECTOR, overrides=[option]).to_dict()
    assert result["usable"] and list(result["classes"]) == list(counts)
    for split in result["splits"].values():
        assert (split["images"], split["boxes_by_class"]) == (4, counts)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["drop_classes=[lory]"], "has no class 'lory', which drop_classes names. Did you mean lorry?"),
        (["keep_classes=[car, Bus]"], "has no class 'Bus', which keep_classes names. Did you mean bus?"),
        (["merge_classes.big=[buss]"], "Did you mean bus?"),
        (["rename_classes.zzz=car"], "Its classes are car, bus, lorry, 7."),
        (["rename_classes.bus=a", "merge_classes.b=[bus]"], "make 'bus' both 'a' and 'b'"),
        (["rename_classes.bus=coach", "keep_classes=[bus]"], "becomes 'coach' first"),
        (["keep_classes=[car]", "drop_classes=[car]"], "leave none of"),
    ],
)
def test_a_slip_is_refused(traffic, tmp_path, capsys, options, words):
    command = ["train", "-c", str(TINY_DETECTOR), "--data", str(traffic), "-o", f"save_dir={tmp_path}"]
    assert main([*command, *options]) == 2
    assert words in capsys.readouterr().err


def test_a_checkpoint_reads_data_as_it_was_trained(traffic, tmp_path, caplog):
    config = tmp_path / "big.yml"
    config.write_text(f"_BASE_: [{TINY_DETECTOR}]\nmerge_classes: {{big: [bus, lorry]}}\ndrop_classes: [7]\n")
    run = ppcore.train(config, traffic, {"max_iters": 1, "save_dir": tmp_path})
    assert (
        read_description(run.final)["facts"]["class_names"] == scored_classes(run.metrics) == ["car", "big"]
    )
    assert ppcore.evaluate(run.final, data=traffic).metrics == run.final_metrics
    assert ppcore.evaluate(run.final, data=traffic, config=TINY_DETECTOR).metrics == run.final_metrics
    assert ppcore.check(traffic, weights=run.final).usable
    # Other data need not have every class that the settings name.
    buses = write_set(tmp_path / "more/val", "voc", {"a.jpg": [("bus", 5, 5, 40, 40)]}).parent
    assert scored_classes(ppcore.evaluate(run.final, data=buses).metrics) == ["big"]


@pytest.fixture
def with_stars(tmp_path):
    """The shapes, with a class that the model lacks in place of the triangles."""
    folder = shutil.copytree(PHOTOS, tmp_path / "photos")
    for file in [folder / "label_list.txt", *folder.glob("annotations/*")]:
        file.write_text(file.read_text().replace("triangle", "star"))
    return folder


@pytest.mark.parametrize("model", [SHAPES, STORED / "shapes/v1"])
def test_a_class_that_the_model_lacks_is_named_and_left_out(model, with_stars, capsys):
    whole = ppcore.evaluate(model, data=PHOTOS, overrides=ALL).metrics
    stars = sum(file.read_text().count("star") for file in with_stars.glob("annotations/*"))
    part = ppcore.evaluate(model, data=with_stars, overrides=ALL).metrics
    assert f"the model has no class 'star', so its {stars} boxes are left out" in "".join(capsys.readouterr())
    assert part["AP"] == pytest.approx((whole["AP/circle"] + whole["AP/square"]) / 2)
    assert (
        ppcore.evaluate(model, data=with_stars, overrides=ALL | {"rename_classes.star": "triangle"}).metrics
        == whole
    )


def test_check_still_holds_a_model_to_the_datas_classes(with_stars):
    assert "'star', which the model does not have" in str(ppcore.check(with_stars, weights=SHAPES))
    assert ppcore.check(with_stars, weights=SHAPES, overrides={"drop_classes": ["star"]}).usable


def test_scoring_one_class_does_not_count_the_others_as_false_alarms():
    whole = ppcore.evaluate(SHAPES, data=PHOTOS, overrides=ALL).metrics
    part = ppcore.evaluate(SHAPES, data=PHOTOS, overrides=ALL | {"keep_classes": ["square"]}).metrics
    assert part["AP"] == pytest.approx(whole["AP/square"]) and part["precision"] == part["precision/square"]
    with pytest.raises(ppcore.UserError, match="Did you mean square"):
        ppcore.evaluate(SHAPES, data=PHOTOS, overrides={"keep_classes": ["sqare"]})


def test_text_labels(tmp_path, capsys):
    labels = Counter(great=4, good=4, bad=4, spam=2)
    rows = "text,label\n" + "".join(f"film {n},{label}\n" for n, label in enumerate(labels.elements()))
    write_files(
        tmp_path,
        {"set/train.csv": rows.replace("film", "a film"), "set/dev.csv": rows, "test.csv": rows + "a,meh\n"},
    )
    settings = {
        "pretrain_weights": STORED.parents[1] / "modeling/text/references/BertForSequenceClassification",
        "rename_classes": {"great": "good"},
        "drop_classes": ["spam"],
    }
    run = ppcore.train("bert_finetune", tmp_path / "set", settings | {"max_iters": 1, "save_dir": tmp_path})
    assert scored_classes(run.metrics) == ["bad", "good"]
    assert " of 12 texts are right" in (run.folder / "report.html").read_text()
    assert (
        ppcore.evaluate(run.final, data=tmp_path / "test.csv", config="bert_finetune").metrics
        == run.final_metrics
    )
    assert "test.csv:16: the model has no class 'meh'" in "".join(capsys.readouterr())
    assert not ppcore.check(tmp_path / "test.csv", weights=run.final).usable
