import json

import numpy as np
import onnx
import pytest

import ppcore
from ppcore.cli.main import main
from ppcore.exporter import nms_graph, with_nms
from ppcore.exporter.with_nms import build_with_nms, run_with_nms
from ppcore.media.image import read_image
from ppcore.runtime.backends import Runtime, onnx_session
from ppcore.runtime.bundle import Bundle
from tests.support.bundles import (
    FIXTURE,
    POST_PROCESSES,
    SCENE,
    assert_same_boxes,
    with_letterbox,
    with_processor,
)


def session_for(folder, threshold=0.0):
    return onnx_session(build_with_nms(Bundle.open(folder), threshold).SerializeToString(), Runtime())


@pytest.fixture(scope="module")
def images():
    """Three images that need padding but no resizing."""
    scene = read_image(SCENE)
    return np.stack([scene[:128, :100], scene[-128:, -100:], scene[:128, -100:][::-1]])


@pytest.mark.parametrize("name", POST_PROCESSES)
def test_the_graph_gives_pythons_boxes(name, images, tmp_path):
    folder = with_processor(tmp_path / "bundle", find_boxes=POST_PROCESSES[name])
    found = run_with_nms(session_for(folder), images)
    for expected, actual in zip(ppcore.load(folder).predict(list(images), 0), found, strict=True):
        assert len(expected) > 1
        assert_same_boxes(expected, actual)


def test_the_graph_pads_with_a_colour(tmp_path):
    folder, image = with_letterbox(tmp_path / "bundle"), read_image(SCENE)[:128, :120]
    (found,) = run_with_nms(session_for(folder), image[None])
    assert len(found) > 1
    assert_same_boxes(ppcore.load(folder).predict(image, 0), found)


def test_images_with_none_one_and_many_boxes_share_a_batch():
    scene = read_image(SCENE)[:128, :128]
    model, blank = ppcore.load(FIXTURE), np.full_like(scene, 50)
    single = blank.copy()
    single[40:80, 40:80] = (250, 240, 60)
    images = np.stack([blank, single, np.tile(single[32:96, 32:96], (2, 2, 1))])
    boxes, scores, class_ids, counts = session_for(FIXTURE, 0.4).run(None, {"images": images})
    assert counts.tolist() == [len(found) for found in model.predict(list(images), 0.4)] == [0, 1, 4]
    assert (class_ids[1, 1:] == -1).all() and not boxes[1, 1:].any() and not scores[0].any()
    assert session_for(FIXTURE, 0.4).run(["counts"], {"images": images[:1]})[0].tolist() == [0]


def test_the_file_is_valid_and_describes_itself():
    model = build_with_nms(Bundle.open(FIXTURE))
    onnx.checker.check_model(model, full_check=True)
    notes = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert notes["class_names"] == list(ppcore.load(FIXTURE).processor.class_names)
    assert notes["resize"] == [{"name": "Resize", "target_size": 128, "keep_ratio": True, "interp": 1}]


def test_what_matrix_nms_loses_in_the_graph_is_measured_and_reported(shapes, tmp_path, monkeypatch):
    def reported(name):
        folder = with_processor(tmp_path / name, find_boxes=POST_PROCESSES["matrix"])
        assert main(["export", "--weights", str(folder), "--with_nms", "--data", str(shapes)]) == 0
        result = Bundle.open(folder).description.checks["model_with_nms.onnx"]
        assert "Matrix NMS sees only" in result
        return int(result.split()[0]) / int(result.split()[2])

    assert reported("whole") == 1
    monkeypatch.setattr(nms_graph, "MATRIX_CANDIDATES", 5)
    assert 0 < reported("cut") < 0.9


def test_a_graph_with_the_wrong_nms_fails_the_export(bundle, shapes, monkeypatch, capsys):
    def wrong(_, graph, dense):
        return nms_graph.rank_boxes(POST_PROCESSES["rtdetr"], graph, dense)

    monkeypatch.setattr(with_nms, "rank_boxes", wrong)
    assert main(["export", "--weights", str(bundle), "--with_nms", "--data", str(shapes)]) == 1
    assert "model_with_nms.onnx does not match" in capsys.readouterr().err
    assert not (bundle / "model_with_nms.onnx").exists()
