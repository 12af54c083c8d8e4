"""Take one of PaddleDetection's files for each kind of model through train, eval, export, prune and quantize.

    python -m benchmarks.upstream_kinds "$PPCORE_TEST_DATA/upstream-configs" OUTLINED_PHOTOS [FILE ...]

Each takes one step from random weights, so this shows that the verbs work, and nothing of accuracy.
The exit status is 1 if any fails.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import ppcore
from ppcore.errors import RunError

KINDS = (
    "ppyoloe/ppyoloe_plus_crn_t_auxhead_320_300e_coco.yml",
    "smalldet/visdrone/ppyoloe_plus_sod_crn_s_80e_visdrone.yml",
    "ppyoloe_seg/ppyoloe_seg_s_80e_coco.yml",
    "rotate/ppyoloe_r/ppyoloe_r_crn_s_3x_dota.yml",
    "rtdetr/rtdetr_hgnetv2_l_6x_coco.yml",
    "rtdetrv2/rtdetrv2_r18vd_120e_coco.yml",
    "ppyolo/ppyolo_mbv3_small_coco.yml",
    "ppyolo/ppyolo_tiny_650e_coco.yml",
    "ppyolo/ppyolov2_r50vd_dcn_365e_coco.yml",
    "picodet/legacy_model/picodet_s_320_coco.yml",
)
ONE_STEP = {"pretrain_weights": None, "max_iters": 1, "TrainReader.batch_size": 1, "worker_num": 0}


def run_every_verb(config: Path, data: Path, work: Path) -> None:
    settings = ONE_STEP | {"save_dir": str(work)}
    run = ppcore.train(config, data, settings, name="whole", evaluate=True)
    pruning = {"pretrain_weights": str(run.final), "Prune": {"ratio": 0.2}}
    pruned = ppcore.train(config, data, settings | pruning, name="pruned", evaluate=False)
    bundle = ppcore.export(pruned.final, output_dir=work / "float")
    ppcore.quantize(bundle, data=data, output_dir=work / "int8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("configs", type=Path)
    parser.add_argument("data", type=Path, help="a few photos, labelled with outlines")
    parser.add_argument("files", nargs="*", default=KINDS)
    args = parser.parse_args()
    failed = False
    for file in args.files:
        try:
            with TemporaryDirectory() as work:
                run_every_verb(args.configs / file, args.data, Path(work))
            print(f"== {file}: passed", flush=True)
        except (ppcore.UserError, RunError) as error:
            failed = True
            print(f"== {file}: FAILED\n{error}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
