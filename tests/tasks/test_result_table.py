"""`infer --save_table`, and the results that a killed `infer` leaves."""

import csv
import json
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
from PIL import Image

import ppcore
from ppcore.errors import UserError
from ppcore.processors.ocr import RecognisedText
from ppcore.runtime.records import as_record
from ppcore.tasks.result_table import ResultTable, rows_of
from tests.support.bundles import FIXTURE, SCENE
from tests.support.objects import every_field
from tests.support.stored import STORED


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def folder(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    Image.new("RGB", (160, 160), (40, 40, 40)).save(photos / "a, empty.png")
    (photos / "b.png").write_bytes(SCENE.read_bytes())
    return photos


def test_each_object_has_a_row_and_so_has_a_photo_with_none(folder, tmp_path):
    ppcore.infer(FIXTURE, infer_dir=folder, output_dir=tmp_path / "out", save_table=tmp_path / "t.csv")
    (empty, *rows), found = read(tmp_path / "t.csv"), ppcore.load(FIXTURE).predict(SCENE)
    assert {name: cell for name, cell in empty.items() if cell} == {"image": str(folder / "a, empty.png")}
    assert [row["label"] for row in rows] == found.labels != []
    assert [float(rows[0][side]) for side in ("x1", "y1", "x2", "y2")] == pytest.approx(
        found.boxes[0], abs=1e-3
    )


@pytest.mark.parametrize(
    ("bundle", "column"), [("123bae8/bundles/quick_cls", "label"), ("5bbd2aa/bundles/crnn", "text")]
)
def test_any_model_of_images_fills_it(bundle, column, folder, tmp_path):
    model = STORED.parent / bundle
    ppcore.infer(model, infer_dir=folder, output_dir=tmp_path / "out", save_table=tmp_path / "t.csv")
    wanted = [
        (str(path), getattr(ppcore.load(model).predict(path), column)) for path in sorted(folder.iterdir())
    ]
    assert [(row["image"], row[column]) for row in read(tmp_path / "t.csv")] == wanted


def test_areas_and_further_answers_have_columns_and_text_stays_text(tmp_path):
    found = replace(
        every_field(), data={"read": [None, RecognisedText("=1+1", 0.5), RecognisedText("\t=A1", 1)]}
    )
    table = ResultTable(tmp_path / "t.csv")
    table.add({"image": "a.png"}, rows_of(found))
    table.write()
    rows, areas = read(table.path), found.masks.sum(axis=(1, 2)).tolist()
    assert [int(row["area"]) for row in rows] == as_record(found)["areas"].tolist() == areas
    assert [row["read.text"] for row in rows] == ["", "'=1+1", "'\t=A1"]
    assert not {"read", "mask", "mask.counts"} & set(rows[0])


def test_a_table_that_would_replace_something_else_is_refused(folder, tmp_path):
    with pytest.raises(UserError, match=r"ends in \.csv"):
        ppcore.infer(FIXTURE, infer_dir=folder, output_dir=tmp_path, save_table=folder / "b.png")


KILLED = """
import os, signal, sys, ppcore
from ppcore.tasks.detection.output import DetectionOutput
DetectionOutput.draw = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
ppcore.infer(sys.argv[1], infer_img=sys.argv[2], save_results=True, save_labels="coco", save_table="t.csv")
"""


def test_a_killed_run_leaves_its_results_so_far(tmp_path):
    done = subprocess.run([sys.executable, "-c", KILLED, FIXTURE, SCENE], cwd=tmp_path, timeout=300)
    labels = json.loads((tmp_path / "output/coco_labels/annotations.json").read_text())["annotations"]
    boxes = json.loads((tmp_path / "output/bbox.json").read_text())
    assert done.returncode == -signal.SIGKILL
    assert (
        len(boxes) == len(labels) == len(read(tmp_path / "t.csv")) == len(ppcore.load(FIXTURE).predict(SCENE))
    )
