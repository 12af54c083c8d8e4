"""Data sets that add up, whether as several `--data` or in one `data.yaml`."""

import json
import os
from pathlib import Path

import pytest

import ppcore
from ppcore.cli.main import main
from ppcore.data.detection.labelled import LabelledFolder, check_folder, check_folders
from tests.support import ROOT, TINY_DETECTOR
from tests.support.datasets import BOX, coco, picture, read_back, write_files, write_set, yolo
from tests.support.stored import STORED

DOG, BIRD = ("dog", 20, 20, 60, 50), ("bird", 5, 5, 30, 30)


def names_by_image(split):
    return {image.path: [split.class_names[i] for i in image.class_ids] for image in split.images}


@pytest.fixture
def two_sets(tmp_path):
    """One with no splits, and one with its own. They number their classes differently."""
    write_set(tmp_path / "a", "yolo", {f"a{n}.jpg": [(BOX, DOG)[n % 2]] for n in range(10)})
    for split in ("train", "val"):
        images = {f"{split}{n}.jpg": [box] for n, box in enumerate([BIRD, DOG, BOX])}
        write_set(tmp_path / "b" / split, "coco", images, ("bird", "dog", "cat"))
    return tmp_path / "a", tmp_path / "b"


def test_each_set_keeps_its_splits_and_its_classes(two_sets):
    whole, (first, second) = check_folders(two_sets), map(check_folder, two_sets)
    assert whole.class_names == ("cat", "dog", "bird")
    for name, split in whole.splits.items():
        assert names_by_image(split) == names_by_image(first.splits[name]) | names_by_image(
            second.splits[name]
        )
        ids = [image.image_id for image in split.images]
        assert len(set(ids)) == len(ids) and len(set(split.category_ids)) == 3
        assert ids[: len(first.splits[name])] == [image.image_id for image in first.splits[name].images]


def test_check_takes_several_paths(two_sets, tmp_path, capsys):
    first, second = two_sets
    picture("train0.jpg").save(second / "val/val0.jpg")
    picture("val1.jpg").save(check_folder(first).splits["train"].images[0].path)
    assert main(["check", str(first), str(second), "--json", "--to-coco", str(tmp_path / "all.json")]) == 0
    result = json.loads(capsys.readouterr().out)
    said = {problem["cause"]: problem["places"] for problem in result["problems"]}
    assert (result["images"], result["paths"]) == (16, [str(first), str(second)])
    assert said["class_not_in_set"] == [f"{first} has no 'bird'"]
    assert len(said["leak"]) == 2 and str(first) in said["leak"][1]
    written = json.loads((tmp_path / "all.json").read_text())["images"]
    assert len({image["id"] for image in written}) == 16
    assert all((tmp_path / image["file_name"]).is_file() for image in written)


def test_a_fault_in_any_set_stops_all(two_sets):
    write_files(two_sets[0], {"a0.txt": "7 0.5 0.5 0.1 0.1"})
    with pytest.raises(ppcore.UserError, match=r"a0\.txt:1"):
        LabelledFolder([str(path) for path in two_sets[::-1]]).load()


def test_an_image_in_two_sets_counts_once_unless_they_disagree(tmp_path):
    versions = {f"val_{n}.json": coco({"a.jpg": [box]}) for n, box in enumerate([BOX, BOX, DOG])}
    write_files(tmp_path, {"a.jpg": None, **versions})
    same, other, different = (tmp_path / name for name in versions)
    assert len(check_folders([same, same, other]).splits["val"]) == 1
    with pytest.raises(ppcore.UserError, match=r"a\.jpg is in two sets, with different boxes"):
        check_folders([same, different]).raise_errors()


def test_a_detector_trains_on_both_and_is_scored_on_both(two_sets, tmp_path):
    run = ppcore.train(TINY_DETECTOR, list(two_sets), {"max_iters": 1, "save_dir": tmp_path / "runs"})
    assert {key for key in run.metrics if key.startswith("mAP/")} == {"mAP/cat", "mAP/dog", "mAP/bird"}
    assert ppcore.evaluate(run.final).metrics == run.final_metrics
    assert ppcore.evaluate(data=list(two_sets), json_eval=run.folder / "bbox.json").metrics[
        "AP"
    ] == pytest.approx(run.metrics["AP"])


def two_folders(own_lists, described="[cat, dog]"):
    """Each folder has a cat and a dog, which the second numbers the other way round."""
    files = {"data.yaml": f"train: [a/images, b/images]\nval: b/images\nnames: {described}", **own_lists}
    for folder, names in (("a", ("cat", "dog")), ("b", ("dog", "cat"))):
        files |= {f"{folder}/images/1.jpg": None, f"{folder}/labels/1.txt": yolo(BOX, DOG, names=names)}
    return files


@pytest.mark.parametrize("named", ["", "data.yaml"])
@pytest.mark.parametrize(
    "own_lists",
    [
        {"a/classes.txt": "cat\ndog", "b/classes.txt": "dog\ncat"},
        {"a/labels/classes.txt": "cat\ndog", "b/labels/classes.txt": "dog\ncat"},
        {"a/data.yaml": "names: [cat, dog]", "b/data.yaml": "train: gone\nnames: {0: dog, 1: cat}"},
        {"b/obj.names": "dog\ncat"},
    ],
)
def test_listed_folders_keep_their_own_class_lists(tmp_path, own_lists, named):
    boxes, problems = read_back(write_files(tmp_path, two_folders(own_lists)) / named)
    assert boxes == {"a/images/1.jpg": [BOX, DOG], "b/images/1.jpg": [BOX, DOG]}
    assert "it is used for its folder" in problems["other_class_list"]


def test_listed_folders_elsewhere_keep_theirs_too(tmp_path):
    files = two_folders({"a/classes.txt": "cat\ndog", "b/classes.txt": "dog\ncat\nbird"})
    del files["data.yaml"]
    write_files(tmp_path, files | {"work/both.yaml": "train: [../a/images, ../b/images]\nnames: [cat, dog]"})
    checked = check_folder(tmp_path / "work/both.yaml")
    assert checked.class_names == ("cat", "dog", "bird")
    assert list(names_by_image(checked.split("all")).values()) == [["cat", "dog"]] * 2


def test_a_description_still_renames_the_classes_of_one_set(tmp_path):
    stale = dict.fromkeys(["a/labels/classes.txt", "b/labels/classes.txt"], "mao\ngou")
    boxes, problems = read_back(write_files(tmp_path, two_folders(stale)))
    assert boxes["a/images/1.jpg"] == [BOX, DOG] and "data.yaml is used" in problems["other_class_list"]


@pytest.mark.parametrize(
    ("named", "train", "unseen"),
    [
        ("data.yaml", "[a/images, b/images]", ("venv", "other")),
        ("data.yaml", "list.txt", ("venv", "other")),
        ("", "[a/images, b/images]", ("venv/lib",)),
    ],
)
def test_what_lies_beside_a_description_is_not_searched(tmp_path, monkeypatch, named, train, unseen):
    files = two_folders({"list.txt": "./a/images/1.jpg\n./b/images/1.jpg"})
    files["data.yaml"] = f"train: {train}\nnames: [cat, dog]"
    files |= {"venv/pyvenv.cfg": "", "venv/lib/icon.png": None, "other/x.jpg": None}
    write_files(tmp_path, files)
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(Path(folder)) or scandir(folder))
    boxes, _ = read_back(tmp_path / named)
    assert [len(found) for found in boxes.values()] == [2, 2]
    assert tmp_path / "a/labels" in listed and not {tmp_path / name for name in unseen} & set(listed)


def test_labels_in_a_folder_of_any_name_are_still_found(tmp_path):
    files = {"data.yaml": "train: shots\nnames: [cat]", "shots/a.jpg": None, "export/a.txt": yolo(BOX)}
    assert read_back(write_files(tmp_path, files) / "data.yaml")[0] == {"shots/a.jpg": [BOX]}


def test_tables_add_up_by_column_name(tmp_path):
    def table(name, header, row):
        return (
            write_files(tmp_path, {name: "\n".join([header, *(row.format(n=n) for n in range(10))])}) / name
        )

    first = table("a.csv", "x,town,y", "{n},north,1")
    settings = {"max_iters": 1, "save_dir": tmp_path}
    run = ppcore.train("housing", [first, table("b.csv", "y;town;x", "3;south;{n}")], settings)
    facts = ppcore.load(run.final).processor
    assert facts.targets["y"] == [2, 1] and facts.categories == {"town": ["north", "south"]}
    with pytest.raises(ppcore.UserError, match=r"c\.csv: has no column town, which .*a\.csv has"):
        ppcore.train("housing", [first, table("c.csv", "x,y", "{n},2")], settings)
    with pytest.raises(ppcore.UserError, match=r"a\.csv: x holds numbers, but text in .*d\.csv"):
        ppcore.train("housing", [first, table("d.csv", "x,town,y", "big,east,{n}")], settings)


def test_texts_add_up_and_a_model_knows_each_file_that_it_learnt_from(tmp_path):
    def texts(label, count):
        return "text,label\n" + "".join(f"film {label} {count} {n},{label}\n" for n in range(count))

    files = {"a.csv": texts("x", 20), "b.csv": texts("y", 30), "new.csv": texts("x", 7)}
    write_files(tmp_path, files | {"c/train.csv": texts("z", 4), "c/dev.csv": texts("z", 5)})
    start = ROOT / "tests/modeling/text/references/BertForSequenceClassification"
    settings = {"pretrain_weights": start, "max_iters": 1, "save_dir": tmp_path}
    run = ppcore.train("bert_finetune", [tmp_path / name for name in ("a.csv", "b.csv", "c")], settings)
    assert " of 10 texts are right" in (run.folder / "report.html").read_text()
    ppcore.evaluate(run.final, data=[tmp_path / "new.csv", tmp_path / "b.csv"], output_eval=tmp_path)
    assert " of 10 texts are right" in (tmp_path / "report.html").read_text()


def test_line_sets_add_up_with_their_dictionaries(tmp_path):
    more = {f"{n}.png": picture(n) for n in range(10)} | {"dict.txt": "b\n7\na\n"}
    write_files(tmp_path / "more", more | {"list.txt": "".join(f"{n}.png\tab\n" for n in range(10))})
    config = STORED / "runs/crnn/config.yml"
    run = ppcore.train(
        config,
        [STORED / "data/lines", tmp_path / "more"],
        {"max_iters": 1, "save_dir": tmp_path, "num_classes": None},
    )
    assert " of 2 lines are right" in (run.folder / "report.html").read_text()  # a third repeats a learnt one
    assert "".join(ppcore.load(run.final).processor.characters) == "017ba"
