"""Made-up scenes that ppcore and PaddleDetection are both run on. It imports neither."""

from pathlib import Path

import cv2
import numpy as np

RECORDING = Path(__file__).with_name("botsort.npz")
SETTINGS = {"track_high_thresh": 0.3, "track_low_thresh": 0.2, "new_track_thresh": 0.4, "match_thresh": 0.7}
HEIGHT, WIDTH = 240, 320


def crowd(frames=60, count=12):
    """Each frame's [N, 5] scores and boxes: walkers who come and go, and are now and then missed or faint."""
    rng = np.random.RandomState(0)
    starts, speeds = rng.uniform(50, 600, (count, 2)), rng.uniform(-4, 4, (count, 2))
    sizes, (comes, goes) = (
        rng.uniform(40, 90, (count, 2)),
        np.sort(rng.randint(-30, frames + 30, (2, count)), 0),
    )
    for frame in range(frames):
        corner = starts + speeds * frame + rng.normal(0, 1, (count, 2))
        scores = rng.choice([0.1, 0.25, 0.35, 0.8], count, p=[0.1, 0.1, 0.1, 0.7]) + np.arange(count) / 1000
        rows = np.column_stack([scores, corner, corner + sizes + rng.normal(0, 1, (count, 2))])
        yield np.float32(rows[(comes <= frame) & (frame < goes)])


def flight(frames=12):
    """A shaking camera over six small parked objects: each frame, its view [2, 3] and its boxes."""
    rng = np.random.RandomState(1)
    ground = cv2.resize(rng.randint(0, 255, (60, 80, 3), np.uint8), (640, 480), interpolation=cv2.INTER_CUBIC)
    places = np.array([[x, y, 1] for x in (270, 320, 370) for y in (210, 270)])
    for frame in range(frames):
        zoom = 1 + 0.01 * frame
        view = cv2.getRotationMatrix2D((320, 240), 1.5 * frame, zoom)
        view[:, 2] += np.array([-160, -120]) + 8 * (-1) ** frame
        centres = places @ view.T
        boxes = np.float32(np.hstack([centres - 6 * zoom, centres + 6 * zoom]))
        yield cv2.warpAffine(ground, view, (WIDTH, HEIGHT)), view, boxes
