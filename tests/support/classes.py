"""Photos whose class is their colour."""

import numpy as np
import pytest
from PIL import Image

COLOURS = {"blue": (40, 60, 220), "green": (40, 200, 60), "red": (220, 50, 40)}


def write_photo(path, seed, colour=(128, 128, 128)):
    """Blotches on a colour, so that no two are taken for copies."""
    blotches = np.random.default_rng(seed).integers(-45, 45, (6, 8, 1)) + np.array(colour)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(blotches.clip(0, 255).astype(np.uint8)).resize((64, 48)).save(path, "PNG")
    return path


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """Three classes, each with 8 training and 3 validation photos."""
    root, seeds = tmp_path_factory.mktemp("colours"), iter(range(100))
    for name, colour in COLOURS.items():
        for split, count in (("train", 8), ("val", 3)):
            for index in range(count):
                write_photo(root / split / name / f"{name}_{index}.png", next(seeds), colour)
    return root
