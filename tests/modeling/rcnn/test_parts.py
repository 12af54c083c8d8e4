"""The two-stage parts, against Paddle's own operators and pycocotools."""

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.vision import ops
from pycocotools import mask as coco_mask

from ppcore.data.augment.masks import CropMasks
from ppcore.errors import UserError
from ppcore.kernels import fast_kernels
from ppcore.modeling.assigners.overlap import BBoxAssigner, Match
from ppcore.modeling.rcnn.mask_head import _masks_within
from ppcore.modeling.rcnn.regions import Regions, survivors
from ppcore.modeling.rcnn.roi_align import RoIAlign
from ppcore.ops.nms import MultiClassNMS
from ppcore.processors.detection import DetectionProcessor
from ppcore.processors.shapes import PastedMasks
from ppcore.structures import Polygons, ShapeSpec

STRIDES = (4, 8, 16)


def random_boxes(rng, *shape, extent=(100, 72)):
    return np.float32(np.sort(rng.random((*shape, 2, 2)), axis=-2) * extent).reshape(*shape, 4)


def pooled_and_gradients(pool, maps):
    tensors = [paddle.to_tensor(each, stop_gradient=False) for each in maps]
    pooled = pool(tensors)
    (pooled * paddle.to_tensor(np.random.default_rng(1).random(pooled.shape, np.float32))).sum().backward()
    return [pooled.numpy(), *(each.grad.numpy() for each in tensors)]


@pytest.mark.parametrize("use_kernels", [True, False])
@pytest.mark.parametrize(
    ("channels", "bins", "ratio", "half_pixel"), [(19, 7, 0, False), (3, 2, 2, False), (16, 3, 0, True)]
)
def test_roi_align_is_paddles_on_each_regions_own_level(use_kernels, channels, bins, ratio, half_pixel):
    rng = np.random.default_rng(0)
    maps = [rng.normal(size=(2, channels, -(-72 // s), -(-100 // s))).astype(np.float32) for s in STRIDES]
    boxes = random_boxes(rng, 2, 30)
    if half_pixel:  # Paddle's operator then lets a region be smaller than a cell
        boxes[..., 2:] += 17
    else:
        boxes[0, :4] = [[0, 0, 0, 0], [99.5, 71.5, 100, 72], [0, 0, 100, 72], [-30, -30, 130, 20]]
    flat = boxes.reshape(-1, 4)
    levels = np.digitize(np.sqrt((flat[:, 2:] - flat[:, :2]).prod(axis=1)), [24, 48])
    assert set(levels) == {0, 1, 2} or half_pixel

    def theirs(tensors):
        regions, counts = paddle.to_tensor(flat), paddle.to_tensor([30, 30], "int32")
        each = [
            ops.roi_align(x, regions, counts, bins, 1 / s, ratio, half_pixel)
            for x, s in zip(tensors, STRIDES, strict=True)
        ]
        return paddle.gather(paddle.concat(each), paddle.to_tensor(levels * 60 + np.arange(60)))

    layer = RoIAlign(
        [ShapeSpec(channels, s) for s in STRIDES], bins, ratio, canonical_size=48, half_pixel=half_pixel
    )
    with fast_kernels(nn.Conv2D(1, 1, 1), use_kernels):
        ours = pooled_and_gradients(lambda tensors: layer(tensors, paddle.to_tensor(boxes)), maps)
    for found, expected in zip(ours, pooled_and_gradients(theirs, maps), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-4)


def test_the_boxes_of_a_diverged_run_do_not_lead_the_kernel_astray():
    boxes = np.float32(
        [[[np.nan] * 4, [-np.inf, 0, np.inf, 5], [1e30, 1e30, 2e30, 2e30], [9, 9, 1, 1], [0, 0, 8, 8]]]
    )
    layer = RoIAlign([ShapeSpec(2, 4)], 2)
    with fast_kernels(nn.Conv2D(1, 1, 1)):
        pooled, _ = pooled_and_gradients(
            lambda maps: layer(maps, paddle.to_tensor(boxes)), [np.ones((1, 2, 4, 4), np.float32)]
        )
    np.testing.assert_allclose(pooled[4], 1, rtol=1e-6)


def test_nms_is_the_same_in_a_graph_even_along_a_chain():
    rng = np.random.default_rng(0)
    boxes, real = random_boxes(rng, 3, 120), np.float32(rng.random((3, 120)) < 0.9)
    boxes[0], real[0] = np.arange(120)[:, None] * [2, 0, 2, 0] + [0, 0, 10, 10], 1  # each beats only the next
    expected = np.zeros_like(real)
    for image in range(3):
        scores = np.linspace(1, 0.5, 120)[:, None] * real[image, :, None]
        expected[image, MultiClassNMS(keep_top_k=-1).keep(boxes[image], scores).rows] = 1
    assert expected[0].tolist() == [1, 0] * 60

    def kept(boxes, real):
        return survivors(Regions(boxes, real), 0.5)

    for run in (kept, paddle.jit.to_static(kept, full_graph=True)):
        np.testing.assert_array_equal(run(paddle.to_tensor(boxes), paddle.to_tensor(real)), expected)


def test_a_sample_is_balanced_has_its_positives_first_and_is_drawn_evenly():
    paddle.seed(0)
    kinds = np.array([[1] * 10 + [0] * 30 + [-1] * 5, [0] * 44 + [1], [0] * 5 + [-1] * 40] * 200)
    match = Match(
        paddle.zeros(kinds.shape, "int64"), *(paddle.to_tensor(np.float32(kinds == k)) for k in (1, 0))
    )
    places, is_drawn = (each.numpy() for each in BBoxAssigner(16, 0.25).sample(match))
    drawn = np.where(is_drawn, np.take_along_axis(kinds, places, axis=1), 9)
    assert drawn.tolist() == [[1] * 4 + [0] * 12, [1] + [0] * 15, [0] * 5 + [9] * 11] * 200
    assert np.bincount(places[::3].ravel()) / 200 == pytest.approx([0.4] * 40, abs=0.18)


def test_a_mask_target_is_the_outline_drawn_inside_the_proposal():
    ring, box, proposal = (
        np.float32([[20, 30], [70, 12], [90, 60], [50, 40], [25, 66]]),
        [20, 12, 90, 66],
        [8, 20, 80, 75],
    )
    sample = CropMasks(112)({"gt_bbox": np.float32([box]), "gt_polygons": Polygons.of([[ring]])}, None)
    batch = {key: paddle.to_tensor(sample[key][None]) for key in ("gt_bbox", "gt_mask_crops")}
    match = Match(paddle.zeros([1, 1], "int64"), paddle.ones([1, 1]), paddle.zeros([1, 1]))
    target = (
        _masks_within(paddle.to_tensor([[proposal]], "float32"), match, batch, 28).numpy().reshape(28, 28)
    )
    moved = (ring - proposal[:2]) / np.subtract(proposal[2:], proposal[:2]) * 28
    expected = coco_mask.decode(coco_mask.frPyObjects([moved.ravel().tolist()], 28, 28))[..., 0]
    assert expected.sum() > 200
    assert (target != expected).mean() < 0.02


def test_an_iou_that_could_have_no_effect_on_masks_is_refused():
    processor = DetectionProcessor([], [], PastedMasks(MultiClassNMS(), most_iou=0.5), ["cone"])
    assert processor.with_options({"iou": 0.3}).find_boxes.nms.nms_threshold == 0.3
    with pytest.raises(UserError, match="Give a lower iou"):
        processor.with_options({"iou": 0.7})
