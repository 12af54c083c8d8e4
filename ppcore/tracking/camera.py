"""How the camera moves from one frame to the next, by optical flow on the background."""

import cv2
import numpy as np

from ppcore.structures import Affine, Array

_LONG_SIDE = 480  # of the frames that are compared
_MOST_CORNERS, _LEAST_CORNERS = 200, 8
_MOST_ZOOM = 1.5  # in one frame; more than that is a cut, or a bad fit


class CameraMotion:
    """Fits a shift, a turn and a zoom to corners that lie outside the objects."""

    def __init__(self) -> None:
        self._last: tuple[Array, Array | None] | None = None  # a grey frame, and its corners

    def since_last(self, image: Array, boxes: Array) -> Affine:
        """From the last frame's pixels to this one's. Where that cannot be told, nothing moves."""
        factor = min(_LONG_SIDE / max(image.shape[:2]), 1.0)
        size = [max(round(side * factor), 1) for side in image.shape[1::-1]]
        shrink = Affine.scale(size[0] / image.shape[1], size[1] / image.shape[0])
        grey = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
        last, self._last = self._last, (grey, _corners(grey, shrink.boxes(boxes)))
        if last is None or last[1] is None or last[0].shape != grey.shape:
            return Affine()
        moved, is_found, _ = cv2.calcOpticalFlowPyrLK(last[0], grey, last[1], last[1].copy())
        before, after = ((each[is_found == 1] + 0.5) / (shrink.xx, shrink.yy) for each in (last[1], moved))
        if len(before) < _LEAST_CORNERS:
            return Affine()
        matrix, agrees = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=1.5 / factor)
        if matrix is None or agrees.sum() < max(_LEAST_CORNERS, len(before) / 4):
            return Affine()
        is_likely = 1 / _MOST_ZOOM < np.hypot(*matrix[:, 0]) < _MOST_ZOOM
        return Affine(*matrix.ravel().tolist()) if is_likely else Affine()


def _corners(grey: Array, objects: Array) -> Array | None:
    background = np.full_like(grey, 255)
    for left, top, right, bottom in objects.clip(0, _LONG_SIDE).round().astype(int).tolist():
        background[top:bottom, left:right] = 0
    return cv2.goodFeaturesToTrack(grey, _MOST_CORNERS, 0.01, 8, mask=background)
