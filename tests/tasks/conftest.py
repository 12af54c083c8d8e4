import json

import cv2
import numpy as np
import pytest

from ppcore.ops.rotated import corners_of


@pytest.fixture(scope="session")
def bars(tmp_path_factory):
    """A COCO folder of bright slanted bars, each with an outline and a keypoint at either end."""
    folder, rng = tmp_path_factory.mktemp("bars"), np.random.default_rng(0)
    for split, count in (("train", 16), ("val", 6)):
        (folder / split).mkdir()
        images, objects = [], []
        for number in range(1, count + 1):
            pixels = rng.integers(0, 60, (64, 96, 3), np.uint8)
            for x in (26, 70)[: number % 3]:
                bar = [x, rng.uniform(26, 38), rng.uniform(30, 42), 16, rng.uniform(0, 2 * np.pi)]
                corners = corners_of(np.array([bar]))[0].round(2)
                ends = (corners[[0, 1]] + corners[[3, 2]]) / 2
                cv2.fillPoly(pixels, [corners.round().astype(np.int32)], (250, 250, 250))
                cv2.circle(pixels, ends[0].round().astype(int).tolist(), 4, (0, 0, 255), -1)
                shapes = {
                    "bbox": [*corners.min(axis=0), *np.ptp(corners, axis=0)],
                    "segmentation": [corners.ravel().tolist()],
                    "keypoints": [*ends[0], 2, *ends[1], 2],
                    "num_keypoints": 2,
                    "area": bar[2] * bar[3],
                }
                objects.append(
                    {"id": len(objects) + 1, "image_id": number, "category_id": 7, "iscrowd": 0} | shapes
                )
            cv2.imwrite(str(folder / split / f"{number}.png"), pixels)
            images.append({"id": number, "file_name": f"{number}.png", "width": 96, "height": 64})
        categories = [{"id": 7, "name": "bar", "keypoints": ["head", "tail"]}]
        labels = {"info": {}, "images": images, "annotations": objects, "categories": categories}
        (folder / split / "_annotations.coco.json").write_text(json.dumps(labels))
    return folder
