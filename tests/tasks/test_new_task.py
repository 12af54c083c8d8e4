"""The task that docs/architecture.md adds from a plugin alone, through the commands that it shows."""

import csv
import json
import re
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import Image

from ppcore.cli.main import main
from tests.support import ROOT
from tests.support.clips import frame_times, write_clip

SECTION = (ROOT / "docs/architecture.md").read_text().partition("## Add a task")[2].partition("\n## ")[0]
BLOCKS = dict(re.findall(r"```(\w+)\n(.*?)```", SECTION, re.DOTALL))
COMMANDS = {words[1]: words[1:] for words in map(shlex.split, BLOCKS["sh"].splitlines())}
LEVELS = {"train": np.linspace(0, 1, 33), "val": [0.125, 0.375, 0.625, 0.875]}
CLOSE = 0.05  # always guessing the mean is off by 0.25


def tank(level):
    image = np.full((64, 64, 3), 220, np.uint8)
    image[64 - round(64 * level) :] = (30, 60, 160)
    return image


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "fill_level.py").write_text(BLOCKS["python"])
    (folder / "fill_level.yml").write_text(BLOCKS["yaml"])
    (folder / "tanks").mkdir()
    for split, levels in LEVELS.items():
        for level in levels:
            Image.fromarray(tank(level)).save(folder / f"tanks/{split}_{level}.png")
        (folder / f"tanks/{split}.csv").write_text("".join(f"{split}_{n}.png,{n}\n" for n in levels))
    with chdir(folder):
        assert main(COMMANDS["train"]) == 0
        assert main(COMMANDS["export"]) == 0
    return folder


@pytest.fixture(autouse=True)
def in_project(trained, monkeypatch):
    monkeypatch.chdir(trained)


def test_it_learns_and_scores_alike_as_a_checkpoint_and_as_a_bundle():
    assert main(COMMANDS["eval"]) == 0
    own = json.loads(Path("metrics.json").read_text())["error"]
    assert main([*COMMANDS["eval"], "--weights", "output_inference/fill_level"]) == 0
    assert json.loads(Path("metrics.json").read_text())["error"] == pytest.approx(own, abs=1e-5)
    assert 0 < own < CLOSE


def test_it_runs_on_a_video():
    write_clip("tank.mp4", list(map(tank, LEVELS["val"])))
    assert main(COMMANDS["infer"]) == 0
    rows = list(csv.DictReader(Path("output/predictions.csv").read_text("utf-8-sig").splitlines()))
    assert [float(row["level"]) for row in rows] == pytest.approx(LEVELS["val"], abs=CLOSE)
    assert len(frame_times("output/tank.mp4")) == len(LEVELS["val"])


def test_a_new_process_serves_it():
    command = [sys.executable, "-m", "ppcore", *COMMANDS["serve"], "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            url = next(
                found[0] for line in server.stdout if (found := re.search(r"http://127.0.0.1:\d+", line))
            )
            files = {"file": Path("tanks/val_0.625.png").read_bytes()}
            answer = httpx.post(f"{url}/predict", files=files, trust_env=False, timeout=60)
        finally:
            server.terminate()
    assert answer.json()["predictions"] == [{"level": pytest.approx(0.625, abs=CLOSE)}]


def test_a_set_that_cannot_be_cut_is_not_taken_for_its_own_held_out_part(capsys):
    assert main(["compress", *COMMANDS["export"][1:], "--minutes", "0"]) == 2
    assert "Define its subset" in capsys.readouterr().err
