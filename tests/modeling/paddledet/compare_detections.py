"""Do PaddleDetection and ppcore find the same boxes in real photos, from one checkpoint that ppcore wrote?

    python -m tests.modeling.paddledet.compare_detections "$PPCORE_TEST_DATA" PEER_PYTHON

PEER_PYTHON is the interpreter of an environment with paddlepaddle 2.6.2 and paddledet 2.6.0. Each side
reads the unmodified upstream config, and decodes, resizes and suppresses with its own code. The
weights are the parity references' synthetic ones, which give a full list of boxes in every photo.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.weights.files import write_stored
from tests.support import synthetic, tool

MODELS = (
    "yolov3_mobilenet_v1_roadsign",
    "ppyolo_r18vd_coco",
    "ppyoloe_plus_crn_s_80e_coco",
    "picodet_s_320_coco_lcnet",
)
PHOTOS = 3
GOAL = 0.97

PEER = """
import sys, pyclipper
from ppdet.core.workspace import load_config, merge_config
from ppdet.engine import Trainer
config, weights, folder, output = sys.argv[1:]
settings = load_config(config)
settings["EvalDataset"].clear()
data = {"name": "COCODataSet", "dataset_dir": folder, "image_dir": "", "anno_path": "labels.json"}
merge_config({"EvalDataset": data, "metric": "COCO", "use_gpu": False})
merge_config({"worker_num": 0, "output_eval": output})
(settings["BBoxPostProcess"].get("nms") or {}).pop("cpu", None)
trainer = Trainer(settings, mode="eval")
trainer.load_weights(weights)
trainer.evaluate()
"""


def copy_photos(source: Path, folder: Path, classes: int) -> None:
    """A few COCO photos of different shapes, with the labels that the model has classes for."""
    labels = json.loads(next((source / "annotations").glob("*.json")).read_text())
    images = list({(image["width"], image["height"]): image for image in labels["images"]}.values())[:PHOTOS]
    categories = labels["categories"][:classes]
    objects = [
        {**found, "category_id": categories[0]["id"]}
        for found in labels["annotations"]
        if found["image_id"] in {image["id"] for image in images}
    ]
    for image in images:
        shutil.copy(source / "val2017" / image["file_name"], folder)
    (folder / "labels.json").write_text(
        json.dumps({"info": {}, "images": images, "annotations": objects, "categories": categories})
    )


def share_matched(theirs: list[dict[str, Any]], ours: list[dict[str, Any]]) -> float:
    """The share of their boxes with a partner of the same class, within 0.001 in score and 0.5 px."""
    a, b = (
        np.array([[r["image_id"], r["category_id"], r["score"], *r["bbox"]] for r in rows])
        for rows in (theirs, ours)
    )
    return (np.abs(a[:, None] - b) < [0.5, 0.5, 1e-3, 0.5, 0.5, 0.5, 0.5]).all(axis=2).any(axis=1).mean()


def compare(shared: Path, peer: str, name: str, work: Path) -> float:
    state = json.loads((shared / "parity" / name / "state.json").read_text())
    config, weights = shared / "parity" / state["config"], work / "model.pdparams"
    write_stored(weights, synthetic.weights(state), {"name": name})
    copy_photos(shared / "data/coco-val-mini", work, state["num_classes"])
    (work / "theirs").mkdir()
    subprocess.run(
        [peer, "-c", PEER, config, weights, work, work / "theirs"], check=True, stdout=subprocess.DEVNULL
    )
    data = f"EvalDataset={{name: COCODataSet, dataset_dir: '{work}', image_dir: '', anno_path: labels.json}}"
    options = [data, "TestDataset=null", f"weights={weights}"]
    subprocess.run(
        tool("eval", "-c", config, "--output_eval", work / "ours", "-o", *options),
        check=True,
        stdout=subprocess.DEVNULL,
    )
    theirs, ours = (json.loads((work / side / "bbox.json").read_text()) for side in ("theirs", "ours"))
    share = share_matched(theirs, ours)
    print(f"{name}: {len(theirs)} boxes there, {len(ours)} here, {share:.1%} matched", flush=True)
    return share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("peer")
    parser.add_argument("models", nargs="*", default=MODELS)
    args = parser.parse_args()
    shares = []
    for name in args.models:
        with tempfile.TemporaryDirectory() as work:
            shares.append(compare(args.shared.resolve(), args.peer, name, Path(work)))
    raise SystemExit(bool(min(shares) < GOAL))


if __name__ == "__main__":
    main()
