"""A line recogniser's work on either side of the network: crops to a batch, and probabilities to text."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from ppcore.config import register
from ppcore.errors import UserError
from ppcore.processors.base import ImageProcessor
from ppcore.processors.transforms import require_feasible
from ppcore.structures import Array, Batch, Sample, Size

BLANK = 0
"""CTC's class for "no character". The dictionary's characters follow it, from 1."""

_LEAST_CONTRAST = 0.02  # so that the noise in a blank image is not taken for ink


@dataclass(frozen=True)
class RecognisedText:
    """The text in one image."""

    text: str
    score: float  # the mean probability of its characters; 0 for no text

    @property
    def caption(self) -> str:
        return self.text.strip()


@register
@dataclass(frozen=True)
class RecResizeImg:
    """Scale a line to the model's height, pad it on the right, and give it as [3, H, W] from -1 to 1.

    Args:
        image_shape: [3, height, width].
        padding: False stretches every line to the whole width.
        max_width: A longer line keeps its proportions up to this width. Unset, it is squeezed to fit.
        bgr: Order the channels as PaddleOCR's models expect.
        standardise: Take out each line's mean colour and contrast instead. Learning then starts much sooner.
    """

    image_shape: Sequence[int]
    padding: bool = True
    max_width: int | None = None
    bgr: bool = False
    standardise: bool = False

    def __post_init__(self) -> None:
        if len(self.image_shape) != 3 or self.image_shape[0] != 3 or min(self.image_shape[1:]) < 8:
            raise ValueError(
                f"image_shape is {list(self.image_shape)}. Give [3, height, width], each at least 8."
            )
        require_feasible("a side of image_shape", max(self.image_shape))
        if self.max_width is not None and self.max_width < self.image_shape[2]:
            raise ValueError("max_width cannot be less than the width in image_shape.")

    def __call__(self, sample: Sample) -> Sample:
        if "image" not in sample:
            raise UserError("RecResizeImg has no image to work on. List Decode before it.")
        image, (_, height, width) = sample["image"], self.image_shape
        natural = math.ceil(height * (image.shape[1] / image.shape[0]))
        used = min(natural, self.max_width or width) if self.padding else width
        resized = cv2.resize(image, (used, height)).transpose(2, 0, 1)[:: -1 if self.bgr else 1]
        padded = np.zeros((3, height, max(width, used)), np.float32)
        values = resized / np.float32(127.5) - 1
        if self.standardise:
            values -= values.mean(axis=(1, 2), keepdims=True)
            values /= values.std() + _LEAST_CONTRAST
        padded[:, :, :used] = values
        return sample | {"image": padded, "valid_ratio": np.float32(used / padded.shape[2])}

    def at_static_size(self, size: Size) -> "RecResizeImg":
        return replace(self, image_shape=[3, *size], max_width=None)


@register
@dataclass(frozen=True)
class LineProcessor(ImageProcessor):
    """From images of single lines to a batch, and from each step's probabilities to text.

    Args:
        characters: The dictionary, as a list or as one text.
        threshold: A reading that scores less loses its text.
        alphabet: Those of them that it may write, with ranges, as in `A-Z0-9`. Unset, it may write all.
    """

    characters: Sequence[str] | str
    threshold: float = 0.0
    alphabet: str | None = None

    def __post_init__(self) -> None:
        if self.alphabet and not len(self._allowed):
            raise UserError(
                f"alphabet is {self.alphabet}, and the model can write none of that. Leave it out."
            )

    @cached_property
    def _allowed(self) -> Array:
        """The places in the dictionary of the characters of the `alphabet`."""
        ranges = re.findall(r"(.)(?:-(.))?", self.alphabet or "")
        if backwards := [f"{first}-{last}" for first, last in ranges if last and last < first]:
            raise UserError(f"alphabet has the range {backwards[0]}, which is empty. Put a plain - last.")
        wanted = {chr(code) for first, last in ranges for code in range(ord(first), ord(last or first) + 1)}
        return np.flatnonzero([each in wanted for each in self.characters])

    def preprocess(self, samples: Sequence[Sample]) -> Batch:
        batch = super().preprocess(samples)
        return {key: batch[key] for key in ("image", "valid_ratio")}

    def postprocess(self, decoded: dict[str, Array], batch: Batch) -> list[RecognisedText]:
        is_sar, characters = "sar_probabilities" in decoded, self.characters
        lines = decoded["sar_probabilities" if is_sar else "probabilities"]
        if self.alphabet:
            lines = lines[..., np.r_[self._allowed, -2, -1] if is_sar else np.r_[BLANK, self._allowed + 1]]
            characters = [self.characters[index] for index in self._allowed]
        return [(read_sar if is_sar else read_ctc)(steps, characters) for steps in lines]

    def select(self, prediction: RecognisedText) -> RecognisedText:
        return prediction if prediction.score >= self.threshold else RecognisedText("", prediction.score)


def read_ctc(probabilities: Array, characters: Sequence[str]) -> RecognisedText:
    """From [steps, 1 + characters]: the best class at each step, less repeats and then blanks."""
    best = probabilities.argmax(axis=1)
    kept = (best != BLANK) & (np.diff(best, prepend=BLANK) != 0)
    return _reading(best[kept] - 1, probabilities[kept, best[kept]], characters)


def read_sar(probabilities: Array, characters: Sequence[str]) -> RecognisedText:
    """From [steps, characters + unknown + end]: the best class at each step, up to the first end."""
    best = probabilities.argmax(axis=1)
    kept = (np.cumsum(best == len(characters) + 1) == 0) & (best < len(characters))
    return _reading(best[kept], probabilities.max(axis=1)[kept], characters)


def _reading(indices: Array, scores: Array, characters: Sequence[str]) -> RecognisedText:
    return RecognisedText(
        "".join(characters[index] for index in indices), float(scores.mean()) if len(scores) else 0.0
    )
