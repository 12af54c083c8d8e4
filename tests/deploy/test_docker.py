"""The Dockerfiles are linted, and held against the repository. No image is built."""

import json
import re
import shutil
import sysconfig
import tomllib

import pytest

from ppcore.cli.main import build_parser, main
from tests.support import ROOT, lacking, run
from tests.support.bundles import FIXTURE

FOLDER = ROOT / "deploy/docker"
FILES = [FOLDER / "train.Dockerfile", FOLDER / "serve.Dockerfile"]


def instructions(file, name):
    return re.findall(rf"^{name} (.*)", file.read_text(), re.MULTILINE)


def test_hadolint_has_no_complaint():
    hadolint = shutil.which("hadolint", path=sysconfig.get_path("scripts")) or lacking("hadolint")
    done = run([hadolint, "--failure-threshold", "style", *FILES])
    assert done.returncode == 0, done.output


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_what_it_copies_installs_and_runs_exists(file):
    copied = {source for line in instructions(file, "COPY") for source in line.split()[:-1]}
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / source).exists() for source in copied)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.search(r"/src\[(.*)\]", file.read_text())[1].split(",")) <= extras.keys()
    program, *words = (
        word
        for name in ("ENTRYPOINT", "CMD")
        for line in instructions(file, name)
        for word in json.loads(line)
    )
    assert program == "ppcore"
    assert build_parser(words[0]).parse_args(words).verb == words[0]


def test_the_server_in_its_image_does_not_start_without_a_key(monkeypatch, capsys):
    (setting,) = instructions(FOLDER / "serve.Dockerfile", "ENV")
    monkeypatch.setenv(*setting.split("="))
    assert main(["serve", str(FIXTURE), "--port", "0"]) == 2
    assert "The API key is empty" in capsys.readouterr().err
