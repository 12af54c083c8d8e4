import numpy as np
import paddle
import pytest

import ppcore
from ppcore.kernels import to_device
from ppcore.modeling.assigners.dense import Assignment
from ppcore.modeling.assigners.quick import NearestCellAssigner
from ppcore.modeling.geometry import anchor_grid, boxes_around
from ppcore.modeling.heads.quick_edges import EdgeSnap, FineEdgeSnap, Guesses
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


def grid_over(edges, snap, strides=(8, 16)):
    height, width = (side * snap.stride for side in edges.shape[2:])
    return anchor_grid([paddle.zeros([1, 1, -(-height // s), -(-width // s)]) for s in strides], strides)


def edge_loss(snap, edges, boxes, truth, grid, rows=slice(None)):
    """With each of these cells assigned to a true box of its own."""
    guesses = Guesses(boxes, grid.points[rows].unsqueeze(0), grid.strides[rows].unsqueeze(0))
    ones = paddle.ones(truth.shape[:2])
    found = Assignment(anchors=None, positive=ones, objects=None, labels=None, boxes=truth, quality=ones)
    return snap.loss(edges, guesses, found, {"gt_bbox": truth, "gt_score": ones})


def nearest_cell(grid, stride, box):
    away = (grid.points - (box[:2] + box[2:]) / 2).square().sum(axis=1)
    return int((away + 1e9 * (grid.strides[:, 0] != stride).astype("float32")).argmin())


@pytest.mark.parametrize(
    ("is_fine", "stride", "truth", "error", "within"),
    [
        (False, 16, [43, 30, 205, 154], [9, -7, 12, -10], 1.5),
        (True, 16, [43, 30, 205, 154], [9, -7, 12, -10], 0.5),
        (True, 8, [101, 63, 167, 82], [3, -2, 4, 2], 0.5),
    ],
)
def test_a_loose_box_snaps_to_the_edges_that_training_would_draw(is_fine, stride, truth, error, within):
    snap = FineEdgeSnap(8, 8, 8) if is_fine else EdgeSnap(8)
    truth, error = (paddle.to_tensor(values, "float32") for values in (truth, error))
    logits = paddle.zeros([1, 4, 192 // snap.stride, 256 // snap.stride])
    grid, as_maps = grid_over(logits, snap), paddle.exp if is_fine else paddle.clone
    row = nearest_cell(grid, stride, truth)
    loose, rows = (truth + error)[None, None], slice(row, row + 1)
    for _ in range(150):
        logits.stop_gradient = False
        edge_loss(snap, as_maps(logits), loose, truth[None, None], grid, rows).loss.backward()
        logits = (logits - 0.05 * logits.grad.sign()).detach()

    found = snap.snapped(as_maps(logits), loose.tile([1, len(grid.points), 1]), grid, 0)
    np.testing.assert_allclose(found[0, row].numpy(), truth.numpy(), atol=within)


@pytest.mark.parametrize("size", [(24, 40), (25, 39), (8, 16)])
def test_a_cell_finds_through_its_windows_what_it_learnt_from_the_whole_maps(size):
    rng, snap = np.random.default_rng(0), FineEdgeSnap(8, 8, 8)
    edges = paddle.to_tensor(np.exp(rng.normal(size=(1, 4, *size))), "float32")
    grid = grid_over(edges, snap)
    reach = paddle.to_tensor(rng.uniform(10, 30, (1, len(grid.points), 4)), "float32")
    boxes = boxes_around(grid.points, reach).numpy().clip(0, np.tile(size[::-1], 2) * 4)
    boxes = paddle.to_tensor(boxes, "float32")

    found = snap.snapped(edges, boxes, grid, 0)
    assert float((found - boxes).abs().mean()) > 1
    assert float(edge_loss(snap, edges, boxes, found, grid).quality.min()) > 0.99  # its IoU with training's


def test_sides_that_cannot_be_seen_stay_where_they_are():
    snap = FineEdgeSnap(8, 8, 8)
    edges = paddle.to_tensor(np.exp(np.random.default_rng(0).normal(size=(1, 4, 16, 64))), "float32")
    grid = grid_over(edges, snap, (4, 8, 16))
    boxes = boxes_around(grid.points, paddle.to_tensor([[[80.0, 1.0, 80.0, 1.0]]]))  # too long, and too flat
    fine = sum(grid.counts[:2])
    np.testing.assert_array_equal(snap.snapped(edges, boxes, grid, 1)[:, :fine], boxes[:, :fine])


@pytest.mark.parametrize(("stages", "stride"), [([0, 1, 2, 3], 4), ([1, 2, 3], 8)])
def test_edges_are_as_fine_as_the_backbone_allows(stages, stride):
    config = ppcore.load_config("quick", {"num_classes": 2, "EfficientNetLite.return_idx": stages})
    outputs = ppcore.build_model(config)({"image": paddle.zeros([1, 3, 64, 96])})
    assert outputs.edges.shape == [1, 4, 64 // stride, 96 // stride]
