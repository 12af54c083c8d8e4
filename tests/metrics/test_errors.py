import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from ppcore.data.detection.anchors import fit_anchors, mean_best_iou
from ppcore.metrics import coco
from ppcore.metrics.classification import doubted_labels
from ppcore.metrics.detection import score_detections
from ppcore.metrics.errors import ERROR_KINDS, confusion_matrix, error_costs, explain_low_score
from ppcore.metrics.mistakes import likely_mistakes
from ppcore.ops.overlaps import overlapping, overlaps
from tests.support.datasets import detections, labelled_set, noisy_detections

A, B, C, FAR = [0, 0, 20, 20], [30, 0, 50, 20], [60, 0, 80, 20], [0, 60, 20, 80]
BESIDE_B = [40, 0, 60, 20]
TRUTH = labelled_set([[(A, 0), (B, 0), (C, 1)]])
RIGHT = [(A, 0, 0.9), (B, 0, 0.7), (C, 1, 0.6)]


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        ("wrong class", [RIGHT[0], (B, 1, 0.7), RIGHT[2]]),
        ("poor box", [RIGHT[0], (BESIDE_B, 0, 0.7), RIGHT[2]]),
        ("duplicate", [RIGHT[0], (A, 0, 0.8), *RIGHT[1:]]),
        ("background", [RIGHT[0], (FAR, 0, 0.8), *RIGHT[1:]]),
        ("missed", [RIGHT[0]]),
    ],
)
def test_one_kind_of_error_is_charged_all_the_lost_map(kind, rows):
    found = [detections(*rows)]
    lost = 1 - score_detections(TRUTH, found, map_type="integral")["mAP"]
    assert lost > 0.05
    assert error_costs(TRUTH, found, "integral") == pytest.approx(
        dict.fromkeys(ERROR_KINDS, 0) | {kind: lost}
    )


def test_a_faint_box_does_not_hide_a_miss():
    found = [detections(*RIGHT[:2], (FAR, 1, 0.2), (C, 1, 0.1))]
    assert error_costs(TRUTH, found, "integral")["missed"] == 0
    assert error_costs(TRUTH, found, "integral", threshold=0.5)["missed"] == pytest.approx(0.25)


def test_confusion_counts_each_box_and_each_detection_once():
    found = detections((A, 0, 0.9), (A, 1, 0.8), (B, 1, 0.7), (FAR, 0, 0.6))
    assert confusion_matrix(TRUTH, [found]).tolist() == [[1, 1, 0], [0, 0, 1], [1, 1, 0]]


def test_detections_inside_a_crowd_are_no_error():
    dataset = labelled_set([[(A, 0), ([0, 50, 100, 100], 0)]])
    dataset = replace(dataset, images=[replace(dataset.images[0], crowd=np.array([False, True]))])
    found = [detections((FAR, 0, 0.9), (A, 0, 0.8))]
    assert score_detections(dataset, found)["mAP"] == 1
    assert confusion_matrix(dataset, found).sum() == 1
    assert likely_mistakes(dataset, found, 0.5) == []


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([], "finds no boxes"),
        ([(A, 1, 0.9), (B, 1, 0.9), (C, 0, 0.9)], "'cat' is most often called 'dog'"),
        ([(np.add(box, [10, 0, 10, 0]), class_id, 0.9) for box, class_id, _ in RIGHT], "overlap them poorly"),
        ([(FAR, 0, 0.03)], "learnt little yet: its best score is 0.03"),
        ([(FAR, 0, 0.9)], "not where the labels are"),
    ],
)
def test_a_zero_is_explained(rows, words):
    assert words in explain_low_score(TRUTH, [detections(*rows)], "integral")


def test_each_kind_of_labelling_mistake_is_listed_once():
    dataset = labelled_set([[(A, 1)], [(BESIDE_B, 0)], [], [(A, 0)], [(A, 0)]])
    found = [
        detections((A, 0, 0.9), (A, 1, 0.05)),
        detections((B, 0, 0.8)),
        detections((C, 1, 0.7), (C, 0, 0.6)),
        detections(),
        detections((A, 0, 0.9), (A, 1, 0.5)),
    ]
    listed = [(mistake.image.image_id, mistake.kind) for mistake in likely_mistakes(dataset, found, 0.5)]
    assert listed == [(0, "wrong class"), (1, "poor box"), (2, "no label"), (3, "no object")]


def test_a_class_that_the_model_has_not_learnt_is_not_called_mislabelled():
    assert likely_mistakes(TRUTH, [detections()], 0.5) == []
    [mistake] = likely_mistakes(TRUTH, [detections(RIGHT[0])], 0.5)
    assert mistake.label[1].tolist() == B


@pytest.mark.parametrize("count", [0, 1, 130, 700])
def test_the_pairs_that_overlap_are_those_of_the_whole_matrix(count):
    rng = np.random.default_rng(count)
    starts = rng.integers(0, 300, (2, count, 2))
    first, second = np.concatenate([starts, starts + rng.integers(0, 60, starts.shape)], axis=2).astype(float)
    first[:1] = np.nan
    whole, pairs = overlaps(first, second), overlapping(first, second, 0.1)
    rebuilt = np.zeros_like(whole)
    np.add.at(rebuilt, pairs[:2], pairs.values)
    assert np.array_equal(rebuilt, np.where(whole > 0.1, whole, 0))
    assert pairs.best(count).tolist() == [row.argmax() if row.any() else -1 for row in rebuilt]


def test_a_crowded_image_takes_memory_for_its_boxes_and_not_for_their_pairs():
    boxes = [[x, y, x + 11, y + 11] for x in range(0, 1000, 10) for y in range(0, 500, 10)]
    dataset, found = (
        labelled_set([[(box, 0) for box in boxes]]),
        [detections(*((box, 0, 0.9) for box in boxes[1:]))],
    )
    tracemalloc.start()
    try:
        costs, mistakes = error_costs(dataset, found, "integral"), likely_mistakes(dataset, found, 0.5)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    assert costs["missed"] == pytest.approx(1 / 5000) and len(mistakes) == 1


def test_detections_that_coco_never_reads_are_left_out_and_change_no_score(monkeypatch):
    dataset = labelled_set(
        [[([x, y, x + 9, y + 9], x % 4 // 2) for x in range(0, 300, 10) for y in range(0, 100, 10)]]
    )
    found = noisy_detections(dataset, seed=0)
    assert np.bincount(coco.scored_rows(found[0]).class_ids).tolist() == [100, 100]
    scores = coco.coco_scores(dataset, found)
    monkeypatch.setattr(coco, "scored_rows", lambda rows: rows)
    assert coco.coco_scores(dataset, found) == scores


def test_anchors_find_the_shapes_in_the_data():
    shapes = np.array([[10, 12], [20, 90], [150, 40]])
    sizes = shapes.repeat(200, axis=0) * np.random.default_rng(1).uniform(0.9, 1.1, (600, 2))
    assert fit_anchors(sizes, 3) == pytest.approx(shapes, rel=0.1)
    assert mean_best_iou(sizes, fit_anchors(sizes, 9)) > 0.85


def test_one_box_is_enough_for_nine_different_anchors():
    assert len(np.unique(fit_anchors(np.array([[40.0, 30.0]]), 9), axis=0)) == 9


@pytest.mark.parametrize(("right", "wrong", "listed"), [(20, 80, 5), (90, 10, 10)])
def test_a_weak_model_doubts_few_labels_and_a_good_one_all_that_it_disagrees_with(right, wrong, listed):
    guesses = [0] * right + [1] * wrong
    dataset, found = labelled_set([[(A, 0)]] * 100), [detections((A, guess, 0.9)) for guess in guesses]
    assert len(likely_mistakes(dataset, found, 0.5)) == listed
    assert len(doubted_labels([0] * 100, np.eye(2)[guesses])) == listed
