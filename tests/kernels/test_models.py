"""Whole detectors on the kernels."""

import numpy as np
import paddle
import pytest

from ppcore.kernels import fast_kernels
from ppcore.kernels.native import Kernel
from tests.support import parity, synthetic

FAMILIES = ["yolov3_mobilenet_v1_roadsign", "ppyoloe_plus_crn_s_80e_coco", "picodet_s_320_coco_lcnet"]


@pytest.fixture(autouse=True)
def kernels_must_run(shared, monkeypatch):
    calls, call = [], Kernel.__call__
    monkeypatch.setattr(Kernel, "__call__", lambda *arguments: calls.append(1) or call(*arguments))
    yield
    assert len(calls) > 20


@pytest.mark.parametrize("name", [*FAMILIES, "ppyolo_r18vd_coco"])
def test_paddledetections_recorded_results_still_hold(shared, name):
    with fast_kernels(paddle.nn.Conv2D(1, 1, 1)):
        parity.check_recorded_results(shared, name)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_whole_gradient_differs_from_paddles_only_by_rounding(shared, name):
    reference = parity.Reference(shared / "parity" / name)
    model = reference.build()

    def gradient(fast):
        batch = synthetic.on_device(reference.batch)
        with fast_kernels(model, fast):
            model.loss(model(batch), batch)["loss"].backward()
        flat = np.concatenate([p.grad.numpy().ravel() for p in model.parameters() if p.grad is not None])
        model.clear_gradients(set_to_zero=False)
        return flat

    ours, paddles = gradient(fast=True), gradient(fast=False)
    # A deep net magnifies rounding, so the yardstick is what a millionth's change in each weight does.
    rng = np.random.default_rng(0)
    for parameter in model.parameters():
        parameter.set_value(parameter.numpy() * np.float32(1 + rng.uniform(-1e-6, 1e-6, parameter.shape)))
    rounding = np.linalg.norm(gradient(fast=False) - paddles)
    assert np.linalg.norm(ours - paddles) < 2 * rounding < 0.3 * np.linalg.norm(paddles)
