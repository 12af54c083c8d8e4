"""The Python that the manual shows, run as it is written."""

import json
import re
from contextlib import closing
from pathlib import Path

import cv2
import pytest
from PIL import Image

import ppcore
from dataset.shapes.generate import generate
from ppcore.media.video import VideoWriter
from tests.support import ROOT, TINY_DETECTOR
from tests.support.bundles import FIXTURE, SCENE


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A working folder with the examples' files. A file named `quick` stands in for the shipped config."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["photos", "more"]):
        folder = generate(Path(name), train=8, valid=4, size=64, seed=seed)
        for file in [folder / "label_list.txt", *folder.glob("annotations/*.xml")]:
            file.write_text(file.read_text().replace("triangle", "cone"))
    Path("quick").write_text(
        f"_BASE_: [{json.dumps(str(TINY_DETECTOR))}]\nmax_iters: 4\nfast_kernels: false\n"
    )
    photos = sorted(Path("photos/images").iterdir())
    Path("street.jpg").write_bytes(photos[0].read_bytes())
    with closing(VideoWriter(Path("clip.mp4"), 10)) as writer:
        for photo in photos[:3]:
            writer.write(cv2.imread(str(photo))[..., ::-1])


def run_page(path):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / path).read_text(), re.DOTALL):
        exec(block, names)
    return names


def test_the_python_page():
    names = run_page("docs/python.md")
    assert names["checked"].classes == list(names["model"].class_names) == ["circle", "square", "cone"]
    assert (names["bundle"], names["int8"]) == (Path("out/v2"), Path("output_inference/v2_int8"))
    assert names["frame"].path == max(Path("photos/images").iterdir())
    assert Image.open("drawn.jpg").size == (64, 64)


def test_the_readme():
    names = run_page("README.md")
    assert isinstance(names["found"], ppcore.Detections) and names["frame"].index == 2


def test_the_fixed_interface():
    checked = ppcore.check("photos/")
    run = ppcore.train("quick", data=["photos/", "more/"], name="v2")
    metrics = ppcore.evaluate(run.best, data="photos/").metrics
    bundle = ppcore.export(run.best, output_dir="out")

    model = ppcore.load(bundle)
    frames = [(frame.index, frame.time, frame.image, frame.prediction) for frame in model.stream("clip.mp4")]

    assert (
        checked.usable and checked.classes == list(model.class_names) and isinstance(checked.problems, list)
    )
    assert run.best.parent == Path("output/v2") and bundle == Path("out/v2")
    assert "mAP" in metrics and not Path("metrics.json").exists()
    assert [(index, round(time, 3)) for index, time, _, _ in frames] == [(0, 0), (1, 0.1), (2, 0.2)]
    assert all(
        image.shape == (64, 64, 3) and isinstance(each, ppcore.Detections) for *_, image, each in frames
    )


def test_the_keywords_of_predict_work_together():
    model, frame = ppcore.load(FIXTURE), cv2.imread(str(SCENE))
    every = model.predict(SCENE, threshold=0, image_size=160)
    of_class = every[every.class_ids == every.class_ids[0]]
    cut = float(of_class.scores[:2].mean())
    found = model.predict(frame, bgr=True, classes=every.labels[:1], threshold=cut, image_size=160)
    assert len(set(every.labels)) > 1 and found.to_dicts() == of_class[:1].to_dicts()
