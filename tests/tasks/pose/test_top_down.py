"""A top-down keypoint model, shrunk, from a folder to a pipeline's bundle."""

import json
from pathlib import Path

import numpy as np
import paddle
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import ppcore
from ppcore.data.augment import Context
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.metrics.shapes import DEFAULT_SIGMA
from ppcore.processors.top_down import object_at
from tests.support.bundles import FIXTURE, SCENE

pytestmark = pytest.mark.long

TINY = {
    "pretrain_weights": None,
    "TopDownHRNet.backbone": {"name": "MobileNetV4", "return_idx": [0]},
    "trainsize": [32, 32],
    "TrainReader.batch_size": 4,
    "LearningRate.base_lr": 0.02,
    "snapshot_epoch": 100,
    "use_ema": False,
}


@pytest.fixture(scope="module")
def run(bars, tmp_path_factory):
    return ppcore.train(
        "tinypose_finetune", bars, TINY | {"epoch": 40, "save_dir": tmp_path_factory.mktemp("run")}
    )


def test_it_learns_and_another_library_scores_it_alike(run, bars):
    assert run.metrics["keypoint_AP50"] > 0.3 and "mAP" not in run.metrics
    truth = COCO(bars / "val/_annotations.coco.json")
    judge = COCOeval(
        truth, truth.loadRes(json.loads((run.folder / "keypoint.json").read_text())), "keypoints"
    )
    judge.params.kpt_oks_sigmas = np.full(len(ppcore.load(run.final).keypoint_names), DEFAULT_SIGMA)
    for step in (judge.evaluate, judge.accumulate, judge.summarize):
        step()
    assert run.metrics["keypoint_AP"] == pytest.approx(judge.stats[0], abs=0.01)
    assert (run.folder / "report.html").read_text().count("data:image/jpeg") > 4


def test_as_a_stage_it_sees_around_each_box_and_exports(run, tmp_path):
    stages = [{"name": "shape", "weights": str(FIXTURE)}, {"name": "pose", "weights": str(run.final)}]
    (config := tmp_path / "poses.yml").write_text(json.dumps({"stages": stages}))
    found, alone = ppcore.load(config).predict(SCENE), ppcore.load(run.final)
    expected = alone.run({"im_file": Path(SCENE), **object_at(box)} for box in found.boxes)
    shipped = ppcore.load(ppcore.export(config=config, output_dir=tmp_path)).predict(SCENE)
    assert len(found) > 1
    for box, answer, wanted, exported in zip(
        found.boxes, found.data["pose"], expected, shipped.data["pose"], strict=True
    ):
        np.testing.assert_array_equal(answer.boxes, [box])
        np.testing.assert_allclose(answer.keypoints, wanted.keypoints, atol=0.01)
        np.testing.assert_allclose(exported.keypoints, wanted.keypoints, atol=0.05)


@pytest.mark.parametrize("file", ["tinypose_128x96", "tinypose_256x256_hand"])
def test_under_upstreams_readers_each_peak_stays_on_its_point(shared, file, tmp_path):
    """A left and a right point are painted in their colours. A mirror must swap their maps."""
    config = ppcore.load_config(shared / f"upstream-configs/keypoint/tiny_pose/{file}.yml")
    steps = (
        CheckedConfig.of(config.without("TrainDataset", "EvalDataset")).parts["TrainReader"].sample_transforms
    )
    steps, swapped = [step for step in steps if "Dropping" not in type(step).__name__], set()
    for seed in range(12):
        image, points = np.zeros((200, 200, 3), np.uint8), np.float32([[[85, 100, 2], [115, 95, 2]]])
        image[95:106, 80:91, 0] = image[90:101, 110:121, 1] = 255
        box, context = np.float32([50, 50, 150, 150]), Context(np.random.default_rng(seed), 0, 1, dict)
        sample = {"image": image, "gt_bbox": box[None], "gt_keypoints": points, "gt_flip_order": (1, 0)}
        sample |= object_at(box)
        for step in steps:
            sample = step(sample, context) if hasattr(step, "lazy") else step(sample)
        peaks = [np.unravel_index(each.argmax(), each.shape) for each in sample["gt_heat_maps"]]
        colours = [sample["image"][4 * row, 4 * column].tolist() for row, column in peaks]
        is_mirrored = np.linalg.det(sample["to_photo"][:, :2]) < 0
        assert colours == [[255, 0, 0], [0, 255, 0]][:: -1 if is_mirrored else 1]
        swapped.add(is_mirrored)
    assert swapped == {True, False}


def test_upstreams_config_takes_its_points_from_other_data(shared, bars, tmp_path):
    config = shared / "upstream-configs/keypoint/tiny_pose/tinypose_128x96.yml"
    small = {key: TINY[key] for key in ("TopDownHRNet.backbone", "trainsize")} | {"TopDownHRNet.width": None}
    run = ppcore.train(
        config, bars, small | {"max_iters": 1, "TrainReader.batch_size": 2, "save_dir": tmp_path}
    )
    model = ppcore.load(run.final)
    assert model.predict(SCENE).keypoints.shape == (1, len(model.keypoint_names), 3) != (1, 17, 3)


def test_upstreams_weights_need_no_data(shared, tmp_path):
    config, small = (
        shared / "upstream-configs/keypoint/hrnet/hrnet_w32_256x192.yml",
        {"HRNet.width": 4, "TopDownHRNet.width": 4},
    )
    paddle.save(
        ppcore.build_model(ppcore.load_config(config, small)).state_dict(),
        str(weights := tmp_path / "w.pdparams"),
    )
    model = ppcore.load(config, small | {"trainsize": [32, 32], "weights": weights})
    assert model.predict(SCENE).labels == ["person"] and model.keypoint_names[:2] == ("nose", "left_eye")


def test_a_set_without_keypoints_is_refused(shapes, tmp_path):
    with pytest.raises(ppcore.UserError, match="keypoints"):
        ppcore.train("tinypose_finetune", shapes, TINY | {"save_dir": tmp_path})
