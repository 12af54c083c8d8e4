"""Cutting objects out."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from ppcore import Detections, UserError
from ppcore.ops.rotated import corners_of, hulls
from ppcore.structures.crops import Cut

IMAGE = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)


def objects(boxes=None, corners=None):
    boxes = np.float32(boxes) if corners is None else hulls(np.float32(corners))
    return Detections(boxes, np.ones(len(boxes)), np.zeros(len(boxes), int), corners=corners)


def test_a_box_gives_its_own_pixels_and_a_margin_stops_at_the_edge():
    found = objects([[10, 20, 30, 30], [70.2, 0, 95, 9.8]])
    inner, outer = found.crops(IMAGE)
    assert np.array_equal(inner, IMAGE[20:30, 10:30]) and not np.shares_memory(inner, IMAGE)
    assert np.array_equal(outer, IMAGE[:10, 70:])
    assert np.array_equal(found.crops(IMAGE, 0.2)[0], IMAGE[18:32, 6:34])
    assert np.array_equal(found.crops(IMAGE[..., ::-1], bgr=True)[0], inner)
    with pytest.raises(UserError, match="margin"):
        found.crops(IMAGE, -1)


def test_a_box_of_no_area_or_outside_gives_a_pixel():
    found = objects([[5, 5, 5, 5], [200, 200, 300, 300], [np.nan] * 4])
    assert [crop.shape for crop in found.crops(IMAGE)] == [(1, 1, 3)] * 3
    assert objects(corners=np.full((1, 4, 2), 5.0)).crops(IMAGE)[0].shape == (1, 1, 3)


@pytest.mark.parametrize("start", range(4))
@pytest.mark.parametrize("way", [1, -1])
def test_upright_corners_give_the_same_pixels_in_any_order(start, way):
    corners = np.roll([[10, 20], [40, 20], [40, 30], [10, 30]], start, axis=0)[::way]
    assert np.array_equal(objects(corners=[corners]).crops(IMAGE)[0], IMAGE[20:30, 10:40])
    assert np.array_equal(objects(corners=[corners]).crops(IMAGE, 0.1)[0], IMAGE[19:31, 7:43])


@pytest.mark.parametrize("degrees", [-70, -30, 10, 45, 60, 90, 97])
def test_what_pillow_has_turned_is_straightened(degrees):
    sign = Image.fromarray(IMAGE[:2, :6]).resize((120, 40), Image.Resampling.BICUBIC)
    page = Image.new("RGB", (200, 200))
    page.paste(sign, (40, 80))
    corners = corners_of(np.array([[100, 100, 120, 40, np.radians(degrees)]]))
    (crop,) = objects(corners=corners).crops(page.rotate(-degrees, Image.Resampling.BICUBIC))
    assert np.abs(crop.astype(int) - np.array(sign))[2:-2, 2:-2].mean() < 2


def test_a_quadrilateral_loses_its_perspective():
    image = np.zeros((100, 100, 3), np.uint8)
    image[38:43, 48:53] = 255  # where the diagonals cross
    (crop,) = objects(corners=[[[30.5, 30.5], [70.5, 30.5], [90.5, 60.5], [10.5, 60.5]]]).crops(image)
    rows, columns = np.nonzero(crop[..., 0] > 127)
    assert crop.shape[:2] == (36, 80)
    assert (rows.mean(), columns.mean()) == pytest.approx((17.5, 39.5), abs=1)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.floats(4, 50), st.floats(4, 50), st.floats(-7, 7), st.floats(0, 1))
def test_the_way_back_leads_to_the_widened_box_and_never_mirrors(width, height, angle, margin):
    box = np.array([[40, 30, width, height, angle]])
    cut = Cut.of_corners(corners_of(box)[0], (600, 800), margin)
    rows, columns = cut.size
    landed = cut.to_image.points(np.array([[0, 0], [columns, 0], [columns, rows], [0, rows]]))
    box[:, 2:4] *= 1 + 2 * margin
    assert np.abs(landed[:, None] - corners_of(box)).sum(axis=2).min(axis=0).max() < 1e-6
    assert not cut.to_image.mirrors
