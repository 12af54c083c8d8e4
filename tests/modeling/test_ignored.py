"""No detector is punished for a class that its image's set lacks, or for a doubtful object."""

import json
from dataclasses import replace

import numpy as np
import paddle
import pytest

import ppcore
from ppcore.data.augment.collage import Collage
from ppcore.data.detection.labelled import LabelledFolder
from ppcore.data.loader import Loader
from ppcore.data.reader import TrainReader
from ppcore.experiment.request import Request
from ppcore.experiment.resolving import resolve_for_training
from ppcore.kernels import to_device
from ppcore.modeling.heads.ppyoloe_rotated import PPYOLOERHead, RotatedTaskAlignedAssigner
from ppcore.modeling.losses.detr import DETRLoss, HungarianMatcher, Predictions, QueryOutputs, SetTruth
from ppcore.ops.nms import MultiClassNMS
from ppcore.ops.rotated import corners_of, hulls
from ppcore.processors.transforms import Decode
from ppcore.structures import ShapeSpec
from tests.support import ROOT, TINY_DETECTOR
from tests.support.datasets import picture, write_files
from tests.support.synthetic import on_device, small_batch

ONLY_FIRST = {"gt_labelled": np.float32([[1, 0]])}
DOUBTS = {"gt_has_doubts": np.ones(1, bool)}


def one_sure_and_one_doubtful():
    batch = small_batch([[[2, 2, 26, 26], [56, 24, 88, 56]]], [[0, 0]])
    batch["gt_score"][0, 1] = 0
    return batch


def test_a_batch_says_which_classes_are_labelled_and_a_collage_stays_within_a_set(tmp_path):
    for name in "ab":
        files = {f"{n}x.png": picture(f"{name}{n}") for n in range(5)} | {"classes.txt": name}
        write_files(tmp_path / name, files | {f"{n}x.txt": "0 0.5 0.5 0.4 0.4" for n in range(5)})
    joined = LabelledFolder([str(tmp_path / name) for name in "ab"]).load()
    reader = TrainReader([Decode(), Collage(64, prob=1)], batch_size=8, shuffle=False)
    batch = next(Loader(joined, reader, seed=0, epochs=1).batches())
    assert batch["gt_labelled"].tolist() == [[1, 0]] * 4 + [[0, 1]] * 4
    shown = [
        set(classes[scores > 0]) for classes, scores in zip(batch["gt_class"], batch["gt_score"], strict=True)
    ]
    assert shown == [{0}] * 4 + [{1}] * 4


@pytest.mark.parametrize(
    ("config", "field"),
    [
        (TINY_DETECTOR, "logits"),
        ("ppyoloe_plus_s_coco", "scores"),
        ("picodet_s_coco", "scores"),
        ("ppyolo_r18vd_coco", "objectness"),
    ],
)
def test_dense_heads_only_spare_what_is_ignored(config, field):
    model = ppcore.build_model(ppcore.load_config(config, {"num_classes": 2}))
    batch = one_sure_and_one_doubtful()
    with paddle.no_grad():
        outputs = model(on_device(batch))
        found = model.decode(outputs, on_device(batch))
    batch["gt_bbox"][0, 1] = found["boxes"][0, 70].numpy()

    def slopes(more):
        values = getattr(outputs, field).detach()
        values.stop_gradient = False
        loss = model.loss(outputs._replace(**{field: values}), on_device(batch | more))["loss"]
        return paddle.grad(loss, values)[0].numpy()[0]

    usual, doubting, lacking = slopes({}), slopes(DOUBTS), slopes(ONLY_FIRST)
    assert usual[70].all() and not doubting[70].any() and doubting.any()
    if field == "objectness":
        is_second = outputs.classes.numpy()[0].argmax(axis=1) == 1
        assert is_second.any() and np.array_equal(lacking > 0, (usual > 0) & ~is_second)
    else:
        assert usual[:, 1].all() and np.count_nonzero(lacking[:, 1]) <= 0.1 * len(usual)
        np.testing.assert_allclose(lacking[:, 0], usual[:, 0], rtol=1e-4)


@pytest.mark.parametrize("is_focal", [True, False])
@pytest.mark.parametrize(("more", "seen_class"), [(ONLY_FIRST, 1), (DOUBTS, 0)])
def test_a_query_is_not_punished_for_seeing_what_is_ignored(is_focal, more, seen_class):
    criterion = DETRLoss(HungarianMatcher(use_focal_loss=is_focal), use_focal_loss=is_focal)
    batch, frame = one_sure_and_one_doubtful(), paddle.to_tensor([[96.0, 64.0]])
    boxes = paddle.to_tensor([[[[14, 14, 24, 24], [72, 40, 32, 32]]]] * 3, "float32") / frame.tile([1, 2])

    def loss(confidence, more):
        logits = np.float32([[[[9, -9, -9], [-9, -9, 0]]]] * 3)[..., : 3 - is_focal]
        logits[:, 0, 1, seen_class] = confidence
        outputs = QueryOutputs(Predictions(boxes, paddle.to_tensor(logits)), None)
        return float(criterion(outputs, SetTruth.of(on_device(batch | more), frame))["loss"])

    assert loss(5, {}) > loss(-9, {}) + 0.5
    assert loss(5, more) == pytest.approx(loss(-9, more), abs=1e-3)


@pytest.mark.parametrize("config", ["quick_seg", "quick_obb", "quick_pose"])
def test_doubtful_boxes_reach_a_model_of_any_shape(config):
    settings = {"pretrain_weights": None, "TrainReader.batch_size": 4}
    request = Request(config, data=ROOT / "tests/stored_formats/123bae8/data/bars", overrides=settings)
    experiment, examples = resolve_for_training(request.check(), {})
    doubting = [replace(i, doubtful=np.float32([[0, 0, i.width, i.height]]) * 0.6) for i in examples.images]
    loader = Loader(replace(examples, images=doubting), experiment.parts["TrainReader"], seed=0, epochs=1)
    batch = next(loader.batches())
    assert batch["gt_bbox"][batch["gt_score"] == 0].any() and batch["gt_has_doubts"].all()
    model, tensors = ppcore.build_model(experiment.config), to_device(batch) | {"epoch": 0}
    outputs = model(tensors)
    spared = model.loss(outputs, tensors)
    del tensors["gt_has_doubts"]
    assert np.isfinite(float(spared["loss"]))
    assert float(spared["loss_cls"]) < float(model.loss(outputs, tensors)["loss_cls"])


@pytest.mark.parametrize(
    "outline", [[[2, 2, 20, 2, 9, 20]], {"size": [30, 40], "counts": [62, 9, 21, 9, 1099]}]
)
def test_an_object_with_no_mask_is_not_background_to_a_model_of_masks(tmp_path, outline):
    rows = [{"bbox": [2, 2, 18, 18], "segmentation": outline}, {"bbox": [25, 5, 10, 20]}]
    labels = {
        "images": [{"id": 1, "file_name": "a.png", "width": 40, "height": 30}],
        "categories": [{"id": 1, "name": "a"}],
        "annotations": [{"id": n, "image_id": 1, "category_id": 1, **row} for n, row in enumerate(rows)],
    }
    write_files(tmp_path, {"a.png": picture(0, (40, 30)), "labels.json": json.dumps(labels)})
    sample = LabelledFolder(str(tmp_path), "all").load(shape="mask")[0]
    assert sample["gt_score"].tolist() == [1, 0] and sample["gt_bbox"][1].tolist() == [25, 5, 35, 25]


def test_a_rotated_head_spares_a_doubtful_object():
    head = PPYOLOERHead([ShapeSpec(8, 16)], 1, assigner=RotatedTaskAlignedAssigner(), nms=MultiClassNMS())
    batch = one_sure_and_one_doubtful()
    outputs = head([paddle.randn([1, 8, 4, 6])])
    rectangles = np.float32([[[8, 8, 9, 9, 0]] * 23 + [[70, 40, 40, 6, 1.2]]])
    batch["gt_bbox"][0, 1] = hulls(corners_of(rectangles[0, -1:]))[0]
    batch["gt_corners"] = batch["gt_bbox"][..., [0, 1, 2, 1, 2, 3, 0, 3]].reshape(1, 2, 4, 2)

    def slope(more):
        scores = paddle.to_tensor(np.full((1, 24, 1), 0.5, np.float32), stop_gradient=False)
        changed = outputs._replace(scores=scores, rectangles=paddle.to_tensor(rectangles))
        return paddle.grad(head.loss(changed, on_device(batch | more))["loss"], scores)[0].numpy()[0, -2:, 0]

    assert slope({}).all() and (slope(DOUBTS) > 0).tolist() == [True, False]
