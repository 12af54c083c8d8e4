"""Score an anomaly config on a set in MVTec AD's layout: as fitted, from a few photos, exported and in INT8.

python -m benchmarks.anomaly FOLDER -c quick_anomaly --steps fit few bundle int8
"""

import argparse
import json
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np

import ppcore
from ppcore.metrics.verdicts import PhotoScores, Verdict
from ppcore.processors.anomaly import FITTED_THRESHOLD

_FEW = 4


def measure(name: str, model: Path, photos: list[Path], **runtime: Any) -> np.ndarray:
    """Print a model's rates and its CPU time from a file to a verdict, and return its scores."""
    predictor = ppcore.load(model, **runtime)
    predictor.predict(photos[0])
    start = time.process_time()
    scores = np.array([predictor.predict(photo).score for photo in photos])
    milliseconds = 1000 * (time.process_time() - start) / len(photos)
    is_bad = np.array([photo.parent.name != "good" for photo in photos])
    metrics = Verdict(PhotoScores(scores, is_bad), FITTED_THRESHOLD).metrics()
    figures = {key: round(value, 4) for key, value in metrics.items() if "/" not in key}
    print(name, json.dumps({**figures, "ms": round(milliseconds, 1)}), flush=True)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("-c", "--config", default="quick_anomaly")
    parser.add_argument("--output", type=Path, default=Path("output/anomaly"))
    parser.add_argument("--steps", nargs="+", default=["fit", "few", "bundle", "int8"])
    parser.add_argument("--seed", type=int, default=0, help="chooses the few photos")
    args = parser.parse_args()
    folder, photos = args.output / args.data.name, sorted(args.data.glob("test/*/*"))
    weights, bundle = folder / args.config / "best_model.pdparams", folder / "bundle" / args.config

    if "fit" in args.steps:
        start = time.process_time()
        ppcore.train(args.config, args.data, {"save_dir": folder}, evaluate=False)
        print(f"fitted in {time.process_time() - start:.0f} CPU seconds", flush=True)
        np.save(folder / f"{args.config}.npy", measure("checkpoint", weights, photos))
    if "few" in args.steps:
        good, few = sorted(args.data.glob("train/good/*")), folder / f"few{args.seed}"
        (few / "good").mkdir(parents=True, exist_ok=True)
        for index in np.random.default_rng(args.seed).choice(len(good), _FEW, replace=False):
            shutil.copy(good[index], few / "good")
        measure(
            f"from {_FEW} photos", ppcore.train(args.config, few / "good", {"save_dir": few}).best, photos
        )
    exports = {
        "bundle": lambda: ppcore.export(weights, output_dir=bundle.parent),
        "int8": lambda: ppcore.quantize(bundle, args.data / "train", output_dir=folder / "int8", threads=1),
    }
    for name in (name for name in exports if name in args.steps):
        scores, own = (
            measure(name, exports[name](), photos, threads=1),
            np.load(folder / f"{args.config}.npy"),
        )
        changed = ((scores >= FITTED_THRESHOLD) != (own >= FITTED_THRESHOLD)).sum()
        print(
            f"{changed} of {len(own)} verdicts differ; scores move by {(scores - own).mean():+.4f} on average"
        )


if __name__ == "__main__":
    main()
