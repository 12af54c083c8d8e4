"""ByteTrack (Zhang et al., 2022), under PaddleDetection's name and settings."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ppcore.config import register
from ppcore.structures import Array
from ppcore.tracking import kalman
from ppcore.tracking.base import (
    STEPS_PER_SECOND,
    BoxTracker,
    Matching,
    Sightings,
    boxes_around,
    centre_and_size,
    is_plausible,
    overlaps_of,
    require_ranges,
    true_places,
)

_VALUE_NOISE, _VELOCITY_NOISE = 1 / 20, 1 / 160  # standard deviations, in box heights
_LOW_SCORE_IOU, _SECOND_SIGHT_IOU, _DUPLICATE_IOU = 0.5, 0.3, 0.85


class ByteRules(NamedTuple):
    """How boxes are matched. A score that is None follows the model's threshold."""

    confident: float | None
    doubtful: float | None
    starts: float | None
    least_overlap: float  # of a confident box with a confirmed track
    weighs_by_score: bool = True
    shows_unconfirmed: bool = False


class ByteTracker(BoxTracker):
    """The rounds of matching that ByteTrack and BoT-SORT share."""

    track_buffer: int
    min_box_area: float
    vertical_ratio: float = 0

    @property
    @abstractmethod
    def rules(self) -> ByteRules: ...

    @property
    def memory(self) -> float:
        return (self.track_buffer + 1) / STEPS_PER_SECOND

    def _columns(self) -> list[Any]:
        return [("is_confirmed", bool), ("born", np.int64)]

    def _step(self, seen: Sightings) -> tuple[Array, Array]:
        self._drop_unconfirmed_and_duplicates()
        is_confirmed, state = self.tracks["is_confirmed"], self.tracks["state"]
        state[~self._was_just_seen(), kalman.VELOCITY, 3] = 0  # a lost box keeps its size
        noises = _variances(state[:, kalman.VALUE], _VALUE_NOISE, 1e-2)
        drifts = _variances(state[:, kalman.VALUE], _VELOCITY_NOISE, 1e-5)
        expected = kalman.predicted(state, self._steps_unseen(), noises, drifts)

        overlaps = overlaps_of(_boxes(expected), seen.boxes) * self._same_class(seen)
        rules = self.rules
        weighted = overlaps * seen.relative if rules.weighs_by_score else overlaps
        is_confident = seen.at_least(rules.confident, 0.6)
        is_doubtful = seen.at_least(rules.doubtful, 0.1) & ~is_confident
        pairs = Matching(*overlaps.shape)
        pairs.add(weighted - rules.least_overlap, is_confirmed, is_confident)
        pairs.add(overlaps - _LOW_SCORE_IOU, is_confirmed & self._was_just_seen(), is_doubtful)
        pairs.add(weighted - _SECOND_SIGHT_IOU, ~is_confirmed, is_confident)

        measured, matched = _measured(seen.boxes), expected[pairs.tracks]
        errors = _variances(matched[:, kalman.VALUE], _VALUE_NOISE, 1e-1)
        matched = kalman.corrected(matched, measured[pairs.detections], errors)
        self._note(pairs.tracks, seen, pairs.detections, matched)
        is_confirmed[pairs.tracks] = True

        new = np.flatnonzero(pairs.is_free_detection & is_confident & seen.at_least(rules.starts, 0.7))
        values = measured[new]
        spreads = _variances(values, 2 * _VALUE_NOISE, 1e-2), _variances(values, 10 * _VELOCITY_NOISE, 1e-5)
        added = self._start(seen, new, kalman.started(values, *spreads))
        self.tracks["is_confirmed"][added], self.tracks["born"][added] = self.frame == 1, self.frame

        may_show = self.tracks["is_confirmed"] | rules.shows_unconfirmed
        shown = np.flatnonzero(may_show & (self.tracks["frame"] == self.frame))
        boxes = _boxes(self.tracks["state"][shown])
        kept = is_plausible(boxes, self.min_box_area, self.vertical_ratio)
        return shown[kept], boxes[kept]

    def _drop_unconfirmed_and_duplicates(self) -> None:
        """Where a lost track and a seen one lie on each other, the one with the shorter history goes."""
        tracks, is_seen = self.tracks, self._was_just_seen()
        is_kept = is_seen | tracks["is_confirmed"]
        seen, lost = np.flatnonzero(is_seen), np.flatnonzero(is_kept & ~is_seen)
        state = tracks["state"].copy()
        state[:, kalman.VALUE] += state[:, kalman.VELOCITY] * (self._steps_unseen() - self.steps)[:, None]
        boxes, length = _boxes(state), tracks["frame"] - tracks["born"]
        first, second = true_places(overlaps_of(boxes[seen], boxes[lost]) > _DUPLICATE_IOU)
        first, second = seen[first], lost[second]
        shorter = np.where(length[first] > length[second], second, first)
        is_kept[shorter[tracks["class_id"][first] == tracks["class_id"][second]]] = False
        self.tracks = tracks[is_kept]


@register
@dataclass(eq=False)
class JDETracker(ByteTracker):
    """ByteTrack: confident boxes are matched first, and doubtful ones then keep the other tracks going.

    Args:
        use_byte: Must be true. JDE's own matching needs appearance features, which a detector lacks.
        conf_thres: The least score of a confident box. Unset, 0.6 for a model whose threshold is 0.5.
        low_conf_thres: The least score of a doubtful box; likewise 0.1.
        det_thresh: The least score that starts a track; likewise 0.7, or else `conf_thres` if that is set.
        match_thres: The most that 1 - IoU x score may be in a match.
        track_buffer: How long a lost track is kept, in frames at 30 a second.
        min_box_area: Smaller boxes are not reported.
        vertical_ratio: Nor are boxes whose width is over this many heights; 0 allows any.
    """

    use_byte: bool = True
    conf_thres: float | None = None
    low_conf_thres: float | None = None
    det_thresh: float | None = None
    match_thres: float = 0.9
    track_buffer: int = 30
    min_box_area: float = 0
    vertical_ratio: float = 0

    def __post_init__(self) -> None:
        if not self.use_byte:
            raise ValueError("use_byte must be true: ppcore's detectors give no appearance features.")
        require_ranges(self, "conf_thres low_conf_thres det_thresh match_thres", "track_buffer min_box_area")
        self.reset()

    @property
    def rules(self) -> ByteRules:
        starts = self.conf_thres if self.det_thresh is None else self.det_thresh
        return ByteRules(self.conf_thres, self.low_conf_thres, starts, 1 - self.match_thres)


def _measured(boxes: Array) -> Array:
    """The centre, the aspect ratio and the height."""
    values = centre_and_size(boxes)
    values[:, 2] /= values[:, 3]
    return values


def _boxes(state: Array) -> Array:
    values = state[:, kalman.VALUE]
    sizes = values[:, 2:].copy()
    sizes[:, 0] *= sizes[:, 1]
    return boxes_around(values[:, :2], sizes)


def _variances(values: Array, in_heights: float, of_aspect: float) -> Array:
    return (values[:, 3:] * (in_heights, in_heights, 0, in_heights) + (0, 0, of_aspect, 0)) ** 2
