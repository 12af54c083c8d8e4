from types import SimpleNamespace

import numpy as np
import paddle
import pytest
from shapely import Polygon

import ppcore
from ppcore.modeling.heads.quick_branch import ShapeOutputs
from ppcore.modeling.heads.quick_rotation import rotation_codes
from ppcore.ops.nms import MultiClassNMS
from ppcore.ops.rotated import corners_of, hulls, pairwise_rotated_iou, rectangles_of
from ppcore.processors.shapes import RotatedPostProcess
from ppcore.processors.slicing import Slicing
from ppcore.structures import Detections


def random_corners(rng, count):
    centres, sides = rng.uniform(40, 60, (count, 2)), rng.uniform(2, 40, (count, 2))
    return corners_of(np.column_stack([centres, sides, rng.uniform(-4, 4, count)]))


def shapely_iou(first, second):
    shapes = [[Polygon(corners) for corners in side] for side in (first, second)]
    shared = np.array([[a.intersection(b, grid_size=1e-9).area for b in shapes[1]] for a in shapes[0]])
    return shared / (np.add.outer(*([shape.area for shape in side] for side in shapes)) - shared)


def test_iou_is_shapelys():
    rng = np.random.default_rng(0)
    first, second = random_corners(rng, 25), random_corners(rng, 25)[:, ::-1]
    np.testing.assert_allclose(pairwise_rotated_iou(first, second), shapely_iou(first, second), atol=1e-6)


@pytest.mark.parametrize("angle", [0, 0.3, np.pi / 4, np.pi / 2])
def test_iou_is_right_where_sides_touch_or_coincide(angle):
    upright = [[0, 0, 4, 2, 0], [0, 0, 2, 4, np.pi / 2], [2, 0, 4, 2, 0], [4, 0, 4, 2, 0], [1, 0, 2, 2, 0]]
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    corners = (corners_of(np.array(upright, float)) @ turn + 50).astype(np.float32)
    np.testing.assert_allclose(
        pairwise_rotated_iou(corners[:1], corners)[0], [1, 1, 1 / 3, 0, 0.5], atol=1e-4
    )


def test_rectangles_and_corners_are_inverses():
    corners = random_corners(np.random.default_rng(1), 20)
    np.testing.assert_allclose(corners_of(rectangles_of(corners)), corners, atol=1e-9)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [1, 2, 3, 0], [3, 2, 1, 0]])
def test_codes_give_back_any_box_whichever_corner_is_first(order):
    squares = corners_of(np.array([[50, 50, 20, 20, angle] for angle in np.linspace(0, np.pi, 9)]))
    corners = np.concatenate([random_corners(np.random.default_rng(2), 40), squares]).astype(np.float32)
    boxes = hulls(corners).clip(30, 70)  # as a crop cuts them
    codes = rotation_codes(paddle.to_tensor(corners[None, :, order]), paddle.to_tensor(boxes[None])).numpy()
    scores = np.linspace(0.9, 0.5, len(boxes), dtype=np.float32)[None, :, None]
    batch = {"im_shape": np.array([[100, 100]]), "scale_factor": np.array([[0.5, 0.5]])}
    keeping_all = RotatedPostProcess(MultiClassNMS(nms_threshold=1.1))
    [found] = keeping_all({"boxes": boxes[None], "scores": scores, "codes": codes}, batch)
    assert shapely_iou(found.corners, 2 * corners).diagonal().min() > 0.999
    np.testing.assert_allclose(found.boxes, hulls(2 * corners), atol=0.01)


def test_one_turned_box_outweighs_many_upright_ones_that_are_nearly_right():
    """Or the branch learns that no box is turned. Plain L1 gives these ten more pull than the one."""
    branch = ppcore.build_model(ppcore.load_config("quick_obb", {"num_classes": 1})).head.branch
    corners = corners_of(np.array([[50, 50, 60, 20, angle] for angle in [0.7] + [0] * 10])).astype(np.float32)
    batch = {"gt_corners": paddle.to_tensor(corners[None]), "gt_bbox": paddle.to_tensor(hulls(corners)[None])}
    upright = rotation_codes(batch["gt_corners"], batch["gt_bbox"])[0, -1].numpy()
    codes = paddle.to_tensor(np.tile(upright - 0.01, (1, 11, 1)), stop_gradient=False)
    each = paddle.arange(11)[None]
    found = SimpleNamespace(objects=each, anchors=each, positive=paddle.ones([1, 11]))
    branch.loss(ShapeOutputs(codes, None), None, found, batch)["loss_rotation"].backward()
    turned, *others = np.abs(codes.grad.numpy()[0]).sum(axis=1)
    assert turned > sum(others) > 0


SIDE_BY_SIDE = corners_of(np.array([[50, 50, 60, 6, 0.8], [56, 44, 60, 6, 0.8], [51, 51, 60, 6, 0.8]]))


def test_nms_keeps_slanted_neighbours_and_drops_a_duplicate():
    scores, nms = np.array([[0.9], [0.8], [0.7]]), MultiClassNMS()
    assert nms.keep(SIDE_BY_SIDE, scores).rows.tolist() == [0, 1]
    assert nms.keep(hulls(SIDE_BY_SIDE), scores).rows.tolist() == [0]


def test_tiles_are_joined_by_their_rotated_boxes():
    found = Detections(hulls(SIDE_BY_SIDE), np.array([0.9, 0.8, 0.7]), np.zeros(3, int), corners=SIDE_BY_SIDE)
    joined = Slicing().join([(0, 0, 200, 200), (0, 0, 100, 100)], [found[0], found[1:]])
    assert joined.scores.tolist() == [0.9, 0.8]
