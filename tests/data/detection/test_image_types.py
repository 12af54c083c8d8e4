"""Sets that hold iPhone photos, 16-bit images, or pictures of a type that is not read."""

from pathlib import Path

import numpy as np
import pillow_heif

import ppcore
from ppcore.data.checking.problems import Cause
from ppcore.experiment.request import Request
from ppcore.experiment.resolving import resolve_for_training
from ppcore.media.folders import images_in
from tests.support.datasets import picture, write_files

ROW = "0 0.5 0.5 0.5 0.5"


def named(result, cause):
    places = (place for problem in result.problems if problem.cause is cause for place in problem.places)
    return [Path(place.partition(": ")[0]).name for place in places]


def test_an_iphone_photo_is_used_unless_it_has_been_converted(tmp_path):
    write_files(tmp_path, {"a.txt": ROW, "b.txt": ROW, "b.jpg": None, "classes.txt": "cone"})
    for stem in "ab":
        pillow_heif.from_pillow(picture(stem)).save(tmp_path / f"{stem}.HEIC")
    result = ppcore.check(tmp_path)
    assert (result.usable, result.to_dict()["images"]) == (True, 2)
    assert [problem.cause for problem in result.problems] == [Cause.HELD_OUT]
    assert [path.name for path in images_in(tmp_path)] == ["a.HEIC", "b.jpg"]


def test_a_type_that_is_not_read_is_named_unless_it_has_been_converted(tmp_path, capsys):
    files = {
        "a.txt": ROW,
        "a.dcm": b"x",
        "b.txt": ROW,
        "b.dcm": b"x",
        "licence.pdf": b"x",
        "classes.txt": "cone",
    }
    refused = ppcore.check(write_files(tmp_path, files))
    assert not refused.usable and "a.dcm: is a DICOM image" in str(refused)
    assert named(ppcore.check(write_files(tmp_path, {"b.png": None})), Cause.UNREAD_TYPE) == ["a.dcm"]
    assert len(images_in(tmp_path)) == 1
    assert "a.dcm: is a DICOM image, which is not read" in capsys.readouterr().err


def test_flat_images_are_stretched_by_the_recipe_or_else_named():
    folder = Path(__file__).parent / "more_cases/image-16-bit-flattened"
    for _ in ("read", "recalled"):
        flat = ppcore.check(folder, overrides={"stretch": None, "pretrain_weights": None})
        assert named(flat, Cause.FLAT_IMAGE) == ["p0.png", "p1.png"]
    stretched = ppcore.check(folder)
    assert "stretch=" in str(stretched) and not named(stretched, Cause.FLAT_IMAGE)
    request = Request("quick", data=folder, overrides={"pretrain_weights": None})
    experiment, examples = resolve_for_training(request.check(), {})
    for reader in ("TrainReader", "EvalReader"):
        decode = experiment.parts[reader].sample_transforms[0]
        assert np.ptp(decode(examples[0])["image"]) == 255
