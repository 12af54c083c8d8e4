"""OC-SORT (Cao et al., 2023), under PaddleDetection's name and settings."""

from dataclasses import dataclass
from typing import Any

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

# SORT's variances, for the centre, the area and the aspect ratio. The last has no velocity.
_FIRST_VARIANCES = np.full(4, 10.0), np.array([1e4, 1e4, 1e4, 0])
_STEP_NOISES = np.ones(4), np.array([1e-2, 1e-2, 1e-4, 0])
_MEASUREMENT_NOISE = np.array([1.0, 1, 10, 10])


@register
@dataclass(eq=False)
class OCSORTTracker(BoxTracker):
    """OC-SORT: it trusts what was seen over what the filter predicts, which suits uneven motion.

    Args:
        det_thresh: The least score of a box that is used. Unset, 0.6 for a model whose threshold is 0.5.
        max_age: How long a lost track is kept, in frames at 30 a second.
        min_hits: A track is reported after this many matches in a row.
        iou_threshold: The least IoU of a match.
        delta_t: A track's direction is measured over this many frames.
        inertia: The weight of keeping that direction.
        use_angle_cost: Whether the direction counts at all.
        use_byte: Let boxes of low score keep tracks going, as ByteTrack does.
        min_box_area: Smaller boxes are not reported.
        vertical_ratio: Nor are boxes whose width is over this many heights; 0 allows any.
    """

    det_thresh: float | None = None
    max_age: int = 30
    min_hits: int = 3
    iou_threshold: float = 0.3
    delta_t: int = 3
    inertia: float = 0.2
    use_angle_cost: bool = True
    use_byte: bool = False
    min_box_area: float = 0
    vertical_ratio: float = 0

    def __post_init__(self) -> None:
        require_ranges(self, "det_thresh iou_threshold inertia", "max_age min_hits min_box_area")
        if not 1 <= self.delta_t <= 100:
            raise ValueError(f"delta_t must be from 1 to 100, not {self.delta_t}.")
        self.reset()

    @property
    def memory(self) -> float:
        return (self.max_age + 1) / STEPS_PER_SECOND

    def _columns(self) -> list[Any]:
        return [
            ("box", np.float64, 4),  # as last seen
            ("centres", np.float64, (self.delta_t, 2)),  # in the last frames, oldest first; NaN if unseen
            ("direction", np.float64, 2),
            ("streak", np.int64),
        ]

    def _step(self, seen: Sightings) -> tuple[Array, Array]:
        tracks, centres = self.tracks, centre_and_size(seen.boxes)[:, :2]
        is_confident, origins = seen.at_least(self.det_thresh, 0.6), self._earlier_centres()
        pairs = self._matched(seen, is_confident, centres, origins)
        matched, boxes = pairs.tracks, seen.boxes[pairs.detections]

        tracks["streak"][~self._was_just_seen()] = 0
        tracks["streak"][matched] += 1
        tracks["direction"][matched] = _unit(centres[pairs.detections] - origins[matched])
        self._note(matched, seen, pairs.detections, self._retraced(matched, boxes))
        tracks["box"][matched] = boxes

        new = np.flatnonzero(pairs.is_free_detection & is_confident)
        added = self._start(seen, new, kalman.started(_measured(seen.boxes[new]), *_FIRST_VARIANCES))
        tracks = self.tracks
        tracks["box"][added], tracks["centres"][added] = seen.boxes[new], np.nan
        is_seen = tracks["frame"] == self.frame
        tracks["centres"][:, :-1] = tracks["centres"][:, 1:]
        tracks["centres"][:, -1] = np.where(is_seen[:, None], centre_and_size(tracks["box"])[:, :2], np.nan)

        is_steady = (tracks["streak"] >= self.min_hits) | (self.frame <= self.min_hits)
        is_shown = is_seen & is_steady & is_plausible(tracks["box"], self.min_box_area, self.vertical_ratio)
        return np.flatnonzero(is_shown), tracks["box"][is_shown]

    def _matched(self, seen: Sightings, is_confident: Array, centres: Array, origins: Array) -> Matching:
        state, same_class = self.tracks["state"], self._same_class(seen)
        expected = state[:, kalman.VALUE] + state[:, kalman.VELOCITY] * self._steps_unseen()[:, None]
        expected[:, 2] = np.where(expected[:, 2] > 0, expected[:, 2], state[:, kalman.VALUE, 2])
        overlaps = self._gated(overlaps_of(_boxes(expected), seen.boxes) * same_class)
        gains = overlaps.copy()
        if self.use_angle_cost:
            tracks, boxes = true_places(overlaps > 0)
            cosines = (_unit(centres[boxes] - origins[tracks]) * self.tracks["direction"][tracks]).sum(axis=1)
            gains[tracks, boxes] += self.inertia * seen.relative[boxes] * np.arcsin(cosines) / np.pi

        pairs = Matching(*gains.shape)
        pairs.add(gains, detections=is_confident)
        if self.use_byte:
            pairs.add(overlaps, detections=seen.at_least(None, 0.1) & ~is_confident)
        # An object that stopped while it was hidden is where it was last seen.
        lost, in_place = pairs.is_free_track, np.zeros_like(gains)
        in_place[lost] = self._gated(overlaps_of(self.tracks["box"][lost], seen.boxes) * same_class[lost])
        pairs.add(in_place, detections=is_confident)
        return pairs

    def _gated(self, overlaps: Array) -> Array:
        return overlaps * (overlaps >= self.iou_threshold)

    def _earlier_centres(self) -> Array:
        """Where each track was `delta_t` frames ago, or as near to then as it was seen."""
        last = centre_and_size(self.tracks["box"])[:, None, :2]
        known = np.concatenate([self.tracks["centres"], last], axis=1)
        return known[np.arange(len(known)), np.isnan(known[:, :, 0]).argmin(axis=1)]

    def _retraced(self, tracks: Array, boxes: Array) -> Array:
        """The filters after a straight walk from the last sightings, through each missed frame."""
        state, last = self.tracks["state"][tracks], self.tracks["box"][tracks]
        frames = self.frame - self.tracks["frame"][tracks]
        steps = self._steps_unseen()[tracks] / frames
        for frame in range(1, frames.max(initial=0) + 1):
            rows = np.flatnonzero(frames >= frame)
            on_the_way = last[rows] + (boxes[rows] - last[rows]) * (frame / frames[rows, None])
            expected = kalman.predicted(state[rows], steps[rows], *_STEP_NOISES)
            state[rows] = kalman.corrected(expected, _measured(on_the_way), _MEASUREMENT_NOISE)
        return state


def _measured(boxes: Array) -> Array:
    values = centre_and_size(boxes)
    values[:, 2], values[:, 3] = values[:, 2] * values[:, 3], values[:, 2] / values[:, 3]
    return values


def _boxes(values: Array) -> Array:
    area, aspect = np.maximum(values[:, 2:], 1e-9).T
    return boxes_around(values[:, :2], np.sqrt([area * aspect, area / aspect]).T)


def _unit(vectors: Array) -> Array:
    return vectors / (np.hypot(*vectors.T)[:, None] + 1e-6)
