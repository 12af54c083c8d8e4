import numpy as np
import pytest

from ppcore.data.augment import Context
from ppcore.data.augment.collage import Collage


def red_box_on_black(rng):
    height, width = rng.integers(30, 200, 2)
    (left, right), (top, bottom) = (
        np.sort(rng.choice(side // 6, 2, replace=False)) * 6 for side in (width, height)
    )
    image = np.zeros((height, width, 3), np.uint8)
    image[top:bottom, left:right, 0] = 255
    box = np.array([[left, top, right, bottom]], np.float32)
    return {
        "image": image,
        "gt_bbox": box,
        "gt_class": np.zeros(1, np.int64),
        "gt_score": np.ones(1, np.float32),
    }


def collage(seed, **settings):
    rng = np.random.default_rng(seed)
    sample = Collage(size=96, **settings)(
        red_box_on_black(rng), Context(rng, 0, 1, lambda: red_box_on_black(rng))
    )
    return sample["image"].render(), sample["gt_bbox"]


@pytest.mark.parametrize("seed", range(40))
def test_boxes_stay_on_their_objects(seed):
    image, boxes = collage(seed, min_visible=0, on_object=0.5, close_up=0)
    unexplained = image[..., 0] > 200
    for left, top, right, bottom in np.round(boxes).astype(int):
        assert (image[top + 2 : max(bottom - 2, 0), left + 2 : max(right - 2, 0), 0] > 200).all()
        unexplained[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = False
    assert not unexplained.any()


def test_a_crop_around_an_object_holds_all_of_it():
    counts = [len(collage(seed, prob=1, on_object=1, min_visible=0.8)[1]) for seed in range(40)]
    assert counts == [4] * 40


def test_an_image_without_objects_gives_no_boxes():
    rng = np.random.default_rng(0)
    empty = {key: value if key == "image" else value[:0] for key, value in red_box_on_black(rng).items()}
    assert Collage(prob=1)(dict(empty), Context(rng, 0, 1, lambda: dict(empty)))["gt_bbox"].shape == (0, 4)
