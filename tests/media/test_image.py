import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from ppcore.errors import UserError
from ppcore.media.image import TooManyPixels, probe_image, read_image, write_image
from ppcore.structures import draw
from tests.support import lacking
from tests.support.datasets import detections, picture

pytestmark = pytest.mark.filterwarnings("ignore:::PIL.*")

RGB = np.asarray(picture(0))
GREY = np.asarray(picture(0).convert("L"))
PALETTED = picture(0).quantize()


def saved(image, kind, **options):
    encoded = io.BytesIO()
    image.save(encoded, kind, **options)
    return encoded.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(kind, orientation):
    image = picture(0, (192, 128))
    image.getexif()[ExifTags.Base.Orientation] = orientation
    raw = saved(image, kind, exif=image.getexif())
    upright, facts = np.asarray(ImageOps.exif_transpose(image), int), probe_image(raw, "x")
    assert (facts.height, facts.width) == upright.shape[:2]
    assert np.abs(read_image(raw) - upright).mean() < 5


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (saved(Image.fromarray(RGB).convert("RGBA"), "PNG"), RGB),
        (saved(Image.fromarray(RGB).convert("CMYK"), "JPEG", quality=98), RGB),
        (saved(PALETTED, "PNG", transparency=3), np.reshape(PALETTED.getpalette(), (-1, 3))[PALETTED]),
        (saved(Image.fromarray(RGB), "JPEG", quality=98, progressive=True), RGB),
        (cv2.imencode(".png", RGB[..., ::-1] * np.uint16(257))[1].tobytes(), RGB),
        (cv2.imencode(".tif", RGB[..., ::-1] * np.uint16(257))[1].tobytes(), RGB),
        (saved(Image.fromarray(GREY).convert("LA"), "PNG"), GREY[..., None]),
        (saved(Image.fromarray(GREY * np.uint16(257)), "PNG"), GREY[..., None]),
        (saved(Image.fromarray(GREY / np.float32(255)), "TIFF"), GREY[..., None]),
        (saved(Image.fromarray(GREY > 128), "BMP"), 255 * (GREY[..., None] > 128)),
    ],
    ids=[
        "rgba",
        "cmyk",
        "palette",
        "progressive",
        "png48",
        "tiff48",
        "grey alpha",
        "grey16",
        "float",
        "1 bit",
    ],
)
def test_every_mode_and_depth_gives_the_clean_picture(raw, expected):
    image = read_image(raw)
    assert image.shape == RGB.shape and image.dtype == np.uint8
    assert np.abs(image.astype(int) - expected).mean() < 5
    assert probe_image(raw, "x").width == RGB.shape[1]


def test_a_jpeg_decodes_exactly_as_in_opencv(shared):
    path = shared / "data/roadsign/images/road0.jpg"
    assert np.array_equal(read_image(path), cv2.imread(str(path), cv2.IMREAD_COLOR_RGB))


def test_chinese_paths(tmp_path):
    write_image(tmp_path / "图 片" / "标志.png", RGB)
    assert np.array_equal(read_image(tmp_path / "图 片" / "标志.png"), RGB)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "TIFF", "WEBP"])
def test_a_cut_file_fails_the_probe_as_it_would_fail_training(kind):
    raw = saved(picture(0, (640, 480)), kind)
    for cut in (0, 10, len(raw) // 2, len(raw) * 9 // 10):
        with pytest.raises(UserError, match=r"^a\.img: "):
            probe_image(raw[:cut], "a.img")
        with pytest.raises(UserError, match=r"^a\.img: "):
            read_image(raw[:cut], name="a.img")


@pytest.mark.parametrize("side", [18_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    raw = saved(picture(0), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + raw[24:29]
    with pytest.raises(TooManyPixels, match="300,000,000 pixels"):
        read_image(raw[:12] + header + struct.pack(">I", zlib.crc32(header)) + raw[33:])


def drawn(name):
    return draw.draw_detections(
        np.zeros((80, 200, 3), np.uint8), detections(([9, 30, 60, 70], 0, 0.9), names=(name,))
    )


def test_chinese_labels_are_drawn_with_their_own_glyphs():
    if draw.readable_name("限速", 0) != "限速":
        lacking("a CJK font, such as fonts-noto-cjk")
    assert (drawn("限速") != drawn("停车")).any()  # placeholder boxes would be equal


def test_a_label_that_no_font_has_falls_back_to_its_number(caplog):
    assert np.array_equal(drawn("\U000f0001"), drawn("class 0"))
    assert "PPCORE_FONT" in caplog.text


def test_odd_boxes_are_drawn_without_touching_the_input():
    image = np.zeros((8, 8, 3), np.uint8)
    found = detections(([-50, -50, 900, 900], 0, 1), ([5, 5, 2, 2], 1, 1), ([np.nan] * 4, 1, 1))
    assert draw.draw_detections(image, found).any() and not image.any()
