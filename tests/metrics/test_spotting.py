"""H-mean."""

import numpy as np
import pytest
from shapely import Polygon

from ppcore import Detections
from ppcore.metrics.spotting import hmean_scores, match_objects, overlaps
from ppcore.ops.rotated import corners_of, hulls


def objects(boxes, corners=None, class_ids=0):
    count = len(boxes)
    return Detections(
        np.float32(boxes), np.linspace(1, 0.5, count), np.full(count, class_ids), ("a", "b"), corners=corners
    )


def test_the_overlap_with_any_quadrilateral_is_shapelys():
    rng = np.random.default_rng(0)
    found, truth = corners_of(rng.uniform((0, 0, 20, 20, -3), (40, 40, 50, 50, 3), (40, 5))).reshape(
        2, 20, 4, 2
    )
    truth = truth + rng.uniform(-4, 4, truth.shape)
    truth[::2] = truth[::2, ::-1]
    shared, _, areas = overlaps(objects(hulls(found), found), objects(hulls(truth), truth))
    assert areas == pytest.approx([Polygon(each).area for each in truth], abs=0.01)
    expected = [[Polygon(a).intersection(Polygon(b)).area for b in truth] for a in found]
    assert shared == pytest.approx(np.array(expected), abs=0.01)


def test_repeats_and_other_classes_are_false_and_illegible_text_excuses():
    truth = objects([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 80, 10], [0, 20, 10, 30]])
    boxes = [
        [0, 0, 10, 9],
        [0, 0, 10, 10],
        [20, 0, 24, 10],
        [41, 0, 50, 10],
        [77, 0, 90, 10],
        [0, 20, 10, 30],
    ]
    found = objects(boxes, class_ids=[0, 0, 0, 0, 0, 1])
    partners, false_alarms = match_objects(found, truth, np.array([False, False, True, False]))
    assert partners.tolist() == [0, -1, -1, -1] and false_alarms == 4
    assert hmean_scores(1, 5, 3) == pytest.approx({"precision": 0.2, "recall": 1 / 3, "hmean": 0.25})
    assert match_objects(found, truth[:0], np.zeros(0, bool)).false_alarms == 6
    assert match_objects(found[:0], truth, np.zeros(4, bool)).partners.tolist() == [-1] * 4
