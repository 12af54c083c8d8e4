"""Verdicts on whole photos, against SciPy and against trying every threshold."""

import numpy as np
import pytest
from scipy import stats

from ppcore.errors import UserError
from ppcore.metrics.verdicts import PhotoScores, Rate, Verdict, threshold_from_good


def photos(good, bad):
    return PhotoScores(np.array([*good, *bad], float), np.arange(len(good) + len(bad)) >= len(good))


def drawn(seed):
    """With ties, and with photos in which a detector found nothing."""
    rng = np.random.default_rng(seed)
    good, bad = rng.beta(2, 4, rng.integers(2, 40)).round(2), rng.beta(4, 2, rng.integers(2, 40)).round(2)
    good[1:][rng.random(len(good) - 1) < 0.2] = -np.inf
    return good, bad


@pytest.mark.parametrize(("hits", "total"), [(0, 1), (0, 40), (3, 40), (40, 40), (1500, 20000)])
def test_the_interval_is_the_exact_one(hits, total):
    assert Rate(hits, total).interval == pytest.approx(stats.binomtest(hits, total).proportion_ci(), abs=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_auroc_is_the_rank_statistic(seed):
    good, bad = drawn(seed)
    wins = stats.mannwhitneyu(bad, good).statistic
    assert photos(good, bad).auroc() == pytest.approx(wins / len(good) / len(bad))


@pytest.mark.parametrize("seed", range(30))
def test_no_other_threshold_meets_a_target_better(seed):
    good, bad = drawn(seed)
    scored = photos(good, bad)
    points = [((bad >= t).mean(), (good >= t).mean()) for t in np.arange(-0.005, 1.01, 0.01)]

    for target in (0.5, 0.9, 1):
        chosen = Verdict(scored, scored.threshold_for_recall(target))
        assert chosen.recall.value >= target
        assert chosen.false_rejects.value == min(f for r, f in points if r >= target)
    for share in (0, 0.1, 0.5, 1):
        chosen = Verdict(scored, scored.threshold_for_false_rejects(share))
        best = max((r, -f) for r, f in points if f <= share)
        assert (chosen.recall.value, -chosen.false_rejects.value) == best


def test_the_threshold_lies_in_the_middle_of_a_gap():
    scored = photos([0.1, 0.2], [0.8, 0.9])
    assert scored.threshold_for_recall(0.5) == scored.threshold_for_false_rejects(0.5) == 0.5


def test_a_bad_photo_with_no_detection_is_never_counted_as_caught():
    scored = photos([0.3, -np.inf], [0.2, -np.inf])
    assert Verdict(scored, scored.threshold_for_recall(1)).recall == (1, 2)


def test_good_photos_alone_give_a_threshold_and_no_recall():
    scored = photos(np.arange(100), [])
    metrics = Verdict(scored, scored.threshold_for_false_rejects(0.07)).metrics()
    assert metrics["false_reject_rate"] == 0.07
    assert not {"image_recall", "AUROC"} & set(metrics)
    with pytest.raises(UserError, match="needs bad photos"):
        scored.threshold_for_recall(0.9)


@pytest.mark.parametrize(("count", "expected"), [(9, 0.1), (199, 0.02)])
def test_new_good_photos_are_rejected_as_often_as_it_says(count, expected):
    rng = np.random.default_rng(0)
    chosen = [threshold_from_good(rng.random(count), 0.02) for _ in range(400)]
    rejected = 1 - np.array([each.threshold for each in chosen])
    assert chosen[0].expected == pytest.approx(expected)
    assert rejected.mean() == pytest.approx(expected, rel=0.15)
    assert (rejected <= chosen[0].bound).mean() == pytest.approx(0.95, abs=0.035)
