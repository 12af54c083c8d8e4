"""Can TinyPose, Lite-HRNet and HRNet learn the keypoints of six photos by heart, and then be shipped?

    python -m tests.sweeps.learn_top_down "$PPCORE_TEST_DATA" [FAMILY ...] [--slim]

Each is one of PaddleDetection's files, from random weights, with a small input and no augmentation.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import ppcore

GOAL, STEPS = 0.95, 80
RECIPES: dict[str, tuple[str, dict[str, Any]]] = {
    "tinypose": ("tiny_pose/tinypose_128x96.yml", {}),
    "lite_hrnet": ("lite_hrnet/lite_hrnet_18_256x192_coco.yml", {}),
    "hrnet": ("hrnet/dark_hrnet_w32_256x192.yml", {"HRNet.width": 8, "TopDownHRNet.width": 8}),
}


def learn_and_ship(family: str, shared: Path, work: Path, slim: bool) -> float:
    """The keypoints' AP50 on the training photos."""
    (file, overrides), tubes = RECIPES[family], shared / "data/glue-tubes"
    source = {"name": "COCODataSet", "dataset_dir": tubes, "image_dir": "val", "sample_num": 6}
    source["anno_path"] = next(tubes.glob("annotations/*val*.json"))
    cut = {"TopDownAffine": {"trainsize": [64, 64]}}
    schedule = [{"name": "LinearWarmup", "share": 0.1}, {"name": "CosineDecay"}]
    settings = {
        **dict.fromkeys(["TrainDataset", "EvalDataset"], source),
        **dict.fromkeys(["epoch", "snapshot_epoch"], STEPS),
        "TrainReader": {
            "sample_transforms": [cut, {"ToHeatmapsTopDown_DARK": {"sigma": 1.5}}],
            "batch_size": 16,
        },
        "EvalReader.sample_transforms": [cut],
        "TestReader.sample_transforms.TopDownEvalAffine.trainsize": [64, 64],
        "LearningRate": {"base_lr": 3e-3, "schedulers": schedule},
        "pretrain_weights": None,
        "save_dir": work,
    }
    started = time.process_time()
    run = ppcore.train(shared / "upstream-configs/keypoint" / file, tubes, settings | overrides)
    score, seconds = run.metrics["keypoint_AP50"], time.process_time() - started
    print(f"== {family}: AP50 {score:.3f} after {STEPS} steps, {seconds:.0f} CPU s", flush=True)
    bundle = ppcore.export(run.final, output_dir=work / "float")
    if slim:
        ppcore.quantize(bundle, data=tubes, output_dir=work / "int8", max_drop=0.1)
        ppcore.prune(run.final, ratio=0.2, overrides={"epoch": 1, "save_dir": str(work / "pruned")})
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
