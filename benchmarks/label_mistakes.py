"""How many labels, changed on purpose, the report lists among its 40 likeliest mistakes.

    python benchmarks/label_mistakes.py --weights CHECKPOINT --data dataset/roadsign_voc

Each trial changes 20 boxes, drawn at random, in a copy of the validation split. The model should have
been trained on the train split. Exits with 1 if a trial lists fewer than 15.
"""

import argparse
import contextlib
import csv
import io
import json
import logging
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.cli.main import main as ppcore
from ppcore.ops.overlaps import overlaps
from ppcore.report.examples import SHOWN_MISTAKES

CHANGED, WANTED = 20, 15
MIXES = {"classes": ("class",), "mixed": ("class", "deleted", "moved")}


def run(*arguments: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if status := ppcore([str(argument) for argument in arguments]):
            sys.exit(status)


def validation_split(data: Path, scratch: Path) -> dict[str, Any]:
    """The split as one COCO document, with full paths."""
    run("check", data, "--to-coco", scratch / "all.json")
    whole = json.loads((scratch / "all.json").read_text())
    images = [
        im | {"file_name": str(data.absolute() / im["file_name"])}
        for im in whole["images"]
        if im["split"] == "val"
    ]
    ids = {image["id"] for image in images}
    annotations = [row for row in whole["annotations"] if row["image_id"] in ids]
    return {"images": images, "categories": whole["categories"], "annotations": annotations}


def change_labels(
    document: dict[str, Any], kinds: tuple[str, ...], seed: int
) -> list[tuple[str, list[list[float]]]]:
    """Change the document. For each change, return the image and its xyxy box before and after."""
    rng = np.random.default_rng(seed)
    images, rows = {image["id"]: image for image in document["images"]}, document["annotations"]
    changes = []
    for place, row in enumerate([rows[index] for index in rng.choice(len(rows), CHANGED, replace=False)]):
        image, (x, y, w, h), kind = images[row["image_id"]], row["bbox"], kinds[place % len(kinds)]
        new_x = x + 0.6 * w * (1 if 2 * x + w < image["width"] else -1) * (kind == "moved")
        row["bbox"] = [new_x, y, w, h]
        if kind == "class":
            others = [c["id"] for c in document["categories"] if c["id"] != row["category_id"]]
            row["category_id"] = int(rng.choice(others))
        elif kind == "deleted":
            rows.remove(row)
        changes.append((image["file_name"], [[left, y, left + w, y + h] for left in (x, new_x)]))
    return changes


def count_listed(changes: list[tuple[str, list[list[float]]]], folder: Path) -> int:
    """A change counts only if one of the report's entries is in its image and on its box."""
    with (folder / "label_mistakes.csv").open(encoding="utf-8-sig") as file:
        shown = list(csv.DictReader(file))[:SHOWN_MISTAKES]
    boxes = np.array([[float(row[key]) for key in ("x1", "y1", "x2", "y2")] for row in shown]).reshape(-1, 4)
    paths = np.array([Path(row["image"]).name for row in shown])
    return sum(
        bool((overlaps(boxes[paths == Path(path).name], np.array(places)) > 0.5).any())
        for path, places in changes
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--weights", required=True, help="a checkpoint or a bundle")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--output", type=Path, help="keep the reports here")
    args = parser.parse_args()
    logging.getLogger("ppcore").setLevel(logging.ERROR)
    fewest = CHANGED
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        clean, copy = json.dumps(validation_split(args.data, scratch)), scratch / "copy/val.json"
        copy.parent.mkdir()
        copy.write_text(clean)
        # Labels do not change what the model sees, so it predicts once.
        run(
            "eval",
            "--weights",
            args.weights,
            "--data",
            copy,
            "--output_eval",
            scratch,
            "--save_prediction_only",
        )
        for mix, kinds in MIXES.items():
            counts = []
            for seed in range(args.seeds):
                document, folder = json.loads(clean), (args.output or scratch) / f"{mix}_{seed}"
                changes = change_labels(document, kinds, seed)
                copy.write_text(json.dumps(document))
                run("eval", "--data", copy, "--json_eval", scratch / "bbox.json", "--output_eval", folder)
                counts.append(count_listed(changes, folder))
            print(f"{mix}: of {CHANGED} changes, the first {SHOWN_MISTAKES} entries hold {counts}")
            fewest = min(fewest, *counts)
    return int(fewest < WANTED)


if __name__ == "__main__":
    sys.exit(main())
