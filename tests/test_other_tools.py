"""What ppcore writes, as LabelMe, X-AnyLabeling and TrackEval read it."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import ppcore
from ppcore.data.detection.pre_labels import PreLabels
from tests.support import ROOT, run
from tests.support.objects import SIZE, every_field

PYTHON = os.environ.get("PPCORE_TEST_TOOLS")
NAMES = ("cone", "路标")

pytestmark = pytest.mark.skipif(not PYTHON, reason="PPCORE_TEST_TOOLS names no Python that has those tools")


def read_with(*arguments):
    environment = os.environ | {"PYTHONPATH": "", "QT_QPA_PLATFORM": "offscreen"}
    done = run([PYTHON, "-P", ROOT / "tests/support/other_readers.py", *arguments], env=environment)
    assert done.returncode == 0, done.output
    return json.loads(done.stdout.splitlines()[-1])


def write(folder, label_format, field):
    """The folder of pre-labels, and the upright box around each shape that it should hold."""
    whole = every_field()
    shapes = {field: getattr(whole, field)} if field else {}
    found = ppcore.Detections(whole.boxes, whole.scores, whole.class_ids, NAMES, **shapes)
    writer = PreLabels(folder, label_format, NAMES)
    writer.add(Path("a.png"), np.zeros((*SIZE, 3), np.uint8), found)
    writer.close()
    return writer.folder, whole.boxes + ([0, 3, 0, 0] if field == "masks" else 0)


def assert_holds(shapes, boxes, field):
    points = [shape["points"][0] for shape in shapes if shape["shape_type"] == "point"]
    objects = [shape for shape in shapes if shape["shape_type"] != "point"]
    bounds = [[*np.min(shape["points"], axis=0), *np.max(shape["points"], axis=0)] for shape in objects]
    assert [shape["label"] for shape in objects] == ["cone", "路标", "路标"]
    np.testing.assert_allclose(bounds, boxes, atol=1)
    assert points == (
        every_field().keypoints[..., :2].reshape(-1, 2).tolist() if field == "keypoints" else []
    )


@pytest.mark.parametrize("field", [None, "masks", "corners", "keypoints"])
def test_labelme(tmp_path, field):
    folder, boxes = write(tmp_path, "labelme", field)
    assert_holds(read_with("labelme", folder), boxes, field)


@pytest.mark.parametrize(
    ("label_format", "field", "mode"),
    [
        ("coco", None, "rectangle"),
        ("coco", "masks", "polygon"),
        ("coco", "corners", "polygon"),
        ("coco", "keypoints", "pose"),
        ("yolo", None, "hbb"),
        ("yolo", "masks", "seg"),
        ("yolo", "corners", "obb"),
        ("voc", None, "rectangle"),
        ("voc", "corners", "polygon"),
        ("dota", "corners", ""),
    ],
)
def test_x_anylabeling(tmp_path, label_format, field, mode):
    folder, boxes = write(tmp_path, label_format, field)
    assert_holds(read_with("anylabeling", folder, label_format, mode), boxes, field)


def test_trackeval_takes_tracks_of_several_classes_and_gives_the_same_score(tmp_path):
    found, truth = tmp_path / "det.txt", tmp_path / "gt.txt"
    found.write_text(
        "".join(f"{n},-1,{n + 3},{20 * c},50,50,0.9,{c}\n" for n in range(1, 21) for c in (3, 7))
    )
    truth.write_text("".join(f"{n},{c},{n},{20 * c},50,50,1,1,1\n" for n in range(1, 31) for c in (3, 7)))
    result = ppcore.track(detections=found, fps=30, truth=truth, output_dir=tmp_path / "out")
    theirs = read_with("trackeval", truth, tmp_path / "out/tracks.txt", "30")
    assert 0.3 < theirs < 0.7 and result.metrics["HOTA"] == pytest.approx(theirs, abs=1e-4)
