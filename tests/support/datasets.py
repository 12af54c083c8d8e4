"""Small data sets for tests: in memory, and on disk in each format, written without ppcore's writers."""

import json
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
from PIL import Image

from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.data.detection.labelled import check_folder
from ppcore.structures import Detections

NAMES = ("cat", "dog")
SIZE = (96, 64)
BOX = ("cat", 10, 12, 50, 44)


def labelled_set(images, names=NAMES):
    """From a list, for each image, of (xyxy, class id)."""
    made = []
    for number, objects in enumerate(images):
        boxes = np.array([box for box, _ in objects], np.float32).reshape(-1, 4)
        class_ids = np.array([class_id for _, class_id in objects], np.int64)
        flags = np.zeros((2, len(boxes)), bool)
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
        made.append(LabelledImage(Path(f"{number}.jpg"), number, 100, 100, boxes, class_ids, *flags, areas))
    return LabelledImages(made, names, tuple(range(len(names))))


def detections(*rows, names=NAMES):
    """From (xyxy, class id, score) rows."""
    boxes, class_ids, scores = zip(*rows, strict=True) if rows else ((), (), ())
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    return Detections(boxes, np.array(scores, np.float32), np.array(class_ids, np.int64), names)


def noisy_detections(dataset, seed):
    """A middling detector: each box up to twice, shifted, at times of the wrong class; scores tie."""
    rng = np.random.RandomState(seed)  # its stream is frozen, which recorded scores rely on
    found = []
    for image in dataset.images:
        picks = np.repeat(np.arange(len(image.boxes)), rng.randint(0, 3, len(image.boxes)))
        sides = np.tile(image.boxes[picks, 2:] - image.boxes[picks, :2], 2)
        boxes = image.boxes[picks] + rng.uniform(-0.25, 0.25, (len(picks), 4)) * sides
        others = rng.randint(0, len(dataset.class_names), len(picks))
        class_ids = np.where(rng.rand(len(picks)) < 0.15, others, image.class_ids[picks])
        scores = np.sort(rng.rand(len(picks)).round(2))[::-1]
        order = rng.permutation(len(picks))
        rows = zip(boxes[order], class_ids[order], scores, strict=True)
        found.append(detections(*rows, names=dataset.class_names))
    return found


def picture(seed, size=SIZE):
    blocks = np.random.default_rng(list(str(seed).encode())).integers(0, 256, (4, 6, 3), np.uint8)
    return Image.fromarray(blocks).resize(size, Image.Resampling.BILINEAR)


def write_files(root, files):
    """Text and bytes are written as given, dicts and lists as JSON, and None as a picture of its own."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            picture(name).save(path)
        elif isinstance(content, Image.Image):
            content.save(path, exif=content.getexif())
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return root


def voc(*boxes, filename="", size=SIZE):
    objects = "".join(
        f"<object><name>{escape(name)}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
        for name, x1, y1, x2, y2 in boxes
    )
    sizes = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>{escape(filename)}</filename>{sizes}\n{objects}</annotation>"


def yolo(*boxes, names=NAMES, size=SIZE):
    w, h = size
    return "".join(
        f"{names.index(name)} {(x1 + x2) / 2 / w} {(y1 + y2) / 2 / h} {(x2 - x1) / w} {(y2 - y1) / h}\n"
        for name, x1, y1, x2, y2 in boxes
    )


def labelme(*boxes, filename="", size=SIZE):
    shapes = [
        {"label": name, "points": [[x1, y1], [x2, y2]], "shape_type": "rectangle"}
        for name, x1, y1, x2, y2 in boxes
    ]
    return {"shapes": shapes, "imagePath": filename, "imageWidth": size[0], "imageHeight": size[1]}


def coco(images, names=NAMES, size=SIZE):
    """From {file name: boxes}."""
    rows = [(number, box) for number, boxes in enumerate(images.values(), 1) for box in boxes]
    return {
        "images": [
            {"id": number, "file_name": name, "width": size[0], "height": size[1]}
            for number, name in enumerate(images, 1)
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(names, 1)],
        "annotations": [
            {
                "id": n,
                "image_id": image,
                "category_id": names.index(name) + 1,
                "bbox": [x1, y1, x2 - x1, y2 - y1],
            }
            for n, (image, (name, x1, y1, x2, y2)) in enumerate(rows, 1)
        ],
    }


def write_set(root, kind, images, names=NAMES, size=SIZE, pictures=None):
    """One flat folder in the format `kind`, from {file name: boxes}."""
    files = pictures or {name: picture(name, size) for name in images}
    if kind == "coco":
        files["annotations.json"] = coco(images, names, size)
    if kind == "yolo":
        files["classes.txt"] = "\n".join(names) + "\n"
    for name, boxes in images.items():
        stem = name.rpartition(".")[0]
        if kind == "voc":
            files[f"{stem}.xml"] = voc(*boxes, filename=name, size=size)
        elif kind == "yolo":
            files[f"{stem}.txt"] = yolo(*boxes, names=names, size=size)
        elif kind == "labelme":
            files[f"{stem}.json"] = labelme(*boxes, filename=name, size=size)
    return write_files(root, files)


def read_back(root):
    """{path below the root: boxes} over all splits, and {cause: text} of the problems."""
    checked = check_folder(root)
    boxes = {
        image.path.as_posix().removeprefix(f"{checked.root.as_posix()}/"): [
            (split.class_names[class_id], *(round(value, 2) for value in box))
            for class_id, box in zip(image.class_ids, image.boxes.tolist(), strict=True)
        ]
        for split in checked.splits.values()
        for image in split.images
    }
    problems = {problem.cause.name.lower(): str(problem) for problem in checked.problems}
    return (None if checked.problems.has_errors else boxes), problems
