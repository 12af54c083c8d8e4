"""Fixture: the accelerator of `stand_in.cc`. Paddle loads plugins at its start, so it is for children."""

import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support import ROOT, lacking


@pytest.fixture(scope="session")
def stand_in(made_once):
    """The start of a command line that runs a program with the devices standin:0 and standin:1."""
    if not shutil.which("g++"):
        lacking("g++")

    def build(folder):
        headers = Path(find_spec("paddle").origin).with_name("include")
        source = Path(__file__).with_suffix(".cc")
        flags = ["-std=c++17", "-O1", "-shared", "-fPIC", f"-I{headers}"]
        subprocess.run(["g++", *flags, source, "-o", folder / "libstand_in.so"], check=True)

    # It has no kernel for making a view contiguous.
    plugins = made_once("stand_in", build)
    return ["env", f"CUSTOM_DEVICE_ROOT={plugins}", "FLAGS_use_stride_kernel=0", f"PYTHONPATH={ROOT}"]
