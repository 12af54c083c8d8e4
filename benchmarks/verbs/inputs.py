"""Made-up data for each task, of any size. Only its bulk is like real data's."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ppcore.arrays import Array
from ppcore.media.image import write_image
from ppcore.media.video import VideoWriter

WIDTH, HEIGHT = 768, 432
_CLASSES = ("plate", "label", "seal")
_WORDS = [
    "the",
    "parcel",
    "came",
    "late",
    "early",
    "whole",
    "broken",
    "and",
    "was",
    "a",
    "fine",
    "poor",
    "buy",
]


@dataclass(frozen=True)
class Inputs:
    data: Path  # for --data
    to_infer: tuple[str, Path]  # infer's flag, and its value
    items: Sequence[Any]  # for predict


def objects(folder: Path, count: int) -> Inputs:
    """A COCO set whose objects have a box, an outline of four corners and keypoints."""
    images, annotations = [], list[dict[str, Any]]()
    for index, (image, outlines) in enumerate(_scenes(count)):
        write_image(folder / f"images/{index}.jpg", image)
        images.append({"id": index, "file_name": f"{index}.jpg", "width": WIDTH, "height": HEIGHT})
        for place, corners in enumerate(outlines):
            annotations.append(
                {
                    "id": len(annotations),
                    "image_id": index,
                    "category_id": place % len(_CLASSES),
                    "bbox": list(cv2.boundingRect(corners)),
                    "segmentation": [corners.ravel().tolist()],
                    "keypoints": np.pad(corners[:2], [(0, 0), (0, 1)], constant_values=2).ravel().tolist(),
                }
            )
    categories = [{"id": i, "name": name, "keypoints": ["head", "tail"]} for i, name in enumerate(_CLASSES)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(coco))
    return _photos(folder, folder / "images")


def class_folders(folder: Path, count: int) -> Inputs:
    for index, (image, _) in enumerate(_scenes(count)):
        write_image(folder / _CLASSES[index % 2] / f"{index}.jpg", image)
    return _photos(folder, folder)


def good_parts(folder: Path, count: int) -> Inputs:
    for index, (image, _) in enumerate(_scenes(count)):
        write_image(folder / f"good/{index}.jpg", image)
    return _photos(folder, folder)


def lines(folder: Path, count: int) -> Inputs:
    numbers = np.random.default_rng(count).integers(10**5, 10**6, count)
    for index, number in enumerate(numbers):
        line = np.full((40, 140, 3), 230, np.uint8)
        cv2.putText(line, str(number), (5, 30), cv2.FONT_HERSHEY_SIMPLEX, 1, (20, 20, 20), 2)
        write_image(folder / f"images/{index}.png", line)
    (folder / "lines.txt").write_text("".join(f"images/{i}.png\t{n}\n" for i, n in enumerate(numbers)))
    return _photos(folder / "lines.txt", folder / "images")


def texts(folder: Path, count: int) -> Inputs:
    rng = np.random.default_rng(count)
    sentences = [" ".join(rng.choice(_WORDS, 20)) for _ in range(count)]
    rows = [{"text": text, "label": _CLASSES[index % 2]} for index, text in enumerate(sentences)]
    file = _write_table(folder, rows)
    return Inputs(file, ("infer_file", file), sentences)


def table(folder: Path, count: int) -> Inputs:
    values = np.random.default_rng(count).normal(size=(count, 12)).round(3).tolist()
    rows = [{f"x{place}": value for place, value in enumerate(row)} for row in values]
    file = _write_table(folder, [row | {"y": sum(row.values())} for row in rows])
    return Inputs(file, ("infer_file", file), rows)


def clip(path: Path, count: int) -> Path:
    """A pan across one scene."""
    [(image, _)] = _scenes(1)
    with closing(VideoWriter(path, 25)) as writer:
        for index in range(count):
            writer.write(np.roll(image, 3 * index, axis=1))
    return path


def _scenes(count: int) -> Iterator[tuple[Array, list[Array]]]:
    rng = np.random.default_rng(count)
    for _ in range(count):
        image = cv2.resize(rng.integers(0, 140, (27, 48, 3), np.uint8), (WIDTH, HEIGHT))
        centres = rng.uniform(70, (WIDTH - 70, HEIGHT - 70), (4, 2)).tolist()
        shapes = [(centre, rng.uniform(40, 90, 2).tolist(), rng.uniform(0, 180)) for centre in centres]
        outlines = [cv2.boxPoints(shape).astype(np.int32) for shape in shapes]
        for corners in outlines:
            cv2.fillConvexPoly(image, corners, rng.integers(150, 256, 3).tolist())
        yield image, outlines


def _photos(data: Path, folder: Path) -> Inputs:
    return Inputs(data, ("infer_dir", folder), sorted(folder.rglob("*.[jp][pn]g")))


def _write_table(folder: Path, rows: Iterable[dict[str, Any]]) -> Path:
    folder.mkdir(parents=True)
    first, *others = rows
    with (folder / "rows.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, first)
        writer.writeheader()
        writer.writerows([first, *others])
    return folder / "rows.csv"
