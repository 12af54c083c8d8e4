"""Draw a small labelled set of circles, squares and triangles, in Pascal VOC's layout."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

CLASSES = ("circle", "square", "triangle")
Object = tuple[str, int, int, int, int]


def generate(folder: Path, train: int = 240, valid: int = 40, size: int = 160, seed: int = 0) -> Path:
    """Write the images, their annotations and the two lists."""
    rng = np.random.default_rng(seed)
    for part in ("images", "annotations"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "label_list.txt").write_text("\n".join(CLASSES) + "\n")
    for split, count in (("train", train), ("valid", valid)):
        stems = [f"{split}_{index:03}" for index in range(count)]
        for stem in stems:
            image, objects = _scene(rng, size)
            cv2.imencode(".jpg", image)[1].tofile(folder / "images" / f"{stem}.jpg")
            (folder / "annotations" / f"{stem}.xml").write_text(_annotation(stem, size, objects))
        lines = [f"images/{stem}.jpg annotations/{stem}.xml\n" for stem in stems]
        (folder / f"{split}.txt").write_text("".join(lines))
    return folder


def _scene(rng: np.random.Generator, size: int) -> tuple[NDArray[np.uint8], list[Object]]:
    """Up to three bright shapes on a dark, blotchy ground, each in its own quarter."""
    image = cv2.resize(rng.integers(0, 110, (6, 6, 3), np.uint8), (size, size)).astype(np.uint8)
    half, objects = size // 2, []
    for quarter in rng.permutation(4)[: rng.integers(1, 4)].tolist():
        name, side = CLASSES[rng.integers(3)], int(rng.integers(half // 3, half - 2))
        left = quarter % 2 * half + int(rng.integers(half - side))
        top = quarter // 2 * half + int(rng.integers(half - side))
        right, bottom, colour = left + side, top + side, rng.integers(130, 256, 3).tolist()
        if name == "circle":
            cv2.circle(image, (left + side // 2, top + side // 2), side // 2, colour, -1, cv2.LINE_AA)
        elif name == "square":
            cv2.rectangle(image, (left, top), (right, bottom), colour, -1)
        else:
            corners = np.array([(left, bottom), (right, bottom), (left + side // 2, top)])
            cv2.fillConvexPoly(image, corners, colour, cv2.LINE_AA)
        objects.append((name, left, top, right, bottom))
    return image, objects


def _annotation(stem: str, size: int, objects: list[Object]) -> str:
    boxes = "".join(
        f"  <object><name>{name}</name><bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>\n"
        for name, left, top, right, bottom in objects
    )
    return (
        f"<annotation>\n  <filename>{stem}.jpg</filename>\n"
        f"  <size><width>{size}</width><height>{size}</height></size>\n{boxes}</annotation>\n"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the set")
    target = parser.parse_args().folder
    classes = target / "label_list.txt"
    is_own = classes.is_file() and classes.read_text(errors="replace").split() == list(CLASSES)
    if any(target.glob("*")) and not is_own:
        parser.error(f"{target} holds other files, which might be written over. Name a new folder.")
    print(f"Wrote {generate(target)}")
