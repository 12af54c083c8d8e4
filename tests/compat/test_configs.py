"""PaddleDetection's files as they are, and ppcore's own against them."""

import re

import numpy as np
import pytest

import ppcore
from ppcore.config.loader import shipped_configs
from ppcore.data.augment import Context
from ppcore.engine.schedule import RunLength
from ppcore.errors import UserError
from ppcore.experiment.checked_config import CheckedConfig
from tests.support.outline import outline

SAME_AS_UPSTREAM = {
    "yolov3_mobilenet_v1_roadsign": "yolov3/yolov3_mobilenet_v1_roadsign.yml",
    "yolov3_mobilenet_v1_coco": "yolov3/yolov3_mobilenet_v1_270e_coco.yml",
    "yolov3_darknet53_coco": "yolov3/yolov3_darknet53_270e_coco.yml",
    "yolov3_r34_coco": "yolov3/yolov3_r34_270e_coco.yml",
    "ppyolo_r18vd_coco": "ppyolo/ppyolo_r18vd_coco.yml",
    "ppyolo_r50vd_dcn_coco": "ppyolo/ppyolo_r50vd_dcn_1x_coco.yml",
    **{f"ppyoloe_plus_{size}_coco": f"ppyoloe/ppyoloe_plus_crn_{size}_80e_coco.yml" for size in "smlx"},
    "picodet_s_coco": "picodet/picodet_s_320_coco_lcnet.yml",
    "rtdetr_r18vd_coco": "rtdetr/rtdetr_r18vd_6x_coco.yml",
}
FAMILIES = ("yolov3", "ppyolo", "ppyoloe", "picodet", "rtdetr")


def recipe(config):
    checked = CheckedConfig.of(config)
    parts, settings = checked.parts, checked.parts["settings"]
    length = RunLength(settings.epoch * 200, 200)
    optimizer, training = parts["OptimizerBuilder"], parts["TrainReader"]
    transforms = [
        *training.sample_transforms,
        *training.batch_transforms,
        *parts["EvalReader"].sample_transforms,
    ]
    return {
        "rates": np.float32(
            [parts["LearningRate"].at(step, length) for step in range(0, length.steps, 50)]
        ).tolist(),
        "optimizer": (optimizer.method, getattr(optimizer.clip, "clip_norm", None)),
        "decay": None if type(optimizer.method).__name__ == "AdamW" else optimizer.regularizer,
        "ema": settings.use_ema and (settings.ema_decay, settings.ema_decay_type),
        "pretrain_weights": settings.pretrain_weights,
        "batch_size": training.batch_size,
        "transforms": [type(step).__name__ for step in transforms if type(step).__name__ != "PadBox"],
    }


@pytest.mark.parametrize(("ours", "theirs"), SAME_AS_UPSTREAM.items())
def test_a_shipped_config_is_upstreams_model_and_recipe(shared, ours, theirs):
    ours, theirs = ppcore.load_config(ours), ppcore.load_config(shared / "parity/configs" / theirs)
    assert outline(ours) == outline(theirs)
    assert recipe(ours) == recipe(theirs)
    photo = np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8)
    seen = []
    for config in (ours, theirs):
        sample = {"image": photo}
        for transform in CheckedConfig.of(config).parts["EvalReader"].sample_transforms:
            sample = transform(sample)
        seen.append(np.asarray(sample["image"]))
    np.testing.assert_array_equal(*seen)


def test_yolox_fine_tunes_upstreams_model_and_its_sizes_move_to_the_reader(shared):
    theirs = ppcore.load_config(shared / "upstream-configs/yolox/yolox_s_300e_coco.yml")
    assert outline(ppcore.load_config("yolox_s_finetune", {"num_classes": 80}))[0] == outline(theirs)[0]

    crowds = ppcore.load_config(shared / "upstream-configs/mot/bytetrack/bytetrack_yolox.yml")
    reader = CheckedConfig.of(crowds).parts["TrainReader"]
    fit, scale, sizes = reader.sample_transforms[3], reader.batch_transforms[0], set()
    for seed in range(40):
        context = Context(np.random.default_rng(seed), 0, 1, dict)
        white = {"image": np.full((40, 36, 3), 255, np.uint8), "gt_bbox": np.float32([[0, 0, 36, 40]])}
        (sample,) = scale([fit(white, context)], context)
        height, width = sample["image"].shape[:2]
        sizes.add((height // 32, width // 32))
        np.testing.assert_allclose(sample["gt_bbox"], [[0, 0, width / 2, height]], atol=0.5)
        assert sample["image"][0, width // 2 - 1 : width // 2 + 1, 0].tolist() == [255, 114]
    assert sizes == {(18, 32), (19, 34), (20, 36), (21, 37), (22, 39)}


def test_every_other_upstream_model_file_builds(shared):
    folder = shared / "parity/configs"
    files = [
        path for family in FAMILIES for path in (folder / family).rglob("*.yml") if "_base_" not in path.parts
    ]
    others = [path for path in files if str(path.relative_to(folder)) not in SAME_AS_UPSTREAM.values()]
    assert len(others) == 4
    for path in others:
        assert len(outline(ppcore.load_config(path))[0]) > 200


@pytest.mark.parametrize("name", [name for name in shipped_configs() if name.endswith("_coco")])
def test_fine_tuning_starts_from_the_coco_checkpoint_and_scales_its_rate(name):
    tuning, coco = ppcore.load_config(name.replace("_coco", "_finetune")), ppcore.load_config(name)
    assert tuning["pretrain_weights"] == coco["weights"]
    assert tuning["weights"] is None
    for config in (tuning, coco):
        assert CheckedConfig.of(config).parts["LearningRate"].reference_batch_size is not None


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"YOLOv3.backbone": "GhostNet"}, "lacks GhostNet backbones"),
        ({"YOLOv3.neck": "BiFPN"}, "no class BiFPN"),
        ({"ResNet.std_senet": True}, "ResNet.std_senet: True is not supported"),
        ({"IouLoss.ciou": True}, "IouLoss.ciou: True is not supported"),
        ({"ResNet.depth": 20}, "ResNet.depth must be"),
        ({"ResNet.return_idx": [3, 4]}, "return_idx is [3, 4], but must be chosen from [0, 1, 2, 3]"),
        ({"ResNet.return_idx": [3]}, "anchor_masks asks for 2 feature levels"),
        ({"ResNet.return_idx": [1, 2]}, "downsample is [32, 16], but the other parts make it [16, 8]"),
        ({"YOLOv3Head.anchor_masks": [[3, 4, 6], [0, 1, 2]]}, "anchor_masks must list anchors from 0 to 5"),
        ({"YOLOv3Head.iou_aware": True}, "iou_aware_loss go together"),
        ({"YOLOv3.post_process": None}, "needs a post_process"),
    ],
)
def test_what_ppcore_lacks_or_cannot_fit_is_refused_by_name(shared, overrides, message):
    config = ppcore.load_config(shared / "parity/configs/ppyolo/ppyolo_r18vd_coco.yml", overrides)
    with pytest.raises(UserError, match=re.escape(message)):
        outline(config)
