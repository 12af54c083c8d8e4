"""What the `_finetune` configs take from their data."""

import numpy as np
import pytest
from PIL import Image

from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.experiment.resolving import resolve_for_training


def yolo_set(folder, side):
    """Photos of 800 px, each with a square of this side."""
    for kind in ("images", "labels"):
        (folder / kind).mkdir()
    for number in range(6):
        noise = np.random.default_rng(number).integers(0, 255, (8, 8, 3), np.uint8)
        Image.fromarray(noise).resize((800, 800)).save(folder / f"images/{number}.jpg")
        (folder / f"labels/{number}.txt").write_text(f"0 0.5 0.5 {side / 800} {side / 800}\n")
    (folder / "classes.txt").write_text("part")
    return folder


def sizes(name, data, **overrides):
    """The size at which the config would predict, and those that it would train at."""
    checked = CheckedConfig.of(compose_config(name, data=data, overrides=overrides))
    config = resolve_for_training(checked, {})[0].config
    resize = config["EvalReader"]["sample_transforms"][1]["Resize"]
    return resize["target_size"], config["TrainReader"]["batch_transforms"][0]["BatchRandomResize"][
        "target_size"
    ]


def test_small_objects_enlarge_the_input_and_training_follows(tmp_path):
    assert sizes("picodet_s_finetune", yolo_set(tmp_path, 25)) == (640, [448, 512, 576, 640, 704, 768])


@pytest.mark.parametrize(
    ("name", "size"), [("picodet_s", 320), ("ppyoloe_plus_s", 640), ("detr_r50", [800, 1333])]
)
def test_large_objects_keep_the_size_that_the_weights_know(tmp_path, name, size):
    assert sizes(f"{name}_finetune", yolo_set(tmp_path, 300))[0] == size


def test_training_follows_a_size_of_the_users_own(tmp_path):
    size, drawn = sizes("rtdetr_r18vd_finetune", yolo_set(tmp_path, 25), image_size=320)
    assert (size, min(drawn), max(drawn)) == (320, 224, 384)
