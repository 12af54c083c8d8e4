"""An image whose edits are noted rather than made, so that its pixels are touched once."""

from typing import NamedTuple

import cv2
import numpy as np

from ppcore.errors import UserError
from ppcore.ops.labels import move_labels
from ppcore.structures import Affine, Array, Sample, Size


class Picture(NamedTuple):
    """Source pixels lying on a plain canvas. Cropping narrows a view of them and copies nothing."""

    pixels: Array  # [h, w, 3], the part of the source that is still visible
    height: int
    width: int
    top: int = 0  # where the pixels lie on the canvas
    left: int = 0
    mirrored: bool = False  # the pixels are yet to be flipped, within their place
    colours: Array | None = None  # [4, 4], yet to be applied to the pixels' (r, g, b, 1)
    fill: tuple[float, ...] = (0.0, 0.0, 0.0)

    @classmethod
    def of(cls, sample: Sample) -> "Picture":
        """The sample's image, ready for more edits."""
        image = sample.get("image")
        if isinstance(image, Picture):
            return image
        if image is None or image.shape[2:] != (3,):
            raise UserError("The reader's augmentations must be listed after Decode and before Permute.")
        return cls(image, *image.shape[:2])

    def store(self, sample: Sample, affine: Affine | None = None) -> Sample:
        """Make this the sample's image. Its objects follow `affine`, the map from the image that it had."""
        sample["image"] = self
        sample["im_shape"] = np.array([self.height, self.width], np.float32)
        return sample if affine is None else move_labels(sample, affine, (self.height, self.width))

    @property
    def _coverage(self) -> float:
        return self.pixels.shape[0] * self.pixels.shape[1] / (self.height * self.width)

    def expanded(self, height: int, width: int, top: int, left: int, fill: tuple[float, ...]) -> "Picture":
        """This picture at (top, left) of a larger canvas."""
        if self._coverage < 1 and fill != self.fill:
            return Picture(self.render(), height, width, top, left, fill=fill)
        return self._replace(height=height, width=width, top=self.top + top, left=self.left + left, fill=fill)

    def cropped(self, x1: int, y1: int, x2: int, y2: int) -> "Picture":
        """The part inside a window of the canvas."""
        rows = slice(max(y1 - self.top, 0), max(y2 - self.top, 0))
        columns = slice(max(x1 - self.left, 0), max(x2 - self.left, 0))
        pixels = self.pixels[rows, ::-1][:, columns][:, ::-1] if self.mirrored else self.pixels[rows, columns]
        top, left = max(self.top - y1, 0), max(self.left - x1, 0)
        return self._replace(pixels=pixels, height=y2 - y1, width=x2 - x1, top=top, left=left)

    def flipped(self) -> "Picture":
        """Left and right swapped."""
        return self._replace(mirrored=not self.mirrored, left=self.width - self.left - self.pixels.shape[1])

    def recoloured(self, matrix: Array) -> "Picture":
        """With a [4, 4] matrix applied to every (r, g, b, 1)."""
        fill = tuple((matrix @ (*self.fill, 1))[:3].clip(0, 255))
        return self._replace(colours=matrix if self.colours is None else matrix @ self.colours, fill=fill)

    def mean_colour(self) -> Array:
        """The canvas's mean (r, g, b, 1), from every fourth row."""
        mean = np.array([*cv2.mean(self.pixels[::4])[:3], 1]) if self.pixels.size else np.ones(4)
        if self.colours is not None:
            mean = self.colours @ mean
        return self._coverage * mean + (1 - self._coverage) * np.array([*self.fill, 1])

    def render(self) -> Array:
        """The [H, W, 3] image."""
        return self.resized(self.height, self.width, cv2.INTER_NEAREST)[0]

    def resized(self, height: int, width: int, interpolation: int) -> tuple[Array, Affine]:
        """Render at another size. Also returns the map that moves objects to match.

        The source is placed on whole pixels, which lets one plain resize of the visible part do all the work.
        """
        if not self.pixels.size:
            return self._canvas(height, width), Affine.scale(width / self.width, height / self.height)
        rows, columns = self.pixels.shape[:2]
        top, bottom = _scaled_span(self.top, rows, self.height, height)
        left, right = _scaled_span(self.left, columns, self.width, width)
        image = self._source_at(bottom - top, right - left, interpolation)
        if image.shape[:2] != (height, width):
            image, source = self._canvas(height, width), image
            image[top:bottom, left:right] = source
        scale_x, scale_y = (right - left) / columns, (bottom - top) / rows
        shift = Affine.shift(left - self.left * scale_x, top - self.top * scale_y)
        return image, Affine.scale(scale_x, scale_y).then(shift)

    def warped(self, affine: Affine, size: Size, fill: tuple[float, ...]) -> Array:
        """Render through any map, into an image of (height, width) `size`."""
        # OpenCV counts from the centre of the first pixel.
        matrix = Affine.shift(0.5, 0.5).then(affine).then(Affine.shift(-0.5, -0.5)).matrix
        return cv2.warpAffine(self.render(), matrix, size[::-1], borderValue=fill)

    def _source_at(self, height: int, width: int, interpolation: int) -> Array:
        """Resize the source, and do the other edits on whichever side of that has fewer pixels."""
        if self.pixels.shape[:2] == (height, width):
            return self._finished(self.pixels)
        if self.pixels.shape[0] * self.pixels.shape[1] < height * width:
            return _resize(self._finished(self.pixels), height, width, interpolation)
        return self._finished(_resize(self.pixels, height, width, interpolation))

    def _finished(self, pixels: Array) -> Array:
        if self.colours is not None:
            pixels = cv2.transform(pixels, self.colours[:3])
        return cv2.flip(pixels, 1) if self.mirrored else pixels

    def _canvas(self, height: int, width: int) -> Array:
        row = np.array([[self.fill]]).astype(self.pixels.dtype).repeat(width, axis=1)
        return row.repeat(height, axis=0)


def _resize(pixels: Array, height: int, width: int, interpolation: int) -> Array:
    if interpolation == cv2.INTER_LANCZOS4 and pixels.dtype == np.uint8:
        # OpenCV vectorises Lanczos only for floats. The weighted sum rounds and clips them back to bytes.
        floats = cv2.resize(pixels.astype(np.float32), (width, height), interpolation=interpolation)
        return cv2.addWeighted(floats, 1, floats, 0, 0, dtype=cv2.CV_8U)
    return cv2.resize(pixels, (width, height), interpolation=interpolation)


def _scaled_span(start: int, length: int, extent: int, new_extent: int) -> tuple[int, int]:
    """Where a span of an axis lands when the axis is rescaled: whole pixels, and at least one."""
    scale = new_extent / extent
    first = min(round(start * scale), new_extent - 1)
    return first, max(round((start + length) * scale), first + 1)
