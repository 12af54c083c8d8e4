"""From a decoded frame to the picture that a player shows: square pixels, ordinary colours, upright."""

from fractions import Fraction
from functools import cache
from typing import Any

import cv2
import numpy as np

from ppcore.arrays import Array

_PQ, _HLG, _BT709 = 16, 18, 1  # FFmpeg's numbers
_WHITE = 203  # nits of a sheet of paper in HDR (ITU-R BT.2408)
_KNEE = 0.8  # the share of that from which highlights are squeezed
_LUMA = np.array([[0.2627, 0.6780, 0.0593]])
_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


def is_hdr(frame: Any) -> bool:
    return frame.color_trc in (_PQ, _HLG)


def as_displayed(frame: Any, converter: Any, pixel_aspect: Fraction | int) -> Array:
    """[H, W, 3] uint8 RGB."""
    width, layout = max(round(frame.width * pixel_aspect), 1), "rgb48le" if is_hdr(frame) else "rgb24"
    image = converter.reformat(frame, width, frame.height, layout, threads=1).to_ndarray()
    if is_hdr(frame):
        image = _map_tones(image, frame.color_trc, frame.color_primaries)
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()  # (x, y) goes to (ax + cy, bx + dy)
        if abs(b) > abs(a):
            image, a, d = image.swapaxes(0, 1), c, b
        image = image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(image)


def _map_tones(levels: Array, transfer: int, primaries: int) -> Array:
    light = _light_of_levels(transfer)[levels]
    if transfer == _HLG:  # it holds the scene's light, which a screen of 1,000 nits shows with a gamma of 1.2
        light *= cv2.pow(cv2.transform(light, _LUMA), 0.2)[..., None] * (1000 / _WHITE)
    if primaries != _BT709:
        light = cv2.transform(light, _TO_BT709).clip(0)
    excess = (light - _KNEE).clip(0)
    light -= excess * excess / (excess + (1 - _KNEE))
    return cv2.convertScaleAbs(cv2.pow(light, 1 / 2.4), alpha=255)


@cache
def _light_of_levels(transfer: int) -> Array:
    """The curves of ITU-R BT.2100, for each of 16 bits' levels. PQ's light is in units of white."""
    signal = np.linspace(0, 1, 1 << 16)
    if transfer == _HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, bright).astype(np.float32)
    root = signal ** (1 / 78.84375)
    share = ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    return (share * 10_000 / _WHITE).astype(np.float32)
