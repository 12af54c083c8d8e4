"""Fixture: ONNX conversions that skip the two seconds in which a new process imports Paddle."""

import multiprocessing
import os
import resource
from tempfile import NamedTemporaryFile

import pytest

_PRELUDE = """
import os, sys
os.chdir(folder)
sys.argv[1:] = arguments
for stream in (1, 2):
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
"""


def _surroundings():
    """What tests change to make a conversion fail, and a forked process would not see."""
    return os.environ.get("PYTHONPATH"), resource.getrlimit(resource.RLIMIT_FSIZE)


@pytest.fixture(scope="session", autouse=True)
def forked_conversions():
    """Each is the same code, still in a process of its own. Programs that a test starts convert as usual."""
    from ppcore.exporter import converters

    run, usual = converters._run, (converters._PADDLE_TO_ONNX, _surroundings())
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "paddle2onnx"])

    def run_forked(code, *arguments, cwd=None):
        if (code, _surroundings()) != usual:
            return run(code, *arguments, cwd=cwd)
        with NamedTemporaryFile("r", errors="replace") as log:
            names = {"folder": cwd, "arguments": arguments, "log": log.name}
            process = context.Process(target=exec, args=(_PRELUDE + code, names))
            process.start()
            process.join()
            return process.exitcode, log.read().splitlines()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(converters, "_run", run_forked)
        yield
