"""Every geometric transform moves every kind of shape as it moves the pixels, which are the reference."""

import cv2
import numpy as np
import pytest

from ppcore.data.augment import Context
from ppcore.data.augment.collage import Collage
from ppcore.data.augment.geometry import BatchRandomResize, RandomCrop, RandomExpand, RandomFlip
from ppcore.data.augment.mixing import Mixup, PadBox
from ppcore.data.augment.paste import CopyPaste
from ppcore.data.augment.picture import Picture
from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.data.pipeline import Pipeline
from ppcore.data.reader import TrainReader
from ppcore.errors import UserError
from ppcore.media.image import write_image
from ppcore.ops.labels import as_entries, labels_of
from ppcore.processors.collate import takes_whole_batch
from ppcore.processors.transforms import Decode, PadBatch, Permute, Resize
from ppcore.structures import Detections

STEPS = {
    "expand": [RandomExpand(prob=0, ratio=2, fill_value=0)],
    "crop": [RandomCrop(allow_no_crop=False)],
    "flip": [RandomFlip(prob=1)],
    "resize": [Resize([150, 100], keep_ratio=False)],
    "batch resize": [BatchRandomResize([[96, 192], 160], False, interp=1)],
    "collage": [Collage(size=160, close_up=0, min_visible=0)],
    "crop, then expand": [RandomCrop(allow_no_crop=False), RandomExpand(prob=0, ratio=2, fill_value=0)],
    "all": [
        RandomExpand(ratio=1.5, fill_value=0),
        RandomCrop(scaling=(0.7, 1)),
        RandomFlip(),
        BatchRandomResize(192, False, 1),
    ],
}


def filled(rings, size):
    """Which pixels' centres lie inside the rings, drawn at four times the size."""
    canvas = np.zeros(np.multiply(size, 4), np.uint8)
    for ring in rings:
        cv2.fillPoly(canvas, [np.round(ring * 4 - 0.5).astype(np.int32)], 1)
    return canvas[2::4, 2::4].astype(bool)


def scene(rng):
    """A red and a green lopsided quadrilateral. Each has a blue spot on its one keypoint."""
    size = rng.integers(100, 140, 2).tolist()
    outline = np.array([[0, 0], [40, 8], [30, 44], [4, 26]])
    corners = np.array([outline + rng.integers((left, 0), (left + 8, 50)) for left in (0, 50)], float)
    masks = np.array([filled([ring], size) for ring in corners])
    image = np.dstack([*masks, np.zeros(size)]).astype(np.uint8) * 255
    points = corners[:, 0] + 14
    for x, y in points.astype(int):
        image[y - 4 : y + 4, x - 4 : x + 4, 2] = 255
    labels = Detections(
        np.hstack([corners.min(axis=1), corners.max(axis=1)]),
        np.ones(2, np.float32),
        np.arange(2),
        masks=masks,
        polygons=corners[:, None],
        corners=corners,
        keypoints=np.hstack([points, [[2], [2]]])[:, None],
        track_ids=[7, 8],
    )
    return {"image": image, **as_entries(labels)}


def assert_alike(found, painted):
    """Two regions may differ only within two pixels of their edges."""
    grown, shrunk = (
        change(np.uint8(painted), np.ones((5, 5), np.uint8), borderValue=value) > 0
        for change, value in ((cv2.dilate, 1), (cv2.erode, 0))
    )
    assert not (found & ~grown).any() and not (shrunk & ~found).any()


@pytest.mark.parametrize("name", STEPS)
def test_every_shape_stays_on_its_object(name):
    points_seen = 0
    for seed in range(15):
        rng = np.random.default_rng(seed)
        sample, context = scene(rng), Context(rng, 0, 1, lambda rng=rng: scene(rng))
        for step in STEPS[name]:
            given = () if isinstance(step, Resize) else (context,)
            sample = step([sample], *given)[0] if takes_whole_batch(step) else step(sample, *given)
        image, labels = Picture.of(sample).render(), labels_of(sample)
        size = image.shape[:2]

        assert len(labels) and (labels.track_ids == labels.class_ids + 7).all()
        for class_id in np.unique(labels.class_ids):
            own, painted = labels[labels.class_ids == class_id], image[..., class_id] > 127
            assert_alike(own.masks.any(axis=0), painted)
            assert_alike(filled([ring for outline in own.polygons for ring in outline], size), painted)
        for one in labels:
            box, corners, (x, y, score) = one.boxes[0], one.corners[0], one.keypoints[0, 0]
            around = np.hstack([corners.min(axis=0), corners.max(axis=0)])
            # A box is cut where its object is, and corners are not.
            np.testing.assert_allclose(around.clip(np.tile(box[:2], 2), np.tile(box[2:], 2)), box, atol=1e-3)
            in_box = filled([box[[[0, 1], [2, 1], [2, 3], [0, 3]]]], size)
            assert_alike(filled([corners], size) & in_box, filled(next(iter(one.polygons)), size))
            if score:
                points_seen += 1
                assert image[max(int(y) - 1, 0) : int(y) + 1, max(int(x) - 1, 0) : int(x) + 1, 2].max() > 200
            else:
                assert not (box[0] < x < box[2] and box[1] < y < box[3])
    assert points_seen > 10


@pytest.mark.parametrize("form", ["masks", "polygons"])
def test_pasted_copies_are_labelled_and_hide_no_object(form):
    copies = 0
    for seed in range(15):
        whole = scene(rng := np.random.default_rng(seed))
        sample = {key: whole[key] for key in ("image", "gt_bbox", "gt_score", "gt_class", f"gt_{form}")}
        sample = CopyPaste(prob=1)(sample, Context(rng, 0, 1, dict))
        image, labels = Picture.of(sample).render(), labels_of(sample)
        masks = (
            labels.masks
            if form == "masks"
            else np.array([filled(o, image.shape[:2]) for o in labels.polygons])
        )
        for class_id in (0, 1):
            assert_alike(masks[labels.class_ids == class_id].any(axis=0), image[..., class_id] > 127)
            assert_alike(masks[class_id], whole["image"][..., class_id] > 127)
        for mask, box in zip(masks, labels.boxes, strict=True):
            left, top, width, height = cv2.boundingRect(np.uint8(mask))
            np.testing.assert_allclose(box, [left, top, left + width, top + height], atol=3)
        copies += len(labels) - 2
    assert copies > 20


def test_mixing_limiting_and_padding_carry_every_field():
    rng = np.random.default_rng(0)
    first, second = scene(rng), scene(rng)
    masks = labels_of(second).masks
    context = Context(rng, 0, 1, lambda: second)
    sample = PadBox(3)(Mixup()(first, context), context)
    [sample] = PadBatch(256)([Permute()(sample | {"image": sample["image"].render()})])
    labels = labels_of(sample)
    assert labels.track_ids.tolist() == [7, 8, 7] and labels.masks.shape == (3, 256, 256)
    assert np.array_equal(np.argwhere(labels.masks[2]), np.argwhere(masks[0]))


class ShiftsBoxes:
    """A user's transform, which knows of boxes only."""

    def __call__(self, sample):
        sample["gt_bbox"] += 2
        return sample


def batch_after_a_users_transform(folder, **shapes):
    write_image(folder / "a.png", np.zeros((20, 40, 3), np.uint8))
    no = np.zeros(1, bool)
    image = LabelledImage(
        folder / "a.png", 0, 40, 20, np.array([[1.0, 2, 9, 8]]), no * 0, no, no, no, shapes=shapes
    )
    reader = TrainReader([Decode(), RandomFlip(1), ShiftsBoxes(), Resize([40, 80], False), Permute()])
    return Pipeline(LabelledImages([image], ("a",), (0,)), reader, seed=0, epochs=1).batch([0], 0, 0, 0)


def test_a_users_transform_moves_boxes_through_gt_bbox(tmp_path):
    assert batch_after_a_users_transform(tmp_path)["gt_bbox"].tolist() == [[[66, 8, 80, 20]]]


def test_one_that_leaves_other_shapes_behind_is_refused(tmp_path):
    with pytest.raises(UserError, match="ShiftsBoxes changed gt_bbox and not gt_keypoints"):
        batch_after_a_users_transform(tmp_path, keypoints=[[[3, 3, 2]]], track_ids=[1])
