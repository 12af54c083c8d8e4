"""What `infer` writes for a task that has no writer of its own."""

import csv
import json
from dataclasses import dataclass

import numpy as np
import pytest

from ppcore.errors import UserError
from ppcore.media.frames import open_video
from ppcore.media.image import read_image, write_image
from ppcore.media.video import VideoReader
from ppcore.processors.base import ImageProcessor
from ppcore.processors.transforms import Decode
from ppcore.runtime.predictor import Predictor
from ppcore.tasks.image_output import OutputOptions, RecordWriter

LEVELS = (10, 200)


@dataclass(frozen=True)
class Brightness(ImageProcessor):
    class_names: list  # a member of the base class, which must not become this field's default
    is_bare: bool

    def postprocess(self, decoded, batch):
        if self.is_bare:
            return [float(image.mean()) for image in batch["image"]]
        return [
            {"level": image.mean(), "corner": image[0, 0], "map": image[..., 0]} for image in batch["image"]
        ]


def writer(folder, is_bare=False, **options):
    predictor = Predictor(Brightness([Decode()], [], [], is_bare), lambda batch: {})
    return RecordWriter(predictor, OutputOptions(folder, **options))


@pytest.fixture
def photos(tmp_path):
    for level in LEVELS:
        write_image(tmp_path / f"photos/{level}.png", np.full((48, 64, 3), level, np.uint8))
    return [tmp_path / f"photos/{level}.png" for level in LEVELS]


def table(folder):
    return list(csv.reader((folder / "predictions.csv").read_text().splitlines()))


def test_photos_get_a_table_captions_and_whole_records(photos, tmp_path):
    folder = writer(tmp_path / "out", save_results=True).for_images(photos)
    assert table(folder) == [
        ["image", "level", "corner", "map"],
        [str(photos[0]), "10", "[10, 10, 10]", "48 x 64 values"],
        [str(photos[1]), "200", "[200, 200, 200]", "48 x 64 values"],
    ]
    records = json.loads((folder / "predictions.json").read_text())
    assert records[1]["image"] == str(photos[1]) and records[1]["prediction"]["map"] == [[200] * 64] * 48
    assert not np.array_equal(read_image(folder / "10.png"), read_image(photos[0]))


def test_a_video_gets_a_row_for_each_frame_even_of_one_bare_number(photos, tmp_path):
    folder = writer(tmp_path / "out", is_bare=True).for_video(open_video(photos[0].parent))
    assert table(folder) == [["frame", "prediction"], ["0", "10"], ["1", "200"]]
    assert len(list(VideoReader(folder / "photos.mp4").decoded())) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [({"save_labels": "coco"}, "--save_labels is not for"), ({"draw_threshold": 0.5}, "takes no threshold")],
)
def test_an_option_that_would_do_nothing_is_refused(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        writer(tmp_path, **options)
