"""The scripts that stand where PaddleDetection has them."""

import runpy

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("verb", ["compress", "distill", "prune", "quantize"])
def test_a_slim_script_is_its_verb(verb, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [f"{verb}.py", "--help"])
    with pytest.raises(SystemExit) as stopped:
        runpy.run_path(str(ROOT / f"slim/{verb}.py"), run_name="__main__")
    assert stopped.value.code == 0 and f"ppcore {verb}" in capsys.readouterr().out
