from dataclasses import replace

import numpy as np
import pytest

from ppcore.processors import slicing as module
from ppcore.processors.slicing import Slicing
from ppcore.structures import Detections
from tests.support.objects import SIZE, every_field


def scattered(rng, window, count):
    """Boxes in a window's own pixels, some of which overhang it or touch its edges."""
    extent = np.subtract(window[2:], window[:2])
    low = rng.uniform(-0.1, 0.9, (count, 2)) * extent
    boxes = np.hstack([low, low + rng.uniform(0.02, 0.4, (count, 2)) * extent]).astype(np.float32)
    boxes[::2] = boxes[::2].clip(0, np.tile(extent, 2))
    return Detections(boxes, rng.random(count).round(1).astype(np.float32), rng.integers(2, size=count))


def joined_box_by_box(slicing, windows, found):
    rows = []
    for window, part in zip(windows, found, strict=True):
        for box, score, class_id in zip(part.boxes, part.scores, part.class_ids, strict=True):
            box = (box + np.float32(window[:2] * 2)).tolist()
            is_cut = any(abs(a - b) < 3 and b != c for a, b, c in zip(box, window, windows[0], strict=True))
            rows.append((score / (1 + is_cut), window, class_id, box))

    def overlap(a, b):
        shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
        areas = [(x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in (a, b)]
        return shared / max(min(areas) if slicing.match_metric == "ios" else sum(areas) - shared, 1e-6)

    kept = []
    for _, window, class_id, box in sorted(rows, key=lambda row: -row[0]):
        rivals = [other for place, kind, other in kept if place != window and kind == class_id]
        if all(overlap(box, other) <= slicing.match_threshold for other in rivals):
            kept.append((window, class_id, box))
    return sorted(box for *_, box in kept)


@pytest.mark.parametrize("seed", range(20))
def test_joining_equals_comparing_every_box_with_every_other(seed):
    rng = np.random.default_rng(seed)
    slicing = Slicing(64, rng.uniform(0, 0.6), "nms", rng.uniform(0.1, 0.7), ("ios", "iou")[seed % 2])
    windows = slicing.windows(*rng.integers(50, 200, 2).tolist())
    found = [scattered(rng, window, rng.integers(10) if seed else 0) for window in windows]
    joined = slicing.join(windows, found)
    assert sorted(joined.boxes.tolist()) == joined_box_by_box(slicing, windows, found)
    assert (np.diff(joined.scores) <= 0).all()


def test_the_boxes_compared_grow_as_the_tiles_do(monkeypatch):
    touch, compared = module._touch, []

    def counted(a, b):
        answer = touch(a, b)
        compared[-1] += answer.size
        return answer

    monkeypatch.setattr(module, "_touch", counted)
    rng, slicing = np.random.default_rng(0), Slicing()
    for side in (4960, 9760):  # 100 tiles, and 400
        compared.append(0)
        windows = slicing.windows(side, side)
        slicing.join(windows, [scattered(rng, window, 50) for window in windows])
    assert compared[1] < 5 * compared[0]


def test_every_field_reaches_its_place_in_the_image():
    slicing, found = Slicing(SIZE, 0), every_field()
    windows = slicing.windows(120, 160)
    nothing = replace(found[:0], masks=np.zeros((0, 120, 160)))
    joined = slicing.join(windows, [nothing, found[:0], found[:1], found[:0], found[1:]])
    shifts = np.array([[80, 0], [80, 60], [80, 60]])
    assert np.array_equal(joined.corners, found.corners + shifts[:, None])
    assert np.array_equal(joined.keypoints[..., :2], found.keypoints[..., :2] + shifts[:, None])
    assert np.array_equal(list(joined.polygons), np.array(list(found.polygons)) + shifts[:, None, None])
    assert joined.masks.shape == (3, 120, 160) and np.array_equal(joined.masks[1:, 60:, 80:], found.masks[1:])
    assert joined.track_ids.tolist() == found.track_ids.tolist()
