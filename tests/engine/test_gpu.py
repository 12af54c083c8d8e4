"""For someone with a card: `pytest -m gpu`."""

import sys

import paddle
import pytest

from ppcore.engine.run_folder import Checkpoint
from ppcore.kernels.capabilities import Device, accelerators
from tests.support import TINY_DETECTOR, metric_lines, run, tool

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(Device("gpu", 0) not in accelerators(), reason="needs a GPU"),
]


@pytest.fixture(autouse=True)
def back_to_cpu():
    yield
    paddle.set_device("cpu")


def test_the_first_loss_on_a_gpu_is_the_cpus(detect):
    start = {"pretrain_weights": detect({"device": "cpu"}, "start").final}
    on_cpu, on_gpu = (detect(start | {"device": device}, device) for device in ("cpu", "gpu"))
    assert metric_lines(on_gpu.folder)[0]["loss"] == pytest.approx(
        metric_lines(on_cpu.folder)[0]["loss"], rel=0.01
    )


def test_mixed_precision_learns_and_resumes_its_scale(detect):
    settings = {"device": "gpu", "amp": True, "epoch": 20}
    first = detect(settings)
    losses = [line["loss"] for line in metric_lines(first.folder) if "loss" in line]
    assert losses[-1] < losses[0]
    scale = Checkpoint.read(first.final).state["Precision"]["scale"]
    resumed = detect(settings | {"epoch": 21, "init_loss_scaling": 2}, resume="auto")
    assert Checkpoint.read(resumed.final).state["Precision"]["scale"] >= scale / 16


def test_two_gpus_train_with_synchronised_norms(shapes, tmp_path):
    if paddle.device.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    script = tool(
        "train", "-c", TINY_DETECTOR, "--data", shapes, "--eval", "--amp", "-o", "norm_type=sync_bn"
    )
    launcher = [sys.executable, "-m", "paddle.distributed.launch", "--host", "127.0.0.1", "--gpus", "0,1"]
    done = run([*launcher, *script[1:]], cwd=tmp_path)
    assert done.returncode == 0, done.output
    assert "on 2 gpu ranks" in done.output
    assert "sync_bn needs" not in done.output
