"""The export check must let rounding through, and nothing else."""

from dataclasses import dataclass, fields, replace

import numpy as np
import pytest

from ppcore.exporter import ExportError
from ppcore.exporter.compare import Findings, Mismatch, compare_outputs, compare_predictions
from ppcore.exporter.parity import TRIALS, run_trials
from ppcore.structures import Detections
from tests.support.objects import EXTRAS, every_field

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
        ({"text": "stop"}, {"text": "stop", "score": 1.0}),
    ],
)
def test_other_predictions_fail(expected, actual):
    compare_predictions(expected, expected)
    with pytest.raises(Mismatch):
        compare_predictions(expected, actual)


def on_first_row(change):
    def changed(column):
        column = list(column)
        return np.array([change(column[0]), *column[1:]])

    return changed


PLANTED = [
    ("boxes", on_first_row(lambda box: box + 1)),
    ("scores", on_first_row(lambda score: score + 0.003)),
    ("class_ids", on_first_row(lambda class_id: 1 - class_id)),
    ("class_names", lambda names: names[::-1]),
    ("masks", on_first_row(lambda mask: np.roll(mask, 1, axis=0))),
    ("masks", on_first_row(np.zeros_like)),
    ("masks", lambda masks: np.pad(masks, [(0, 0), (0, 1), (0, 0)])),
    ("polygons", on_first_row(lambda rings: np.add(rings, [0, 1]))),
    ("polygons", lambda outlines: [rings * 2 for rings in outlines]),
    ("corners", on_first_row(lambda corners: np.roll(corners, 1, axis=0))),
    ("keypoints", on_first_row(lambda points: np.add(points, [1, 0, 0]))),
    ("keypoints", on_first_row(lambda points: np.add(points, [0, 0, 0.003]))),
    ("keypoints", on_first_row(lambda points: points * np.nan)),
    ("track_ids", on_first_row(lambda number: number + 1)),
    ("flip_order", lambda _: (1, 0)),
    ("data", lambda _: {"text": ["a", "b", "c"]}),
    *((name, lambda _: None) for name in EXTRAS),
]


@pytest.mark.parametrize("name, change", PLANTED)
def test_a_difference_in_any_field_fails(name, change):
    expected = every_field()
    if name in EXTRAS:  # in a crowd, of which a few boxes may differ
        expected = replace(expected[[0] + [1, 2] * 20], scores=np.linspace(0.9, 0.1, 41))
    actual = replace(expected, **{name: change(getattr(expected, name))})
    with pytest.raises(Mismatch):
        compare_predictions(expected, actual)


def test_every_field_has_a_planted_difference_and_rounding_in_them_passes():
    assert {name for name, _ in PLANTED} == {
        each.name.removeprefix("compact_") for each in fields(Detections)
    }
    found = every_field()
    masks = found.masks
    masks[0, 30, 10] = False
    rounded = replace(found, masks=masks, corners=found.corners + 0.1, keypoints=found.keypoints + 1e-3)
    assert compare_predictions(found, rounded).matched == 3


def test_a_field_with_no_rule_is_an_error_and_never_a_pass():
    @dataclass(frozen=True)
    class WithDepth(Detections):
        depths: np.ndarray = None

    found = WithDepth(FOUND.boxes, FOUND.scores, FOUND.class_ids, depths=np.ones(3))
    with pytest.raises(NotImplementedError, match="no rule for comparing depths"):
        compare_predictions(found, found)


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
