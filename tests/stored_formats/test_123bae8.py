"""What commit 123bae8 stored opens, gives the answers that it gave then, and resumes. See `record.py`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import ppcore
from ppcore.config.upgrading import CHECKPOINT_FORMAT
from ppcore.data.dataset import LabelledImages
from ppcore.data.detection.labelled import LabelledFolder
from ppcore.weights.files import write_stored
from tests.stored_formats.answers import as_plain, assert_alike, resume
from tests.support import tensors
from tests.support.stored import STORED_QUICK

pytestmark = pytest.mark.usefixtures("in_123bae8")

ANSWERS = json.loads((STORED_QUICK / "answers.json").read_text())
RUNS = {Path(path).parent.name: answers for path, answers in ANSWERS.items() if "resumed" in answers}
QUICK = "runs/quick/model_final.pdparams"


@pytest.fixture(autouse=True)
def mirroring_as_recorded(monkeypatch):
    """The recorded losses are of mirrored images, also for keypoints that have no pairs."""
    monkeypatch.setattr(LabelledImages, "why_not_mirrored", None)


@pytest.fixture
def other_quick():
    """`quick` as a later release may ship it: another backbone, which the file with the recipe tunes."""
    Path("base.yml").write_text(
        "_BASE_: [quick]\nDetector: {backbone: MobileNet}\nMobileNet: {feature_maps: [5, 11]}\n"
        "LightFPN: {out_channels: 24}\nTrainReader: {batch_size: 2}\nLearningRate: {base_lr: 0.1}\n"
    )
    Path("other.yml").write_text("_BASE_: [base.yml]\nrecipe: QuickRecipe\nMobileNet: {scale: 0.5}\n")
    return "other.yml"


@pytest.mark.parametrize("path", ANSWERS)
def test_a_model_predicts_and_scores_as_it_did(path):
    answers = ANSWERS[path]
    assert_alike(as_plain(ppcore.load(path).predict(answers["question"])), answers["prediction"])
    assert_alike(ppcore.evaluate(path, data=answers["data"]).metrics, answers["metrics"])


@pytest.mark.parametrize("run", RUNS)
def test_a_run_resumes_from_its_own_config_as_it_did(run):
    found = resume(f"runs/{run}/config.yml", f"runs/{run}", RUNS[run]["question"], name=run)
    assert_alike(found, RUNS[run]["resumed"])


@pytest.mark.parametrize("run", ["quick", "quick_n", "quick_seg", "quick_obb", "quick_pose"])
def test_a_detector_opens_and_resumes_under_todays_config_of_its_name(run):
    answers = RUNS[run]
    model = ppcore.load(run, {"weights": f"runs/{run}/model_final"})
    assert_alike(as_plain(model.predict(answers["question"])), answers["prediction"])
    found = resume(run, f"runs/{run}", answers["question"], data="data/bars", overrides={"save_dir": "runs"})
    assert_alike(found, answers["resumed"])


@pytest.mark.parametrize("has_guide", [False, True])
def test_a_checkpoint_keeps_its_network_under_a_config_with_other_parts(other_quick, has_guide):
    answers, config = RUNS["quick"], "quick_l" if has_guide else other_quick
    model = ppcore.load(config, {"weights": QUICK})
    assert_alike(as_plain(model.predict(answers["question"])), answers["prediction"])
    options = {"data": "data/bars", "name": "quick", "overrides": {"save_dir": "runs"}}
    assert_alike(resume(config, "runs/quick", answers["question"], **options), answers["resumed"])


@pytest.mark.parametrize(("is_shipped", "start"), [(True, QUICK), (False, "runs/quick")])
def test_fine_tuning_starts_from_every_tensor_of_the_stored_network(other_quick, is_shipped, start):
    settings = {"pretrain_weights": start, "max_iters": 1, "LearningRate.base_lr": 1e-9}
    run = ppcore.train("quick" if is_shipped else other_quick, "data/bars", settings, evaluate=False)
    before, after = tensors(QUICK), tensors(run.final)
    assert before.keys() == after.keys() and "head.scores.bias" in after
    for name in (name for name in before if not name.endswith(("._mean", "._variance"))):
        np.testing.assert_allclose(after[name], before[name], atol=1e-6, err_msg=name)


def test_a_backbone_that_the_user_chooses_is_not_replaced():
    with pytest.raises(ppcore.UserError, match="does not fit this config"):
        ppcore.load("quick", {"weights": QUICK, "Detector.backbone": "LCNet", "LCNet.scale": 0.25})


def test_a_corrected_set_still_tells_a_persons_labels_from_the_models():
    images = LabelledFolder("labelled", "all").load().images
    assert {image.path.stem for image in images if not image.is_model_labelled} == {"1", "2", "3"}
    assert len(images) == 9 and all(len(image.boxes) for image in images)
    again = ppcore.label("labelled/images", weights=QUICK, examples="labelled", output_dir="again")
    assert (again.examples, again.photos) == (3, 6)


def test_a_rerun_keeps_the_corrections_of_such_a_set(tmp_path):
    mine = shutil.copytree("labelled", tmp_path / "mine")
    noted = json.loads((mine / "images/4.json").read_text())
    noted["shapes"][0]["flags"] = {"occluded": True}
    (mine / "images/4.json").write_text(json.dumps(noted))
    files = {path: path.read_bytes() for path in mine.glob("images/[1-4].json")}
    again = ppcore.label("labelled/images", weights=QUICK, threshold=0.2, output_dir=mine)
    assert (again.examples, again.photos) == (4, 5)
    assert {path: path.read_bytes() for path in files} == files


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("YOLOv3: {backbone: MobileNet}", r"mine.yml:2: .*YOLOv3.backbone is now Detector.backbone"),
        ("YOLOv3: {yolo_head: PointHead}", "YOLOv3.yolo_head is now Detector.head"),
        ("YOLOv3: {post_process: null}", "YOLOv3.post_process is gone"),
        ("architecture: YOLOv3\nYOLOv3: {backbone: MobileNet}", "Set architecture: Detector"),
    ],
)
def test_a_config_that_takes_quick_for_yolo_is_given_the_step(text, step):
    Path("mine.yml").write_text(f"_BASE_: [quick]\n{text}\n")
    with pytest.raises(ppcore.UserError, match=step):
        ppcore.build_model(ppcore.load_config("mine.yml"))


@pytest.mark.parametrize(
    ("config", "option", "step"),
    [
        ("quick", "YOLOv3.backbone=MobileNet", "is now Detector.backbone"),
        ("runs/quick/config.yml", "YOLOv3.neck=LCPAN", "is now Detector.neck"),
        ("ppyoloe_plus_s_coco", "YOLOv3.yolo_head=PointHead", "Set architecture: Detector"),
    ],
)
def test_an_option_that_takes_quick_for_yolo_is_given_the_step(config, option, step):
    with pytest.raises(ppcore.UserError, match=step):
        ppcore.build_model(ppcore.load_config(config, [option]))


def test_a_later_format_asks_for_an_upgrade():
    write_stored(Path("w.pdparams"), {}, {"format_version": CHECKPOINT_FORMAT + 1})
    with pytest.raises(ppcore.UserError, match="Upgrade ppcore"):
        ppcore.load("w.pdparams")
