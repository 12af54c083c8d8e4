"""The export check must let rounding through, and nothing else."""

import numpy as np
import pytest

from ppcore.exporter import ExportError
from ppcore.exporter.compare import Findings, Mismatch, compare_outputs, compare_predictions
from ppcore.exporter.trials import TRIALS, run_trials
from ppcore.structures import Detections

rng = np.random.default_rng(0)
DENSE = {"boxes": rng.uniform(0, 600, (2, 300, 4)), "scores": rng.uniform(0, 0.5, (2, 300, 5))}
FOUND = Detections(DENSE["boxes"][0, :3], np.array([0.9, 0.6, 0.3]), np.array([0, 1, 1]))


def test_rounding_and_the_order_of_near_ties_pass():
    order = rng.permutation(300)
    assert (
        compare_outputs(DENSE, {name: value[:, order] * (1 + 1e-5) for name, value in DENSE.items()}).error
        < 1e-4
    )


@pytest.mark.parametrize(
    "change",
    [
        {"boxes": DENSE["boxes"] + 1},
        {"boxes": DENSE["boxes"][:, ::-1]},
        {"boxes": DENSE["boxes"][:1]},
        {"scores": DENSE["scores"] + 0.003},
        {"scores": np.where(DENSE["scores"] == DENSE["scores"].max(), np.nan, DENSE["scores"])},
        {name: value[::-1] for name, value in DENSE.items()},
        {name: value[:, [0] * 300] for name, value in DENSE.items()},
    ],
)
def test_other_outputs_fail(change):
    with pytest.raises(Mismatch):
        compare_outputs(DENSE, DENSE | change)


@pytest.mark.parametrize(
    "expected, actual",
    [
        (FOUND, FOUND.above(0.8)),
        (FOUND, Detections(FOUND.boxes + 2, FOUND.scores, FOUND.class_ids)),
        (FOUND, Detections(FOUND.boxes, FOUND.scores, FOUND.class_ids[::-1])),
        (FOUND.above(0.8), FOUND.above(1)),
        (FOUND.above(0.8), FOUND),
        (FOUND.above(1), FOUND),
        ({"price": 20.0}, {"price": 20.1}),
        ({"text": "stop"}, {"text": "shop"}),
    ],
)
def test_other_predictions_fail(expected, actual):
    compare_predictions(expected, expected)
    with pytest.raises(Mismatch):
        compare_predictions(expected, actual)


def test_a_trial_fails_only_if_nudging_the_input_does_not_help():
    def failing(times):
        def check(trial, attempt):
            if attempt < times:
                raise Mismatch("it differs")
            return Findings(boxes=1)

        return check

    assert run_trials("model.onnx", TRIALS, failing(1)).boxes == len(TRIALS)
    with pytest.raises(ExportError, match="it differs"):
        run_trials("model.onnx", TRIALS, failing(3))
