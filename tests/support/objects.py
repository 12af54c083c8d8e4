"""Detections that have every field."""

import numpy as np

from ppcore import Detections

SIZE = (60, 80)
EXTRAS = ("masks", "polygons", "corners", "keypoints", "track_ids")


def every_field():
    boxes = np.array([[4, 20, 24, 50], [30, 25, 50, 55], [55, 30, 75, 58]], np.float32)
    x1, y1, x2, y2 = boxes.T
    x, y = (x1 + x2) / 2, (y1 + y2) / 2
    diamonds = np.array([[x, y1], [x2, y], [x, y2], [x1, y]]).transpose(2, 0, 1)
    masks = np.zeros((3, *SIZE), bool)
    for mask, (left, top, right, bottom) in zip(masks, boxes.astype(int), strict=True):
        mask[top + 3 : bottom, left:right] = True
    return Detections(
        boxes,
        np.array([0.9, 0.6, 0.3], np.float32),
        np.array([0, 1, 1]),
        ("<b>cone", "sign & post"),
        masks=masks,
        polygons=diamonds[:, None, :3],
        corners=diamonds,
        keypoints=np.array([[x1 + 4, y, y * 0 + 1], [x2 - 4, y, y * 0 + 0.5]]).transpose(2, 0, 1),
        track_ids=[4, 9, 2],
    )
