"""quick_seg, quick_obb and quick_pose, shrunk, from a folder to a bundle."""

import json
from typing import NamedTuple

import numpy as np
import onnxruntime
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import ppcore
from ppcore.metrics.shapes import DEFAULT_SIGMA
from ppcore.ops.rotated import corners_of

pytestmark = pytest.mark.long

TINY = {
    "pretrain_weights": None,
    "Detector.backbone": "MobileNetV4",
    "MobileNetV4.return_idx": [0, 1],
    "LightFPN.min_stride": 4,
    "LightFPN.out_channels": 16,
    "LightFPN.max_stride": 16,
    "LearningRate.base_lr": 0.01,
    "MultiClassNMS.keep_top_k": 10,
    "PointHead.min_stride": 8,
    "TrainReader.batch_size": 4,
    "image_size": 96,
    "crop_size": 64,
    "Collage.prob": 0.3,
    "snapshot_epoch": 100,
    "use_ema": False,
}
FINER = 50  # so that the pixels of a thin bar do not decide an overlap


class Kind(NamedTuple):
    config: str
    prefix: str
    field: str


MASKS = Kind("quick_seg", "mask", "masks")
ROTATED = Kind("quick_obb", "obb", "corners")
KEYPOINTS = Kind("quick_pose", "keypoint", "keypoints")


@pytest.fixture(scope="module", params=[MASKS, ROTATED, KEYPOINTS], ids=lambda kind: kind.config)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def run(kind, bars, tmp_path_factory):
    return ppcore.train(
        kind.config, bars, TINY | {"epoch": 20, "save_dir": str(tmp_path_factory.mktemp("run"))}
    )


def test_it_learns_its_shape_and_is_chosen_by_it(kind, run):
    assert run.metrics[f"{kind.prefix}_AP50"] > 0.3
    assert run.metrics[f"{kind.prefix}_AP/bar"] == pytest.approx(run.metrics[f"{kind.prefix}_AP"])


def test_another_library_scores_its_results_alike(kind, run, bars):
    truth, results = COCO(bars / "val/_annotations.coco.json"), run.folder / f"{kind.prefix}.json"
    rows = json.loads(results.read_text())
    if kind is ROTATED:  # pycocotools has no rotated boxes, and comes near through finely drawn masks
        rows = [row | {"segmentation": [corners_of(np.array([row["obb"]])).ravel()]} for row in rows]
        for row in (*rows, *truth.anns.values()):
            row["segmentation"] = [np.multiply(ring, FINER).tolist() for ring in row["segmentation"]]
        for image in truth.imgs.values():
            image.update(height=image["height"] * FINER, width=image["width"] * FINER)
    scoring = COCOeval(truth, truth.loadRes(rows), "keypoints" if kind is KEYPOINTS else "segm")
    scoring.params.kpt_oks_sigmas = np.full(2, DEFAULT_SIGMA)
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    ours = [value for key, value in run.metrics.items() if key.startswith(kind.prefix) and "/" not in key]
    assert ours == pytest.approx(scoring.stats.tolist(), abs=0.06 if kind is ROTATED else 1e-9)


def test_a_threshold_gives_the_best_of_the_whole_prediction(run, bars):
    model, photo = ppcore.load(run.final), bars / "val/2.png"
    [whole] = model.run([model.processor.sample(photo)])
    for count in (1, len(whole) // 2, len(whole)):
        found = model.predict(photo, float(whole.scores[count - 1]))
        assert found.to_dicts() == whole[:count].to_dicts()


def test_tiles_keep_the_shapes(kind, run, bars):
    found = ppcore.load(run.final).predict(bars / "val/2.png", 0.05, slice_size=64)
    assert len(getattr(found, kind.field)) == len(found) > 0
    assert found.masks is None or found.masks.shape[1:] == (64, 96)


def test_it_is_pruned_and_its_bundle_scores_the_same(kind, run, bars, tmp_path, capfd):
    start = {"pretrain_weights": str(run.final), "Prune": {"ratio": 0.25, "round_to": 4}, "epoch": 2}
    pruned = ppcore.train(kind.config, bars, TINY | start | {"save_dir": str(tmp_path)})
    assert pruned.final.stat().st_size < 0.9 * run.final.stat().st_size
    bundle = ppcore.export(pruned.final, output_dir=tmp_path / "bundle")
    score = f"{kind.prefix}_AP"
    assert 0 < pruned.metrics[score] == pytest.approx(ppcore.evaluate(bundle, bars).metrics[score], abs=0.002)
    capfd.readouterr()
    onnxruntime.InferenceSession(bundle / "model.onnx")  # as a user's own program opens it
    assert "not used by any node" not in capfd.readouterr().err
    with pytest.raises(ppcore.UserError, match="no ONNX form"):
        ppcore.export(bundle, with_nms=True)


@pytest.mark.parametrize("learns_shape", [True, False])
def test_it_labels_photos_for_a_student(kind, run, bars, shapes, tmp_path, learns_shape, capsys):
    distill = {"teacher": str(run.final), "unlabeled": str(shapes)}
    settings = TINY | {"epoch": 1, "save_dir": str(tmp_path), "Distill": distill}
    student = ppcore.train(kind.config if learns_shape else "quick", bars, settings)
    assert "The teacher has labelled" in capsys.readouterr().err
    assert (f"{kind.prefix}_AP" in student.metrics) == learns_shape


def test_a_shape_that_the_model_does_not_predict_is_refused(bars, tmp_path):
    with pytest.raises(ppcore.UserError, match=r"predicts boxes, and shape is mask.*quick_seg"):
        ppcore.train("quick", bars, TINY | {"shape": "mask", "save_dir": str(tmp_path)})
