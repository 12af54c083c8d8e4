"""Images of more than 8 bits, and of types that need more than Pillow."""

import io
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from ppcore import UserError
from ppcore.media.image import as_image, probe_image, read_image
from ppcore.processors.transforms import Decode

RAMP = np.tile(np.linspace(7300, 7400, 101).astype(np.uint16), (40, 1))


def encoded(levels, suffix=".png"):
    return cv2.imencode(suffix, levels)[1].tobytes()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_narrow_range_is_named_and_can_be_stretched(suffix, channels, caplog):
    raw = encoded(np.dstack([RAMP] * channels), suffix)
    fixed = read_image(raw, stretch=[7300, 7400])
    assert np.abs(fixed[0, :, 0] - np.linspace(0, 255, 101)).max() <= 0.501
    assert np.array_equal(read_image(raw, stretch="auto"), fixed)
    assert not caplog.text
    assert np.ptp(read_image(raw)) <= 1
    assert "16-bit" in caplog.text and "stretch=auto" in caplog.text
    assert probe_image(raw, "x").is_flat


def test_a_full_range_and_eight_bits_are_left_alone(caplog):
    wide, dim = encoded((RAMP - 7300) * 600), encoded((RAMP // 256).astype(np.uint8))
    assert not (probe_image(wide, "x").is_flat or probe_image(dim, "x").is_flat)
    assert np.array_equal(read_image(dim, stretch="auto"), read_image(dim))
    assert read_image(wide).max() == round(60000 / 257)
    assert not caplog.text


def test_a_hot_pixel_or_a_hole_does_not_decide_the_stretch():
    levels = np.tile(RAMP, (5, 1)).astype(np.float32)
    levels[0, :2] = 60000, np.nan
    assert np.array_equal(
        as_image(Image.fromarray(levels), stretch="auto")[1], as_image(RAMP, stretch="auto")[1]
    )


def test_a_stretch_is_two_rising_levels():
    with pytest.raises(ValueError, match=r"Give auto, or the \[low, high\]"):
        Decode([9, 3])


@pytest.fixture
def heic():
    """Red on the left of the upright picture, which is stored on its side."""
    import pillow_heif

    pixels = np.zeros((96, 64, 3), np.uint8)
    pixels[48:, :, 0] = 255
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(file, exif=exif.tobytes(), quality=90)
    return file.getvalue()


def test_an_iphone_photo_is_read_upright_and_pillow_is_left_as_it_was(heic):
    image, facts = read_image(heic), probe_image(heic, "x")
    assert (image.shape, facts.height, facts.width) == ((64, 96, 3), 64, 96)
    assert image[32, 10, 0] > 240 and image[32, 80, 0] < 15
    assert ".heic" not in Image.registered_extensions()
    with pytest.raises(UserError, match=r"a.heic: is damaged"):
        read_image(heic[:-40], name="a.heic")


def test_without_its_decoder_an_iphone_photo_is_named(heic, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UserError, match=r"a.jpg: is a HEIC photo. Convert it .*\[heic\]"):
        read_image(heic, name="a.jpg")


@pytest.mark.parametrize(
    ("name", "raw", "what"),
    [
        ("a.dcm", bytes(128) + b"DICM", "a DICOM image"),
        ("a.NEF", encoded(RAMP, ".tif"), "a camera's raw file"),
    ],
    ids=["dicom", "raw"],
)
def test_a_type_that_is_not_read_is_named(name, raw, what):
    with pytest.raises(UserError, match=f"{name}: is {what}, which is not read. Convert"):
        read_image(raw, name=name)
