import paddle
import pytest

import ppcore
from ppcore.cli.main import main
from ppcore.engine.device import Precision
from ppcore.kernels.capabilities import CPU, accelerators
from ppcore.workflows.doctor import installation, trial

pytestmark = pytest.mark.skipif(bool(accelerators()), reason="this is about machines with only a CPU")


def test_it_lists_what_is_there_and_tries_the_cpus_kernels(capsys):
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    for line in (f"paddlepaddle {paddle.__version__}", "cpu: ranks over gloo", "cpu in float32: losses"):
        assert line in report
    assert "cpu" in report.partition("providers: ")[2].splitlines()[0]


def test_a_device_whose_updates_are_wrong_fails(monkeypatch, capsys):
    def losses(*arguments, sound=trial._losses, **named):
        if named["fast"]:
            monkeypatch.setattr(Precision, "step", lambda self, optimizer: None)
        return sound(*arguments, **named)

    monkeypatch.setattr(trial, "_losses", losses)
    assert main(["doctor"]) == 1
    assert "DIFFERENT from the CPU's" in capsys.readouterr().out


@pytest.mark.parametrize(("name", "message"), [("npu", "Paddle has only cpu"), ("gpu:one", "such as cpu")])
def test_a_device_that_is_not_there_is_refused(name, message):
    with pytest.raises(ppcore.UserError, match=message):
        ppcore.doctor(name)


def test_each_lack_comes_with_its_command(monkeypatch):
    def version(name, real=installation._version):
        return {"av": None, "fastapi": "0.1"}.get(name, real(name))

    monkeypatch.setattr(installation, "_version", version)
    monkeypatch.setattr(installation.shutil, "which", lambda program: program)
    lines = "\n".join(installation.missing([]))
    for command in (
        "Video (av>=",
        'pip install ".[video]"',
        '".[serve]"',
        "paddlepaddle-gpu",
        "onnxruntime-gpu",
    ):
        assert command in lines
    assert "paddlepaddle-gpu" not in "\n".join(installation.missing([CPU]))
    assert '".[cpu]"' in next(installation.missing(None))
