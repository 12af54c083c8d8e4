"""Photos of a woven grey part, of which the bad ones have a red spot, and a tiny model that tells."""

import numpy as np
import pytest
from PIL import Image

import ppcore

SPOT = (56, 16, 72, 32)  # left, top, right, bottom
TINY = {
    "pretrain_weights": None,
    "fast_kernels": False,
    "image_size": 64,
    "EfficientNetLite.return_idx": [0],
    "PatchMemory.memory_size": 256,
    "PatchMemory.neighbourhood": 1,
}


def part(seed, spot=None, size=(48, 96)):
    pixels = (
        np.random.default_rng(seed).normal(170, 10, (*size, 3)) + 25 * np.sin(np.arange(size[1]))[:, None]
    )
    if spot:
        pixels[spot[1] : spot[3], spot[0] : spot[2]] = 230, 20, 20
    return pixels.clip(0, 255).astype(np.uint8)


def write_parts(folder, seeds, spot=None, size=(48, 96)):
    """Numbered from 000 in each folder, as in MVTec AD."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        Image.fromarray(part(seed, spot, size)).save(folder / f"{number:03}.png")
    return folder


def write_masks(folder, count, spot=SPOT, size=(48, 96)):
    folder.mkdir(parents=True, exist_ok=True)
    mask = np.zeros(size, np.uint8)
    mask[spot[1] : spot[3], spot[0] : spot[2]] = 255
    for number in range(count):
        Image.fromarray(mask).save(folder / f"{number:03}_mask.png")


def fit_tiny(data, folder, overrides=None, **flags):
    return ppcore.train("quick_anomaly_n", data, {**TINY, "save_dir": folder, **(overrides or {})}, **flags)


@pytest.fixture(scope="session")
def parts(made_once):
    """MVTec AD's layout: 20 good photos to fit on, and 6 good and 4 bad ones to score."""

    def fill(root):
        write_parts(root / "train/good", range(20))
        write_parts(root / "test/good", range(20, 26))
        write_parts(root / "test/spot", range(30, 34), SPOT)
        write_masks(root / "ground_truth/spot", 4)

    return made_once("parts", fill)


@pytest.fixture(scope="session")
def inspector(made_once, parts):
    """The folder of a run on `parts`, with its bundle in `bundle/quick_anomaly_n`."""

    def fill(root):
        run = fit_tiny(parts, root, {"max_false_rejects": 0.001})
        ppcore.export(run.best, output_dir=run.folder / "bundle")

    return made_once("inspector", fill) / "quick_anomaly_n"
