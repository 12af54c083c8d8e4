"""The NumPy NMS and YOLO decoding against Paddle's own operators."""

import numpy as np
import paddle
import pytest

from ppcore.modeling.heads.yolo import YOLOv3Head
from ppcore.modeling.losses.yolo import YOLOv3Loss
from ppcore.ops.nms import MatrixNMS, MultiClassNMS
from ppcore.processors.postprocess import BBoxPostProcess, YOLOBox
from ppcore.structures import ShapeSpec


def clustered(rng):
    """Boxes that crowd around a few objects, some of them exact copies, and their scores."""
    count, classes = rng.choice([1, 7, 200, 900]), rng.choice([1, 3, 20])
    objects = np.hstack([corner := rng.uniform(0, 200, (8, 2)), corner + rng.uniform(2, 80, (8, 2))])
    boxes = objects[rng.integers(8, size=count)] + rng.normal(0, 6, (count, 4)) * (
        rng.random((count, 1)) < 0.9
    )
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 0.5)
    return boxes.astype(np.float32), (rng.random((count, classes)) ** 4).astype(np.float32)


def assert_same(found, rows):
    rows = rows.numpy().reshape(-1, 6)
    rows = rows[np.argsort(-rows[:, 1], kind="stable")]
    np.testing.assert_allclose(found.scores, rows[:, 1], atol=1e-5)
    ours = np.column_stack([found.class_ids, found.boxes])
    assert sorted(map(tuple, ours)) == sorted(map(tuple, rows[:, [0, 2, 3, 4, 5]]))


def shared_settings(rng):
    return {
        "score_threshold": float(rng.choice([0.01, 0.3, 0.999])),
        "nms_top_k": int(rng.choice([-1, 5, 300])),
        "keep_top_k": int(rng.choice([-1, 10, 100])),
        "normalized": bool(rng.integers(2)),
    }


@pytest.mark.parametrize("seed", range(40))
def test_multiclass_nms_equals_paddles(seed):
    rng = np.random.default_rng(seed)
    boxes, scores = clustered(rng)
    nms = MultiClassNMS(nms_threshold=float(rng.choice([0.2, 0.45, 0.7])), **shared_settings(rng))
    rows, *_ = paddle._C_ops.multiclass_nms3(
        *(paddle.to_tensor(boxes[None]), paddle.to_tensor(scores.T[None].copy()), None),
        *(nms.score_threshold, nms.nms_top_k, nms.keep_top_k, nms.nms_threshold, nms.normalized, 1.0, -1),
    )
    assert_same(nms(boxes, scores), rows)
    kept = nms.keep(boxes, scores)
    assert np.array_equal(scores[kept.rows, kept.class_ids], nms(boxes, scores).scores)


@pytest.mark.parametrize("seed", range(40))
def test_matrix_nms_equals_paddles(seed):
    rng = np.random.default_rng(seed)
    boxes, scores = clustered(rng)
    settings = {
        **shared_settings(rng),
        "post_threshold": float(rng.choice([0.01, 0.2])),
        "use_gaussian": bool(rng.integers(2)),
        "background_label": int(rng.choice([-1, 0])),
    }
    tensors = paddle.to_tensor(boxes[None]), paddle.to_tensor(scores.T[None].copy())
    rows, *_ = paddle.vision.ops.matrix_nms(*tensors, **settings)
    assert_same(MatrixNMS(**settings)(boxes, scores), rows)


@pytest.mark.parametrize("original", [(480, 640), (375, 500), (333, 427), (61, 47)])
@pytest.mark.parametrize("settings", [YOLOBox(0.3), YOLOBox(0.3, clip_bbox=False, scale_x_y=1.05)])
def test_yolo_decoding_equals_paddles_truncated_sizes_included(original, settings):
    paddle.seed(0)
    head = YOLOv3Head([ShapeSpec(4, 32)], 2, [[30, 60], [200, 90]], [[0, 1]], YOLOv3Loss())
    head.use_post_process(BBoxPostProcess(settings, nms=lambda boxes, scores: (boxes, scores)))
    feature, size = paddle.randn([1, 4, 3, 5]), np.float32([[96, 160]])
    batch = {"im_shape": size, "scale_factor": np.float32(size / original)}
    decoded = {key: value.numpy() for key, value in head.decode(head([feature]), batch).items()}
    ((boxes, scores),) = head.postprocess(decoded, batch)

    truncated = paddle.to_tensor(size / batch["scale_factor"]).astype("int32")
    expected_boxes, expected_scores = paddle.vision.ops.yolo_box(
        head.yolo_output[0](feature),
        truncated,
        [30, 60, 200, 90],
        2,
        0.3,
        32,
        settings.clip_bbox,
        scale_x_y=settings.scale_x_y,
    )
    np.testing.assert_allclose(scores, expected_scores[0], atol=1e-6)
    confident = scores.any(axis=1)
    assert 0 < confident.sum() < len(confident)
    np.testing.assert_allclose(boxes[confident], expected_boxes[0].numpy()[confident], rtol=1e-5, atol=1e-3)


def test_matrix_nms_reports_every_class_unless_told_otherwise():
    boxes, scores = np.float32([[0, 0, 9, 9], [20, 20, 29, 29]]), np.float32([[0.9, 0], [0, 0.8]])
    assert MatrixNMS()(boxes, scores).class_ids.tolist() == [0, 1]
    assert MatrixNMS(background_label=0)(boxes, scores).class_ids.tolist() == [1]
