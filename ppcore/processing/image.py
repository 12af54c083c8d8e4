"""The one image decoder, shared by training, evaluation, drawing and deployment."""

import io
import os
import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ppcore.errors import UserError
from ppcore.files import read_bytes, write_atomically
from ppcore.structures import Array

MAX_PIXELS = 300_000_000
THUMBNAIL_SIDE = 16

_FORMAT_SUFFIXES = {
    "JPEG": ".jpg .jpeg .jpe .jfif",
    "PNG": ".png",
    "BMP": ".bmp",
    "TIFF": ".tif .tiff",
    "WEBP": ".webp",
    "GIF": ".gif",
    "PPM": ".ppm .pgm .pbm .pnm",
    "JPEG2000": ".jp2",
    "AVIF": ".avif",
}
_FORMAT_OF = {suffix: name for name, suffixes in _FORMAT_SUFFIXES.items() for suffix in suffixes.split()}
IMAGE_SUFFIXES = frozenset(_FORMAT_OF)

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

_past_pillows_limit = threading.Lock()


@dataclass(frozen=True, slots=True)
class ImageFacts:
    """What a check learns from one file. The size is that of the upright image."""

    width: int
    height: int
    orientation: int  # the EXIF code; 5 to 8 swap width and height
    thumbnail: bytes  # THUMBNAIL_SIDE squared grey levels


class TooManyPixels(UserError):
    """An image is past the pixel limit, and was not decoded."""


def read_image(source: Path | str | bytes, *, name: str | None = None, max_pixels: int = MAX_PIXELS) -> Array:
    """Decode a file or its bytes to upright RGB: [H, W, 3] uint8. Alpha is dropped. Messages use `name`."""
    raw, own_name = (source, "the image") if isinstance(source, bytes) else (read_bytes(Path(source)), source)
    with _opened(raw, name or str(own_name), max_pixels) as image:
        return as_rgb(image)


def as_rgb(image: object) -> Array:
    """Another program's picture as [H, W, 3] uint8: a Pillow image, or a grey, RGB or RGBA array of bytes."""
    if isinstance(image, Image.Image):
        return np.array(_upright(_eight_bit(image, "RGB"), _orientation(image)))
    array = np.asarray(image)
    if (
        array.dtype != np.uint8
        or array.ndim < 2
        or array.shape[2:] not in ((), (1,), (3,), (4,))
        or not array.size
    ):
        raise UserError(
            f"An image is a path, or a uint8 RGB array of [height, width, 3], not {array.dtype} of "
            f"{list(array.shape)}. Pass several as a list."
        )
    array = np.atleast_3d(array)
    return np.ascontiguousarray(array.repeat(3, axis=2) if array.shape[2] == 1 else array[..., :3])


def as_image(source: object, bgr: bool = False) -> Array:
    """Upright RGB from a path, a file's bytes, a Pillow image or an array. `bgr` describes an array."""
    if isinstance(source, str | os.PathLike | bytes):
        return read_image(source if isinstance(source, bytes) else Path(source))
    is_swapped = bgr and not isinstance(source, Image.Image)
    return cv2.cvtColor(as_rgb(source), cv2.COLOR_BGR2RGB) if is_swapped else as_rgb(source)


def probe_image(raw: bytes, name: str) -> ImageFacts:
    """Prove that `read_image` can decode these bytes, at a fraction of its cost."""
    with _opened(raw, name) as image:
        stored_size = image.size
        # A JPEG can be decoded at an eighth of its size. Its last pixels then reach past the true `extent`.
        _, extent = image.draft("L", (4 * THUMBNAIL_SIDE, 4 * THUMBNAIL_SIDE)) or (None, None)
        grey = _eight_bit(image, "L")
        orientation = _orientation(image)
        width, height = stored_size if extent else image.size
        small = grey.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR, extent)
    if orientation >= 5:
        width, height = height, width
    return ImageFacts(width, height, orientation, _upright(small, orientation).tobytes())


def encode_image(image: Array, suffix: str = ".jpg", quality: int = 95) -> bytes:
    """Encode RGB [H, W, 3] uint8 in the format that `suffix` names."""
    if suffix.lower() not in _FORMAT_OF:
        raise UserError(f"'{suffix}' is not an image format. End the name in .jpg or .png.")
    encoded = io.BytesIO()
    Image.fromarray(image).save(encoded, _FORMAT_OF[suffix.lower()], quality=quality)
    return encoded.getvalue()


def write_image(path: Path | str, image: Array) -> None:
    """Save RGB [H, W, 3] uint8, making the folder if need be."""
    encoded = encode_image(image, Path(path).suffix)
    with write_atomically(Path(path)) as file:
        file.write(encoded)


@contextmanager
def _opened(raw: bytes, name: str, max_pixels: int = MAX_PIXELS) -> Iterator[Image.Image]:
    """Open an image, turning every decoding fault inside the block into a `UserError`."""
    too_large = f"{name}: has more than {max_pixels:,} pixels, the limit. Cut it into tiles."
    try:
        with _opened_at_any_size(raw) as image:
            if image.width * image.height > max_pixels:
                raise TooManyPixels(too_large)
            yield image
    except Image.DecompressionBombError:
        raise TooManyPixels(too_large) from None
    except UnidentifiedImageError:
        what = "is not an image in a known format" if raw else "is empty"
        raise UserError(f"{name}: {what}. Save it as JPEG or PNG.") from None
    except (OSError, SyntaxError, ValueError, EOFError, struct.error) as error:
        raise UserError(f"{name}: is damaged or cut short ({error}). Copy it again.") from None


@contextmanager
def _opened_at_any_size(raw: bytes) -> Iterator[Image.Image]:
    """Pillow's limit is below what some phones shoot, but is the host's: it is lifted for one such image."""
    with ExitStack() as scope:
        try:
            image = _open(raw)
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            scope.enter_context(_past_pillows_limit)
            scope.callback(setattr, Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
            Image.MAX_IMAGE_PIXELS = MAX_PIXELS
            image = _open(raw)
        yield scope.enter_context(image)


def _open(raw: bytes) -> Image.Image:
    return Image.open(io.BytesIO(raw), formats=list(_FORMAT_SUFFIXES))


def _orientation(decoded: Image.Image) -> int:
    """The turn still to be made. Pillow turns a TIFF as it decodes, and then drops the tag."""
    try:
        code = decoded.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, TypeError, struct.error):
        return 1  # viewers, too, show the pixels as stored when the metadata is broken
    return int(code) if code in _UPRIGHT else 1


def _upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image


def _eight_bit(image: Image.Image, mode: str) -> Image.Image:
    """Decode to `mode`. Pillow would clip deep grey images, so those are scaled here."""
    image.load()
    if image.mode.startswith(("I", "F")):
        levels = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        peak = float(levels.max())
        ranges = (1, 255, 65535) if image.mode == "F" else (255, 65535)
        white = next((top for top in ranges if peak <= top), peak)
        image = Image.fromarray(np.rint(levels.clip(0) * (255 / white)).astype(np.uint8))
    elif image.mode == "LAB":
        image = image.convert("RGB")
    return image if image.mode == mode else image.convert(mode)
