"""Can the R-CNNs and the other later families learn six photos by heart, and then be shipped?

    python -m tests.sweeps.learn_pyramids "$PPCORE_TEST_DATA" [--slim] [FAMILY ...]

Each is one of PaddleDetection's files, made narrow, and starts from random weights (see learn_handful.py).
Its export is held to the model on batches of one and three, and at another size, and is then served.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import ppcore
from tests.support.bundles import assert_same_boxes, detections
from tests.support.serving import serving
from tests.sweeps.learn_handful import train_on_handful

GOAL, SIZE = 0.95, 96
BODY = {"ResNet": {"depth": 18, "freeze_at": -1, "freeze_norm": False}}
PYRAMID = {**BODY, "FPN.out_channel": 32}
PROPOSALS = {"pre_nms_top_n": 100, "post_nms_top_n": 32}
REGIONS = {
    "RPNHead": dict.fromkeys(["train_proposal", "test_proposal"], PROPOSALS),
    "BBoxAssigner.batch_size_per_im": 16,
}
TOWERS = {"feat_in": 32, "feat_out": 32, "num_convs": 1}
C4 = {"Res5Head.depth": 18, "BBoxHead.roi_extractor.resolution": 2}
LETTERBOX = {f"{split}Reader.sample_transforms.Pad.size": SIZE for split in ("Train", "Eval", "Test")}
QUERY_MASKS = {
    "DETR.backbone": {"name": "MobileNetV4", "return_idx": [0, 1, 2, 3]},
    "MaskHybridEncoder": {"hidden_dim": 64, "depth_mult": 0.34, "mask_feat_channels": [16, 16]},
    "MaskHybridEncoder.encoder_layer": {"d_model": 64, "dim_feedforward": 96},
    "MaskRTDETR": {"num_queries": 10, "num_denoising": 4, "num_decoder_layers": 2, "dim_feedforward": 96},
    "DETRPostProcess.num_top_queries": 10,
    "TrainReader.batch_transforms": [{"Poly2Mask": {"stride": 1}}],
    **{"hidden_dim": 64, "num_prototypes": 16, "num_sample_points": 256},
}

# By family: the file, steps, learning rate and overrides.
RECIPES: dict[str, tuple[str, int, float, dict[str, Any]]] = {
    "faster": (
        "faster_rcnn/faster_rcnn_r50_fpn_1x_coco.yml",
        80,
        1e-3,
        {**PYRAMID, **REGIONS, "TwoFCHead.out_channel": 64},
    ),
    "mask": (
        "mask_rcnn/mask_rcnn_r50_fpn_1x_coco.yml",
        *(80, 1e-3),
        {**PYRAMID, **REGIONS, "TwoFCHead.out_channel": 64, "MaskFeat": {"out_channel": 16, "num_convs": 1}},
    ),
    "cascade": (
        "cascade_rcnn/cascade_rcnn_r50_fpn_1x_coco.yml",
        *(80, 1e-3),
        {**PYRAMID, **REGIONS, "CascadeTwoFCHead.out_channel": 64},
    ),
    "c4": ("faster_rcnn/faster_rcnn_r50_1x_coco.yml", 80, 1e-3, {**BODY, **REGIONS, **C4}),
    "retinanet": (
        "retinanet/retinanet_r50_fpn_1x_coco.yml",
        80,
        1e-3,
        {**PYRAMID, "RetinaHead.conv_feat": TOWERS},
    ),
    "fcos": ("fcos/fcos_r50_fpn_1x_coco.yml", 80, 2e-3, {**PYRAMID, "FCOSHead.fcos_feat": TOWERS}),
    "gfl": ("gfl/gflv2_r50_fpn_1x_coco.yml", 80, 2e-3, {**PYRAMID, "GFLHead.conv_feat": TOWERS}),
    "ssd": ("ssd/ssd_mobilenet_v1_300_120e_voc.yml", 80, 1e-3, {"MobileNet.scale": 0.25}),
    "yolox": ("yolox/yolox_s_300e_coco.yml", 300, 4e-3, {"width_mult": 0.125, **LETTERBOX}),
    "mask_rtdetr": ("mask_rtdetr/mask_rtdetr_hgnetv2_s_6x_coco.yml", 200, 1e-3, QUERY_MASKS),
}


def learn_and_ship(family: str, shared: Path, work: Path, slim: bool) -> float:
    """The AP50 of its shape."""
    file, steps, rate, overrides = RECIPES[family]
    config = shared / "upstream-configs" / file
    settings = {
        "num_classes": None,
        "TestDataset": None,
        "TestReader.sample_transforms.Resize": {"target_size": SIZE, "keep_ratio": False},
        "OptimizerBuilder": {"optimizer": {"type": "AdamW"}, "regularizer": None},
        "worker_num": 0,
        **overrides,
    }
    started = time.process_time()
    run = train_on_handful(config, shared / "data/roadsign", work, steps, rate, settings, size=SIZE)
    score = run.metrics["mask_AP50" if "mask" in family else "AP50"]
    print(
        f"== {family}: AP50 {score:.3f} after {steps} steps, {time.process_time() - started:.0f} CPU s",
        flush=True,
    )
    bundle = ppcore.export(run.final, output_dir=work / "float", with_nms="mask" not in family)
    photo = next((work / "photos").glob("*.jpg"))
    with serving(bundle) as client:
        [record] = client.post("/predict", content=photo.read_bytes()).json()["predictions"]
    assert_same_boxes(ppcore.load(run.final).predict(photo), detections(record))
    if slim:
        ppcore.quantize(bundle, data=work / "photos", output_dir=work / "int8")
        one_small_step = {"epoch": 1, "LearningRate.base_lr": 1e-6, "save_dir": str(work / "pruned")}
        ppcore.prune(run.final, ratio=0.2, overrides=one_small_step)
    print(f"== {family}: shipped", flush=True)
    return score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"some of {', '.join(RECIPES)}")
    parser.add_argument("--slim", action="store_true", help="also quantize and prune each")
    args = parser.parse_args()
    scores = []
    for family in args.families or RECIPES:
        with tempfile.TemporaryDirectory() as work:
            scores.append(learn_and_ship(family, args.shared, Path(work), args.slim))
    raise SystemExit(min(scores) < GOAL)


if __name__ == "__main__":
    main()
