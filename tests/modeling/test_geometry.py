"""Box arithmetic against pycocotools and against its own identities."""

import numpy as np
import paddle
import pytest
from pycocotools import mask as coco

from ppcore.modeling import geometry
from ppcore.ops.boxes import pairwise_iou


def random_boxes(rng, count):
    corner = rng.uniform(-20, 60, (count, 2))
    return np.float32(np.hstack([corner, corner + rng.uniform(0.1, 50, (count, 2))]))


@pytest.mark.parametrize("seed", range(10))
def test_overlaps_equal_pycocotools(seed):
    rng = np.random.default_rng(seed)
    a, b = random_boxes(rng, 7), random_boxes(rng, 30)
    expected = coco.iou(*(np.hstack([x[:, :2], x[:, 2:] - x[:, :2]]) for x in (a, b)), [0] * len(b))
    np.testing.assert_allclose(pairwise_iou(a, b), expected, atol=1e-5)
    tensors = geometry.pairwise_iou(paddle.to_tensor(a[None]), paddle.to_tensor(b[None]))
    np.testing.assert_allclose(tensors[0], expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_conversions_undo_each_other(seed):
    rng = np.random.default_rng(seed)
    boxes, points = paddle.to_tensor(random_boxes(rng, 20)), paddle.to_tensor(random_boxes(rng, 20)[:, :2])
    np.testing.assert_allclose(geometry.corners(geometry.centre_size(boxes)), boxes, atol=1e-4)
    np.testing.assert_allclose(
        geometry.boxes_around(points, geometry.side_distances(points, boxes)), boxes, atol=1e-4
    )


@pytest.mark.parametrize(
    ("other", "expected"),
    [([0, 0, 2, 2], 1), ([1, 1, 3, 3], 1 / 7 - 2 / 9), ([4, 0, 6, 2], -1 / 3), ([0, 0, 0, 0], 0)],
)
def test_generalised_iou_by_hand(other, expected):
    found = geometry.giou(paddle.to_tensor([0.0, 0, 2, 2]), paddle.to_tensor(other, "float32"))
    assert found.item() == pytest.approx(expected, abs=1e-6)
