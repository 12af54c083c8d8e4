import cv2
import numpy as np
import pytest
from PIL import Image, ImageEnhance

from ppcore.data.augment import Context
from ppcore.data.augment.colour import RandomDistort
from ppcore.data.augment.geometry import BatchRandomResize, RandomCrop, RandomExpand, RandomFlip
from ppcore.data.augment.mixing import Mixup, PadBox
from ppcore.data.augment.picture import Picture

NEVER = (1, 1, 1)


def context(seed, draw=None):
    return Context(np.random.default_rng(seed), 0, 1, draw)


def sample_with(image, boxes):
    return {
        "image": image,
        "gt_bbox": np.array(boxes, np.float32).reshape(-1, 4),
        "gt_class": np.arange(len(boxes)),
        "gt_score": np.ones(len(boxes), np.float32),
    }


def pixels_of(sample):
    return Picture.of(sample).render()


@pytest.mark.parametrize("seed", range(40))
def test_noted_edits_equal_edits_made_one_by_one(seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 256, (20, 30, 3), np.uint8)
    picture = Picture.of({"image": image})
    for edit in rng.integers(3, size=6):
        height, width = image.shape[:2]
        if edit == 0:
            image, picture = image[:, ::-1], picture.flipped()
        elif edit == 1:
            top, bottom, left, right, fill = rng.integers(9, size=5).tolist()
            image = np.pad(image, [(top, bottom), (left, right), (0, 0)], constant_values=fill)
            picture = picture.expanded(*image.shape[:2], top, left, (fill,) * 3)
        else:
            y1, x1 = rng.integers([height, width]).tolist()
            y2, x2 = rng.integers([y1 + 1, x1 + 1], [height + 1, width + 1]).tolist()
            image, picture = image[y1:y2, x1:x2], picture.cropped(x1, y1, x2, y2)
        np.testing.assert_array_equal(picture.render(), image)


@pytest.mark.parametrize("seed", range(60))
def test_boxes_stay_on_their_objects(seed):
    image = np.zeros((90, 120, 3), np.uint8)
    boxes = [[10, 5, 50, 45], [60, 40, 115, 85]]
    for channel, (x1, y1, x2, y2) in enumerate(boxes):
        image[y1:y2, x1:x2, channel] = 255
    sample, given = sample_with(image, boxes), context(seed)
    for step in (RandomExpand(fill_value=0), RandomCrop(), RandomFlip()):
        sample = step(sample, given)
    [sample] = BatchRandomResize([[64, 96], 128], False, random_interp=True)([sample], given)

    assert len(sample["gt_bbox"]) == len(sample["gt_class"]) == len(sample["gt_score"]) > 0
    assert sample["image"].shape[:2] == tuple(sample["im_shape"])
    for box, channel in zip(sample["gt_bbox"], sample["gt_class"], strict=True):
        x, y, width, height = cv2.boundingRect(np.uint8(sample["image"][..., channel] > 127))
        np.testing.assert_allclose(box, [x, y, x + width, y + height], atol=1.01)


def test_crops_follow_their_settings():
    crop = RandomCrop(thresholds=[0.5])
    box = np.array([20, 20, 80, 80])
    position = np.dstack([*np.meshgrid(range(100), range(100)), np.zeros((100, 100))]).astype(np.uint8)
    whole = 0
    for seed in range(300):
        image = pixels_of(crop(sample_with(position, [box]), context(seed)))
        if image.shape == position.shape:
            whole += 1
            continue
        low, high = image[0, 0, :2].astype(int), image[-1, -1, :2].astype(int) + 1
        shared = np.prod(np.minimum(high, box[2:]) - np.maximum(low, box[:2]))
        assert shared / (3600 + np.prod(high - low) - shared) >= 0.5
        assert 0.48 < image.shape[1] / image.shape[0] < 2.05
    assert 120 < whole < 180


@pytest.mark.parametrize("amount", [0.6, 1.4])
@pytest.mark.parametrize(
    ("name", "enhancer"),
    [
        ("brightness", ImageEnhance.Brightness),
        ("contrast", ImageEnhance.Contrast),
        ("saturation", ImageEnhance.Color),
    ],
)
def test_colour_changes_match_pillow(name, enhancer, amount):
    image = np.random.default_rng(0).integers(0, 256, (128, 64, 3), np.uint8)
    settings = dict.fromkeys(["hue", "brightness", "contrast", "saturation"], NEVER)
    distort = RandomDistort(**settings | {name: (amount, amount, 0)})

    ours = pixels_of(distort({"image": image}, context(0)))

    np.testing.assert_allclose(ours, np.float32(enhancer(Image.fromarray(image)).enhance(amount)), atol=2)


@pytest.mark.parametrize("shift", [-18, 18])
def test_hue_turns_as_far_as_in_hsv(shift):
    image = np.array([[[180, 90, 60], [70, 160, 100], [90, 80, 170]]], np.uint8)
    distort = RandomDistort((shift, shift, 0), NEVER, NEVER, NEVER)
    before, after = (
        np.array(Image.fromarray(pixels).convert("HSV"), int)[..., 0]
        for pixels in (image, pixels_of(distort({"image": image}, context(0))))
    )
    np.testing.assert_allclose((after - before + 128) % 256 - 128, shift, atol=3)


def test_mixup_scores_each_image_by_its_share():
    first = sample_with(np.full((4, 8, 3), 200, np.uint8), [[0, 0, 2, 2]])
    second = sample_with(np.full((6, 5, 3), 100, np.uint8), [[1, 1, 3, 3], [2, 2, 4, 4]])

    mixed = Mixup()(first, context(1, lambda: second))

    share, image = mixed["gt_score"][0], pixels_of(mixed)
    np.testing.assert_allclose(mixed["gt_score"], [share, 1 - share, 1 - share], rtol=1e-6)
    assert mixed["gt_class"].tolist() == [0, 0, 1]
    corners = [100 + 100 * share, 200 * share, 100 * (1 - share), 0]
    np.testing.assert_allclose(image[[0, 0, 5, 5], [0, 7, 0, 7], 0], corners, atol=0.51)


def test_dropped_boxes_are_reported_once(caplog):
    limit = PadBox(2)
    for _ in range(2):
        assert len(limit(sample_with(None, [[0, 0, 1, 1]] * 3), context(0))["gt_class"]) == 2
    assert caplog.text.count("keeps 2 of 3 boxes") == 1


@pytest.mark.parametrize("interp", range(5))
def test_every_interpolation_is_opencvs(interp):
    image = np.random.default_rng(0).integers(0, 256, (37, 50, 3), np.uint8)
    [sample] = BatchRandomResize(64, False, interp)([{"image": image}], context(0))
    np.testing.assert_allclose(
        sample["image"], np.float32(cv2.resize(image, (64, 64), interpolation=interp)), atol=1
    )
