from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from pycocotools import mask as coco_mask
from shapely import Polygon, box

from ppcore.data.augment import Context
from ppcore.data.augment.masks import CropMasks
from ppcore.data.augment.turning import RandomTurn
from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.data.detection.keypoints import keypoint_layout
from ppcore.ops.labels import as_entries
from ppcore.ops.nms import MultiClassNMS
from ppcore.ops.rotated import corners_of, hulls
from ppcore.processors.shapes import KeypointPostProcess, MaskPostProcess
from ppcore.structures import Detections, Masks
from ppcore.tasks.detection.recipe import QuickRecipe


def context(seed=0):
    return Context(np.random.default_rng(seed), 0, 1, dict)


def one_object(corners, **shapes):
    return Detections(np.array([corners], np.float32), np.ones(1, np.float32), np.zeros(1, int), **shapes)


def decode(step, corners, code, maps, scale):
    outputs = {"boxes": [corners], "scores": [[0.9]], "codes": [code], "maps": maps}
    batch = {"im_shape": np.array([np.shape(maps)[1:]]) * step.stride, "scale_factor": np.full((1, 2), scale)}
    return step({name: np.array([value], np.float32) for name, value in outputs.items()}, batch)[0]


def test_run_lengths_are_pycocotools():
    rng = np.random.default_rng(0)
    dense = rng.random((60, 5, 7)) < np.linspace(-0.1, 1.2, 60)[:, None, None]  # from empty to full
    expected = coco_mask.encode(np.asfortranarray(dense.transpose(1, 2, 0), np.uint8))
    assert [each["counts"] for each in Masks.of(dense).tolist()] == [e["counts"].decode() for e in expected]


def test_a_crop_holds_the_share_of_each_pixel_that_a_small_outline_covers():
    ring = [(10.5, 20.25), (16.5, 21), (12, 24.25)]
    sample = as_entries(one_object([10.5, 20.25, 16.5, 24.25], polygons=[[ring]]))
    crop = CropMasks(12)(sample, context())["gt_mask_crops"][0] / 255
    x, y = np.linspace(9.9, 17.1, 13), np.linspace(19.85, 24.65, 13)
    cells = [[box(x[i], y[j], x[i + 1], y[j + 1]) for i in range(12)] for j in range(12)]
    shares = np.array([[cell.intersection(Polygon(ring)).area / cell.area for cell in row] for row in cells])
    assert abs(crop - shares).mean() < 0.03


def test_pixels_and_an_outline_give_the_same_crop():
    pixels = np.zeros((1, 80, 90), bool)
    pixels[0, 10:70, 20:40] = pixels[0, 50:70, 20:80] = True
    ring = [(20, 10), (40, 10), (40, 50), (80, 50), (80, 70), (20, 70)]
    first, second = (
        CropMasks()(as_entries(one_object([20, 10, 80, 70], **shape)), context())["gt_mask_crops"] / 255
        for shape in ({"masks": pixels}, {"polygons": [[ring]]})
    )
    assert first.mean() > 0.3 and abs(first - second).mean() < 0.015


@pytest.mark.parametrize("scale", [1, 0.25])
def test_a_mask_is_the_enlarged_maps_and_grid_inside_its_box(scale):
    rng = np.random.default_rng(0)
    maps, mix, grid = rng.normal(size=(3, 10, 12)), rng.normal(size=3), rng.normal(size=(4, 4))
    found = decode(MaskPostProcess(MultiClassNMS()), [5, 0, 41, 31], [*mix, *grid.ravel()], maps, scale)
    left, top, right, bottom = found.boxes[0].astype(int)
    logits = cv2.resize(np.tensordot(mix, maps, 1), None, fx=4 / scale, fy=4 / scale)
    expected = np.zeros(logits.shape, bool)
    inside = logits[top:bottom, left:right] + cv2.resize(grid, (right - left, bottom - top))
    expected[top:bottom, left:right] = inside > 0
    assert np.count_nonzero(found.masks[0] != expected) <= 1 < expected.sum()


def test_a_keypoint_goes_to_the_peak_near_its_guess_and_between_cells():
    maps = np.full((1, 12, 20), -20.0)
    maps[0, 4, 5:7] = np.log([0.25, 0.75])
    maps[0, 4, 13] = 1  # higher, and at the other end
    found = decode(KeypointPostProcess(MultiClassNMS()), [40, 20, 120, 60], [-0.3, 0, 0], maps, 0.5)
    np.testing.assert_allclose(found.keypoints, [[[100, 72, 0.5]]], atol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_a_turn_moves_shapes_with_their_pixels(seed):
    image = np.zeros((20, 30, 3), np.uint8)
    image[2:5, 7:13, 0], image[2, 7, 1] = 255, 255
    labels = one_object([7, 2, 13, 5], masks=image[None, ..., 0] > 0, keypoints=[[[7.5, 2.5, 2]]])
    turned = RandomTurn(1)({"image": image, **as_entries(labels)}, context(seed))
    pixels = turned["image"].render()
    assert not np.array_equal(pixels, image)
    np.testing.assert_array_equal(turned["gt_masks"].dense()[0], pixels[..., 0] > 0)
    np.testing.assert_array_equal(turned["gt_keypoints"][0, :, 1::-1], np.argwhere(pixels[..., 1]) + 0.5)


def chosen(angles, field, names=("head", "tail")):
    corners = corners_of(np.array([[200, 200, 80, 20, angle] for angle in angles]))
    shapes = corners if field == "corners" else np.dstack([corners[:, :2], np.full((len(angles), 2), 2)])
    found = Detections(hulls(corners), np.ones(len(angles)), np.zeros(len(angles), int), **{field: shapes})
    dataset = LabelledImages(
        [LabelledImage.from_prediction(Path("a.jpg"), 1, (400, 400), found)], ("a",), (1,)
    )
    dataset = replace(dataset, keypoints=keypoint_layout(names))
    return {
        key: value for choice in QuickRecipe().choose(dataset, {}) for key, value in choice.settings.items()
    }


@pytest.mark.parametrize("field", ["corners", "keypoints"])
def test_the_recipe_turns_only_objects_that_lie_any_way(field):
    assert chosen(np.linspace(0, 6, 40), field)["RandomTurn.prob"] == 0.75
    assert "RandomTurn.prob" not in chosen(np.linspace(-0.4, 0.4, 40), field)


def test_the_recipe_does_not_mirror_keypoints_whose_pairs_are_unknown():
    assert chosen([0], "keypoints", names=("1", "2"))["RandomFlip.prob"] == 0
    assert chosen([0], "keypoints", names=("head", "tail"))["RandomFlip.prob"] == 0
    assert "RandomFlip.prob" not in chosen([0], "keypoints", names=("left_eye", "right_eye"))
