"""An image is mirrored only if its labels stay true."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ppcore.data.augment import Context
from ppcore.data.augment.geometry import RandomFlip
from ppcore.data.classification.images import ClassedImages, classed_image
from ppcore.data.dataset import LabelledImages
from ppcore.data.detection.keypoints import keypoint_layout

IMAGE = classed_image(Path("a.png"), 0, (4, 10), 0)


def flipped(dataset):
    sample = dataset[0] | {"image": np.zeros((4, 10, 3), np.uint8)}
    return RandomFlip(1)(sample, Context(np.random.default_rng(0), 0, 1, dict))


@pytest.mark.parametrize(
    ("names", "flip_idx", "xs"),
    [
        (["LShoulder", "RShoulder", "nose"], None, [7, 9, 8]),
        (["tl", "tr", "top"], None, [7, 9, 8]),
        (["lwrist", "rwrist", "tail"], [0, 1, 2], [7, 9, 8]),
        (["a", "b", "c"], [1, 0, 2], [7, 9, 8]),
        (["a", "b", "c"], [0, 1, 2], [1, 3, 2]),
        (["port", "starboard", "bow"], None, [1, 3, 2]),
        (["left_eye", "right_eye", "left_ear"], None, [1, 3, 2]),
    ],
)
def test_keypoints_are_swapped_or_else_not_mirrored(names, flip_idx, xs):
    layout = keypoint_layout(names, flip_idx)
    shapes = {"keypoints": np.float32([[[1, 1, 2], [3, 1, 2], [2, 2, 2]]]), "flip_order": layout.flip_order}
    dataset = LabelledImages([replace(IMAGE, shapes=shapes)], ("a",), (0,), layout)
    assert flipped(dataset)["gt_keypoints"][0, :, 0].tolist() == xs


@pytest.mark.parametrize("kind", [ClassedImages, LabelledImages])
@pytest.mark.parametrize(
    ("names", "is_mirrored"),
    [
        (("left", "right"), False),
        (("LHand", "RHand"), False),
        (("noLeftTurn", "stop"), False),
        (("load", "road"), True),
        (("bright", "cleft"), True),
    ],
)
def test_classes_with_a_side_are_mirrored_in_no_task(kind, names, is_mirrored):
    assert getattr(flipped(kind([IMAGE], names, (0, 1)))["image"], "mirrored", False) == is_mirrored
