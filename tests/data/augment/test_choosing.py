"""The first DETR's reader."""

import numpy as np
import pytest

import ppcore
from ppcore.data.augment import Context
from ppcore.data.augment.choosing import RandomSelect, RandomShortSideResize, RandomSizeCrop
from ppcore.data.augment.picture import Picture
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.processors.transforms import Resize


def context(seed):
    return Context(np.random.default_rng(seed), 0, 1, dict)


def painted(height=60, width=90):
    image = np.zeros((height, width, 3), np.uint8)
    image[10:30, 5:25] = 255
    return {"image": image, "gt_bbox": np.float32([[5, 10, 25, 30]])}


def test_under_upstreams_reader_a_box_stays_on_its_object(shared):
    config = ppcore.load_config(shared / "upstream-configs/detr/detr_r50_1x_coco.yml")
    choose, counts = CheckedConfig.of(config).parts["TrainReader"].sample_transforms[2], set()
    for seed in range(24):
        sample = choose(painted(), context(seed))
        image = Picture.of(sample).render()
        assert min(image.shape[:2]) in range(480, 801, 32) and max(image.shape[:2]) <= 1333
        rows, columns = np.nonzero(image[..., 0] > 127)
        counts.add(len(sample["gt_bbox"]))
        if len(rows):
            seen = [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]
            np.testing.assert_allclose(sample["gt_bbox"], seen, atol=3)
    assert counts == {0, 1}


@pytest.mark.parametrize(("size", "wanted"), [((60, 90), (40, 60)), ((200, 50), (100, 25))])
def test_the_long_side_limits_the_short_one(size, wanted):
    assert RandomShortSideResize([40], 100)(painted(*size), context(0))["image"].shape[:2] == wanted


def test_a_crop_may_be_told_to_keep_an_object_and_a_plain_transform_may_follow():
    choose = RandomSelect([RandomSizeCrop(20, 20, keep_empty=False), Resize(32, False)], [], p=1)
    assert all(len(choose(painted(), context(seed))["gt_bbox"]) == 1 for seed in range(10))
