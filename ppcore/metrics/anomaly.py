"""How well heat maps pick out the pixels of defects."""

import numpy as np

from ppcore.structures import Array

_LEVELS = 4096


class PixelScores:
    """Counts of sound and of defective pixels at each level of heat, so that its memory is fixed."""

    def __init__(self) -> None:
        self.sound, self.defective = np.zeros((2, _LEVELS))

    def add(self, heat: Array, defects: Array) -> None:
        """`heat` is [H, W] from 0 to 1, and `defects` is [H, W] bool."""
        levels = (heat * (_LEVELS - 1)).astype(np.uint16)
        defective = np.bincount(levels[defects], minlength=_LEVELS)
        self.sound += np.bincount(levels.ravel(), minlength=_LEVELS) - defective
        self.defective += defective

    def auroc(self) -> float:
        """The chance that a defective pixel is hotter than a sound one. NaN without both."""
        pairs = self.sound.sum() * self.defective.sum()
        return float(self.defective @ (np.cumsum(self.sound) - self.sound / 2) / pairs) if pairs else np.nan
