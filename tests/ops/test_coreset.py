import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ppcore.ops.coreset import GrowingCoreset, coreset


def radius(points, chosen):
    return cdist(points, chosen).min(axis=1).max()


def one_at_a_time(points, count):
    chosen = [0]
    while len(chosen) < count:
        chosen.append(cdist(points, points[chosen]).min(axis=1).argmax())
    return points[chosen]


@pytest.mark.parametrize("width", [3, 200])
def test_it_covers_as_well_as_choosing_one_at_a_time(width):
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(1500, 3)) @ rng.normal(size=(3, width))).astype(np.float32)
    chosen = coreset(points, 100)
    assert len(np.unique(chosen, axis=0)) == 100
    assert radius(chosen, points) == 0
    assert radius(points, chosen) < 1.3 * radius(points, one_at_a_time(points, 100))


def test_points_that_are_all_the_same_still_end():
    assert coreset(np.ones((700, 4), np.float32), 699).shape == (699, 4)


def test_a_growing_coreset_stays_small_and_keeps_an_early_rare_point():
    rng, memory, rare = np.random.default_rng(0), GrowingCoreset(50), np.full((1, 4), 9, np.float32)
    for step in range(100):
        memory.add(rare if step == 1 else rng.normal(size=(40, 4)).astype(np.float32))
        assert sum(map(len, memory._parts)) <= 200
    assert len(memory.points()) == 50
    assert radius(rare, memory.points()) == 0
