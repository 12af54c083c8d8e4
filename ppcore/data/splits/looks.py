"""The fact `learnt_looks`: 16 bytes for each learnt picture, by which a resized or re-encoded copy is known.

They are its thumbnail's lengths along 16 fixed directions, each cut to its low byte. That keeps small
distances, and too little to draw the picture from.
"""

import base64
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from ppcore.media.image import THUMBNAIL_SIDE
from ppcore.structures import Array

FACT = "learnt_looks"

_BYTES, _STEPS_PER_LEVEL = 16, 4
# Distances are root mean squares, in grey levels.
_COPY, _COPY_OVER_CONTRAST = 2.0, 0.15
_LEAST_DISTANCE = 0.05  # what two pictures with the same bytes may still differ by
_CROWD_REACH, _MOST_COPIES = 2.5, 3  # more look-alikes than this are a fixed camera's photos


def remember_looks(thumbnails: Sequence[bytes], *earlier: Mapping[str, Any]) -> dict[str, str]:
    """The fact for these pictures, and for those in the `earlier` facts."""
    known = np.unique(np.concatenate([_looks(_as_pixels(thumbnails)), *map(_stored, earlier)]), axis=0)
    return {FACT: base64.b64encode(known.tobytes()).decode()} if len(known) else {}


def looks_learnt(thumbnails: Sequence[bytes], facts: Mapping[str, Any]) -> Array:
    """[N] bool: which pictures are copies of learnt ones, mirrored or not, and resemble few others."""
    known, pixels = _stored(facts), _as_pixels(thumbnails)
    own, is_copy = _looks(pixels), np.zeros(len(pixels), bool)
    limits = np.minimum(_COPY, _COPY_OVER_CONTRAST * pixels.std(axis=(1, 2)))
    for looks in (own, _looks(pixels[..., ::-1])):
        for row in np.flatnonzero(limits > _LEAST_DISTANCE):
            if _count_near(known, looks[row], limits[row]):
                reach = _CROWD_REACH * limits[row]
                crowd = max(_count_near(known, looks[row], reach), _count_near(own, own[row], reach))
                is_copy[row] |= crowd <= _MOST_COPIES
    return is_copy


def _count_near(looks: Array, look: Array, distance: float) -> int:
    """Bytes wrap around as they are subtracted, just as they did when they were cut."""
    most = _BYTES * (_STEPS_PER_LEVEL * distance) ** 2
    for column in range(2):  # most pictures differ by more than that in one byte alone
        looks = looks[np.square(looks[:, column] - look[column], dtype=np.int32) <= most]
    return int(np.count_nonzero(np.square(looks - look, dtype=np.int32).sum(axis=1) <= most))


def _as_pixels(thumbnails: Sequence[bytes]) -> Array:
    return np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)


def _looks(pixels: Array) -> Array:
    """[N, 16] int8"""
    lengths = pixels.reshape(-1, THUMBNAIL_SIDE**2).astype(np.float32) @ _directions()
    return np.rint(lengths * _STEPS_PER_LEVEL).astype(np.int64).astype(np.int8)


@cache
def _directions() -> Array:
    """Stored models depend on these, and NumPy keeps this stream fixed."""
    signs = np.random.RandomState(0).randint(0, 2, (THUMBNAIL_SIDE**2, _BYTES)) * 2 - 1
    return signs.astype(np.float32) / THUMBNAIL_SIDE


def _stored(facts: Mapping[str, Any]) -> Array:
    return np.frombuffer(base64.b64decode(facts.get(FACT, "")), np.int8).reshape(-1, _BYTES)
