"""Command lines that were written for PaddleDetection's tools."""

import json

import pytest

from ppcore.cli.main import main
from tests.support.bundles import FIXTURE, SCENE

INFER = ["infer", "--weights", str(FIXTURE), "--infer_img", str(SCENE)]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_harmless_flag_gives_a_notice_and_the_run_goes_on(tmp_path, capsys):
    assert main([*INFER, "--rtn_im_file", "True", "--use_vdl=False", "--save_results"]) == 0
    notices = capsys.readouterr().err
    assert "--rtn_im_file has no effect" in notices and "--use_vdl" not in notices
    assert json.loads((tmp_path / "output/bbox.json").read_text())[0]["file_name"] == SCENE.name


@pytest.mark.parametrize(
    ("command", "way_out"),
    [([*INFER, "--do_eval", "True"], "ppcore eval"), (["eval", "--bias"], "Leave it out")],
)
def test_a_flag_that_would_change_the_result_is_refused(tmp_path, capsys, command, way_out):
    assert main(command) == 2
    assert way_out in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_a_misspelt_flag_is_still_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*INFER, "--rtn_im_files", "True"])
    assert "unrecognized arguments: --rtn_im_files True" in capsys.readouterr().err
