"""How `123bae8/` was written. Run it in an empty folder, with that commit first on the path."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
from answers import as_plain, resume

import ppcore

BAR, BLOCK = "data/bars/val/2.png", "data/classes/blue/0.png"
COLOURS = {"red": (40, 40, 250), "blue": (250, 140, 40)}
SHORT = {"pretrain_weights": None, "save_dir": "runs", "log_iter": 50, "snapshot_epoch": 1000}
NARROW = {
    "Prune": {"layers": {"backbone": 0.875}, "again": False},
    "ResNet.num_stages": 2,
    "ResNet.return_idx": [0, 1],
}
DETECTOR = NARROW | {
    "LightFPN": {"out_channels": 8, "max_stride": 16},
    "LearningRate.base_lr": 0.02,
    "TrainReader.batch_size": 4,
    "max_iters": 300,
}
# These name the head's layers in every setting that can.
NAMING = {
    "freeze": "yolo_head.tower.0",
    "ema_black_list": ["yolo_head.boxes"],
    "OptimizerBuilder.optimizer.param_groups": [{"params": ["^yolo_head\\.scores"], "learning_rate": 2.0}],
    "Distill": {
        "teacher": "runs/quick/model_final.pdparams",
        "mutual": True,
        "terms": [{"MeanSquare": {"student": "yolo_head.boxes"}}],
    },
    "pretrain_weights": "runs/quick/model_final.pdparams",
    "LearningRate.base_lr": 0.002,
    "max_iters": 10,
}
WIDER_HEAD = {"LightFPN.out_channels": 16, "Prune.layers": {"backbone": 0.875, "yolo_head.tower": 0.5}}
INT8 = {"Quantize": {"calibration_batches": 2}, "LearningRate.base_lr": 0.0005, "max_iters": 4}
VIT = {"ViT": {"width": 16, "num_layers": 1, "num_heads": 2, "grid": 4}, "image_size": 56}
RUNS = {
    "quick": ("quick", DETECTOR),
    "quick_n": ("quick_n", DETECTOR | WIDER_HEAD),
    "quick_seg": ("quick_seg", DETECTOR),
    "quick_obb": ("quick_obb", DETECTOR),
    "quick_pose": ("quick_pose", DETECTOR),
    "distilled": ("quick", DETECTOR | NAMING),
    "rounded": ("quick", DETECTOR | INT8 | {"pretrain_weights": "runs/quick/model_final.pdparams"}),
    "quick_cls": ("quick_cls", VIT | {"LearningRate.base_lr": 0.02, "max_iters": 40}),
    "quick_cls_n": (
        "quick_cls_n",
        NARROW
        | {
            "ResNet.num_stages": 1,
            "ResNet.return_idx": [0],
            "ResNet.freeze_at": -1,
            "image_size": 32,
            "max_iters": 40,
        },
    ),
}


def draw_bars(folder, count, rng):
    """COCO labels of slanted bars, each with an outline and a keypoint at either end."""
    folder.mkdir(parents=True)
    images, objects = [], []
    for number in range(1, count + 1):
        pixels = np.full((64, 96, 3), rng.integers(0, 60), np.uint8)
        for place, x in enumerate((26, 70)[: 2 - number % 2]):
            kind = (number // 2 + place) % 2
            bar = (x, rng.uniform(26, 38)), (16, rng.uniform(30, 42)), rng.uniform(0, 360)
            corners = cv2.boxPoints(bar).astype(float).round(1)
            ends = (corners[[0, 1]] + corners[[3, 2]]) / 2
            cv2.fillPoly(pixels, [corners.round().astype(np.int32)], list(COLOURS.values())[kind])
            cv2.circle(pixels, ends[0].round().astype(int).tolist(), 4, (255, 255, 255), -1)
            shapes = {
                "bbox": np.round([*corners.min(axis=0), *np.ptp(corners, axis=0)], 1).tolist(),
                "segmentation": [corners.ravel().tolist()],
                "keypoints": np.round([*ends[0], 2, *ends[1], 2], 1).tolist(),
            }
            objects.append({"id": len(objects) + 1, "image_id": number, "category_id": 7 + kind} | shapes)
        cv2.imwrite(str(folder / f"{number}.png"), pixels)
        images.append({"id": number, "file_name": f"{number}.png", "width": 96, "height": 64})
    categories = [
        {"id": 7 + n, "name": name, "keypoints": ["head", "tail"]} for n, name in enumerate(COLOURS)
    ]
    labels = {"images": images, "annotations": objects, "categories": categories}
    (folder / "_annotations.coco.json").write_text(json.dumps(labels))


def draw_classes(rng):
    for name, colour in COLOURS.items():
        Path("data/classes", name).mkdir(parents=True)
        for number in range(10):
            pixels = np.full((32, 32, 3), rng.integers(0, 60), np.uint8)
            x, y = rng.integers(0, 14, 2)
            pixels[y : y + 18, x : x + 18] = colour
            cv2.imwrite(f"data/classes/{name}/{number}.png", pixels)


def record_run(name, config, own):
    data, question = ("data/classes", BLOCK) if "cls" in name else ("data/bars", BAR)
    relative = {f"{source}.path": data for source in ("TrainDataset", "EvalDataset")}
    run = ppcore.train(config, data, SHORT | own | relative, name=name)
    for file in run.folder.iterdir():
        if file.stem != "model_final" and file.name not in ("config.yml", "metrics.jsonl"):
            file.unlink()
    models = [run.final]
    if name == config:
        models.append(bundle := ppcore.export(run.final, output_dir="bundles"))
        if name != "quick":  # one bundle with Paddle's files is enough
            (bundle / "model.json").unlink()
            (bundle / "model.pdiparams").unlink()
    answers = {
        path.as_posix(): {
            "question": question,
            "data": data,
            "prediction": as_plain(ppcore.load(path).predict(question)),
            "metrics": ppcore.evaluate(path, data=data).metrics,
        }
        for path in models
    }
    shutil.copytree(run.folder, "kept")
    resumed = resume(run.folder / "config.yml", run.folder, question, name=name)
    shutil.rmtree(run.folder)
    shutil.move("kept", run.folder)
    answers[run.final.as_posix()] |= {"config": config, "resumed": resumed}
    return answers


def record_labelled_set():
    """Image 1 has a box moved, image 2 its mark cleared, and image 3 its line of the record deleted."""
    shutil.copytree("data/bars/train", "photos", ignore=shutil.ignore_patterns("*.json", "1?.png"))
    weights = "runs/quick/model_final.pdparams"
    ppcore.label("photos", weights=weights, format="labelme", output_dir="labelled")
    shutil.rmtree("photos")
    Path("labelled/review.html").unlink()
    moved, cleared = (json.loads(Path(f"labelled/images/{n}.json").read_text()) for n in (1, 2))
    moved["shapes"][0]["points"][0][0] += 3
    cleared["flags"]["model-labelled"] = False
    for number, labels in enumerate([moved, cleared], 1):
        Path(f"labelled/images/{number}.json").write_text(json.dumps(labels))
    record = Path("labelled/model_labels.jsonl")
    record.write_text("".join(line for line in record.open() if "/3.png" not in line))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    draw_bars(Path("data/bars/train"), 16, rng)
    draw_bars(Path("data/bars/val"), 4, rng)
    draw_classes(rng)
    answers = {}
    for name, (config, own) in RUNS.items():
        answers |= record_run(name, config, own)
    record_labelled_set()
    rows = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in answers.items())
    Path("answers.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
