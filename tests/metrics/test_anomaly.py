import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from ppcore.metrics.anomaly import PixelScores


def test_the_pixels_auroc_is_mann_and_whitneys():
    rng, pixels = np.random.default_rng(0), PixelScores()
    defects = rng.random((3, 20, 30)) < 0.1
    heat = (0.7 * rng.random(defects.shape) + 0.3 * defects).round(2).astype(np.float32)
    assert np.isnan(pixels.auroc())
    for pair in zip(heat, defects, strict=True):
        pixels.add(*pair)
    wins = mannwhitneyu(heat[defects], heat[~defects]).statistic
    assert pixels.auroc() == pytest.approx(wins / defects.sum() / (~defects).sum())
