"""What is passed on to others holds no full path of the machine that wrote it."""

import shutil
from pathlib import Path

import pytest

import ppcore
from ppcore.files import nearby
from tests.support import ROOT

STORED = ROOT / "tests/stored_formats/123bae8"


@pytest.mark.parametrize(
    ("here", "path", "way"),
    [
        ("/home/ann/work", "/home/ann/work/photos", "photos"),
        ("/home/ann/work", "/home/ann/photos", "../photos"),
        ("/home/ann/work", "/home/bob/photos", None),
        ("/app", "/app/photos", "photos"),
        ("/", "/home/ann/photos", None),
    ],
)
def test_only_a_path_near_the_working_folder_is_told(here, path, way, monkeypatch):
    monkeypatch.setattr("os.getcwd", lambda: here)
    assert nearby(path) == way


@pytest.mark.parametrize(
    ("run", "data", "is_near"), [("quick", "bars", True), ("quick_cls_n", "classes", False)]
)
def test_bundles_and_reports(run, data, is_near, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path if is_near else tmp_path.anchor)
    data, out = shutil.copytree(STORED / "data" / data, tmp_path / "photos"), tmp_path / "out"
    runs = [shutil.copytree(STORED / "runs" / run, tmp_path / name) for name in ("v1", "v2")]
    with (runs[1] / "config.yml").open("a") as file:
        file.write(f"output_eval: {out}\n")
    ppcore.evaluate(runs[0] / "model_final", data, output_eval=out)
    ppcore.compare(runs, data=data, output_dir=out)
    bundle = ppcore.export(runs[0] / "model_final", data=data, output_dir=out)
    for file in filter(Path.is_file, out.rglob("*")):
        for folder in (tmp_path, ROOT):
            assert bytes(folder)[1:] not in file.read_bytes(), file
    if is_near:
        assert ppcore.evaluate(bundle).metrics == ppcore.evaluate(bundle, data).metrics
    else:
        with pytest.raises(ppcore.UserError, match="Pass --data"):
            ppcore.evaluate(bundle)
