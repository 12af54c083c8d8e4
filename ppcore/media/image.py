"""The one image decoder, shared by training, evaluation, drawing and deployment."""

import io
import logging
import os
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ppcore.arrays import Array
from ppcore.errors import UserError, missing_extra
from ppcore.files import read_bytes, write_atomically
from ppcore.media.bit_depth import Stretch, is_flat, to_eight_bits
from ppcore.media.image_types import FORMAT_OF, HEIC_SUFFIXES, PILLOW_FORMATS, is_heic, unread_type

log = logging.getLogger(__name__)

MAX_PIXELS = 300_000_000
THUMBNAIL_SIDE = 16

IMAGE_SUFFIXES = HEIC_SUFFIXES | frozenset(FORMAT_OF)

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
    is_flat: bool = False  # it has more than 8 bits, and loses its contrast with them


class TooManyPixels(UserError):
    """An image is past the pixel limit, and was not decoded."""


def read_image(
    source: Path | str | bytes,
    *,
    name: str | None = None,
    max_pixels: int = MAX_PIXELS,
    stretch: Stretch = None,
) -> Array:
    """Decode a file or its bytes to upright RGB: [H, W, 3] uint8. Alpha is dropped. Messages use `name`."""
    raw, own_name = (source, "the image") if isinstance(source, bytes) else (read_bytes(Path(source)), source)
    with _opened(raw, name or str(own_name), max_pixels) as image:
        if stretch and _has_deep_colour(image):  # Pillow keeps only the high byte of each channel
            levels = cv2.imdecode(np.frombuffer(raw, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
            if levels is not None:
                return as_rgb(levels[..., ::-1], stretch)
        return as_rgb(image, stretch)


def read_thumbnail(path: Path, side: int) -> Array:
    """`read_image` within a square of this side, for a person to look at. A JPEG costs much less."""
    with _opened(read_bytes(path), str(path)) as image:
        image.draft("RGB", (side, side))
        small = Image.fromarray(as_rgb(image, "auto"))
    small.thumbnail((side, side))
    return np.asarray(small)


def as_rgb(image: object, stretch: Stretch = None) -> Array:
    """Another program's picture as [H, W, 3] uint8: a Pillow image, or a grey, RGB or RGBA array."""
    if isinstance(image, Image.Image):
        is_deep, rgb = _is_deep(image), _eight_bit(image, "RGB", stretch)
        if is_deep and not stretch:
            _warn_if_flat(rgb)
        return np.array(_upright(rgb, _orientation(image)))
    array = np.asarray(image)
    if (
        array.dtype not in (np.uint8, np.uint16)
        or array.ndim < 2
        or array.shape[2:] not in ((), (1,), (3,), (4,))
        or not array.size
    ):
        raise UserError(
            f"An image is a path, or a uint8 or uint16 RGB array of [height, width, 3], not {array.dtype} of "
            f"{list(array.shape)}. Pass several as a list."
        )
    array, is_deep = np.atleast_3d(array)[..., :3], array.dtype == np.uint16
    array = to_eight_bits(array, stretch) if is_deep else array
    array = np.ascontiguousarray(array.repeat(3, axis=2) if array.shape[2] == 1 else array)
    if is_deep and not stretch:
        _warn_if_flat(Image.fromarray(array))
    return array


def _warn_if_flat(image: Image.Image) -> None:
    if is_flat(image.convert("L").histogram()):
        log.warning(
            "Some 16-bit images use so few of their levels that they come out flat in 8 bits, and this "
            "model was not trained on such. Train it on them, or pass -o stretch=auto."
        )


def as_image(source: object, bgr: bool = False, stretch: Stretch = None) -> Array:
    """Upright RGB from a path, a file's bytes, a Pillow image or an array. `bgr` describes an array."""
    if isinstance(source, str | os.PathLike | bytes):
        return read_image(source if isinstance(source, bytes) else Path(source), stretch=stretch)
    image = as_rgb(source, stretch)
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if bgr and not isinstance(source, Image.Image) else image


def probe_image(raw: bytes, name: str) -> ImageFacts:
    """Prove that `read_image` can decode these bytes, at a fraction of its cost."""
    with _opened(raw, name) as image:
        stored_size, is_deep = image.size, _is_deep(image)
        # A JPEG can be decoded at an eighth of its size. Its last pixels then reach past the true `extent`.
        _, extent = image.draft("L", (4 * THUMBNAIL_SIDE, 4 * THUMBNAIL_SIDE)) or (None, None)
        grey = _eight_bit(image, "L")
        orientation = _orientation(image)
        width, height = stored_size if extent else image.size
        small = grey.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR, extent)
    if orientation >= 5:
        width, height = height, width
    thumbnail = _upright(small, orientation).tobytes()
    return ImageFacts(width, height, orientation, thumbnail, is_deep and is_flat(grey.histogram()))


def any_is_flat(paths: Sequence[Path]) -> bool:
    """Whether a set's 16-bit images lose their contrast in 8 bits. Some hundred files stand for all."""
    deep = []
    for path in paths[:: len(paths) // 256 + 1]:
        with suppress(OSError, ValueError, Image.DecompressionBombError), Image.open(path) as header:
            deep += [path] * _is_deep(header)
    return any(probe_image(read_bytes(path), str(path)).is_flat for path in deep[:: len(deep) // 16 + 1])


def encode_image(image: Array, suffix: str = ".jpg", quality: int = 95) -> bytes:
    """Encode RGB [H, W, 3] uint8 in the format that `suffix` names."""
    if suffix.lower() not in FORMAT_OF:
        raise UserError(f"'{suffix}' is not an image format. End the name in .jpg or .png.")
    encoded = io.BytesIO()
    Image.fromarray(image).save(encoded, FORMAT_OF[suffix.lower()], quality=quality)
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
    unread = UserError(f"{name}: is {unread_type(name)}, which is not read. Convert it to JPEG or PNG.")
    try:
        with _opened_at_any_size(raw, name) as image:
            if image.format == "TIFF" and unread_type(name):  # it would be read as its small preview
                raise unread
            if image.width * image.height > max_pixels:
                raise TooManyPixels(too_large)
            yield image
    except Image.DecompressionBombError:
        raise TooManyPixels(too_large) from None
    except UnidentifiedImageError:
        if unread_type(name):
            raise unread from None
        what = "is not an image in a known format" if raw else "is empty"
        raise UserError(f"{name}: {what}. Save it as JPEG or PNG.") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error) as error:
        fix = "Copy it again" + ", or convert it from HEIC to JPEG" * is_heic(raw)
        raise UserError(f"{name}: is damaged or cut short ({str(error).strip()}). {fix}.") from None


@contextmanager
def _opened_at_any_size(raw: bytes, name: str) -> Iterator[Image.Image]:
    """Pillow's limit is below what some phones shoot, but is the host's: it is lifted for one such image."""
    with ExitStack() as scope:
        try:
            image = _open(raw, name)
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            scope.enter_context(_past_pillows_limit)
            scope.callback(setattr, Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
            Image.MAX_IMAGE_PIXELS = MAX_PIXELS
            image = _open(raw, name)
        yield scope.enter_context(image)


def _open(raw: bytes, name: str) -> Image.Image:
    try:
        return Image.open(io.BytesIO(raw), formats=PILLOW_FORMATS)
    except UnidentifiedImageError:
        if not is_heic(raw):
            raise
    try:
        from pillow_heif import HeifImageFile  # used directly: to register it would change the host's Pillow
    except ModuleNotFoundError:
        install = missing_extra("HEIC's decoder", "heic")
        raise UserError(f"{name}: is a HEIC photo. Convert it to JPEG, or add the extra. {install}") from None
    return HeifImageFile(io.BytesIO(raw))


def _orientation(decoded: Image.Image) -> int:
    """The turn still to be made. Pillow turns a TIFF as it decodes, and then drops the tag."""
    try:
        code = decoded.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, TypeError, struct.error):
        return 1  # viewers, too, show the pixels as stored when the metadata is broken
    return int(code) if code in _UPRIGHT else 1


def _upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F")) or _has_deep_colour(image)


def _has_deep_colour(image: Image.Image) -> bool:
    """Only a file that has not been decoded yet shows it."""
    is_colour = image.format in ("PNG", "TIFF") and not image.mode.startswith(("I", "F"))
    return is_colour and ";16" in str(getattr(image, "tile", [])[:1])


def _eight_bit(image: Image.Image, mode: str, stretch: Stretch = None) -> Image.Image:
    """Decode to `mode`. Pillow would clip deep grey images, so those are scaled here."""
    image.load()
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(to_eight_bits(np.asarray(image), stretch))
    elif image.mode == "LAB":
        image = image.convert("RGB")
    return image if image.mode == mode else image.convert(mode)
