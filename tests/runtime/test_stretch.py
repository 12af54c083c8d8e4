"""A model's stretch of 16-bit images holds wherever an image comes in."""

import cv2
import numpy as np
import pytest
from PIL import Image

import ppcore
from ppcore.media.image import read_image
from tests.support.bundles import CHECKPOINT, FIXTURE, SCENE, with_processor

GREY = np.asarray(Image.open(SCENE).convert("L"))
LEVELS = GREY.astype(np.uint16) + 7000


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    path = tmp_path_factory.mktemp("deep") / "scene.png"
    cv2.imwrite(str(path), LEVELS)
    return path


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """With the readers of a checkpoint's config that sets `stretch`."""
    steps = ppcore.load(CHECKPOINT, {"stretch": [7000, 7255]}).processor.sample_transforms
    return with_processor(tmp_path_factory.mktemp("stretched") / "bundle", sample_transforms=steps)


@pytest.mark.parametrize("options", [{}, {"slice_size": 96}, {"bgr": True}])
def test_every_kind_of_source_gives_the_boxes_of_the_eight_bit_picture(bundle, deep, options):
    model = ppcore.load(bundle)
    expected = model.predict(GREY, 0.05, **options).boxes
    assert len(expected)
    found = model.predict([deep, deep.read_bytes(), Image.open(deep), LEVELS], 0.05, **options)
    found += [frame.prediction for frame in model.stream(deep.parent, 0.05, **options)]
    assert [each.boxes for each in found] == [pytest.approx(expected, abs=0.01)] * 5


def test_infer_draws_on_the_stretched_picture(bundle, deep, tmp_path):
    ppcore.infer(bundle, infer_img=deep, output_dir=tmp_path, draw_threshold=1)
    assert np.array_equal(read_image(tmp_path / "scene.png")[..., 0], GREY)


def test_a_model_with_no_stretch_takes_sixteen_bits_too():
    model = ppcore.load(FIXTURE)
    expected = model.predict(GREY, 0.05).boxes
    assert len(expected) and np.array_equal(model.predict(GREY * np.uint16(257), 0.05).boxes, expected)
