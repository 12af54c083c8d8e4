"""A machine that cannot do what is asked says so, with no traceback."""

import errno
import logging
import os
import resource
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import ppcore
from ppcore import UserError
from ppcore.cli.main import main
from ppcore.errors import RunError
from ppcore.exporter import converters
from tests.support import ROOT, TINY_DETECTOR, run
from tests.support.bundles import CHECKPOINT, FIXTURE, SCENE
from tests.support.stored import STORED

TABLE_MODEL, TABLE = STORED / "runs/housing/model_final.pdparams", STORED / "data/table.csv"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        ["infer", "--weights", FIXTURE, "--infer_img", SCENE, "--output_dir", "disk"],
        ["eval", "--weights", TABLE_MODEL, "--data", TABLE, "--output_eval", "disk"],
        ["export", "--weights", TABLE_MODEL, "--output_dir", "disk"],
        ["train", "-c", "housing", "--data", TABLE, "-o", "save_dir=disk"],
    ],
    ids=lambda command: command[0],
)
def test_a_read_only_disk_is_named(command, monkeypatch, capsys):
    def mkdir(path, *arguments, real=os.mkdir, **named):
        if "disk" in Path(path).parts:
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))
        real(path, *arguments, **named)

    monkeypatch.setattr(os, "mkdir", mkdir)
    assert main(list(map(str, command))) == 2
    assert "cannot be used (Read-only file system)" in capsys.readouterr().err


def test_the_demo_set_is_not_drawn_over_a_users_own(tmp_path):
    (tmp_path / "train.txt").write_text("mine")
    assert run([sys.executable, ROOT / "dataset/shapes/generate.py", tmp_path]).returncode == 2
    assert (tmp_path / "train.txt").read_text() == "mine"


def test_an_export_that_runs_out_of_room_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Python would leave its own files cut short too
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        with pytest.raises(RunError, match=r"out/housing: cannot be written .* Free some space"):
            ppcore.export(TABLE_MODEL, output_dir="out", no_verify=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.parametrize(
    "call",
    [
        lambda: ppcore.load(FIXTURE).predict(SCENE, image_size=100_000),
        lambda: ppcore.load(CHECKPOINT, {"image_size": 100_000}),
        lambda: ppcore.export(CHECKPOINT, image_size=[64, 100_000]),
        lambda: ppcore.train("quick", STORED / "data/photos", {"image_size": 100_000}),
        lambda: ppcore.train(TINY_DETECTOR, STORED / "data/photos", {"crop_size": 100_000}),
    ],
)
def test_an_absurd_size_is_refused(call):
    with pytest.raises(UserError, match=r"(at most|1 to) 10000\b"):
        call()


@pytest.fixture
def broken_converter(tmp_path, monkeypatch):
    """As on Windows."""
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/paddle2onnx.py").write_text("raise ImportError('DLL load failed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "broken"))
    converters.why_no_onnx.cache_clear()
    yield
    converters.why_no_onnx.cache_clear()


def test_without_the_converter_what_can_be_written_is(broken_converter, caplog):
    logging.getLogger("ppcore").addHandler(caplog.handler)
    pruned = ppcore.prune(TABLE_MODEL, TABLE, {"max_iters": 1, "save_dir": "runs"}, ratio=0.3, round_to=1)
    assert caplog.text.index("no slim report") < caplog.text.index("Training on") and pruned.final.exists()

    bundle = ppcore.export(TABLE_MODEL, TABLE)
    assert "gets no model.onnx" in caplog.text and ppcore.load(bundle, backend="paddle")
    with pytest.raises(UserError, match="Pass --backend paddle"):
        ppcore.load(bundle)
    for verb in (ppcore.quantize, ppcore.compress):
        with pytest.raises(UserError, match="DLL load failed"):
            verb(TABLE_MODEL, TABLE)


def test_python_3_13_is_told_what_export_needs(broken_converter, monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle2onnx", None)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 13, 0))
        assert "Python 3.11 or 3.12" in converters.why_no_onnx()


def test_tensorrt_is_warned_of_an_int8_bundle(caplog):
    with suppress(UserError):  # this build may have no TensorRT
        ppcore.load(STORED / "bundles/int8/housing", providers=["tensorrt"])
    assert "zero points that TensorRT rejects" in caplog.text
