"""Train a config on labelled folders, and print each one's scores, training cost and deployed latency.

    python -m benchmarks.quick_accuracy --data_root FOLDER              # the five public sets in it
    python -m benchmarks.quick_accuracy photos/ -c quick_n --seeds 0 1 2
    python -m benchmarks.quick_accuracy photos/ --held_out -o epoch=5   # to choose between settings

Validation sets are for reporting. `--held_out` scores a quarter of the training images in their place.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean, median

import numpy as np

import ppcore
from ppcore.data.detection.formats.coco_writer import write_checked_coco
from ppcore.data.detection.labelled import check_folder
from ppcore.report.text import text_table

PUBLIC_SETS = ("roadsign", "bccd", "doc-tables", "neu-steel", "hituav")
COLUMNS = {"mAP": ".3f", "AP50": ".3f", "AP": ".3f", "AP75": ".3f", "processor minutes": ".1f", "ms": ".0f"}
_TIMED_IMAGES = 16


def held_out_splits(data: Path, folder: Path) -> list[str]:
    """Options that train on three quarters of a set's training split, and evaluate on the rest."""
    checked = check_folder(data)
    train, options = checked.splits["train"], []
    order = np.random.default_rng(0).permutation(len(train))
    for key, part in zip(("EvalDataset", "TrainDataset"), np.split(order, [len(train) // 4]), strict=True):
        split, file = replace(train, images=[train.images[i] for i in sorted(part)]), folder / f"{key}.json"
        write_checked_coco(replace(checked, splits={"train": split}), file)
        source = {"name": "COCODataSet", "dataset_dir": str(checked.root), "anno_path": str(file)}
        options.append(f"{key}={json.dumps(source)}")
    return options


def latency_ms(bundle: Path, data: Path) -> float:
    """The median processor time from a file to its boxes, on one thread of ONNX Runtime."""
    model, times = ppcore.load(bundle, threads=1), []
    for image in check_folder(data).splits["train"].images[:_TIMED_IMAGES]:
        start = time.process_time()
        model.predict(image.path)
        times.append(1000 * (time.process_time() - start))
    return median(times)


def measure(
    config: str, data: Path, folder: Path, options: Sequence[str], held_out: bool
) -> dict[str, float]:
    """The final weights' scores, and the processor time of the whole training command."""
    ppcore_command = [sys.executable, "-m", "ppcore"]
    train = ["train", "-c", config, "--eval", "--name", folder.name, *["--data", str(data)] * (not held_out)]
    options = [*(held_out_splits(data, folder / "splits") if held_out else ["split_by=given"]), *options]
    before = os.times()
    subprocess.run([*ppcore_command, *train, "-o", f"save_dir={folder.parent}", *options], check=True)
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system

    export = ["export", "--weights", str(folder / "model_final.pdparams"), "--output_dir", str(folder)]
    subprocess.run([*ppcore_command, *export], check=True)
    costs = {"processor minutes": seconds / 60, "ms": latency_ms(folder / folder.name, data)}
    last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
    return {key: value for key, value in last.items() if key not in ("step", "epoch", "time")} | costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--data_root", type=Path, help=f"a folder that holds {', '.join(PUBLIC_SETS)}")
    parser.add_argument("-c", "--config", default="quick")
    parser.add_argument("-o", dest="options", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--held_out", action="store_true")
    parser.add_argument("--save_dir", type=Path, default=Path("output/quick_accuracy"))
    args = parser.parse_args()
    folders = [*args.folders, *(args.data_root / name for name in PUBLIC_SETS if args.data_root)]
    if not folders:
        parser.error("name a folder, or pass --data_root")

    results = {}
    for data in folders:
        for seed in args.seeds:
            folder = args.save_dir.absolute() / f"{Path(args.config).stem}_{data.name}_{seed}"
            options = [f"seed={seed}", *args.options]
            results[f"{data.name}, seed {seed}"] = measure(args.config, data, folder, options, args.held_out)
    results["mean"] = {column: mean(row[column] for row in results.values()) for column in COLUMNS}
    rows = [
        [name, *(format(row[key], form) for key, form in COLUMNS.items())] for name, row in results.items()
    ]
    print(text_table(["", *COLUMNS], rows))


if __name__ == "__main__":
    main()
