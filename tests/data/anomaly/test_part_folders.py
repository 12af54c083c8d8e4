import shutil

import numpy as np
import pytest
from PIL import Image

from ppcore.data.anomaly.images import InspectedImages
from ppcore.data.anomaly.source import check_parts, holds_good_parts
from ppcore.data.checking.problems import Cause
from ppcore.data.classification.images import classed_image
from tests.support.parts import SPOT, write_masks, write_parts


def lay_out(root, counts):
    for number, (folder, count) in enumerate(counts.items()):
        write_parts(root / folder, range(100 * number, 100 * number + count))
    return root


def tally(checked):
    return {
        name: {kind: count for kind, count in split.counts().items() if count}
        for name, split in checked.splits.items()
    }


def causes(checked):
    return {problem.cause for problem in checked.problems}


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({".": 5}, {"train": {"good": 5}}),
        ({"2026-01-05": 2, "2026-01-06": 3}, {"train": {"good": 5}}),
        ({"line 1": 2, "line 2": 3}, {"train": {"good": 5}}),
        ({"good/early": 2, "good/late": 3}, {"train": {"good": 5}}),
        ({"OK": 10, "NG": 2}, {"train": {"good": 8}, "val": {"good": 2, "NG": 2}}),
        ({"良品": 5, "不良品": 1}, {"train": {"good": 4}, "val": {"good": 1, "不良品": 1}}),
        ({"set/good_parts": 5, "set/bad/dent": 1}, {"train": {"good": 4}, "val": {"good": 1, "dent": 1}}),
        ({"good": 5, "not good": 1}, {"train": {"good": 4}, "val": {"good": 1, "not good": 1}}),
        ({"good": 5, "solder_mask": 1}, {"train": {"good": 4}, "val": {"good": 1, "solder_mask": 1}}),
        ({"good": 3, "dent": 1}, {"train": {"good": 3}, "val": {"dent": 1}}),
        ({"train": 3, "test/good": 2, "test/cut": 1}, {"train": {"good": 3}, "val": {"good": 2, "cut": 1}}),
        (
            {"train/good": 3, "train/cut": 1, "val/good": 2, "test/cut": 2},
            {"train": {"good": 3}, "val": {"good": 2, "cut": 1}, "test": {"cut": 2}},
        ),
        ({"bad": 2}, {"val": {"bad": 2}}),
    ],
)
def test_only_good_photos_are_learnt(tmp_path, counts, expected):
    checked = check_parts([lay_out(tmp_path / "set", counts)])
    assert not checked.problems.has_errors
    assert tally(checked) == expected


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"fine": 3, "broken": 2}, "none is called good"),
        ({".": 3, "rejects": 2}, "none is called good"),
        ({"nut/train/good": 3, "bolt/train/good": 3}, "several products"),
        ({".": 0}, "holds no photos"),
    ],
)
def test_a_layout_is_never_guessed(tmp_path, counts, message):
    checked = check_parts([lay_out(tmp_path / "set", counts)])
    assert checked.problems.has_errors
    assert message in str(*checked.problems)


def test_loose_photos_beside_good_are_named_and_not_learnt(tmp_path):
    checked = check_parts([lay_out(tmp_path, {"good": 3, ".": 2})])
    assert tally(checked) == {"train": {"good": 3}}
    assert Cause.UNUSED_FOLDER in causes(checked)


def test_folders_add_up(tmp_path):
    lay_out(tmp_path, {"good": 5, "bad": 2})
    expected = {"train": {"good": 4}, "val": {"good": 1, "bad": 2}}
    assert tally(check_parts([tmp_path / "good", tmp_path / "bad"])) == expected


def test_each_mask_goes_with_the_photo_of_its_own_kind(tmp_path):
    lay_out(tmp_path, {"train/good": 3, "test/good": 1, "test/cut": 1, "test/dent": 1, "test/hole": 1})
    write_masks(tmp_path / "ground_truth/cut", 1, SPOT)
    write_masks(tmp_path / "ground_truth/dent", 1, (0, 0, 2, 3))
    val = check_parts([tmp_path]).splits["val"]
    found = {image.path.parent.name: val.defects(index) for index, image in enumerate(val.images)}
    areas = {kind: mask if mask is None else mask.sum() for kind, mask in found.items()}
    assert areas == {"cut": 256, "dent": 6, "good": 0, "hole": None}


def test_masks_of_ones_are_read_and_those_of_another_size_are_named(tmp_path):
    lay_out(tmp_path, {"train/good": 3, "test/cut": 2, "test/good": 1})
    write_masks(masks := tmp_path / "ground_truth/cut", 2, size=(40, 96))
    Image.fromarray(np.eye(48, 96, dtype=np.uint8)).save(masks / "000_mask.png")
    checked = check_parts([tmp_path])
    assert checked.splits["val"].defects(0).sum() == 48
    assert checked.splits["val"].defects(1) is None
    assert Cause.MISFIT_MASK in causes(checked)


def test_copies_of_bad_and_of_scored_photos_are_not_learnt(tmp_path):
    lay_out(tmp_path, {"train/good": 3, "test/good": 1, "test/cut": 1})
    for number, folder in enumerate(("train/good", "test/good", "test/cut")):
        shutil.copy(tmp_path / folder / "000.png", tmp_path / f"train/good/copy{number}.png")
    checked = check_parts([tmp_path])
    assert tally(checked) == {"train": {"good": 3}, "val": {"good": 1, "cut": 1}}
    assert causes(checked) == {Cause.REPEATED_IMAGE, Cause.LEAK_LEFT_OUT, Cause.TWO_CLASSES}
    assert len(check_parts([tmp_path], "given").splits["train"]) == 5


def test_a_broken_photo_is_named_and_skipped(tmp_path):
    (lay_out(tmp_path, {".": 30}) / "003.png").write_bytes(b"half")
    checked = check_parts([tmp_path])
    assert tally(checked) == {"train": {"good": 29}}
    assert "003.png" in str(*checked.problems)


def test_check_takes_a_set_for_parts_only_if_it_is_mostly_good(tmp_path, parts, colours, shapes):
    assert holds_good_parts([parts])
    assert holds_good_parts([parts / "train/good"])
    assert not holds_good_parts([lay_out(tmp_path, {"good": 3, "bad": 3})])
    assert not holds_good_parts([colours])
    assert not holds_good_parts([shapes])


def test_folds_keep_scenes_together_and_cut_a_fixed_camera_into_runs(tmp_path):
    images = [classed_image(tmp_path / f"{number}.png", number, (8, 8), 0) for number in range(30)]

    def folds(scene_of):
        groups = {image.path: scene_of(number) for number, image in enumerate(images)}
        found = InspectedImages(images, ("good",), (0,), groups=groups).folds(5)
        assert sorted(index for fold in found for index in fold) == list(range(30))
        assert [len(fold) for fold in found] == [6] * 5
        return found

    assert all(len({index % 10 for index in fold}) == 2 for fold in folds(lambda number: number % 10))
    assert all(len({index // 3 for index in fold}) == 2 for fold in folds(lambda number: 0))
