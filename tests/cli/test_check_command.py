import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from pycocotools.coco import COCO

from ppcore.cli.main import main
from ppcore.data.detection.labelled import LabelledFolder
from ppcore.media.image import read_image
from tests.support.datasets import BOX, coco, read_back, write_files, write_set

OFFLINE = ["-o", "pretrain_weights=null"]


@pytest.fixture
def check(capsys):
    def run(*arguments):
        capsys.readouterr()
        status = main(["check", "--json", *map(str, arguments)])
        result = json.loads(capsys.readouterr().out)
        assert status == (0 if result["usable"] else 2)
        assert all(problem["fix"] or problem["cause"] == "unusable" for problem in result["problems"])
        return result | {
            "said": {problem["cause"]: "\n".join(problem["places"]) for problem in result["problems"]}
        }

    return run


def test_every_case_gives_its_expected_reading(shared, check, tmp_path):
    cases = json.loads((shared / "cases/expected.json").read_text("utf-8"))
    assert set(cases) == {folder.name for folder in (shared / "cases").iterdir() if folder.is_dir()}
    for name, expected in cases.items():
        result = check(shared / "cases" / name, "--to-coco", tmp_path / f"{name}.json")
        assert result["usable"] == (expected["exit"] == 0), name
        assert all(word in "\n".join(result["said"].values()) for word in expected.get("names", [])), name
        if not result["usable"]:
            continue
        written = COCO(tmp_path / f"{name}.json")
        boxes = [
            [
                Path(written.imgs[a["image_id"]]["file_name"]).stem,
                written.cats[a["category_id"]]["name"],
                x,
                y,
                x + w,
                y + h,
            ]
            for a in written.anns.values()
            for x, y, w, h in [a["bbox"]]
        ]
        assert (len(written.imgs), sorted(boxes)) == (expected["images"], sorted(expected["boxes"])), name
        for image in written.imgs.values() if "size" in expected else ():
            assert [image["width"], image["height"]] == expected["size"], name


@pytest.mark.parametrize(
    ("folder", "images", "boxes", "named"),
    [
        (
            "roadsign",
            {"train": 701, "val": 176},
            {"speedlimit": 783, "crosswalk": 200, "trafficlight": 170, "stop": 91},
            {"leak": ["road42.", "road48.", "road147.", "road145."]},
        ),
        (
            "bccd",
            {"train": 205, "val": 87, "test": 72},
            {"RBC": 4155 - 2, "WBC": 372, "Platelets": 361},
            {"empty_box": ["BloodImage_00338", "BloodImage_00343"]},
        ),
        ("coco-val-mini", {"val": 124}, 1150, {}),
        ("format-samples/yolo-darknet", 3, 109, {}),
        ("format-samples/labelme/nuts", 3, 27, {}),
        ("format-samples/labelme/embedded-only", 1, 2, {}),
    ],
)
def test_public_sets_have_their_published_counts(shared, check, folder, images, boxes, named):
    result = check(shared / "data" / folder)
    by_class = sum((Counter(split["boxes_by_class"]) for split in result["splits"].values()), Counter())
    assert result["usable"]
    assert images in (result["images"], {name: split["images"] for name, split in result["splits"].items()})
    assert boxes in (by_class, by_class.total() + sum(split["crowds"] for split in result["splits"].values()))
    for cause, words in named.items():
        assert all(word in result["said"][cause] for word in words) and result["said"][cause].count("\n") == 1


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("voc-word-for-difficult", "a.xml:1: difficult is"),
        ("labelme-renamed-and-dragged-backwards", "IMG_0001.jpg, not b.jpg"),
    ],
)
def test_loading_warns_once_of_what_it_mended(shared, tmp_path, caplog, case, words):
    folder = shutil.copytree(shared / "cases" / case, tmp_path / case)
    splits = [LabelledFolder(str(folder), split).load() for split in ("train", "val")]
    assert not any(image.difficult.any() for split in splits for image in split.images)
    assert caplog.text.count(words) == 1


def test_the_text_names_counts_and_fixes_and_needs_no_paddle(tmp_path):
    write_set(tmp_path, "voc", {"a.jpg": [BOX, ("cat", 5, 5, 5.5, 9)], "b.jpg": [BOX, ("dog", 5, 5, 5.5, 9)]})
    code = "import sys; from ppcore.cli.main import main; sys.exit(main() or 'paddle' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, "check", tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for words in (
        "Pascal VOC, 2 classes",
        "b.jpg: 0.7x5.3 pixels at input size 128",
        "Fix: Raise",
        "Usable.",
    ):
        assert words in done.stdout


def test_a_missing_folder_is_data_too(check, tmp_path):
    (tmp_path / "photos").mkdir()
    assert "Did you mean photos?" in check(tmp_path / "fotos")["said"]["unusable"]


def test_to_coco_inside_the_set_changes_nothing_and_overwrites_nothing(check, tmp_path):
    write_set(tmp_path, "coco", {"a.jpg": [BOX], "b.jpg": [BOX]})
    before, original = read_back(tmp_path), (tmp_path / "annotations.json").read_bytes()
    for _ in range(2):
        assert check(tmp_path, "--to-coco", tmp_path / "all.json")["usable"]
    assert read_back(tmp_path) == before
    assert main(["check", str(tmp_path), "--to-coco", str(tmp_path / "annotations.json")]) == 2
    assert (tmp_path / "annotations.json").read_bytes() == original


def test_preview_draws_augmented_batches(check, tmp_path):
    write_set(tmp_path / "set", "yolo", {f"{number}.jpg": [BOX] for number in range(3)})
    check(tmp_path / "set", "--preview", tmp_path / "preview")
    sheets = [read_image(path) for path in sorted((tmp_path / "preview").iterdir())]
    assert len(sheets) == 4 and sheets[0].std() > 10 and (sheets[0] != sheets[1]).any()


@pytest.fixture
def config(tmp_path):
    """The quick detector on two COCO files, which number their classes differently and share a picture."""
    files = {"train.json": coco({"a.jpg": [BOX], "b.jpg": [("dog", *BOX[1:])]}), "a.jpg": None, "b.jpg": None}
    write_files(tmp_path, files | {"val.json": coco({"c.jpg": [BOX]}, ("dog", "cat"))})
    (tmp_path / "c.jpg").write_bytes((tmp_path / "a.jpg").read_bytes())
    sets = [
        f"{key}={{name: COCODataSet, dataset_dir: '{tmp_path}', anno_path: {name}.json}}"
        for key, name in (("TrainDataset", "train"), ("EvalDataset", "val"))
    ]
    return ["-c", "quick", *OFFLINE, *sets]


def test_a_config_is_held_against_its_data(check, config):
    result = check(*config, "LearningRate.schedulers.LinearWarmup={share: null, steps: 500}", "epoch=3")
    assert result["usable"] and result["splits"]["val"]["boxes_by_class"] == {"cat": 1, "dog": 0}
    assert "500 steps of warm-up, in a run of 3" in result["said"]["long_warmup"]
    assert "c.jpg (val)" in result["said"]["leak"]
    assert "'dog' has no box in val" in result["said"]["class_not_in_split"]


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("num_classes=1", "num_classes is 1, but the data has 2"),
        ("num_classes=6", "num_classes is 6, but the data has 2"),
        ("class_names=[cat]", "'dog', which the model does not have"),
        ("pretrain_weights=absent.pdparams", "absent.pdparams"),
        ("epoc=3", "Did you mean epoch?"),
    ],
)
def test_a_config_that_clashes_is_not_usable(check, config, option, words):
    assert words in check(*config, option)["said"]["unusable"]
