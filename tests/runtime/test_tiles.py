"""A detector that was trained on tiles slices wherever it runs, with no flag."""

import json
from dataclasses import replace

import numpy as np
import pytest

import ppcore
from ppcore.cli.main import main
from ppcore.exporter import ExportError
from ppcore.exporter.parity import ParityChecker
from ppcore.exporter.with_nms import build_with_nms
from ppcore.media.image import read_image, write_image
from ppcore.runtime.benchmark import time_stages
from ppcore.runtime.bundle import Bundle
from ppcore.weights.files import read_stored, write_stored
from tests.support.bundles import CHECKPOINT, FIXTURE, SCENE, assert_same_boxes, detections
from tests.support.serving import serving

TILES = {"slice_size": (160, 176), "overlap_ratio": 0.3}


@pytest.fixture(scope="module")
def tiled(tmp_path_factory):
    """The checkpoint with that fact, its bundle, and a large labelled photo."""
    folder = tmp_path_factory.mktemp("tiled")
    contents, description = read_stored(CHECKPOINT)
    description["facts"]["tiles"] = {"size": [160, 176], "overlap": 0.3}
    write_stored(folder / "tiled.pdparams", contents, description)
    flags = ["--weights", folder / "tiled.pdparams", "--output_dir", folder]
    assert main(["export", *map(str, flags)]) == 0
    large = np.pad(read_image(SCENE), [(0, 200), (330, 0), (0, 0)], mode="median")
    write_image(folder / "photos/large.png", large)
    return folder / "tiled.pdparams", folder / "shapes", folder / "photos/large.png"


@pytest.fixture(scope="module")
def expected(tiled):
    plain = ppcore.load(FIXTURE, threads=1)
    found = plain.predict(tiled[2], **TILES)
    assert len(found) > len(plain.predict(tiled[2]))
    return found


def test_predict_and_stream_slice_unless_told_otherwise(tiled, expected):
    checkpoint, bundle, photo = tiled
    plain = ppcore.load(FIXTURE, threads=1)
    for model in (ppcore.load(checkpoint, {"fast_kernels": False}), ppcore.load(bundle, threads=1)):
        assert_same_boxes(expected, model.predict(photo))
        assert_same_boxes(expected, next(model.stream(photo.parent)).prediction)
        assert_same_boxes(plain.predict(photo, 0.1), model.predict(photo, 0.1, slice_infer=False))
        assert_same_boxes(plain.predict(SCENE), model.predict(SCENE))
        assert model.with_options(slice_size=200).slicing == replace(model.slicing, slice_size=200)


def test_a_bundle_stores_the_setting(tiled, tmp_path):
    Bundle.open(FIXTURE).description.write(tmp_path)
    assert Bundle.open(tmp_path).description == Bundle.open(FIXTURE).description
    assert "  slicing: null\n" in (tmp_path / "infer_cfg.yml").read_text()
    assert "slice_size: [160, 176]" in (tiled[1] / "infer_cfg.yml").read_text()
    notes = {note.key: note.value for note in build_with_nms(Bundle.open(tiled[1])).metadata_props}
    assert json.loads(notes["slicing"])["slice_size"] == [160, 176]


def test_the_server_and_the_benchmark_slice(tiled, expected):
    _, bundle, photo = tiled
    with serving(bundle) as client:
        [record] = client.post("/predict", content=photo.read_bytes()).json()["predictions"]
    assert_same_boxes(expected, detections(record))
    model, batches = ppcore.load(bundle, threads=1), []
    backend, model.backend = model.backend, lambda batch: batches.append(batch) or backend(batch)
    assert time_stages(model, [photo], runs=1).shape == (1, 3)
    assert len(batches) == 4 * len(model.slicing.windows(360, 490))


def test_infer_and_eval_slice(tiled, expected, tmp_path):
    checkpoint, bundle, photo = tiled
    flags = ["--infer_img", photo, "--output_dir", tmp_path, "--save_labels", "coco"]
    assert main(["infer", "--weights", str(bundle), *map(str, flags)]) == 0
    labels = tmp_path / "coco_labels"
    assert len(json.loads((labels / "annotations.json").read_text())["annotations"]) == len(expected)
    source = json.dumps({"name": "LabelledFolder", "path": str(labels), "split": "all"})
    flags = ["-o", f"EvalDataset={source}", "fast_kernels=false", "--output_eval", tmp_path]
    assert main(["eval", "--weights", str(checkpoint), *map(str, flags)]) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["AP50"] == pytest.approx(1)


def test_the_export_check_fails_a_bundle_that_lost_the_setting(tiled):
    model, inputs = ppcore.load(tiled[1], threads=1), Bundle.open(tiled[1]).description.inputs
    sample = {"im_file": tiled[2], "gt_bbox": np.array([[330, 0, 490, 160]], np.float32)}
    checker = ParityChecker(model, [sample] * 4, inputs)
    assert checker.check("model.onnx", model).matched
    with pytest.raises(ExportError, match="an image that is cut into tiles"):
        checker.check("model.onnx", model.with_options(slice_infer=False))
