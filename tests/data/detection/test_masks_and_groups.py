"""What flags, groups and the values of a mask mean, beyond the samples in `more_cases`."""

import base64
import io

import cv2
import numpy as np
import pytest
from PIL import Image

import ppcore
from ppcore.data.detection.labelled import LabelledFolder
from tests.support.datasets import BOX, coco, read_back, write_files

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


AREAS = [(4, 4, 20, 20), (30, 4, 50, 20), (60, 30, 90, 50)]


def painted(*values):
    pixels = np.zeros((H, W, *np.shape(values[0])), np.uint8)
    for (x1, y1, x2, y2), value in zip(AREAS, values, strict=False):
        pixels[y1:y2, x1:x2] = value
    return Image.fromarray(pixels)


RED, GREY = (200, 0, 0), (128, 128, 128)
COLOURED, PETS = painted(RED, RED, GREY), ["cat", "cat", "dog"]
MASKS = {
    "class numbers": ({"masks/a.png": painted(1, 1, 2), "classes.txt": "cat\ndog"}, PETS),
    "a void": ({"masks/a.png": painted(1, 2, 255), "classes.txt": "unlabeled\ncat\ndog"}, ["cat", "dog"]),
    "no names": ({"semantic/a.png": painted(3, 3, 7)}, ["3", "3", "7"]),
    "camvid": ({"labels/a.png": COLOURED, "label_colors.txt": "200 0 0 cat\n128 128 128 dog"}, PETS),
    "table": ({"masks/a.png": COLOURED, "class_dict.csv": "name,r,g,b\ncat,200,0,0\ndog,128,128,128"}, PETS),
    "one colour": ({"masks/a.png": painted(RED, RED)}, ["object"] * 2),
    "bitmap": ({"ground_truth/a.bmp": painted(255, 255)}, ["object"] * 2),
    "grey objects": ({"masks/a.png": painted(85, 170, 255)}, ["object"] * 3),
    "blurred": (
        {"masks/a.png": Image.fromarray(cv2.GaussianBlur(np.asarray(painted(255, 255)), (9, 9), 2))},
        ["object"] * 2,
    ),
}


@pytest.mark.parametrize("name", MASKS)
def test_the_values_of_a_mask(tmp_path, name):
    files, classes = MASKS[name]
    boxes, problems = read_back(write_files(tmp_path, {"images/a.jpg": None} | files))
    assert boxes, problems
    assert sorted(boxes["images/a.jpg"]) == [(n, *box) for n, box in zip(classes, AREAS, strict=False)]


def test_one_object_in_two_pieces_stays_one_where_other_masks_number_theirs(tmp_path):
    masks = {"masks/a.png": painted(1, 1), "masks/b.png": painted(1, 2)}
    boxes, _ = read_back(write_files(tmp_path, {"images/a.jpg": None, "images/b.jpg": None} | masks))
    assert boxes["images/a.jpg"] == [("object", 4, 4, 50, 20)]


def test_photos_of_masks_are_a_class(tmp_path):
    files = {f"{name}/{number}.jpg": None for name in ("mask", "bare") for number in range(3)}
    assert ppcore.check(write_files(tmp_path, files)).classes == ["bare", "mask"]


def drawn(kind, box, group=None, label="cat", **fields):
    x1, y1, x2, y2 = box
    points = [[x1, y1], [x2, y1], [x2, y2], [x1, y2]] if kind == "polygon" else [[x1, y1], [x2, y2]]
    return {"label": label, "shape_type": kind, "points": points, "group_id": group, **fields}


def test_a_group_joins_masks_polygons_and_rectangles_less_its_holes(tmp_path):
    Image.new("L", (16, 16), 255).save(buffer := io.BytesIO(), "PNG")
    shapes = [
        drawn("mask", (4, 4, 19, 19), 1, mask=base64.b64encode(buffer.getvalue()).decode()),
        drawn("polygon", AREAS[1], 1),
        drawn("rectangle", AREAS[2], 1),
        drawn("polygon", (35, 8, 40, 12), label="_background_"),
    ]
    write_files(tmp_path, {"a.jpg": None, "a.json": {"shapes": shapes}})
    dataset = LabelledFolder(str(tmp_path), "all", "mask").load()
    expected = np.array(painted(1, 1, 1), bool)
    expected[8:12, 35:40] = False
    assert dataset.class_names == ("cat",)
    assert np.array_equal(dataset.images[0].objects.masks, [expected])


def test_grouped_rectangles_stay_apart(tmp_path):
    shapes = [drawn("rectangle", box, 0) for box in AREAS]
    boxes, _ = read_back(write_files(tmp_path, {"a.jpg": None, "a.json": {"shapes": shapes}}))
    assert boxes == {"a.jpg": [("cat", *box) for box in AREAS]}


def test_keypoints_without_a_box_get_the_one_around_them(tmp_path):
    document = coco({"a.jpg": [BOX]})
    document["annotations"][0] |= {"bbox": None, "keypoints": [10, 12, 2, 0, 0, 0, 50, 44, 2]}
    points = [
        {"label": name, "shape_type": "point", "points": [place], "group_id": 1}
        for name, place in (("head", BOX[1:3]), ("tail", BOX[3:]))
    ]
    sets = {
        "coco": ({"x.json": document}, BOX),
        "labelme": ({"a.json": {"shapes": points}}, ("object", *BOX[1:])),
        "yolo": (
            {"a.txt": "0 .5 .5 0 0 .5 .5 2", "data.yaml": "names: [cat]\nkpt_shape: [1, 3]"},
            ("cat", 48, 32, 49, 33),
        ),
    }
    for name, (files, box) in sets.items():
        root = write_files(tmp_path / name, {"a.jpg": None} | files)
        assert read_back(root)[0] == {"a.jpg": [box]}, name
        assert ppcore.check(root).shapes == ["keypoints"], name


def test_an_annotation_may_name_its_file(tmp_path):
    assert totals(tmp_path, {"file_name": "a.jpg"}) == (True, 1, 0)


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        ([(1, 1, 2), (2, 1, 2)], ["1", "1", "2"]),
        ([(1, 2), (2,), (1,), (3,), (2, 3), (3, 1)], ["1", "2"]),
        ([(1, 2, 3), (1,), (2, 1), (1, 2), (3, 1, 2)], ["object"] * 3),
        ([(40, 90), (17,), (101, 55, 23)], ["object"] * 2),
    ],
    ids=["in several places", "with gaps", "counted", "at random"],
)
def test_with_no_list_the_masks_show_whether_their_values_are_classes(tmp_path, values, classes):
    files = {f"masks/{n}.png": painted(*each) for n, each in enumerate(values)}
    boxes, _ = read_back(write_files(tmp_path, files | {f"images/{n}.jpg": None for n in range(len(values))}))
    assert sorted(boxes["images/0.jpg"]) == [(name, *box) for name, box in zip(classes, AREAS, strict=False)]
