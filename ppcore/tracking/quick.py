"""The default tracker. Its constants were chosen on the sequences that benchmarks/tracking.py names."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppcore.config import register
from ppcore.structures import Array
from ppcore.tracking import kalman
from ppcore.tracking.base import (
    BoxTracker,
    Matching,
    Sightings,
    boxes_around,
    centre_and_size,
    overlaps_of,
    require_ranges,
    true_places,
)

# Standard deviations in box sizes, for the centre and for the size.
_VALUE_NOISE = np.repeat([0.03, 0.05], 2)
_VELOCITY_NOISE = np.repeat([0.004, 0.003], 2)
_FIRST_VELOCITY = 1 / 16
_MEASUREMENT_NOISE = 0.05  # at a score of 1

# Scores are on the relative scale, where the detector's own threshold is 0.5.
_CONFIDENT, _MAY_START, _DOUBTFUL = 0.6, 0.5, 0.1
_NEUTRAL, _PROOF = 0.4, 0.75  # a track is real once its scores have exceeded the first by the second in sum
_DOUBTFUL_IOU, _DUPLICATE_IOU = 0.5, 0.7
_REACH = 2.0  # box sizes added around a new track, whose speed is not known
_NEAR_IOU, _ALIKE_IOU = 0.2, 0.6  # of boxes so grown, and of their sizes alone


@register
@dataclass(eq=False)
class QuickTracker(BoxTracker):
    """ByteTrack's rounds, with the camera's movement taken from the boxes, and heights and scores as cues.

    Args:
        max_lost_seconds: How long an object may be unseen and keep its id.
        iou_threshold: The least IoU of a box with where its track was expected.
        moving_camera: Take a shift that most objects share for the camera's, and move all tracks by it.
        across_classes: Let a track go on under another class, as with a van that is now a car and now a
            truck. It is reported under the class that has led so far.
    """

    max_lost_seconds: float = 1.0
    iou_threshold: float = 0.2
    moving_camera: bool = True
    across_classes: bool = False

    def __post_init__(self) -> None:
        require_ranges(self, "iou_threshold", "max_lost_seconds")
        self.reset()

    @property
    def memory(self) -> float:
        return self.max_lost_seconds

    def _columns(self) -> list[Any]:
        return [("score", np.float64), ("proof", np.float64), ("class_lead", np.float64)]

    def _step(self, seen: Sightings) -> tuple[Array, Array]:
        self.tracks = self.tracks[(self.tracks["id"] > 0) | self._was_just_seen()]
        state, measured = self.tracks["state"], centre_and_size(seen.boxes)
        state[~self._was_just_seen(), kalman.VELOCITY, 2:] = 0  # a lost box keeps its size
        may_match = self._same_class(seen) | self.across_classes
        if self.moving_camera:
            self._follow_camera(seen, measured, may_match)
        scales = _scales(state[:, kalman.VALUE])
        noises = (scales * _VALUE_NOISE) ** 2, (scales * _VELOCITY_NOISE) ** 2
        expected = kalman.predicted(state, self._steps_unseen(), *noises)

        pairs = self._matched(expected[:, kalman.VALUE], seen, may_match)
        self._match_leaps(pairs, expected, seen, measured, may_match)
        errors = (_scales(measured) * _MEASUREMENT_NOISE / np.maximum(seen.relative, _DOUBTFUL)[:, None]) ** 2
        old, matches = pairs.tracks, pairs.detections
        self._note(old, seen, matches, kalman.corrected(expected[old], measured[matches], errors[matches]))

        new = self._newcomers(seen, pairs.is_free_detection)
        speeds = (_scales(measured[new]) * _FIRST_VELOCITY) ** 2
        added = self._start(seen, new, kalman.started(measured[new], errors[new], speeds))
        return self._judged(np.concatenate([old, added]), seen, np.concatenate([matches, new]))

    def _follow_camera(self, seen: Sightings, measured: Array, may_match: Array) -> None:
        """Shift all tracks by the median error of those whose match is plain."""
        state = self.tracks["state"]
        tracks = np.flatnonzero(self._was_just_seen() & (self.tracks["id"] > 0))
        boxes = np.flatnonzero(seen.relative >= _CONFIDENT)
        if min(len(tracks), len(boxes)) < 3:
            return
        expected = state[tracks, kalman.VALUE] + state[tracks, kalman.VELOCITY] * self.steps
        overlaps = overlaps_of(_boxes(expected), seen.boxes[boxes]) * may_match[tracks][:, boxes]
        best, rows = overlaps.argmax(axis=1), np.arange(len(tracks))
        is_plain = (overlaps.argmax(axis=0)[best] == rows) & (overlaps[rows, best] > 0.1)
        errors = measured[boxes[best[is_plain]], :2] - expected[is_plain, :2]
        if len(errors) >= 3:
            shift = _median(errors)
            doubt = 3.5 * _median(np.abs(errors - shift)) ** 2 / len(errors)  # the median's variance
            state[:, kalman.VALUE, :2] += shift**3 / (shift**2 + doubt + 1e-9)

    def _matched(self, expected: Array, seen: Sightings, may_match: Array) -> Matching:
        table, boxes, scores = self.tracks, _boxes(expected), seen.relative
        overlaps = overlaps_of(boxes, seen.boxes) * may_match
        rows, columns = true_places(overlaps > self.iou_threshold)
        # Objects that hide each other differ in their heights, and the one in front scores higher.
        spans = boxes[rows, 1::2], seen.boxes[columns, 1::2]
        low, high = np.minimum(*spans), np.maximum(*spans)
        gains = np.zeros_like(overlaps)
        gains[rows, columns] = (
            overlaps[rows, columns]
            * ((low[:, 1] - high[:, 0]) / (high[:, 1] - low[:, 0]))
            * (scores[columns] * (1 - np.abs(table["score"][rows] - scores[columns])))
        )
        is_real, is_recent, is_confident = table["id"] > 0, self._was_just_seen(), scores >= _CONFIDENT
        pairs = Matching(*gains.shape)
        pairs.add(gains, is_real, is_confident)
        pairs.add(gains * (overlaps > _DOUBTFUL_IOU), is_real & is_recent, scores >= _DOUBTFUL)
        pairs.add(gains, detections=scores >= _MAY_START)
        return pairs

    def _match_leaps(
        self, pairs: Matching, expected: Array, seen: Sightings, measured: Array, may_match: Array
    ) -> None:
        """A small, fast object may not touch its first box. The leap from there gives its speed."""
        has_no_speed = self.tracks["state"][:, kalman.COVARIANCE, 0] == 0
        rows = np.flatnonzero(pairs.is_free_track & self._was_just_seen() & has_no_speed)
        may_start, before = seen.relative >= _MAY_START, len(pairs.tracks)
        if not (len(rows) and (pairs.is_free_detection & may_start).any()):
            return
        near, alike = (
            overlaps_of(_boxes(expected[rows, kalman.VALUE] * scale), _boxes(measured * scale))
            for scale in ((1, 1, 1 + _REACH, 1 + _REACH), (0, 0, 1, 1))
        )
        gains = np.zeros(may_match.shape)
        gains[rows] = (near - _NEAR_IOU) * (alike > _ALIKE_IOU) * may_match[rows]
        pairs.add(gains, detections=may_start)
        leapt, centres = pairs.tracks[before:], measured[pairs.detections[before:], :2]
        expected[leapt, kalman.VELOCITY, :2] += (centres - expected[leapt, kalman.VALUE, :2]) / self.steps
        expected[leapt, kalman.VALUE, :2] = centres

    def _newcomers(self, seen: Sightings, is_free: Array) -> Array:
        """The detections that start tracks. One that lies on a tracked or a better box is its double."""
        new = np.flatnonzero(is_free & (seen.relative >= _MAY_START))
        is_rival = ~is_free | (seen.relative > seen.relative[new, None])
        is_rival &= (seen.class_ids == seen.class_ids[new, None]) | self.across_classes
        return new[~(is_rival & (overlaps_of(seen.boxes[new], seen.boxes) > _DUPLICATE_IOU)).any(axis=1)]

    def _judged(self, tracks: Array, seen: Sightings, matches: Array) -> tuple[Array, Array]:
        """Weigh this frame's sightings, and return the tracks among them that are real."""
        table, scores, classes = self.tracks, seen.relative[matches], seen.class_ids[matches]
        table["score"][tracks] = scores
        table["proof"][tracks] += (scores - _NEUTRAL) * np.sqrt(self.steps)
        if self.across_classes:
            lead = table["class_lead"][tracks] + np.where(
                classes == table["class_id"][tracks], scores, -scores
            )
            table["class_id"][tracks[lead < 0]], table["class_lead"][tracks] = classes[lead < 0], np.abs(lead)
        is_real = (table["id"][tracks] > 0) | (table["proof"][tracks] > _PROOF)
        shown = tracks[scores >= _CONFIDENT if self.frame == 1 else is_real]
        return shown, _boxes(table["state"][shown, kalman.VALUE])


def _boxes(values: Array) -> Array:
    return boxes_around(values[:, :2], values[:, 2:])


def _scales(values: Array) -> Array:
    """What each coordinate's noise grows with. A thin object can move across itself as fast as along."""
    sizes = np.maximum(values[:, 2:], 1e-3)
    return np.concatenate([np.sqrt(sizes * np.sqrt(sizes[:, :1] * sizes[:, 1:])), sizes], axis=1)


def _median(rows: Array) -> Array:
    """`np.median(rows, 0)`, whose overhead is large on so few."""
    ordered = np.sort(rows, axis=0)
    return (ordered[len(rows) // 2] + ordered[(len(rows) - 1) // 2]) / 2
