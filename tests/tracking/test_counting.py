"""Lines and zones, on paths whose counts are plain to see."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppcore import Detections, UserError
from ppcore.tracking.counting import Counts
from ppcore.tracking.zones import lines_of, zones_of

JITTER = [97, 103, 98, 104, 96, 102] * 5


def counted(*paths, line=(), zone=(), anchor="center"):
    """Each path holds the centres of a 40 x 40 box, at 10 frames a second. A number alone is an x."""
    events = []
    counts = Counts(lines_of(line), zones_of(zone), anchor, on_event=events.append)
    for frame in range(max(map(len, paths))):
        ids = [number for number, path in enumerate(paths) if frame < len(path)]
        centres = np.array([np.append(paths[number][frame], 50)[:2] for number in ids], float)
        boxes, classes = np.hstack([centres - 20, centres + 20]), np.array(ids) % 2
        counts.add(
            frame, frame / 10, Detections(boxes, np.ones(len(ids)), classes, ("a", "b"), track_ids=ids)
        )
    counts.close()
    return counts.summary(), [event.event for event in events]


@pytest.mark.parametrize("line", ["100,0,100,100", "100,100,100,0"])
@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ([0, 200], ["right"]),
        ([0, 100, 200, 100, 0], ["right", "left"]),
        ([0, *JITTER, 200], ["right"]),
        ([0, *JITTER], ["right"]),
        ([0, *JITTER, 0], []),
        (JITTER, []),
        ([(0, 150), (200, 150), (200, 50), (0, 50)], ["left"]),
    ],
)
def test_crossings(line, path, expected):
    assert counted(path, line=line)[1] == expected


def test_crossings_go_by_direction_class_and_anchor():
    paths = [(50, 0), (50, 75)], [(50, 200), (50, 0)], [(50, 0), (50, 200)]
    summary, _ = counted(*paths, line={"gate": [(0, 80), (100, 81)]}, anchor="bottom")
    assert summary["lines"]["gate"] == {"points": [[0, 80], [100, 81]], "down": {"a": 2}, "up": {"b": 1}}
    assert summary["tracks"] == {"a": 2, "b": 1}
    assert counted(paths[0], line="0,80,100,81")[1] == []


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(0, 200), max_size=12), st.sampled_from([0, 200]))
def test_the_net_count_is_where_the_object_ends(between, end):
    events = counted([0, *between, end], line="100,0,100,100")[1]
    assert events.count("right") - events.count("left") == (end == 200)


def test_occupancy_and_dwell():
    passing, staying = [0, *[150] * 11, 300], [150] * 31
    summary, events = counted(passing, [0], staying, zone="bay=100,0,200,100")
    assert events == ["appeared", "entered", "exited", "vanished"]
    assert summary["zones"]["bay"]["classes"] == {
        "a": {
            "visits": 2,
            "entered": 1,
            "exited": 1,
            "max_occupancy": 2,
            "mean_occupancy": round(42 / 31, 3),
            "max_dwell_seconds": 3,
            "mean_dwell_seconds": 2,
        }
    }
    assert counted([0, *JITTER, 0], zone="100,0,200,0,200,100,100,100")[1] == ["entered", "exited"]


@pytest.mark.parametrize(
    "given",
    ["1,2,3,4", ["1 2 3 4"], "(1, 2), (3, 4)", (1, 2, 3, 4), [(1, 2), (3, 4)], np.array([[1, 2, 3, 4]])],
)
def test_ways_to_write_a_line(given):
    assert [(line.name, line.points) for line in lines_of(given)] == [("line1", ((1, 2), (3, 4)))]


@pytest.mark.parametrize(
    ("read", "given", "message"),
    [
        (lines_of, "1,2,3", "not a list of points"),
        (lines_of, "1,2,3,nan", "not a list of points"),
        (lines_of, "5,5,5,5", "two different points"),
        (lines_of, "0.5,0,0.5,1", "in pixels"),
        (lines_of, ["a=1,2,3,4", "a=5,6,7,8"], "given twice"),
        (zones_of, "0,0,5,5,9,9", "no area"),
    ],
)
def test_a_bad_place_is_named(read, given, message):
    with pytest.raises(UserError, match=message):
        read(given)
