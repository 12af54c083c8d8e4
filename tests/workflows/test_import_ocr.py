"""PaddleOCR's ONNX files as a bundle."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image, ImageDraw, ImageFont
from shapely import Polygon

import ppcore
from ppcore.cli.main import main
from ppcore.runtime.bundle import Bundle
from ppcore.weights.fetch import AbsentError
from ppcore.workflows import import_ocr
from tests.support.bundles import FIXTURE
from tests.support.pipelines import photo_of, write_detector, write_recogniser

SIGN = photo_of(("RGB", 0, 0), size=(24, 88))
DETECTOR_SETTINGS = """
PostProcess: {name: DBPostProcess, thresh: 0.2, box_thresh: 0.45, unclip_ratio: 1.4}
PreProcess:
  transform_ops:
  - DetLabelEncode: null
  - DetResizeForTest: {resize_long: 960}
  - NormalizeImage: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225], scale: 1./255.}
"""


def test_the_published_networks_find_and_read_what_rapidocr_does(tmp_path):
    from rapidocr import RapidOCR

    page = Image.new("RGB", (416, 256), (235, 225, 200))
    font = ImageFont.load_default(34)
    ImageDraw.Draw(page).text((40, 50), "Hello 2026", (150, 20, 20), font)
    ImageDraw.Draw(page).text((90, 150), "AB-123-CD", (20, 20, 120), font)
    page = page.rotate(8, Image.Resampling.BICUBIC, fillcolor=(235, 225, 200))
    models = Path(importlib.util.find_spec("rapidocr").origin).with_name("models")
    assert "is not used" in str(ppcore.convert(models, output=tmp_path / "read"))

    unzoomed = {"processor.sample_transforms.1.least_side": 32}
    found = ppcore.load(tmp_path / "read", unzoomed, threads=1).predict(page)
    found = found[np.argsort(found.boxes[:, 1])]
    settings = {"Det.limit_side_len": 32, "EngineConfig.onnxruntime.intra_op_num_threads": 1}
    theirs = RapidOCR(params=settings)(np.array(page)[..., ::-1].copy())
    assert [answer.text for answer in found.data["text"]] == list(theirs.txts) == ["Hello 2026", "AB-123-CD"]
    for ours, other in zip(map(Polygon, found.corners), map(Polygon, theirs.boxes), strict=True):
        assert ours.intersection(other).area / ours.union(other).area > 0.85


def test_either_order_gives_the_two_stages(toys, tmp_path):
    assert (
        main(["convert", str(toys / "rec.onnx"), str(toys / "det.onnx"), "--output", str(tmp_path / "a")])
        == 0
    )
    ppcore.convert(toys / "det.onnx", toys / "rec.onnx", output=tmp_path / "b")
    for name in "ab":
        stages = yaml.safe_load((tmp_path / name / "infer_cfg.yml").read_text())["stages"]
        assert [stage["name"] for stage in stages] == ["line", "text"]
        assert ppcore.load(tmp_path / name / "text").predict(SIGN).text == "RGB"


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("inference.yml", "PostProcess:\n  name: CTCLabelDecode\n  character_dict:\n  - =\n  - 7\n  - ~\n"),
        ("en_dict.txt", "\ufeff=\r\n7\r\n~\r\n"),
        ("ppocr_keys.txt", "=\n7\n~\n \n"),
    ],
)
def test_a_dictionary_beside_the_recogniser_is_found(tmp_path, name, contents):
    write_recogniser(tmp_path / "rec/inference.onnx")
    (tmp_path / "rec" / name).write_bytes(contents.encode())
    (tmp_path / "rec/other_dict.txt").write_text("a\nb\nc\nd\ne\nf\n")
    ppcore.convert(tmp_path / "rec", output=tmp_path / "out")
    assert ppcore.load(tmp_path / "out").predict(SIGN).text == "=7~"


def test_a_dictionary_of_another_length_is_refused(tmp_path):
    file = write_recogniser(tmp_path / "rec.onnx")
    (tmp_path / "dict.txt").write_text("a\nb\n")
    with pytest.raises(ppcore.UserError, match=r"dictionary of 3 characters. There are 2 in .*--dictionary"):
        ppcore.convert(file, output=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    (tmp_path / "mine.txt").write_text("猫\n犬\n鳥\n", encoding="utf-8")
    ppcore.convert(file, output=tmp_path / "out", dictionary=tmp_path / "mine.txt")
    assert ppcore.load(tmp_path / "out").predict(SIGN).text == "猫犬鳥"


def test_a_hubs_repositories_bring_their_settings(tmp_path, monkeypatch):
    write_detector(tmp_path / "o/det_onnx/inference.onnx").with_suffix(".yml").write_text(DETECTOR_SETTINGS)
    write_recogniser(tmp_path / "o/rec_onnx/inference.onnx", character="R\nG\nB")

    def fetch(address):
        if not (path := tmp_path / address.removeprefix("hf://")).is_file():
            raise AbsentError(address)
        return path

    monkeypatch.setattr(import_ocr, "fetch", fetch)
    ppcore.convert(["hf://o/det_onnx", "hf://o/rec_onnx"], output=tmp_path / "out")
    processor = Bundle.open(tmp_path / "out/line").description.processor
    assert (processor.threshold, processor.find_boxes.thresh, processor.find_boxes.unclip_ratio) == (
        0.45,
        0.2,
        1.4,
    )
    image = processor.preprocess([{"image": np.full((1000, 1920, 3), (255, 0, 0), np.uint8)}])["image"]
    assert image.shape == (1, 3, 512, 960)
    assert image[0, :, 0, 0] == pytest.approx([-0.485 / 0.229, -0.456 / 0.224, (1 - 0.406) / 0.225], abs=1e-5)


def test_other_files_are_refused(toys, tmp_path):
    (tmp_path / "cut.onnx").write_bytes((toys / "det.onnx").read_bytes()[:100])
    for sources, message in (
        (FIXTURE / "model.onnx", "neither a text detector nor a recogniser"),
        (tmp_path / "cut.onnx", "not a whole ONNX file"),
        (tmp_path / "absent.onnx", "cannot be read"),
        ([toys / "det.onnx", write_detector(tmp_path / "second.onnx")], "both find lines"),
    ):
        with pytest.raises(ppcore.UserError, match=message):
            ppcore.convert(sources, output=tmp_path / "out")
