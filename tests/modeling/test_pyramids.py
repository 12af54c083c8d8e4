"""The R-CNNs, RetinaNet, FCOS, GFL and SSD, built from PaddleDetection's own files, against what it computes
for them (see paddledet/record_pyramids.py)."""

from functools import partial

import numpy as np
import paddle
import pytest

import ppcore
from ppcore.data.augment.masks import CropMasks
from ppcore.kernels import fast_kernels
from ppcore.processors.collate import collate
from ppcore.structures import Polygons
from ppcore.weights.load import arrays_of
from tests.modeling.paddledet import cases, families, pyramids
from tests.modeling.paddledet.checks import (
    check_detections,
    check_losses,
    check_parameters,
    recording,
    scene_batch,
)
from tests.support import synthetic

RECORDINGS = cases.HERE / "pyramids.npz"


def mask_targets(boxes):
    polygons = Polygons.of([ring] for ring in families.outlines(boxes, "mask"))
    return {
        "gt_mask_crops": CropMasks(112)({"gt_bbox": boxes, "gt_polygons": polygons}, None)["gt_mask_crops"]
    }


@pytest.mark.parametrize("name", pyramids.CASES)
def test_tensors_losses_gradients_and_detections_match(shared, name):
    case, expected = pyramids.CASES[name], recording(RECORDINGS, name)
    overrides = {**case.overrides, "num_classes": families.CLASSES}
    model = ppcore.build_model(ppcore.load_config(shared / "upstream-configs" / case.path, overrides))
    names = check_parameters(model, expected)
    assert families.outline(model) == expected["outline"]
    model.set_state_dict(pyramids.livelier(cases.weights(arrays_of(model))))

    scene = pyramids.of_case(cases.scene(*case.size, families.CLASSES), case)
    batch = scene_batch(scene)
    if case.shape == "mask":
        batch |= collate(list(map(mask_targets, scene[1])))
    with fast_kernels(model):
        families.settle_norms(model, partial(model.backbone, paddle.to_tensor(batch["image"])))
        check_losses(model, batch, names, expected, [0], case.gradient_error)
        model.eval()
        first = {
            "image": batch["image"][:1],
            "im_shape": np.float32([case.size]),
            "scale_factor": families.SCALE,
        }
        (found,) = synthetic.detect(model, first)
    check_detections(found, expected)


@pytest.mark.parametrize("path", pyramids.OUTLINED)
def test_the_large_models_have_upstreams_tensors(shared, path):
    with paddle.LazyGuard():
        model = ppcore.build_model(ppcore.load_config(shared / "upstream-configs" / path))
    assert families.outline(model) == recording(RECORDINGS, path)["outline"]


SMALL = ("faster", "cascade_mask_gn", "retina", "fcos", "gflv2", "ssdlite")


def small_model(shared, name, classes=3):
    case = pyramids.CASES[name]
    narrow = {"MobileNet.scale": 0.25} if name == "ssdlite" else {"ResNet.ch_in": 8}
    overrides = {**case.overrides, **narrow, "num_classes": classes}
    paddle.seed(0)
    return ppcore.build_model(ppcore.load_config(shared / "upstream-configs" / case.path, overrides))


def small_batch(boxes, classes):
    batch = synthetic.small_batch(boxes, classes, 32, 64)
    return batch | {"gt_mask_crops": np.full((*batch["gt_class"].shape, 8, 8), 255, np.uint8)}


def learn_from(model, batch):
    model.clear_gradients()
    tensors = synthetic.on_device(batch)
    loss = model.loss(model(tensors), tensors)["loss"]
    loss.backward()
    assert all(paddle.isfinite(p.grad).all() for p in model.parameters() if p.grad is not None)
    return loss.item()


@pytest.mark.parametrize("name", SMALL)
def test_empty_images_padding_doubts_and_unlabelled_classes(shared, name):
    model = small_model(shared, name)
    batch = small_batch([[[8, 6, 30, 28], [34, 2, 62, 30]], []], [[0, 2], []])
    padded = batch | {
        key: np.concatenate([batch[key], batch[key][::-1]], axis=1) for key in batch if "gt_" in key
    }
    padded["gt_score"][:, 2:] = 0
    with fast_kernels(model):
        assert learn_from(model, small_batch([[], []], [[], []])) > 0
        plain = learn_from(model, batch)
        assert learn_from(model, padded) == pytest.approx(plain, rel=1e-5)
        assert np.isfinite(learn_from(model, padded | {"gt_has_doubts": np.ones(2, bool)}))
        learn_from(model, batch | {"gt_labelled": np.float32([[1, 0, 1]] * 2)})

    # Each tensor that depends on the classes says how, and the unlabelled class's rows learn nothing.
    wider = small_model(shared, name, classes=4).state_dict()
    layouts = {
        f"{path}.{key}": rows
        for path, layer in model.named_sublayers()
        if hasattr(layer, "class_rows")
        for key, rows in layer.class_rows(["a", "b", "c"]).items()
    }
    state = model.state_dict()
    assert layouts.keys() == {key for key in state if state[key].shape != wider[key].shape}
    for key, (axis, labels) in layouts.items():
        slopes = np.moveaxis(state[key].grad.numpy(), axis, 0)
        is_unlabelled = np.array(
            ["b" in (label if isinstance(label, tuple) else [label]) for label in labels]
        )
        assert not slopes[is_unlabelled].any(), key
    assert any(state[key].grad.numpy().any() for key in layouts)


def test_settings_reach_their_new_owners(shared):
    def build(path, overrides):
        with paddle.LazyGuard():
            return ppcore.build_model(ppcore.load_config(shared / "upstream-configs" / path, overrides))

    file = "mask_rcnn/mask_rcnn_r50_fpn_1x_coco.yml"
    step = build(
        file, {"BBoxPostProcess.nms.keep_top_k": 7, "MaskPostProcess.binary_thresh": 0.4}
    ).postprocess
    assert (step.nms.keep_top_k, step.threshold) == (7, 0.4)
    radius = {"TrainReader.batch_transforms.Gt2FCOSTarget.center_sampling_radius": 2.5}
    assert build("fcos/fcos_r50_fpn_1x_coco.yml", radius).fcos_head.radius == 2.5
    for overrides, message in (
        ({"BBoxPostProcess.nsm": 1}, "BBoxPostProcess.nsm is not a setting"),
        ({"BBoxHead.roi_extractor.resolution": 5}, "resolution is 7, but the other parts make it 5"),
        ({"FPN.extra_stage": 2}, "strides is"),
        ({"BBoxAssigner.bg_thresh": 0.6}, "must be in that order"),
    ):
        with pytest.raises(ppcore.UserError, match=message):
            build(file, overrides)
