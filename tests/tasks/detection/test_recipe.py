"""What the recipe makes of sets whose sizes are known."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.data.sides import mirror_pairs
from ppcore.tasks.detection.recipe import QuickRecipe


def labelled(photo, sides, images=200, names=("a",), class_ids=None):
    """Photos of `photo` px by three quarters of that, each with a square of each of these sides."""
    boxes = np.array([[0, 0, side, side] for side in sides], float)
    ids, unset = np.array(class_ids or [0] * len(sides)), np.zeros(len(sides), bool)
    image = LabelledImage(Path("a.jpg"), 0, photo, photo * 3 // 4, boxes, ids, unset, unset, np.square(sides))
    return LabelledImages([image] * images, tuple(names), tuple(range(len(names))))


def chosen(dataset, effort=1.0, **own):
    return {k: v for choice in QuickRecipe(effort).choose(dataset, own) for k, v in choice.settings.items()}


def test_large_objects_are_shown_whole_and_small_photos_are_not_enlarged():
    settings = chosen(labelled(200, [60, 140]))
    assert (settings["image_size"], settings["crop_size"], settings["Collage.prob"]) == (192, 192, 0)
    assert not settings.keys() & {"tiles", "LightFPN.min_stride", "Detector.frozen_stride", "interpolation"}


def test_a_crop_holds_the_large_objects_and_is_snug_only_if_their_sizes_vary():
    varied, alike = chosen(labelled(640, [100, 450])), chosen(labelled(640, [400, 450]))
    assert varied["image_size"] == alike["image_size"] == 384  # at which the large ones are 270 px long
    assert (varied["crop_size"], varied["Collage.prob"]) == (288, 0.5)
    assert (alike["crop_size"], alike["Collage.prob"]) == (384, 0)


def test_a_photo_is_shrunk_only_as_far_as_its_objects_allow():
    settings = chosen(labelled(4000, [125]))
    assert (settings["image_size"], settings["interpolation"]) == (640, 3)
    assert "tiles" not in settings


def test_tiny_objects_get_a_finer_level():
    settings = chosen(labelled(640, [8]))
    assert settings["image_size"] == 800
    assert settings["LightFPN.min_stride"] == 4


@pytest.mark.parametrize("own", [{}, {"tiles": 900}])
def test_tiles_show_objects_at_the_scale_of_training(own):
    settings = chosen(labelled(6000, [40]), **own)
    in_training = settings["TrainReader.sample_transforms.Resize.target_size"] / 6000
    assert settings["image_size"] / settings["tiles"] == pytest.approx(in_training, rel=0.03)
    assert in_training == pytest.approx(0.5, rel=0.02)


def test_a_size_of_the_users_own_decides_the_rest():
    settings = chosen(labelled(6000, [40]), **{"image_size": 960, "Resize.target_size": 960})
    assert "tiles" not in settings
    assert settings["LightFPN.min_stride"] == 4


def test_rescaling_follows_the_spread_within_a_class_and_not_between_classes():
    two_classes = chosen(labelled(640, [30, 120], names="ab", class_ids=[0, 1]))
    one_class = chosen(labelled(640, [30, 120]))
    assert two_classes["Collage.scale"][1] < 1.2 < 1.5 < one_class["Collage.scale"][1]
    assert two_classes["Collage.close_up"] == 0 < one_class["Collage.close_up"]


def test_a_few_odd_labels_decide_nothing():
    usual, odd = labelled(2000, [200], names="ab"), labelled(2000, [4], 5, "ab", [1])
    both = LabelledImages([*usual.images, *odd.images], usual.class_names, usual.category_ids)
    assert chosen(both)["image_size"] == chosen(usual)["image_size"]


def test_a_crowded_photo_is_not_cut_off_at_a_hundred_objects():
    assert chosen(labelled(640, [30] * 260, images=3))["MultiClassNMS.keep_top_k"] > 260


def test_the_length_follows_the_effort_unless_the_steps_are_given():
    dataset = labelled(640, [60])
    assert chosen(dataset, effort=2)["epoch"] == pytest.approx(2 * chosen(dataset)["epoch"], abs=1)
    assert "epoch" not in chosen(dataset, max_iters=5)


def test_more_minutes_buy_a_larger_input_and_more_stages():
    short, hour, night = (chosen(labelled(1280, [300, 700]), minutes=minutes) for minutes in (2, 60, 600))
    assert short["image_size"] < hour["image_size"] < night["image_size"]
    assert "epoch" not in hour  # the clock decides
    assert "Detector.frozen_stride" not in short and hour["Detector.frozen_stride"] == 0


def test_few_minutes_do_not_shrink_small_objects():
    assert chosen(labelled(1280, [40]), minutes=1)["image_size"] == chosen(labelled(1280, [40]))["image_size"]


@pytest.mark.parametrize(
    "names", [("turn_left", "turn_right"), ("LeftHand", "RightHand"), ("eye L", "eye R"), ("左转", "右转")]
)
def test_classes_that_a_mirror_swaps_turn_mirroring_off(names):
    assert mirror_pairs(["cone", *names]) == [names]
    assert chosen(labelled(640, [60], names=names))["RandomFlip.prob"] == 0


def test_names_that_only_look_like_sides_do_not():
    assert mirror_pairs(["left", "light", "right of way", "load", "road"]) == []


@pytest.mark.parametrize("seed", range(40))
def test_any_set_gets_sizes_that_a_network_takes(seed):
    rng = np.random.default_rng(seed)
    photo = int(np.exp(rng.uniform(np.log(16), np.log(12000))))
    sides = np.exp(rng.uniform(0, np.log(photo), rng.integers(1, 6))).tolist()
    settings = chosen(labelled(photo, sides, images=int(rng.integers(1, 400))))
    assert 64 <= settings["crop_size"] <= settings["image_size"] <= 1280
    assert settings["image_size"] % 32 == settings["crop_size"] % 32 == 0
    assert 16 <= settings["epoch"] <= 150


def test_copies_are_pasted_only_where_there_are_masks_and_sizes_vary():
    assert chosen(labelled(640, [30, 120]), shape="mask")["CopyPaste.prob"] > 0
    assert "CopyPaste.prob" not in chosen(labelled(640, [30, 40]), shape="mask")
    assert "CopyPaste.prob" not in chosen(labelled(640, [30, 120]))


@pytest.mark.parametrize(
    ("own", "ends_on_own"),
    [(range(5), True), (range(0, 20, 2), False), ([0, 1], False), ([], False), (range(20), False)],
)
def test_a_run_ends_on_own_labels_only_if_there_are_several_with_every_class(own, ends_on_own):
    [image] = labelled(640, [60], images=1).images
    images = [replace(image, class_ids=np.array([n % 2]), is_model_labelled=n not in own) for n in range(20)]
    assert (
        "TrainReader.own_labels_last" in chosen(LabelledImages(images, ("a", "b"), (0, 1)))
    ) == ends_on_own
