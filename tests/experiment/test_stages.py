"""A pipeline's config, and its bundle."""

import shutil
import sys

import numpy as np
import pytest
import yaml
from PIL import Image

import ppcore
from ppcore.experiment.stages import StageConfig
from ppcore.exporter import ExportError
from tests.support import run
from tests.support.bundles import CHECKPOINT, FIXTURE, SCENE
from tests.support.pipelines import photo_of, write_pipeline
from tests.support.stored import STORED


@pytest.fixture
def here(toys, tmp_path):
    for name in ("signs", "colour"):
        shutil.copytree(toys / name, tmp_path / name)
    return tmp_path


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (
            "{name: b, weights: colour, crops_off: a}",
            r"p.yml:3: crops_off is not a setting. Did you mean crops_of",
        ),
        ("{name: b, weights: colour, crops_of: c}", "p.yml:3: crops_of is c, which is no earlier stage"),
        (
            "{name: b, weights: colour, classes: [txt]}",
            "p.yml:3: the stage a has no class txt. Did you mean text",
        ),
        ("{name: b, weights: colour, margin: 10}", "p.yml:3: margin is 10"),
        ("{name: b, weights: colour, threshold: 50}", "p.yml:3: threshold takes"),
        ("{name: b, weights: color}", "p.yml:3: in the stage b: .*color: there is no such"),
        ("{name: b}", "names no model"),
        ("{weights: colour}", "A stage needs a value for name"),
        ("{name: A, weights: colour}", "two stages are called A"),
        ("{name: score, weights: colour}", "objects have a score of their own"),
        ("{name: ../b, weights: colour}", "Write it with letters"),
        ("{name: b, weights: p.yml}", "is a pipeline's config"),
        (f"{{name: b, weights: {STORED}/bundles/housing}}", "takes no images"),
        ("{name: b, weights: colour}\n- {name: c, weights: colour, crops_of: b}", "b finds no objects"),
        ("colour", "stages takes a list"),
        ("{name: b, weights: colour}\nepoch: 3", "p.yml:4: epoch is not a setting of a pipeline"),
    ],
)
def test_a_fault_names_its_line(here, second, message):
    (here / "p.yml").write_text(f"stages:\n- {{name: a, weights: signs/line}}\n- {second}\n")
    with pytest.raises(ppcore.UserError, match=message):
        ppcore.load(here / "p.yml")


def test_the_first_stage_is_a_detector_of_whole_photos(here):
    with pytest.raises(ppcore.UserError, match="Start with a detector"):
        ppcore.load(write_pipeline(here / "p.yml", {"name": "a", "weights": "colour"}))
    with pytest.raises(ppcore.UserError, match="takes no margin"):
        ppcore.load(write_pipeline(here / "p.yml", {"name": "a", "weights": FIXTURE, "margin": 1}))


def test_what_takes_one_model_says_so(here):
    config = write_pipeline(here / "p.yml", {"name": "a", "weights": "signs"})
    for call in (lambda: ppcore.train(config), lambda: ppcore.quantize(here / "signs")):
        with pytest.raises(ppcore.UserError, match="is a pipeline, and this takes one model"):
            call()
    with pytest.raises(ppcore.UserError, match="names its own models"):
        ppcore.infer(FIXTURE, config=config, infer_img=SCENE)


def test_a_pipelines_bundle_stands_for_its_namesake_or_for_all_its_stages(here):
    image = photo_of(("RGG", 20, 30))
    halves = {"name": "line", "weights": "signs"}, {"name": "text", "weights": "signs\\"}
    whole = {"name": "sign", "weights": "signs"}, {"name": "colour", "weights": "colour"}
    (row,) = ppcore.load(write_pipeline(here / "p.yml", *halves)).predict(image).to_dicts()
    assert row["text"]["text"] == "RGG"
    (row,) = ppcore.load(write_pipeline(here / "p.yml", *whole)).predict(image).to_dicts()
    assert (row["text"]["text"], row["colour"]["label"]) == ("RGG", "green")


def test_bundles_in_a_chain_need_no_paddle(here):
    Image.fromarray(photo_of(("RGG", 20, 30))).save(here / "a.png")
    write_pipeline(here / "p.yml", {"name": "sign", "weights": "signs"})
    code = "import sys; sys.modules['paddle'] = None; import ppcore; "
    code += "print(ppcore.load('p.yml').predict('a.png').data)"
    assert "text='RGG'" in run([sys.executable, "-c", code], cwd=here).output


def test_a_checkpoint_and_a_bundle_become_one_bundle_that_stands_alone(here, shapes):
    config = write_pipeline(
        here / "colours.yml",
        {"name": "shape", "weights": CHECKPOINT, "threshold": 0.1},
        {"name": "colour", "weights": "colour", "classes": "circle", "margin": 0.25},
    )
    expected = ppcore.load(config).predict(SCENE)
    bundle = ppcore.export(config=config, data=shapes, output_dir=here / "out")
    shutil.rmtree(here / "colour")
    found = ppcore.load(bundle.rename(here / "moved")).predict(SCENE)
    assert np.abs(found.boxes - expected.boxes).max() < 0.1 and found.scores.min() < 0.4
    scores = [[answer and answer.score for answer in each.data["colour"]] for each in (found, expected)]
    assert scores[0] == pytest.approx(scores[1], abs=0.02) and any(scores[0])
    description = yaml.safe_load((here / "moved/infer_cfg.yml").read_text())
    assert "answers in 4 images the same" in description["checks"]["stages"]
    assert {"shape/model.onnx", "colour/infer_cfg.yml"} <= set(description["files"])


def test_a_bundle_that_answers_otherwise_is_not_written(here, shapes, monkeypatch):
    stages = {"name": "shape", "weights": FIXTURE}, {"name": "colour", "weights": "colour", "margin": 1}
    monkeypatch.setattr(StageConfig, "in_bundle", lambda stage: {"name": stage.name, "weights": stage.name})
    with pytest.raises(ExportError, match="The pipeline does not match"):
        ppcore.export(config=write_pipeline(here / "p.yml", *stages), data=shapes, output_dir=here / "out")
    assert not (here / "out/p").exists()


def test_an_export_does_not_replace_a_stages_own_model(here):
    config = write_pipeline(here / "signs.yml", {"name": "line", "weights": "signs"})
    with pytest.raises(ppcore.UserError, match="holds the model of a stage"):
        ppcore.export(config=config, output_dir=here)
