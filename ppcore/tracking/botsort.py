"""BoT-SORT (Aharon et al., 2022) without appearance, under PaddleDetection's name and settings."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ppcore.config import register
from ppcore.structures import Array, Detections
from ppcore.tracking import kalman
from ppcore.tracking.base import USUAL_THRESHOLD, require_ranges
from ppcore.tracking.bytetrack import ByteRules, ByteTracker
from ppcore.tracking.camera import CameraMotion


@register
@dataclass(eq=False)
class BOTSORTTracker(ByteTracker):
    """BoT-SORT: ByteTrack for a camera that moves. Before each match, the tracks move with the background.

    Args:
        track_high_thresh: The least score of a confident box. Unset, 0.6 for a model whose threshold is 0.5.
        track_low_thresh: The least score of a doubtful box; likewise 0.1.
        new_track_thresh: The least score that starts a track; likewise 0.7.
        match_thresh: The most that 1 - IoU may be in a match.
        track_buffer: How long a lost track is kept, in frames at 30 a second.
        min_box_area: Smaller boxes are not reported.
        camera_motion: Take the camera's movement from the frames.
        cmc_method: How: by optical flow.
    """

    track_high_thresh: float | None = None
    track_low_thresh: float | None = None
    new_track_thresh: float | None = None
    match_thresh: float = 0.7
    track_buffer: int = 30
    min_box_area: float = 0
    camera_motion: bool = True
    cmc_method: Literal["sparseOptFlow"] = "sparseOptFlow"

    def __post_init__(self) -> None:
        shares = "track_high_thresh track_low_thresh new_track_thresh match_thresh"
        require_ranges(self, shares, "track_buffer min_box_area")
        self.reset()

    @property
    def rules(self) -> ByteRules:
        scores = self.track_high_thresh, self.track_low_thresh, self.new_track_thresh
        return ByteRules(*scores, 1 - self.match_thresh, weighs_by_score=False, shows_unconfirmed=True)

    def reset(self, threshold: float = USUAL_THRESHOLD) -> None:
        super().reset(threshold)
        self._camera = CameraMotion()

    def see(self, image: Array, found: Detections) -> None:
        """Move the tracks as the camera has moved since the last frame."""
        if not self.camera_motion:
            return
        seen = self._sightings(found)
        motion = self._camera.since_last(image, seen.boxes[seen.at_least(self.track_high_thresh, 0.6)])
        state, zoom = self.tracks["state"], np.hypot(motion.xx, motion.yx)
        state[:, kalman.VALUE, :2] = motion.points(state[:, kalman.VALUE, :2])
        state[:, kalman.VELOCITY, :2] = state[:, kalman.VELOCITY, :2] @ motion.matrix[:, :2].T
        state[:, : kalman.VALUE_VARIANCE, 3] *= zoom
        state[:, kalman.VALUE_VARIANCE :, [0, 1, 3]] *= zoom**2  # the third value is the aspect ratio
