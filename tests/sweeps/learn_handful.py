"""Can each family of detectors learn a handful of real photos by heart?

    python -m tests.sweeps.learn_handful dataset/roadsign_voc [CONFIG ...]

Each model is trained on six road-sign photos and scored on the same six, which tests its losses,
gradients and decoding together and says nothing of how it generalises. The input is small, so the
photos are the first in which every sign is large. Only DETR starts from trained weights.
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import ppcore
from ppcore.data.detection.labelled import LabelledFolder

GOAL = 0.9
OCTAGON = np.array([[3, 0], [7, 0], [10, 3], [10, 7], [7, 10], [3, 10], [0, 7], [0, 3]]) / 10
FEW_QUERIES = {"RTDETRTransformer": {"num_queries": 30, "num_denoising": 10}}
TRAINED_DETR = {
    "pretrain_weights": "hf://facebook/detr-resnet-50",
    "ResNet.freeze_at": 3,
    "DETRTransformer.dropout": 0,
}

# The smallest member of each family: steps, learning rate and further overrides.
RECIPES: dict[str, tuple[int, float, dict[str, Any]]] = {
    "yolov3_mobilenet_v1_finetune": (120, 1e-3, {}),
    "ppyolo_r18vd_finetune": (120, 1e-3, {}),
    "ppyoloe_plus_s_finetune": (120, 2e-3, {"PPYOLOEHead.static_assigner_epoch": 40}),
    "picodet_s_finetune": (120, 4e-3, {"PicoHeadV2.static_assigner_epoch": 40}),
    "rtdetr_r18vd_finetune": (160, 4e-4, FEW_QUERIES),
    "detr_r50_finetune": (60, 2e-4, TRAINED_DETR),
}


def pick_photos(roadsign: Path, folder: Path, count: int) -> Path:
    """A COCO folder whose two splits are the same photos, taken from each class in turn.

    Each sign's outline is the octagon in its box.
    """
    dataset = LabelledFolder(str(roadsign), "train").load()
    large = [
        image
        for image in dataset.images
        if len(image.boxes)
        and (
            np.diff(image.boxes.reshape(-1, 2, 2), axis=1) > 0.2 * np.array([image.width, image.height])
        ).all()
    ]
    by_class = [
        [image for image in large if image.class_ids[0] == c] for c in range(len(dataset.class_names))
    ]
    chosen = [image for turn in zip(*by_class, strict=False) for image in turn][:count]
    objects = [
        {
            "image_id": number,
            "category_id": int(class_id),
            "bbox": [*box[:2].tolist(), *(box[2:] - box[:2]).tolist()],
            "segmentation": [(box[:2] + OCTAGON * (box[2:] - box[:2])).ravel().tolist()],
        }
        for number, image in enumerate(chosen)
        for box, class_id in zip(image.boxes, image.class_ids, strict=True)
    ]
    labels = {
        "images": [
            {"id": n, "file_name": i.path.name, "width": i.width, "height": i.height}
            for n, i in enumerate(chosen)
        ],
        "annotations": [{"id": number + 1, **found} for number, found in enumerate(objects)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(dataset.class_names)],
    }
    folder.mkdir(parents=True)
    for image in chosen:
        shutil.copy(image.path, folder)
    (folder / "labels.json").write_text(json.dumps(labels))
    return folder


def learn(*arguments: Any, **options: Any) -> float:
    """The AP50 on the training photos."""
    return train_on_handful(*arguments, **options).metrics["AP50"]


def train_on_handful(
    config: str | Path,
    roadsign: Path,
    work: Path,
    steps: int,
    rate: float,
    overrides: dict[str, Any],
    *,
    photos: int = 6,
    size: int = 128,
) -> Any:
    """Train with no augmentation, and score on the training photos."""
    folder = pick_photos(roadsign, work / "photos", photos)
    source = {"name": "COCODataSet", "dataset_dir": folder, "anno_path": "labels.json"}
    transforms = ppcore.load_config(config)["EvalReader"]["sample_transforms"]
    transforms[1]["Resize"] |= {"target_size": [size, size], "keep_ratio": False}
    schedule = [{"name": "LinearWarmup", "share": 0.1, "start_factor": 0.1}, {"name": "CosineDecay"}]
    settings = {
        **dict.fromkeys(["TrainDataset", "EvalDataset"], source),
        **dict.fromkeys(["epoch", "snapshot_epoch"], steps),
        "TrainReader": {"sample_transforms": transforms, "batch_transforms": [], "batch_size": photos},
        "EvalReader.sample_transforms": transforms,
        "LearningRate": {"base_lr": rate, "reference_batch_size": None, "schedulers": schedule},
        "pretrain_weights": None,
        "use_ema": False,
        "save_dir": work,
    }
    return ppcore.train(config, overrides={**settings, **overrides})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("roadsign", type=Path)
    parser.add_argument("configs", nargs="*", metavar="CONFIG", help=f"some of {', '.join(RECIPES)}")
    args = parser.parse_args()
    scores = {}
    for config in args.configs or RECIPES:
        started = time.process_time()
        with tempfile.TemporaryDirectory() as work:
            scores[config] = learn(config, args.roadsign, Path(work), *RECIPES[config])
        seconds = time.process_time() - started
        print(
            f"{config}: AP50 {scores[config]:.3f} after {RECIPES[config][0]} steps, {seconds:.0f} CPU s",
            flush=True,
        )
    raise SystemExit(min(scores.values()) <= GOAL)


if __name__ == "__main__":
    main()
