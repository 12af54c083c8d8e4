"""What a program that uses ppcore finds changed afterwards."""

import sys

import paddle
import pytest
from PIL import Image

import ppcore
from ppcore.media.image import read_image
from ppcore.workflows import export as exporting
from tests.support import run
from tests.support.bundles import CHECKPOINT, FIXTURE, SCENE

HOST = """
import sys, warnings, cv2, numpy, paddle, psutil
from PIL import Image

def returns_memory():
    block, process = numpy.ones(2**27, "u1"), psutil.Process()
    with_block = process.memory_info().rss
    del block
    return with_block - process.memory_info().rss > 2**26

def state():
    return Image.MAX_IMAGE_PIXELS, cv2.getNumThreads(), returns_memory()

cv2.setNumThreads(3)
paddle.seed(5)
first = paddle.rand([]).item()
paddle.seed(5)
before, filters = state(), list(warnings.filters)
import ppcore
assert (state(), warnings.filters) == (before, filters)
for model in sys.argv[1:3]:
    ppcore.load(model, {"fast_kernels": False} if "pdparams" in model else None).predict(sys.argv[3])
    assert state() == before
assert paddle.rand([]).item() == first
with ppcore.kernels.tuned_for_batches():
    assert state()[1:] == (1, False)
assert state() == before
"""


def test_importing_loading_and_training_leave_the_process_as_it_was():
    done = run([sys.executable, "-c", HOST, FIXTURE, CHECKPOINT, SCENE])
    assert done.returncode == 0, done.output


def test_an_image_above_the_hosts_pixel_limit_is_read_and_the_limit_stays(monkeypatch):
    expected = read_image(SCENE)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert (read_image(SCENE) == expected).all()
    assert Image.MAX_IMAGE_PIXELS == 10


def test_export_gives_back_the_device_that_it_found(monkeypatch):
    """A stand-in for Paddle's setting, with the CPU's other name as the host's device."""
    devices, exported_on = ["CPU"], []

    def fail(*arguments):
        exported_on.append(devices[-1])
        raise ZeroDivisionError

    monkeypatch.setattr(paddle, "get_device", lambda: devices[-1])
    monkeypatch.setattr(paddle, "set_device", devices.append)
    monkeypatch.setattr(exporting, "export_checkpoint", fail)
    with pytest.raises(ZeroDivisionError):
        ppcore.export(CHECKPOINT)
    assert (exported_on, devices[-1]) == (["cpu"], "CPU")
