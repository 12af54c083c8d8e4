import numpy as np
import paddle
import pytest

import ppcore
from ppcore.kernels import to_device
from ppcore.modeling.assigners.quick import NearestCellAssigner
from ppcore.modeling.geometry import anchor_grid
from ppcore.modeling.heads.quick_edges import EdgeSnap
from ppcore.modeling.heads.quick_sides import SideBins
from tests.support import TINY_DETECTOR

STRIDES = [8, 16, 32]


def assigned(boxes, scores=None, topk=6):
    """The (object, x, y, stride) of each positive cell in a 256 px image."""
    grid = anchor_grid([paddle.zeros([1, 1, 256 // stride, 256 // stride]) for stride in STRIDES], STRIDES)
    batch = {
        "gt_bbox": np.array([boxes], np.float32),
        "gt_class": np.zeros((1, len(boxes)), np.int64),
        "gt_score": np.array([scores or [1] * len(boxes)], np.float32),
    }
    predicted = paddle.concat([grid.points - 4, grid.points + 4], axis=1).unsqueeze(0)
    found = NearestCellAssigner(topk)(predicted[..., :1], predicted, grid, to_device(batch))
    cells = np.hstack([grid.points.numpy(), grid.strides.numpy()])[found.anchors.numpy()[0]]
    return np.column_stack([found.objects.numpy()[0], cells])[found.positive.numpy()[0] > 0]


@pytest.mark.parametrize(("side", "stride"), [(3, 8), (32, 8), (64, 16), (128, 32), (200, 32)])
def test_an_object_of_any_size_gets_nearby_cells_on_its_level(side, stride):
    cells = assigned([[125 - side / 2, 130 - side / 2, 125 + side / 2, 130 + side / 2]])
    assert cells[:, 3].tolist() == [stride] * 6
    assert np.abs(cells[:, 1:3] - (125, 130)).max() < 1.5 * stride


def test_no_cell_serves_two_objects_and_padding_gets_none():
    cells = assigned([[90, 90, 110, 110], [98, 90, 118, 110], [0, 0, 0, 0]], scores=[1, 1, 0])
    assert set(cells[:, 0]) == {0, 1}
    assert len(np.unique(cells[:, 1:], axis=0)) == len(cells)
    assert cells[cells[:, 0] == 0, 1].max() < cells[cells[:, 0] == 1, 1].min()


def test_a_batch_without_objects_has_a_finite_loss():
    model = ppcore.build_model(ppcore.load_config(TINY_DETECTOR))
    shapes = {"image": (2, 3, 64, 64), "gt_bbox": (2, 1, 4), "gt_score": (2, 1)}
    batch = {key: np.zeros(shape, np.float32) for key, shape in shapes.items()}
    batch = to_device(batch | {"gt_class": np.zeros((2, 1), np.int64)})
    model.loss(model(batch), batch)["loss"].backward()
    assert all(np.isfinite(p.grad.numpy()).all() for p in model.parameters() if p.grad is not None)
    assert (model.head.scores.bias.grad.numpy() > 0).all()


def test_side_bins_can_learn_any_distance_in_their_range():
    """The loss is least where the expected distance is the true one."""
    bins = SideBins(12)
    distances = paddle.to_tensor(np.random.default_rng(0).uniform(-1, 16, (1, 20, 4)), "float32")
    logits = paddle.zeros([1, 20, 48])
    logits.stop_gradient = False
    bins.loss(logits, distances).sum().backward()
    best_shares = (1 / 12 - 4 * logits.grad).clip(min=1e-12)  # the gradient is (softmax - target) / 4
    np.testing.assert_allclose(bins.distances(best_shares.log()).numpy(), distances.numpy(), atol=1e-3)


def test_a_loose_box_snaps_to_the_edges_that_training_would_draw():
    snap, truth = EdgeSnap(8, stride=8), paddle.to_tensor([[[43.0, 30.0, 205.0, 154.0]]])
    edges = paddle.zeros([1, 4, 24, 32])
    for _ in range(150):
        edges.stop_gradient = False
        snap.loss(edges, truth).sum().backward()
        edges = (edges - 200 * edges.grad).detach()

    loose, small = (
        truth + paddle.to_tensor([9.0, -7.0, 12.0, -10.0]),
        paddle.to_tensor([[[40.0, 28.0, 60.0, 50.0]]]),
    )
    np.testing.assert_allclose(snap.snapped(edges, loose).numpy(), truth.numpy(), atol=1.5)
    np.testing.assert_allclose(snap.snapped(edges, small).numpy(), small.numpy())
