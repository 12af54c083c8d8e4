"""What all trackers share: the table of tracks, ids, the scale of scores, and assignment."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ppcore.ops.boxes import box_iou, pairwise_iou
from ppcore.structures import Array, Detections

STEPS_PER_SECOND = 30  # settings that the papers give in frames are taken at this rate
USUAL_THRESHOLD = 0.5  # of the detectors that the papers' settings were made for
_FEW_PAIRS = 2500


class Tracker(Protocol):
    """A registered class that gives objects ids which last from frame to frame.

    If it also has `see(image, found)`, that is called with each RGB frame, just before `update`.
    """

    @property
    def memory(self) -> float:
        """The seconds for which an object may be unseen and keep its id."""

    def reset(self, threshold: float) -> None:
        """Start on a new video. `threshold` is the score above which the detector is usually right."""

    def update(self, found: Detections, time: float) -> Detections:
        """The rows that belong to a track, with `track_ids`. `found` has the low scores too."""


@dataclass(frozen=True)
class Sightings:
    """One frame's detections that are worth a look."""

    rows: Array  # in the frame's `Detections`
    boxes: Array
    scores: Array  # as the detector gave them
    relative: Array  # scaled so that the detector's own threshold is `USUAL_THRESHOLD`
    class_ids: Array

    def at_least(self, stated: float | None, usual: float) -> Array:
        """Which reach the score that a user stated or, if none did, the usual one on the relative scale."""
        return self.relative >= usual - 1e-6 if stated is None else self.scores >= np.float32(stated)


class BoxTracker(ABC):
    """Keeps its tracks as the rows of one array, so that a step has no loop over objects."""

    tracks: Array

    @property
    @abstractmethod
    def memory(self) -> float: ...

    @abstractmethod
    def _columns(self) -> list[Any]:
        """What this tracker keeps of a track, beyond the columns in `reset`."""

    @abstractmethod
    def _step(self, seen: Sightings) -> tuple[Array, Array]:
        """Match, correct and start tracks. Return those to report, as indices, and their boxes."""

    def reset(self, threshold: float = USUAL_THRESHOLD) -> None:
        columns = [
            ("id", np.int64),  # 0 until it is first reported
            ("class_id", np.int64),
            ("row", np.int64),  # of its last detection
            ("frame", np.int64),  # in which that was
            ("time", np.float64),
            ("state", np.float64, (5, 4)),  # the filter's, at that time
        ]
        self.tracks = np.zeros(0, [*columns, *self._columns()])
        self.threshold = min(max(threshold, 0.001), 0.999)
        self.frame, self.time, self.steps, self._last_id = 0, 0.0, 1.0, 0

    def update(self, found: Detections, time: float) -> Detections:
        self.steps = max(time - self.time, 1e-3) * STEPS_PER_SECOND if self.frame else 1.0
        self.frame, self.time = self.frame + 1, time
        # At a very low frame rate, a track that has missed no frame is still worth a try.
        self.tracks = self.tracks[(time - self.tracks["time"] <= self.memory + 1e-6) | self._was_just_seen()]
        shown, boxes = self._step(self._sightings(found))

        order = np.argsort(self.tracks["row"][shown])
        shown, ids = shown[order], self.tracks["id"]
        unnamed = shown[ids[shown] == 0]
        ids[unnamed] = self._last_id + 1 + np.arange(len(unnamed))
        self._last_id += len(unnamed)
        rows = found[self.tracks["row"][shown]]
        # A smoothed box would disagree with a mask or corners.
        boxes = rows.boxes if rows.extras.keys() - {"track_ids"} else boxes[order].astype(np.float32)
        return replace(rows, boxes=boxes, class_ids=self.tracks["class_id"][shown], track_ids=ids[shown])

    def _sightings(self, found: Detections) -> Sightings:
        boxes = np.asarray(found.boxes, np.float64).reshape(-1, 4)
        is_sound = np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        rows = np.flatnonzero(is_sound & (found.scores > 0))
        scores, own = found.scores[rows], self.threshold
        relative = np.interp(scores, [0, own, min(2 * own, 1)], [0, USUAL_THRESHOLD, 1])
        return Sightings(rows, boxes[rows], scores, relative, found.class_ids[rows])

    def _was_just_seen(self) -> Array:
        return self.tracks["frame"] == self.frame - 1

    def _steps_unseen(self) -> Array:
        return np.maximum(self.time - self.tracks["time"], 1e-3) * STEPS_PER_SECOND

    def _same_class(self, seen: Sightings) -> Array:
        return self.tracks["class_id"][:, None] == seen.class_ids

    def _note(self, tracks: Array, seen: Sightings, matches: Array, state: Array) -> None:
        """Record that these tracks were seen in this frame, as these detections."""
        table = self.tracks
        table["row"][tracks], table["state"][tracks] = seen.rows[matches], state
        table["frame"][tracks], table["time"][tracks] = self.frame, self.time

    def _start(self, seen: Sightings, chosen: Array, state: Array) -> Array:
        """Add a track for each chosen detection, and return their indices."""
        added = len(self.tracks) + np.arange(len(chosen))
        if len(chosen):
            self.tracks = np.concatenate([self.tracks, np.zeros(len(chosen), self.tracks.dtype)])
            self.tracks["class_id"][added] = seen.class_ids[chosen]
            self._note(added, seen, chosen, state)
        return added


class Matching:
    """Pairs of a track and a detection, chosen in rounds. Each round pairs only what is still free."""

    def __init__(self, tracks: int, detections: int) -> None:
        self.is_free_track, self.is_free_detection = np.ones(tracks, bool), np.ones(detections, bool)
        self.tracks = self.detections = np.zeros(0, np.int64)

    def add(self, gains: Array, tracks: Array | bool = True, detections: Array | bool = True) -> None:
        """Among these, pair for the greatest sum of [tracks, detections] `gains`. A pair must gain."""
        import lap

        first, second = true_places(gains > 0)
        is_open = (self.is_free_track & tracks)[first] & (self.is_free_detection & detections)[second]
        if not is_open.any():
            return
        first, second = first[is_open], second[is_open]
        # Only what has a rival needs the solver, whose time grows with the cube of its input.
        is_sole = (np.bincount(first)[first] == 1) & (np.bincount(second)[second] == 1)
        rivals, wanted = (np.flatnonzero(np.bincount(side[~is_sole])) for side in (first, second))
        first, second = first[is_sole], second[is_sole]
        if len(rivals):
            costs = -np.maximum(gains[rivals[:, None], wanted], 0, dtype=np.float64)
            choice = lap.lapjv(costs, extend_cost=True, return_cost=False)[0]
            won = np.flatnonzero((choice >= 0) & (costs[np.arange(len(rivals)), choice] < 0))
            first, second = np.append(first, rivals[won]), np.append(second, wanted[choice[won]])
        self.is_free_track[first] = self.is_free_detection[second] = False
        self.tracks = np.concatenate([self.tracks, first])
        self.detections = np.concatenate([self.detections, second])


def overlaps_of(first: Array, second: Array) -> Array:
    """`pairwise_iou`, which in a crowd is quicker to work out for only the boxes that touch."""
    if len(first) * len(second) < _FEW_PAIRS:
        return pairwise_iou(first, second)
    a, b = first.T.copy()[:, :, None], second.T.copy()
    is_touching = (a[0] < b[2]) & (a[1] < b[3]) & (a[2] > b[0]) & (a[3] > b[1])
    rows, columns = true_places(is_touching)
    overlaps = np.zeros(is_touching.shape)
    overlaps[rows, columns] = box_iou(first[rows], second[columns])
    return overlaps


def true_places(table: Array) -> tuple[Array, Array]:
    """`np.nonzero`, which is several times slower in two dimensions than in one."""
    return np.divmod(np.flatnonzero(table), max(table.shape[1], 1))


def centre_and_size(boxes: Array) -> Array:
    return np.concatenate([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]], axis=1)


def boxes_around(centres: Array, sizes: Array) -> Array:
    half = np.maximum(sizes, 0) / 2
    return np.concatenate([centres - half, centres + half], axis=1)


def is_plausible(boxes: Array, min_box_area: float, vertical_ratio: float) -> Array:
    """PaddleDetection's filter on what a tracker reports."""
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    return (width * height > min_box_area) & ((vertical_ratio <= 0) | (width <= vertical_ratio * height))


def require_ranges(settings: object, shares: str, at_least_zero: str) -> None:
    """Check the settings that the two strings name."""
    faults = [
        f"{name} must be {wanted}, not {value}."
        for names, most, wanted in ((shares, 1, "from 0 to 1"), (at_least_zero, np.inf, "at least 0"))
        for name in names.split()
        if (value := getattr(settings, name)) is not None and not 0 <= value <= most
    ]
    if faults:
        raise ValueError("\n".join(faults))
