"""Frames of one video and near copies, in a set's own splits and in those that ppcore makes."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

import ppcore
from ppcore.config.upgrading import upgrade_description
from ppcore.data.checking.problems import Cause
from ppcore.data.classification.source import ClassFolder
from ppcore.data.detection.labelled import LabelledFolder, check_folder
from ppcore.data.detection.model_labels import with_examples_in_train
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.experiment.opening import open_model
from ppcore.experiment.request import Request
from ppcore.experiment.resolving import resolve
from ppcore.weights.files import read_stored, write_stored
from tests.support import TINY_DETECTOR
from tests.support.datasets import picture, write_files

ROW = "0 0.5 0.5 0.4 0.4"
SPELLINGS = ["{}_mp4-{}_jpg.rf.0a{}.jpg", "{}.MOV_{:05}.png", "{}_frame{}.jpg", "{}/frame_{:06}.jpg"]


def write(root, pictures):
    labels = {name.rpartition(".")[0] + ".txt": ROW for name in pictures}
    return write_files(root, {**pictures, **labels, "classes.txt": "cone"})


def frames(spelling=SPELLINGS[0], videos="abcde", count=6):
    return {spelling.format(f"road{video}", n, n): None for video in videos for n in range(count)}


def videos_in(source):
    return {str(image.path).rpartition("road")[2][0] for image in source.check().split(source.split).images}


def places(result, cause):
    return next((problem.places for problem in result.problems if problem.cause is cause), [])


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_video_stays_on_one_side_of_a_split_that_is_made(tmp_path, spelling):
    path = str(write(tmp_path, frames(spelling)))
    train, val = (videos_in(LabelledFolder(path, split)) for split in ("train", "val"))
    assert (len(train), len(val), train & val) == (4, 1, set())
    assert not places(ppcore.check(path), Cause.NEIGHBOURS)


def test_so_does_it_among_classes(tmp_path):
    write_files(tmp_path, {f"{kind}/{n}": None for kind in ("wet", "dry") for n in frames(count=3)})
    train, val = (videos_in(ClassFolder(str(tmp_path), split)) for split in ("train", "val"))
    assert val and not train & val


def test_a_lone_video_is_held_out_in_unbroken_runs(tmp_path):
    val = LabelledFolder(str(write(tmp_path, frames("{}_frame{}.jpg", "a", 60))), "val").load()
    numbers = sorted(int(image.path.stem.rpartition("frame")[2]) for image in val.images)
    assert len(numbers) == 12
    assert np.sum(np.diff(numbers) > 1) <= 1


def test_neighbouring_frames_across_splits_are_named_and_can_be_split_anew(tmp_path):
    names = list(frames())
    path = write(
        tmp_path, {f"{'valid' if n % 3 == 1 else 'train'}/{name}": None for n, name in enumerate(names)}
    )
    result = ppcore.check(path)
    assert len(places(result, Cause.NEIGHBOURS)) == 10
    assert f"{names[1]} (val) is a frame next to {path}/train/{names[0]}" in str(result)
    assert "split_by=group" in str(result)
    train, val = (LabelledFolder(str(path), split, split_by="group") for split in ("train", "val"))
    assert not videos_in(train) & videos_in(val)
    assert len(train.load()) + len(val.load()) == len(names)
    assert not places(val.check(), Cause.NEIGHBOURS)


@pytest.mark.parametrize("kind", [LabelledFolder, ClassFolder])
def test_copies_of_scored_photos_are_left_out_of_training(tmp_path, kind):
    photos = {f"train/{'ab'[n % 2]}/{n}x.png": picture(n) for n in range(20)}
    scored = {"val/a/same.png": picture(0), "val/b/mirror.png": ImageOps.mirror(picture(1))}
    scored |= {"val/a/new.png": None, "test/a/same.png": picture(2)}
    path = str((write if kind is LabelledFolder else write_files)(tmp_path, photos | scored))
    given, checked = kind(path, split_by="given").check(), kind(path).check()
    left_out = given.splits["train"].paths - checked.splits["train"].paths
    assert {path.stem for path in left_out} == {"0x", "1x", "2x"}
    assert places(checked, Cause.LEAK_LEFT_OUT) == sorted(map(str, left_out))
    assert checked.splits["val"].paths == given.splits["val"].paths
    assert places(given, Cause.LEAK) and not places(checked, Cause.LEAK) + places(checked, Cause.NEIGHBOURS)


def test_frames_that_were_dealt_at_random_are_split_anew(tmp_path):
    dealt = {f"{'valid' if n % 3 == 1 else 'train'}/{name}": None for n, name in enumerate(frames())}
    train, val = (LabelledFolder(str(write(tmp_path, dealt)), split) for split in ("train", "val"))
    assert not videos_in(train) & videos_in(val)
    assert (len(train.load()), len(val.load())) == (24, 6) and places(val.check(), Cause.LEAK_SPLIT_ANEW)


def test_a_video_that_was_cut_in_two_loses_only_the_frame_at_the_cut(tmp_path):
    path = write(tmp_path, {f"{'val' if n > 23 else 'train'}/road_frame{n}.png": None for n in range(30)})
    assert places(LabelledFolder(str(path)).check(), Cause.LEAK_LEFT_OUT) == [
        f"{path}/train/road_frame23.png"
    ]


def test_mirrored_copies_stay_on_one_side_of_a_split_that_is_made(tmp_path):
    photos = {f"{n}_a.png": picture(n) for n in range(20)}
    write(tmp_path, photos | {f"{n}_b.png": ImageOps.mirror(picture(n)) for n in range(20)})
    splits = LabelledFolder(str(tmp_path)).check().splits
    train, val = ({path.stem[:-2] for path in splits[name].paths} for name in ("train", "val"))
    assert (len(train), len(val)) == (16, 4)


def test_an_earlier_run_keeps_its_leaking_split():
    description = {"format_version": 1, "facts": {"split_by": "auto"}}
    assert upgrade_description(description)["facts"]["split_by"] == "given"


def test_a_persons_few_examples_are_not_held_out(tmp_path):
    checked = check_folder(write(tmp_path, {f"{n}x.png": None for n in range(30)}))
    own = {image.path for image in [*checked.splits["train"].images[:3], *checked.splits["val"].images[:2]]}
    for name, split in checked.splits.items():
        images = [replace(image, is_model_labelled=image.path not in own) for image in split.images]
        checked.splits[name] = replace(split, images=images)
    splits = with_examples_in_train(checked).splits
    assert own < splits["train"].paths and (len(splits["train"]), len(splits["val"])) == (26, 4)


def test_each_folder_can_be_a_group(tmp_path):
    path = str(write(tmp_path, frames("{}/{}.jpg")))
    assert len(videos_in(LabelledFolder(path, "val"))) > 1
    assert len(videos_in(LabelledFolder(path, "val", split_by="folder"))) == 1


def test_edited_copies_are_named_and_a_cameras_counter_is_not(tmp_path):
    photos = {f"train/IMG_{2 * n:04}.jpg": picture(n, (400, 300)) for n in range(20)}
    others = {f"val/IMG_{2 * n + 1:04}.jpg": picture(f"other {n}", (400, 300)) for n in range(10)}
    others["val/brighter.jpg"] = ImageEnhance.Brightness(picture(3, (400, 300))).enhance(1.15)
    others["val/cropped.jpg"] = picture(7, (400, 300)).crop((8, 0, 400, 300))
    others["val/dark.jpg"], photos["train/dark.jpg"] = (Image.new("L", (64, 64), grey) for grey in (3, 20))
    found = places(ppcore.check(write(tmp_path, photos | others)), Cause.NEIGHBOURS)
    assert [place.replace(f"{tmp_path}/", "") for place in found] == [
        "val/brighter.jpg (val) is a near copy of train/IMG_0006.jpg (train)",
        "val/cropped.jpg (val) is a near copy of train/IMG_0014.jpg (train)",
    ]


def test_a_model_is_scored_and_resumed_on_the_split_that_it_was_trained_with(tmp_path):
    path = write(tmp_path / "set", frames(count=2))
    settings = {"save_dir": tmp_path, "max_iters": 1}
    new = ppcore.train(TINY_DETECTOR, path, settings, name="new", evaluate=False)
    # What commit 5bbd2aa stored: a split by image, of which neither the config nor the facts say anything.
    old = ppcore.train(TINY_DETECTOR, path, settings | {"split_by": "image"}, name="old", evaluate=False)
    for file in old.folder.glob("*.pd*"):
        contents, description = read_stored(file)
        del (
            description["facts"]["split_by"],
            description["facts"]["learnt"],
            description["config"]["split_by"],
        )
        write_stored(file, contents, description | {"format_version": 1})

    def scored(run):
        return {
            image.path
            for image in open_model(Request(weights=run.final, data=path)).dataset("EvalDataset").images
        }

    by_image, by_group = (
        {image.path for image in LabelledFolder(str(path), "val", split_by=how).load().images}
        for how in ("image", "group")
    )
    assert scored(old) == by_image != by_group == scored(new)
    resumed = ppcore.train(
        TINY_DETECTOR, path, settings | {"max_iters": 2}, name="old", resume="auto", evaluate=False
    )
    assert scored(resumed) == by_image


def test_a_set_too_small_to_split_can_be_scored_whole(tmp_path):
    path = write(tmp_path, {"a.jpg": None})
    config = compose_config(TINY_DETECTOR, data=path, overrides=["EvalDataset.split=all"])
    assert len(resolve(CheckedConfig.of(config)).dataset("EvalDataset")) == 1


def on_a_belt(seed):
    """One background, and a small part that lies anywhere on it."""
    pixels, (x, y) = np.array(picture(0, (160, 160))) // 2, divmod(seed * 37 % 100, 10)
    pixels[y * 15 + 3 :][:10, x * 15 + 3 :][:, :10] += 120
    return Image.fromarray(pixels)


@pytest.mark.parametrize(("in_train", "in_val"), [(0, 0), (3, 3), (12, 3), (20, 10)])
def test_a_fixed_cameras_repeated_views_are_taken_out_and_its_background_is_no_leak(
    tmp_path, in_train, in_val
):
    views = {f"train/{n}x.png": n % in_val if n < in_train else n + 20 for n in range(40)}
    views |= {f"val/{n}y.png": n for n in range(10)}
    pictures = {
        name: ImageEnhance.Brightness(on_a_belt(seed)).enhance(1 - number / 5000)
        for number, (name, seed) in enumerate(views.items())
    }
    checked = LabelledFolder(str(write(tmp_path, pictures))).check()
    train, val = (
        [views[path.relative_to(tmp_path).as_posix()] for path in checked.splits[name].paths]
        for name in ("train", "val")
    )
    assert not set(train) & set(val) and len(train) >= 20 and len(val) >= 5
    assert in_train or (sorted(train), sorted(val)) == ([*range(20, 60)], [*range(10)])
    assert not places(checked, Cause.NEIGHBOURS) + places(checked, Cause.LEAK)


def test_a_long_burst_among_other_photos_is_no_fixed_camera(tmp_path):
    shots = [on_a_belt(0).rotate(number / 20, Image.Resampling.BILINEAR) for number in range(12)]
    pictures = {f"{'val' if n % 3 else 'train'}/{n}burst.png": shot for n, shot in enumerate(shots)}
    pictures |= {f"{'train' if n % 5 else 'val'}/{n}x.png": picture(n) for n in range(1, 50)}
    splits = LabelledFolder(str(write(tmp_path, pictures))).check().splits
    assert sum(any("burst" in path.name for path in split.paths) for split in splits.values()) == 1
