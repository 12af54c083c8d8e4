"""Mask RT-DETR, shrunk, under PaddleDetection's own reader."""

import math

import cv2
import numpy as np
import pytest

import ppcore
from ppcore.processors.postprocess import DETRPostProcess
from ppcore.processors.shapes import QueryMasks
from tests.modeling.paddledet.families import CASES


@pytest.mark.long
def test_it_trains_on_photos_with_and_without_objects(shared, bars, tmp_path):
    case = CASES["mask_rtdetr_denoising"]
    settings = {
        "pretrain_weights": None,
        "TrainReader.batch_transforms.BatchRandomResize.target_size": [96],
        **{f"{split}Reader.sample_transforms.Resize.target_size": 96 for split in ("Eval", "Test")},
        "TrainReader.batch_size": 1,
        "TrainReader.shuffle": False,
        "max_iters": 3,
        "log_iter": 1,
        "save_dir": tmp_path,
    }
    run = ppcore.train(shared / "upstream-configs" / case.path, bars, case.overrides | settings)
    assert math.isfinite(run.metrics["mask_AP"])
    found = ppcore.load(run.final).predict(bars / "val/1.png", threshold=0)
    assert found.masks.shape == (20, 64, 96)  # one for each query


def test_a_mask_is_its_logits_resized_to_the_whole_photo():
    rng = np.random.default_rng(0)
    maps = np.float32(rng.normal(-1.5, 1, (1, 3, 6, 8)))
    maps[0, 2] = -1
    decoded = {
        "boxes": np.float32([[[0, 0, 4, 4]] * 3]),
        "scores": np.float32([[[0.9], [0.8], [0.7]]]),
        "codes": np.eye(3, dtype=np.float32)[None],
        "maps": maps,
    }
    batch = {"im_shape": np.float32([[24, 32]]), "scale_factor": np.float32([[24 / 50, 32 / 90]])}
    (found,) = QueryMasks(DETRPostProcess(3))(decoded, batch)
    np.testing.assert_array_equal(found.masks, [cv2.resize(each, (90, 50)) > 0 for each in maps[0]])
    assert found.areas[:2].all()
