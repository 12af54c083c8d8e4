"""The top-down keypoint cases, which ppcore and PaddleDetection are both run on. It imports neither."""

import cv2
import numpy as np

SIZE = (64, 96)  # width and height
POINTS = 17
CASES = {
    "tinypose": ("keypoint/tiny_pose/tinypose_128x96.yml", {}),
    "lite_hrnet": ("keypoint/lite_hrnet/lite_hrnet_18_256x192_coco.yml", {}),
    "hrnet": (
        "keypoint/hrnet/hrnet_w32_256x192.yml",
        {"HRNet": {"width": 18}, "TopDownHRNet": {"width": 18}},
    ),
}
OUTLINED = ("keypoint/lite_hrnet/lite_hrnet_30_256x192_coco.yml", "keypoint/hrnet/dark_hrnet_w48_256x192.yml")
TARGETS = {"ToHeatmapsTopDown": 2, "ToHeatmapsTopDown_DARK": 1}  # with sigma
BOX = np.float32([30, 20, 110, 100])


def crops():
    """Three inputs, and their [K, 3] points, of which some have no label and some lie outside."""
    rng = np.random.RandomState(2)
    points = np.dstack([rng.uniform(-0.4, 1.4, (3, POINTS, 2)) * SIZE, rng.rand(3, POINTS) < 0.8])
    return np.float32(rng.uniform(-2, 2, (3, 3, *SIZE[::-1]))), np.float32(points)


def photo():
    """A smooth image, and the points of the object in `BOX`."""
    rng = np.random.RandomState(3)
    image = cv2.resize(rng.randint(0, 255, (6, 8, 3), np.uint8), (160, 120), interpolation=cv2.INTER_CUBIC)
    return image, np.float32(np.column_stack([rng.uniform(BOX[:2], BOX[2:], (POINTS, 2)), np.ones(POINTS)]))


def heat_maps():
    """[1, K, H, W] as a trained model gives them: slanted, noisy peaks, some at the edges."""
    rng = np.random.RandomState(4)
    x, y = np.meshgrid(*(np.arange(side // 4) for side in SIZE))
    across, down = (grid - rng.uniform(0, grid.max(), (POINTS, 1, 1)) for grid in (x, y))
    peaks = np.exp(-(across**2 + down**2 + across * down / 2) / 6) * rng.uniform(0.3, 0.9, (POINTS, 1, 1))
    return np.float32(peaks + rng.normal(0, 0.005, peaks.shape))[None]
