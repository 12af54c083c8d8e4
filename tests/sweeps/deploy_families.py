"""Export one model of every family in every format, with the installed Paddle.

    python -m tests.sweeps.deploy_families --data LABELLED_PHOTOS --output_dir OUT [CONFIG ...]

The weights are random but lifelike, but for DETR's, which are its authors'.
The exit status is 1 if any export fails its own check.
"""

import argparse
import sys
from pathlib import Path

import paddle

from ppcore.cli.main import main as ppcore
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from tests.support.lifelike_weights import write_lifelike_checkpoint

FAMILIES = (
    "quick",
    "yolov3_mobilenet_v1_coco",
    "ppyolo_r50vd_dcn_coco",
    "ppyoloe_plus_s_coco",
    "picodet_s_coco",
    "rtdetr_r18vd_coco",
    "detr_r50_coco",
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", default=FAMILIES)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--size", type=int, help="resize to this, which is quicker than most configs' own")
    parser.add_argument("--formats", nargs="+", default=[], help="also try these, which lack some operators")
    args = parser.parse_args()
    resizing = [f"{reader}.sample_transforms.Resize.target_size" for reader in ("EvalReader", "TestReader")]

    passed, others = {}, dict[str, list[str]]()
    for name in args.configs:
        print(f"== {name}", flush=True)
        config = compose_config(name, data=args.data)
        if args.size:
            config = config.override({key: args.size for key in resizing if key.partition(".")[0] in config})
        checkpoint = write_lifelike_checkpoint(CheckedConfig.of(config), args.output_dir / f"{name}.pdparams")
        export = ["export", "--output_dir", str(args.output_dir), "--weights"]
        passed[name] = ppcore([*export, str(checkpoint), "--with_nms"]) == 0
        others[name] = []
        for kind in args.formats if passed[name] else ():
            status = ppcore([*export, str(args.output_dir / name), "--format", kind])
            others[name].append(f"{kind} {'refused' if status else 'passed'}")
        checkpoint.unlink()

    print(f"\nPaddle {paddle.__version__}")
    for name, has_passed in passed.items():
        print(f"{name:<28} {'passed' if has_passed else 'FAILED'}  {', '.join(others[name])}")
    return int(not all(passed.values()))


if __name__ == "__main__":
    sys.exit(main())
