"""A run whose photos, or whose folder, someone else is using too."""

import shutil

import pytest
from PIL import Image

from ppcore import UserError
from ppcore.engine.run_folder import RunFolder
from tests.support import assert_same_tensors

SMALL = {"epoch": 2, "snapshot_epoch": 9, "worker_num": 0, "TrainReader.cache_mb": 0}
SMALL |= {
    "fast_kernels": False,
    "image_size": 32,
    "crop_size": 32,
    "ResNet.num_stages": 1,
    "ResNet.return_idx": [0],
}


@pytest.fixture
def shapes(shapes, tmp_path):
    return shutil.copytree(shapes, tmp_path / "shapes")


def halve(path):
    Image.open(path).reduce(2).save(path)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("train_003", lambda path: path.unlink(), "cannot be read"),
        ("train_003", halve, r"was \d+x\d+ when its labels were read"),
        ("valid_003", halve, "when its labels were read"),
    ],
)
def test_a_photo_that_changes_stops_the_run_with_its_work_saved(detect, shapes, name, change, message):
    photo = shapes / f"images/{name}.jpg"
    whole, original = detect(SMALL, "whole", evaluate=False), photo.read_bytes()
    with pytest.raises(UserError, match=f"{name}.jpg: .*{message}"):
        detect(SMALL, each_step=lambda trainer: trainer.progress.step == 3 and change(photo))
    assert RunFolder(shapes.parent / "out/tiny_detector").newest_checkpoint().description["step"] >= 3
    photo.write_bytes(original)
    assert_same_tensors(detect(SMALL, resume="auto").final, whole.final)


def test_a_users_files_in_the_runs_folders_are_kept(fit, tmp_path):
    folder = tmp_path / "out/housing"
    mine = [folder / "config.yml", tmp_path / "results/metrics.json"]
    for path in mine:
        path.parent.mkdir(parents=True)
        path.write_text("mine")

    def keep_the_first(trainer):
        for path in folder.glob("0.pd*"):
            shutil.copy(path, path.with_stem("keep"))

    fit({"keep_checkpoints": 1, "output_eval": str(tmp_path / "results")}, each_step=keep_the_first)
    assert [(path.parent / "earlier/1" / path.name).read_text() for path in mine] == ["mine", "mine"]
    assert {path.stem for path in folder.glob("*.pdopt")} == {"2", "keep", "best_model", "model_final"}
