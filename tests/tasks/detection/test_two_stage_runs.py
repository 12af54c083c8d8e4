"""Mask R-CNN, shrunk, from a folder to a server. It has every part of Faster R-CNN."""

import pytest

import ppcore
from ppcore.engine.trainer import Callback
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.workflows.train.run import train
from tests.support import assert_same_tensors
from tests.support.bundles import assert_same_boxes, detections
from tests.support.serving import serving

pytestmark = pytest.mark.long

CONFIG = "mask_rcnn_r50_finetune"
FEW = {"pre_nms_top_n": 50, "post_nms_top_n": 16}
TINY = {
    "pretrain_weights": None,
    "ResNet": {"depth": 18, "num_stages": 2, "return_idx": [0, 1], "freeze_at": -1, "freeze_norm": False},
    "FPN.out_channel": 16,
    "RPNHead": {
        "anchor_generator": {"anchor_sizes": [[16], [32], [48]]},
        **dict.fromkeys(["train_proposal", "test_proposal"], FEW),
    },
    **{f"{head}.roi_extractor.end_level": 1 for head in ("BBoxHead", "MaskHead")},
    "BBoxAssigner.batch_size_per_im": 12,
    "TwoFCHead.out_channel": 32,
    "MaskFeat": {"out_channel": 16, "num_convs": 1},
    "MultiClassNMS.keep_top_k": 10,
    "LearningRate.base_lr": 0.002,
    "image_size": 64,
    "TrainReader.batch_transforms.BatchRandomResize.target_size": [64],
    "snapshot_epoch": 100,
    "use_ema": False,
}


@pytest.fixture(scope="module")
def run(bars, tmp_path_factory):
    return ppcore.train(CONFIG, bars, TINY | {"epoch": 20, "save_dir": str(tmp_path_factory.mktemp("run"))})


def test_it_learns_boxes_and_masks_and_reports_on_them(run):
    assert min(run.metrics["AP50"], run.metrics["mask_AP50"]) > 0.3
    assert "bar" in (run.folder / "report.html").read_text(encoding="utf-8")


def test_a_resumed_run_draws_the_same_anchors_and_regions(bars, tmp_path):
    class Crash(Callback):
        def before_step(self, trainer):
            if trainer.progress.step == 5:
                raise ZeroDivisionError

    def fit(folder, **options):
        settings = TINY | {"epoch": 2, "snapshot_epoch": 1, "save_dir": tmp_path / folder}
        checked = CheckedConfig.of(compose_config(CONFIG, data=bars, overrides=settings))
        return train(checked, evaluate=False, **options)

    with pytest.raises(ZeroDivisionError):
        fit("broken", callbacks=[Crash()])
    assert_same_tensors(fit("broken", resume="auto").final, fit("whole").final)


def test_it_is_pruned_exported_served_and_quantized(run, bars, tmp_path):
    start = {"pretrain_weights": str(run.final), "Prune": {"ratio": 0.1, "round_to": 4}, "Distill": {}}
    pruned = ppcore.train(CONFIG, bars, TINY | start | {"epoch": 3, "save_dir": str(tmp_path)})
    assert pruned.final.stat().st_size < 0.95 * run.final.stat().st_size

    bundle = ppcore.export(pruned.final, output_dir=tmp_path / "float")
    score = pruned.metrics["mask_AP"]
    assert 0 < score == pytest.approx(ppcore.evaluate(bundle, bars).metrics["mask_AP"], abs=0.01)

    photo = bars / "val/2.png"
    with serving(bundle) as client:
        [record] = client.post("/predict?threshold=0.1", content=photo.read_bytes()).json()["predictions"]
    expected = ppcore.load(bundle).predict(photo, 0.1)
    assert len(expected) > 0
    assert_same_boxes(expected, detections(record))

    ppcore.quantize(bundle, data=bars, max_drop=0.5, output_dir=tmp_path / "int8")
    assert ppcore.evaluate(tmp_path / "int8" / bundle.name, bars).metrics["mask_AP"] > score / 2
