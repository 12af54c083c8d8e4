"""The Python on each page of the manual, run as it is written, with tiny stored models under its names.

`test_examples.py` has the README and the page on Python, which train their own. The task in `architecture.md`
has a test of its own too.
"""

import json
import re
import shutil
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

import ppcore
from ppcore.config import registry
from ppcore.experiment.checked_config import register_all
from ppcore.media.image import read_image
from ppcore.media.video import VideoWriter
from tests.support import ROOT, TINY_DETECTOR
from tests.support.parts import SPOT, part
from tests.support.pipelines import photo_of
from tests.support.sam import TINY_SAM
from tests.support.serving import serving
from tests.support.stored import STORED, STORED_QUICK

PHOTO = STORED_QUICK / "data/bars/val/2.png"  # a red bar and a blue one
PROGRAM = re.compile(r"```python\n(.*?)```", re.DOTALL)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(STORED_QUICK / "bundles", "output_inference")
    Image.open(PHOTO).save("street.jpg", quality=100, subsampling=0)
    with closing(VideoWriter(Path("clip.mp4"), 10)) as writer:
        for _ in range(4):
            writer.write(read_image(PHOTO))


def run_page(name, swaps=(), **names):
    """The page's programs in turn. `swaps` put this test's own class names or address in place of theirs."""
    for program in PROGRAM.findall((ROOT / f"docs/{name}.md").read_text(encoding="utf-8")):
        for theirs, ours in swaps:
            program = program.replace(theirs, ours)
        exec(program, names := {"ppcore": ppcore, "__name__": name} | names)
    return names


def stand_in(name, base, **settings):
    """A file in the working folder comes before the shipped config of its name."""
    Path(name).write_text(json.dumps({"_BASE_": [base], **settings}, default=str))


def test_every_page_with_a_program_has_a_test():
    pages = {page.stem for page in ROOT.glob("docs/*.md") if PROGRAM.search(page.read_text(encoding="utf-8"))}
    assert {page for page in pages if f"test_{page}" not in globals()} == {"python", "architecture"}


def test_classes():
    shutil.copy(STORED_QUICK / "data/classes/blue/0.png", "photo.jpg")
    assert run_page("classes")["found"].label == "blue"


def test_configs():
    register_all()
    before = set(registry.registered)
    try:
        run_page("configs")
        steps = ["Decode", "Blot", "UpsideDown", "NormalizeImage", "Permute"]
        settings = {"Detector.backbone": "MyBackbone", "MyBackbone.width": 8, "max_iters": 1}
        settings["TrainReader.sample_transforms"] = [{step: {}} for step in steps]
        run = ppcore.train(TINY_DETECTOR, STORED_QUICK / "data/bars", settings, evaluate=False)
        assert ppcore.load(run.final).class_names == ("red", "blue")
    finally:
        for name in set(registry.registered) - before:
            del registry._classes[name]


def test_export():
    assert sorted(run_page("export")["found"].labels) == ["blue", "red"]


def test_inspection(inspector):
    shutil.copytree(inspector / "bundle/quick_anomaly_n", "output_inference/quick_anomaly")
    Image.fromarray(part(40, SPOT)).save("part.jpg", quality=100, subsampling=0)
    assert run_page("inspection")["found"].is_anomalous and Image.open("judged.jpg").size == (96, 48)


def test_labelling():
    stand_in("owlvit_b32", ROOT / "tests/tiny_owlvit.yml", weights=ROOT / "tests/modeling/vit/owlvit")
    stand_in("quick", TINY_DETECTOR, max_iters=1)
    shutil.copytree(STORED_QUICK / "data/bars/val", "five")
    shutil.copytree(STORED_QUICK / "data/bars/train", "photos", ignore=shutil.ignore_patterns("*.json"))
    names = run_page(
        "labelling", [('"cone"', '"red"'), ("cube=", "blue="), ("outliner()", f"outliner({str(TINY_SAM)!r})")]
    )
    assert names["boxed"].masks.shape == (1, 64, 96)
    assert (names["result"].photos, names["result"].examples) == (16, 4)
    assert ppcore.load(names["run"].best).class_names == ("red", "blue")


def test_ocr(toys):
    shutil.copytree(toys / "signs", "read")
    Image.fromarray(photo_of(("RGB", 60, 80))).save("street.jpg", quality=100, subsampling=0)
    assert run_page("ocr")["line"].text == "RGB"


def test_pipelines(toys):
    shutil.copytree(toys / "signs", "read")
    Image.fromarray(photo_of(("RGB", 60, 80))).save("car.jpg", quality=100, subsampling=0)
    names = run_page("pipelines", [("plates.yml", "read")])
    assert [row["text"]["text"] for row in names["rows"]] == ["RGB"] and len(names["crops"]) == 1


def test_recipes():
    shutil.copytree(STORED_QUICK / "data/bars", "photos")
    for run, name in (("quick", "v1"), ("quick_n", "v2")):
        folder = shutil.copytree(STORED_QUICK / "runs" / run, Path("output", name))
        (folder / "model_final.pdparams").rename(folder / "best_model.pdparams")
    names = run_page("recipes", [('"car", "truck"', '"red"')])
    assert min(names["comparison"].scores["mAP"]) > 0.5
    rows = map(json.loads, Path("objects.jsonl").read_text().splitlines())
    assert [(row["frame"], row["label"]) for row in rows] == [(frame, "red") for frame in range(4)]
    assert Image.open("busiest.jpg").size == (96, 64)


def test_results(monkeypatch):
    # supervision is not installed, as it would put its own OpenCV over ours.
    monkeypatch.setitem(sys.modules, "supervision", SimpleNamespace(Detections=lambda *columns: columns))
    names = run_page("results")
    assert sorted(names["table"]["label"]) == ["blue", "red"] and Image.open("drawn.jpg").size == (96, 64)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_serving():
    with serving("output_inference/quick") as client:
        names = run_page("serving", [("127.0.0.1:8000", client.base_url.netloc.decode())])
    assert names["boxes"] == pytest.approx(
        ppcore.load("output_inference/quick").predict("street.jpg").boxes, abs=0.01
    )


def test_shapes():
    Path("output/quick_seg").mkdir(parents=True)
    shutil.copy(STORED_QUICK / "runs/quick_seg/model_final.pdparams", "output/quick_seg/best_model.pdparams")
    assert 300 < run_page("shapes")["mask"].sum() < 900  # a bar is 16 by 30 to 42 pixels


def test_tables():
    rows = (f"{rooms},{('Leeds', 'York')[rooms % 2]},{rooms % 7},{10 * rooms}\n" for rooms in range(20))
    Path("houses.csv").write_text("rooms,town,age,price\n" + "".join(rows))
    ppcore.train("housing", "houses.csv", {"max_iters": 1}, evaluate=False)
    assert list(run_page("tables")["model"].predict({"rooms": 5, "town": "York", "age": 1})) == ["price"]


def test_text():
    for name, run in (("distilbert_sst2", "bert_finetune"), ("bert_mlm", "bert_mlm")):
        stand_in(name, STORED / f"runs/{run}/config.yml", weights=STORED / f"runs/{run}/model_final.pdparams")
    assert run_page("text")["found"].label in ("no", "yes")


def test_training():
    stand_in("quick", TINY_DETECTOR, snapshot_epoch=20, TrainReader={"batch_size": 16})
    shutil.copytree(STORED_QUICK / "data/bars", "photos")
    assert run_page("training", [('"epoch": 20', '"epoch": 1')])["model"].class_names == ("red", "blue")


def test_video():
    names = run_page("video")
    assert len(set(names["frame"].prediction.track_ids)) == 2
    assert not any(names["result"].counts["lines"]["gate"]["right"].values())  # the bars stand still


def test_ui():
    Path("photos").mkdir()
    shutil.copy("street.jpg", "photos")
    run_page("ui")
    assert ppcore.check("photos_yolo").classes == ["traffic cone"]
