"""What the command prints."""

import io
import sys

import pytest

import ppcore
from ppcore import console
from ppcore.cli.main import main
from tests.support.bundles import FIXTURE
from tests.support.datasets import write_set


def test_a_name_that_the_outputs_encoding_lacks_is_escaped(tmp_path, monkeypatch):
    images = {f"{number}.jpg": [("限速", 5, 10, 30, 50)] for number in range(5)}
    photos = write_set(tmp_path, "coco", images, ["限速"])
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    main(["check", "--data", str(photos)])
    assert rb"\u9650\u901f" in sys.stdout.buffer.getvalue()


@pytest.mark.parametrize(("items", "line"), [([7, 8], "sorting: 2 of 2, "), (iter([7, 8]), "sorting: 2 in ")])
def test_redirected_progress_comes_as_plain_lines(items, line, monkeypatch, capsys):
    monkeypatch.setattr(console, "_SECONDS_A_LINE", 0)
    console.show_messages()
    assert list(console.show_progress(items, "sorting")) == [7, 8]
    printed = capsys.readouterr().err
    assert printed.splitlines()[-1].startswith(line)
    assert "\r" not in printed


def test_short_work_says_nothing(capsys):
    console.show_messages()
    assert list(console.show_progress([7, 8], "sorting")) == [7, 8]
    assert not capsys.readouterr().err


def test_a_folder_given_to_predict_is_called_one(tmp_path):
    with pytest.raises(ppcore.UserError, match=r"is a folder\. Pass it to `stream`"):
        ppcore.load(FIXTURE).predict(tmp_path)
