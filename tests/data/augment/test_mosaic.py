"""Mosaic, the turns for rotated boxes, and the reader's schedules."""

import cv2
import numpy as np
import pytest

from ppcore.data.augment import Context
from ppcore.data.augment.geometry import RandomFlip
from ppcore.data.augment.mosaic import AugmentHSV, Mosaic
from ppcore.data.augment.picture import Picture
from ppcore.data.augment.turning import Poly2RBox, RandomRRotate
from ppcore.data.pipeline import Pipeline
from ppcore.data.reader import TrainReader
from ppcore.processors.transforms import Decode, Permute, Resize


def drawn(channel):
    """A black image with one bright object, in the channel that is its class."""
    image = np.zeros((60, 90, 3), np.uint8)
    image[10:44, 20:70, channel] = 255
    return {
        "image": image,
        "gt_bbox": np.float32([[20, 10, 70, 44]]),
        "gt_corners": np.float32([[[20, 10], [70, 10], [70, 44], [20, 44]]]),
        "gt_class": np.array([channel]),
        "gt_score": np.ones(1, np.float32),
    }


def run(transform, seed):
    rng = np.random.default_rng(seed)
    sample = transform(drawn(0), Context(rng, 0, 1, lambda: drawn(int(rng.integers(3)))))
    return sample, Picture.of(sample).render().astype(int)


def covered(sample, shape, channel):
    canvas = np.zeros(shape[:2], np.uint8)
    for corners in sample["gt_corners"][sample["gt_class"] == channel]:
        cv2.fillPoly(canvas, [np.rint((corners - 0.5) * 16).astype(np.int32)], 1, shift=4)
    return canvas


@pytest.mark.parametrize("mixup", [False, True])
def test_every_object_that_a_mosaic_shows_is_labelled_where_it_is(mixup):
    counts = []
    for seed in range(20):
        sample, image = run(Mosaic(input_dim=(96, 128), scale=(0.4, 1.5), enable_mixup=mixup), seed)
        assert image.shape == (96, 128, 3)
        for channel in range(3):
            bright = image[..., channel] - image.min(axis=2) > 100
            assert not (bright & ~cv2.dilate(covered(sample, image.shape, channel), None).astype(bool)).any()
        assert (sample["gt_bbox"][:, 2:] > sample["gt_bbox"][:, :2]).all()
        counts.append(len(sample["gt_bbox"]))
    assert max(counts) == 4 + mixup


@pytest.mark.parametrize("angle", [30, 90, -90, 180])
def test_a_turned_box_covers_its_object_and_stays_in_the_frame(angle):
    sample, image = run(RandomRRotate([angle], "value"), 0)
    bright, labelled = image[..., 0] > 127, covered(sample, image.shape, 0).astype(bool)
    assert (bright & labelled).sum() > 0.85 * (bright | labelled).sum()
    along = sample["gt_corners"][0, 1] - sample["gt_corners"][0, 0]
    assert np.exp(1j * np.arctan2(along[1], along[0])) == pytest.approx(
        np.exp(1j * np.radians(angle)), abs=1e-4
    )
    assert ((sample["gt_corners"] >= 0) & (sample["gt_corners"] <= [90, 60])).all()


@pytest.mark.parametrize(("threshold", "mode", "kept"), [(34, "edge", 1), (35, "edge", 0), (1701, "area", 0)])
def test_small_rotated_boxes_are_left_out(threshold, mode, kept):
    assert len(run(Poly2RBox(threshold, mode), 0)[0]["gt_corners"]) == kept


def test_hsv_shifts_stay_within_their_gains():
    red = [run(AugmentHSV(hgain=5, sgain=30, vgain=30), seed)[1][20, 30] for seed in range(40)]
    hue, saturation, value = cv2.cvtColor(np.uint8([red]), cv2.COLOR_RGB2HSV)[0].T.astype(int)
    assert 2 < np.minimum(hue, 180 - hue).max() <= 6
    assert 223 <= saturation.min() < 245
    assert 224 <= value.min() < 245


def test_transforms_run_only_in_their_epochs():
    windows = [{"RandomFlip": {"stop_epoch": 2}}, {"Resize": {"start_epoch": 1, "stop_epoch": 3}}]
    reader = TrainReader([Decode(), Resize([30, 45], False), RandomFlip(1.0)], transform_schedulers=windows)
    pipeline = Pipeline([drawn(0) for _ in range(4)], reader, seed=0, epochs=4)
    boxes = [pipeline.batch([epoch], epoch, 0, epoch)["gt_bbox"][0, 0].tolist() for epoch in range(4)]
    assert [box[3] for box in boxes] == [44, 22, 22, 44]
    assert [reader.applies(reader.sample_transforms[2], epoch) for epoch in range(4)] == [
        True,
        True,
        False,
        False,
    ]
    with pytest.raises(ValueError, match="Permute, which every epoch needs"):
        TrainReader([Decode(), Permute()], transform_schedulers=[{"Permute": {"stop_epoch": 1}}])


@pytest.mark.parametrize(("stop", "expected"), [(None, [0, 0]), (-1, [0, 0]), (0, [1, 1]), (1, [1, 0])])
def test_mosaic_follows_the_readers_mosaic_epoch(stop, expected):
    reader = TrainReader([Decode(), Mosaic()], mosaic_epoch=stop)
    assert [reader.applies(reader.sample_transforms[1], epoch) for epoch in (0, 1)] == expected
