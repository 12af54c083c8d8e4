import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ppcore.data.checking import probe
from ppcore.data.detection.labelled import LabelledFolder, check_folder
from ppcore.errors import UserError
from ppcore.files import cache_dir
from tests.support.datasets import BOX, picture, read_back, voc, write_files, write_set

DOG = ("dog", *BOX[1:])


def names_by_split(root):
    return {
        name: {image.path.name for image in split.images} for name, split in check_folder(root).splits.items()
    }


def test_the_made_split_is_balanced_and_the_same_in_any_folder(tmp_path):
    images = {f"{number}.jpg": [DOG] if number < 5 else [BOX] if number < 45 else [] for number in range(55)}
    first = write_set(tmp_path / "one", "voc", images)
    val = check_folder(first).splits["val"]
    assert (len(val), val.box_counts().tolist()) == (11, [8, 1])
    assert names_by_split(write_set(tmp_path / "two", "coco", images)) == names_by_split(first)


def test_a_class_with_one_image_stays_in_train(tmp_path):
    images = {f"{number}.jpg": [BOX] for number in range(4)} | {"rare.jpg": [BOX, DOG]}
    assert "rare.jpg" in names_by_split(write_set(tmp_path, "voc", images))["train"]
    assert "'dog' has no box in val" in read_back(tmp_path)[1]["class_not_in_split"]


def test_copies_stay_on_one_side(shared, tmp_path):
    files = {}
    for number in range(20):
        original = shared / f"data/roadsign/images/road{number}.jpg"
        with Image.open(original) as photo:
            files |= {f"{number}_same.jpg": original.read_bytes(), f"{number}_lossless.png": photo.copy()}
            files |= {
                f"{number}_resaved.jpg": photo.copy(),
                f"{number}_half.jpg": photo.resize((photo.width // 2, photo.height // 2)),
            }
        files |= {f"{number + 20}_jpg.rf.{variant}.jpg": None for variant in "ab"}
    files |= {f"{name.rpartition('.')[0]}.xml": voc(BOX, size=(0, 0)) for name in files}
    sides = names_by_split(write_files(tmp_path, files))
    train, val = ({name.partition("_")[0] for name in sides[side]} for side in ("train", "val"))
    assert len(val) >= 6 and not train & val


def test_frames_of_a_fixed_camera_can_still_be_split(tmp_path):
    scene, rng = np.asarray(picture(0)), np.random.default_rng(0)
    pictures = {
        f"{n}.png": Image.fromarray(scene ^ rng.integers(0, 2, scene.shape, np.uint8)) for n in range(20)
    }
    write_set(tmp_path, "voc", dict.fromkeys(pictures, (BOX,)), pictures=pictures)
    assert len(names_by_split(tmp_path)["val"]) == 4


def test_a_set_with_only_val_can_be_evaluated_but_not_trained_on(tmp_path):
    write_set(tmp_path / "val", "yolo", {"a.jpg": [BOX], "b.jpg": [BOX]})
    assert len(LabelledFolder(str(tmp_path), "val").load()) == 2
    with pytest.raises(UserError, match="no train split, only val"):
        LabelledFolder(str(tmp_path), "train").load()


def test_the_test_split_is_never_used_for_validation(tmp_path):
    write_set(tmp_path / "train", "voc", {f"{number}.jpg": [BOX] for number in range(5)})
    write_set(tmp_path / "test", "voc", {"t.jpg": [BOX]})
    assert {name: len(names) for name, names in names_by_split(tmp_path).items()} == {
        "train": 4,
        "val": 1,
        "test": 1,
    }
    assert len(LabelledFolder(str(tmp_path), "all").load()) == 6


@pytest.fixture
def decoded(monkeypatch):
    """The names of the images that are decoded from now on."""
    names, real = [], probe.probe_image

    def recorded(raw, name):
        names.append(Path(name).name)
        return real(raw, name)

    monkeypatch.setattr(probe, "probe_image", recorded)
    return names


def test_the_cache_follows_every_kind_of_change(tmp_path, decoded):
    write_set(tmp_path / "x", "voc", {"a.jpg": [BOX], "b.jpg": [BOX], "c.jpg": [("cat", 1, 1, 1, 1), BOX]})
    first = read_back(tmp_path)
    decoded.clear()
    assert read_back(tmp_path) == first and not decoded

    label = tmp_path / "x/a.xml"
    before = label.stat()
    label.write_text(label.read_text().replace("cat", "dog"))
    os.utime(label, ns=(before.st_atime_ns, before.st_mtime_ns))  # as rsync leaves a file of the same size
    assert read_back(tmp_path)[0]["x/a.jpg"] == [DOG] and not decoded

    (tmp_path / "x/b.jpg").write_bytes(b"broken")
    assert "x/b.jpg" not in read_back(tmp_path)[0] and decoded == ["b.jpg"]

    write_set(tmp_path / "x/more", "voc", {"d.jpg": [BOX]})
    assert "x/more/d.jpg" in read_back(tmp_path)[0]
    shutil.rmtree(tmp_path / "x/more")
    assert "x/more/d.jpg" not in read_back(tmp_path)[0]


def test_a_damaged_or_unwritable_cache_is_passed_over(tmp_path, monkeypatch):
    root = write_set(tmp_path / "set", "voc", {"a.jpg": [BOX]})
    monkeypatch.setenv("PPCORE_CACHE", str(tmp_path / "cache"))
    expected = read_back(root)
    [stored] = (cache_dir() / "checks").iterdir()
    stored.write_bytes(stored.read_bytes()[:300])
    assert read_back(root) == expected
    monkeypatch.setenv("PPCORE_CACHE", str(stored))
    assert read_back(root) == expected
