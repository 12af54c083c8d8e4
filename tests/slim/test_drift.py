"""How far predictions have moved."""

import numpy as np
import pytest

from ppcore.slim.drift import drift


@pytest.fixture
def decoded():
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 300, (2, 200, 2))
    return {
        "boxes": np.concatenate([corners, corners + 40], axis=2),
        "scores": rng.random((2, 200, 3)),
        "codes": rng.normal(size=(2, 200, 8)),
        "maps": rng.normal(size=(2, 8, 10, 10)),
    }


@pytest.mark.parametrize("part", ["codes", "maps"])
def test_shapes_that_move_count_though_their_boxes_stay(decoded, part):
    assert drift(decoded, decoded | {part: 1.1 * decoded[part]}) == pytest.approx(0.01, abs=1e-6)


def test_another_order_of_the_same_objects_is_no_drift(decoded):
    turned = {name: decoded[name][:, ::-1] for name in ("boxes", "scores", "codes")}
    assert drift(decoded, decoded | turned) == pytest.approx(0, abs=1e-9)
