"""What flags, groups and the values of a mask mean, beyond the samples in `more_cases`."""

import ppcore
from tests.support.datasets import BOX, coco, write_files

W, H = 96, 64
RUNS = {"size": [H, W], "counts": [10 * H, 40 * H, 46 * H]}


def totals(root, *rows):
    document = coco({"a.jpg": [BOX] * len(rows)})
    document["annotations"] = [one | row for one, row in zip(document["annotations"], rows, strict=True)]
    result = ppcore.check(write_files(root, {"a.jpg": None, "x.json": document}))
    train = result.to_dict()["splits"]["train"]
    return result.usable, train["boxes"], train["crowds"]


def test_real_crowds_are_told_from_masks_in_run_lengths_and_counted(tmp_path):
    flagged = {"iscrowd": 1, "segmentation": RUNS}
    assert totals(tmp_path / "script", flagged, flagged) == (True, 2, 0)
    assert totals(tmp_path / "coco", {}, {}, flagged) == (True, 2, 1)
    assert totals(tmp_path / "masks", flagged | {"iscrowd": 0}, flagged, flagged) == (True, 1, 2)
    cvats = [flagged | {"attributes": {"is_crowd": value}} for value in (False, True)]
    assert totals(tmp_path / "cvat", *cvats) == (True, 1, 1)
    assert totals(tmp_path / "only crowds", {"iscrowd": 1}) == (False, 0, 1)
