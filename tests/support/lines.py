"""Fixtures: images of lines of text, and PaddleOCR's recordings."""

from pathlib import Path

import pytest
from PIL import ImageFont

from dataset.text_lines.generate import generate


@pytest.fixture(scope="session")
def font(tmp_path_factory):
    """The one that comes inside Pillow."""
    path = tmp_path_factory.mktemp("fonts") / "Aileron.ttf"
    path.write_bytes(ImageFont.load_default(32).font_bytes)
    return path


@pytest.fixture(scope="session")
def digits(font, tmp_path_factory):
    """Lines of one to three of the digits 0, 1 and 7."""
    return generate(tmp_path_factory.mktemp("digits"), "017", [font], train=320, val=40, length=(1, 3))


@pytest.fixture(scope="session")
def recorded(shared) -> Path:
    return shared / "parity/ppocr_v3_rec_distillation"


@pytest.fixture(scope="session")
def upstream(recorded):
    """PaddleOCR's own config, unmodified."""
    return recorded / "ch_PP-OCRv3_rec_distillation.yml"
