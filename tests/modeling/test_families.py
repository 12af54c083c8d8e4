"""The later families, built from PaddleDetection's own files, against what it computes for them
(see paddledet/record_families.py)."""

from functools import partial

import numpy as np
import paddle
import pytest

import ppcore
from ppcore.data.augment.masks import Poly2Mask
from ppcore.processors.collate import collate
from ppcore.structures import Polygons
from ppcore.weights.load import arrays_of
from tests.modeling.paddledet import cases, families
from tests.modeling.paddledet.checks import (
    check_detections,
    check_losses,
    check_parameters,
    check_rates,
    recording,
    scene_batch,
)
from tests.support import synthetic

RECORDINGS = cases.HERE / "families.npz"


def shape_targets(case, boxes):
    if case.shape == "rotated":
        return {"gt_corners": families.outlines(boxes, "rotated")}
    polygons = Polygons.of([ring] for ring in families.outlines(boxes, "mask"))
    sample = {"gt_bbox": boxes, "gt_polygons": polygons, "im_shape": np.float32(case.size)}
    return {"gt_segm": Poly2Mask(1 if "MaskRTDETR" in case.overrides else 4)(sample, None)["gt_segm"]}


@pytest.mark.parametrize("name", families.CASES)
def test_tensors_losses_gradients_features_and_detections_match(shared, name, monkeypatch):
    case, expected = families.CASES[name], recording(RECORDINGS, name)
    if "MaskRTDETR" in case.overrides:
        monkeypatch.setattr(paddle, "rand", lambda shape: paddle.to_tensor(families.fixed_draws(shape)))
    overrides = {**case.overrides, "num_classes": families.CLASSES}
    model = ppcore.build_model(ppcore.load_config(shared / "upstream-configs" / case.path, overrides))
    names = check_parameters(model, expected)
    assert families.outline(model) == expected["outline"]
    model.set_state_dict(cases.weights(arrays_of(model)))

    scene = families.adapt(cases.scene(*case.size, families.CLASSES), case)
    batch = scene_batch(scene)
    if case.shape in ("mask", "rotated"):
        batch |= collate([shape_targets(case, boxes) for boxes in scene[1]])
    families.settle_norms(model, partial(model.backbone, paddle.to_tensor(batch["image"])))
    check_losses(model, batch, names, expected, case.epochs)

    model.eval()
    features = families.watch_features(model)
    first = {"image": batch["image"][:1], "im_shape": batch["im_shape"][:1], "scale_factor": families.SCALE}
    (found,) = synthetic.detect(model, first)
    assert features.keys() == {key for key in expected if key.startswith(("backbone", "neck"))}
    for key, values in features.items():
        assert np.abs(values - expected[key]).max() < 3e-3 * expected[key].std(), key
    check_detections(found, expected)


@pytest.mark.parametrize("path", families.OUTLINED)
def test_the_large_models_have_upstreams_tensors(shared, path):
    with paddle.LazyGuard():
        model = ppcore.build_model(ppcore.load_config(shared / "upstream-configs" / path))
    assert families.outline(model) == recording(RECORDINGS, path)["outline"]


def test_the_rate_matches_through_a_curved_warm_up_and_a_last_plateau(shared):
    config = ppcore.load_config(shared / "upstream-configs" / families.SCHEDULED)
    check_rates(config, recording(RECORDINGS, families.SCHEDULED))
