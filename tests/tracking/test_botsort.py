"""BoT-SORT, against PaddleDetection's (see record_botsort.py) and against a camera whose path is known."""

import numpy as np
import pytest

from ppcore import Detections
from ppcore.media.frames import Frame
from ppcore.structures import Affine
from ppcore.tracking.camera import CameraMotion
from ppcore.tracking.running import build_tracker, tracked
from tests.tracking import scenes

CORNERS = np.array([[0, 0], [scenes.WIDTH, 0], [0, scenes.HEIGHT], [scenes.WIDTH, scenes.HEIGHT]])


def objects(boxes, scores=0.9):
    return Detections(boxes, np.full(len(boxes), scores, np.float32), np.zeros(len(boxes), np.int64), ("a",))


def test_tracks_match_paddledetections():
    tracker = build_tracker({"name": "BOTSORTTracker", **scenes.SETTINGS})
    recorded, pairs = np.load(scenes.RECORDING)["tracks"], set()
    for frame, rows in enumerate(scenes.crowd()):
        found = tracker.update(objects(rows[:, 1:], rows[:, 0]), frame / 30)
        theirs = recorded[recorded[:, 0] == frame]
        found, theirs = found[np.argsort(found.boxes[:, 0])], theirs[np.argsort(theirs[:, 3])]
        np.testing.assert_allclose(found.boxes, theirs[:, 3:], atol=1)  # our filter's time is continuous
        pairs |= set(zip(found.track_ids.tolist(), theirs[:, 1].tolist(), strict=True))
    assert len(pairs) == len({ours for ours, _ in pairs}) == len(set(recorded[:, 1])) > 8


def test_the_cameras_movement_is_the_true_one_and_paddledetections():
    camera, last = CameraMotion(), None
    for (image, view, boxes), theirs in zip(
        scenes.flight(), np.load(scenes.RECORDING)["motions"], strict=True
    ):
        view = np.vstack([view, [0, 0, 1]])
        true = Affine() if last is None else Affine(*(view @ np.linalg.inv(last))[:2].ravel())
        moved, last = camera.since_last(image, boxes).points(CORNERS), view
        np.testing.assert_allclose(moved, true.points(CORNERS), atol=0.5)
        np.testing.assert_allclose(moved, Affine(*theirs.ravel()).points(CORNERS), atol=1)


def test_a_blank_frame_a_cut_and_a_new_size_move_nothing():
    image, _, boxes = next(scenes.flight())
    camera = CameraMotion()
    for each in (image, image[::-1], np.zeros_like(image), image, image[:100], image[:1, :1], image[:1, :1]):
        assert camera.since_last(np.ascontiguousarray(each), boxes) == Affine()


@pytest.mark.parametrize("camera_motion", [True, False])
def test_only_camera_motion_keeps_small_objects_under_a_shaking_camera(camera_motion):
    frames = (
        Frame(index, index / 30, image, prediction=objects(boxes))
        for index, (image, _, boxes) in enumerate(scenes.flight())
    )
    tracker = build_tracker({"name": "BOTSORTTracker", "camera_motion": camera_motion})
    ids = {tuple(frame.prediction.track_ids.tolist()) for frame in tracked(frames, tracker, 0.5)}
    assert (ids == {(1, 2, 3, 4, 5, 6)}) == camera_motion
