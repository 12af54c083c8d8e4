"""The trackers on made-up scenes."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ppcore import Detections, UserError
from ppcore.ops.boxes import pairwise_iou
from ppcore.tracking import kalman
from ppcore.tracking.base import Matching, overlaps_of
from ppcore.tracking.running import build_tracker
from tests.support.objects import every_field

NAMES = ("QuickTracker", "JDETracker", "OCSORTTracker", "BOTSORTTracker")
every_tracker = pytest.mark.parametrize("name", NAMES)


def objects(*rows):
    """Each row is a 40 x 60 box's left and top, and perhaps its score and class."""
    table = np.array([[*row, *(0.9, 0)[len(row) - 2 :]] for row in rows], np.float32).reshape(-1, 4)
    boxes = np.hstack([table[:, :2], table[:, :2] + np.float32([40, 60])])
    return Detections(boxes, table[:, 2], table[:, 3].astype(np.int64), ("car", "bus"))


def follow(choice, frames, fps=30, threshold=0.5):
    tracker = build_tracker(choice)
    tracker.reset(threshold)
    return [tracker.update(found, index / fps) for index, found in enumerate(frames)]


def ids_in(results):
    return {number for found in results for number in found.track_ids.tolist()}


@every_tracker
def test_objects_that_pass_each_other_keep_their_ids(name):
    frames = [objects((4 * n, 100), (200 - 4 * n, 104))[:: (-1) ** n] for n in range(50)]
    results = follow(name, frames)
    lefts = [dict(zip(found.track_ids.tolist(), found.boxes[:, 0], strict=True)) for found in results]
    assert ids_in(results) == {1, 2} and lefts[-1] == pytest.approx({1: 196, 2: 4}, abs=2)


@every_tracker
def test_classes_do_not_share_a_track(name):
    results = follow(name, [objects((n, 0, 0.9, n >= 10)) for n in range(20)])
    seen = {(row["track_id"], row["label"]) for found in results for row in found.to_dicts()}
    assert seen == {(1, "car"), (2, "bus")}


def test_across_classes_a_track_takes_its_usual_class():
    frames = [objects((n, 0, 0.9, n % 4 == 0)) for n in range(21)]
    results = follow({"name": "QuickTracker", "across_classes": True}, frames)
    assert ids_in(results) == {1} and {found.labels[0] for found in results[5:]} == {"car"}


@every_tracker
@pytest.mark.parametrize("fps", [10, 60])
@pytest.mark.parametrize(("hidden", "tracks"), [(0.7, 1), (4, 2)])
def test_memory_is_in_seconds_at_any_frame_rate(name, fps, hidden, tracks):
    times = np.arange(0, 2 + hidden, 1 / fps)
    frames = [objects() if 1 < time < 1 + hidden else objects((30 * time, 0)) for time in times]
    assert len(ids_in(follow(name, frames, fps))) == tracks


@every_tracker
def test_thresholds_follow_the_models(name):
    frames = [objects((n, 0, 0.3), (300, 300, 0.05)) for n in range(10)]
    assert ids_in(follow(name, frames)) == set() and ids_in(follow(name, frames, threshold=0.2)) == {1}


@pytest.mark.parametrize("choice", [*NAMES[:2], {"name": "OCSORTTracker", "use_byte": True}])
def test_a_low_score_keeps_a_track_going(choice):
    results = follow(choice, [objects((n, 0, 0.9 if n < 5 else 0.35)) for n in range(15)])
    assert [found.track_ids.tolist() for found in results] == [[1]] * 15


def test_the_default_follows_a_shaking_camera_a_fast_object_and_a_faint_one():
    jolts = np.random.default_rng(0).uniform(-12, 12, 40)
    shaken = [objects(*((jolt + 100 * n, jolt) for n in range(5))) for jolt in jolts]
    assert ids_in(follow(None, shaken)) == {1, 2, 3, 4, 5}
    fast = follow(None, [objects()] + [objects((55 * n, 0)) for n in range(12)])
    assert [found.track_ids.tolist() for found in fast[3:]] == [[1]] * 10
    assert ids_in(follow(None, [objects((n, 0, 0.52)) for n in range(20)])) == {1}
    assert ids_in(follow(None, [objects(), objects((0, 0)), objects()])) == set()


@every_tracker
def test_shapes_go_along_with_their_rows(name):
    found = replace(every_field(), track_ids=None)
    found = replace(found, scores=np.full(len(found), 0.9, np.float32))
    first, second = follow(name, [found, found[::-1]])
    assert len(first) == len(found) and second.to_dicts() == first[::-1].to_dicts()
    assert replace(first, track_ids=None).to_dicts() == found.to_dicts()


_ROW = st.tuples(*[st.sampled_from([0, 1e-3, 10, 12, 50, 1e6, np.nan])] * 4, st.floats(0, 1, width=32))


@every_tracker
@pytest.mark.filterwarnings("error")
@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.lists(_ROW, max_size=6), max_size=6))
def test_any_boxes_give_distinct_ids_and_finite_boxes(name, frames):
    tables = [np.float32(rows).reshape(-1, 5) for rows in frames for _ in range(2)]
    for found in follow(name, [Detections(t[:, :4], t[:, 4], np.zeros(len(t), int)) for t in tables]):
        assert len(set(found.track_ids)) == len(found) and np.isfinite(found.boxes).all()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(arrays(float, st.tuples(st.integers(0, 4), st.integers(0, 4)), elements=st.integers(-5, 5)))
def test_matching_finds_the_best_sum(gains):
    pairs = Matching(*gains.shape)
    pairs.add(gains)
    square = np.zeros((4, 4))
    square[: gains.shape[0], : gains.shape[1]] = gains.clip(0)
    best = max(square[range(4), order].sum() for order in permutations(range(4)))
    assert gains[pairs.tracks, pairs.detections].sum() == best


def test_overlaps_in_a_crowd_are_the_usual_ones():
    corners = np.random.default_rng(0).integers(0, 30, (2, 70, 2, 2))
    first, second = np.sort(corners, axis=2).reshape(2, 70, 4).astype(float)
    assert overlaps_of(first[:60], second) == pytest.approx(pairwise_iou(first[:60], second))


def test_the_filter_is_the_textbooks():
    state = kalman.started(np.full((1, 4), 3.0), np.full(4, 2.0), np.full(4, 5.0))
    mean, spread = np.array([3.0, 0]), np.diag([2.0, 5])
    for step, measured in [(1, 4.0), (2.5, 7.0), (0.5, 6.5)]:
        state = kalman.predicted(state, np.array([step]), np.full(4, 0.3), np.full(4, 0.1))
        state = kalman.corrected(state, np.full((1, 4), measured), np.full(4, 0.7))
        move = np.array([[1, step], [0, 1]])
        noise = np.diag([0.3 * step, 0]) + 0.1 * np.array([[step**3 / 3, step**2 / 2], [step**2 / 2, step]])
        mean, spread = move @ mean, move @ spread @ move.T + noise
        gain = spread[0] / (spread[0, 0] + 0.7)
        mean, spread = mean + gain * (measured - mean[0]), spread - np.outer(gain, spread[0])
    assert state[0, :, 0] == pytest.approx([*mean, *spread[np.triu_indices(2)]])


def test_yaml_chooses_and_overrides_win(tmp_path):
    path = tmp_path / "tracker.yml"
    path.write_text("JDETracker: {use_byte: True, match_thres: 0.8, conf_thres: 0.2, vertical_ratio: 1.6}")
    tracker = build_tracker(path, ["JDETracker.match_thres=0.7"])
    assert (type(tracker).__name__, tracker.match_thres, tracker.conf_thres) == ("JDETracker", 0.7, 0.2)
    assert build_tracker(None, ["tracker=OCSORTTracker", "OCSORTTracker.max_age=59"]).memory == 2


@pytest.mark.parametrize(
    ("choice", "override", "message"),
    [
        ("OCSortTracker", [], "Did you mean OCSORTTracker"),
        (None, "tracker=Resize", "Resize is no tracker"),
        (None, "traker=JDETracker", "Did you mean tracker"),
        (None, "JDETracker.use_byte=false", "no appearance features"),
        (None, "OCSORTTracker.det_thresh=60", "det_thresh must be from 0 to 1"),
        ("JDETracker", "OCSORTTracker.max_age=5", "OCSORTTracker has no effect"),
        (None, ["OCSORTTracker.max_age=5", "JDETracker.track_buffer=5"], "Choose with tracker"),
    ],
)
def test_a_bad_choice_is_named(choice, override, message):
    with pytest.raises(UserError, match=message):
        build_tracker(choice, override)
