"""What tools add to labels or change in them: marks, hashes, columns, and lists in other forms."""

import pytest

from ppcore.data.detection.labelled import LabelledFolder, check_folder
from tests.support.datasets import BOX, coco, labelme, read_back, voc, write_files, yolo

DOG = ("dog", 20, 8, 60, 40)
QUARTER_TURNED = ("cat", 14, 8, 46, 48)  # BOX, about its centre


def in_coco(**fields):
    document = coco({"a.jpg": [BOX, DOG]})
    document["annotations"][0] |= fields
    return {"x.json": document}


def in_voc(text):
    return {"a.xml": voc(BOX, DOG).replace("</bndbox>", f"</bndbox>{text}", 1)}


def in_labelme(**fields):
    document = labelme(BOX, DOG)
    document["shapes"][0] |= fields
    return {"a.json": document}


def in_cvat(attributes="", children=""):
    cat = f'<box label="cat" xtl="10" ytl="12" xbr="50" ybr="44" {attributes}>{children}</box>'
    dog = '<box label="dog" xtl="20" ytl="8" xbr="60" ybr="40"/>'
    return {"annotations.xml": f'<annotations><image name="a.jpg">{cat}{dog}</image></annotations>'}


def in_via(**attributes):
    regions = [
        {
            "shape_attributes": {"name": "rect", "x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1},
            "region_attributes": {"class": name, **extra},
        }
        for (name, x1, y1, x2, y2), extra in ((BOX, attributes), (DOG, {}))
    ]
    return {"via.json": {"a.jpg123": {"filename": "a.jpg", "regions": regions}}}


def cvat_attribute(name, value):
    return f"<attributes><attribute><name>{name}</name><value>{value}</value></attribute></attributes>"


def read(tmp_path, files):
    return read_back(write_files(tmp_path, {"a.jpg": None} | files))


@pytest.mark.parametrize(
    "files",
    [
        in_coco(attributes={"rotation": 90.0}, segmentation=[]),
        in_coco(attributes={"rotation": "270"}, segmentation=[[10, 12, 50, 12, 50, 44, 10, 44]]),
        in_voc(cvat_attribute("rotation", 90.0)),
        in_voc("<attributes>rotation=90.0, occluded=False</attributes>"),
        in_cvat('rotation="90.00"'),
    ],
)
def test_cvats_rotation_turns_the_box_in_each_of_its_exports(tmp_path, files):
    assert read(tmp_path, files)[0] == {"a.jpg": [QUARTER_TURNED, DOG]}


@pytest.mark.parametrize(
    "files", [in_coco(angle=30), in_voc("<rotation>30</rotation>"), in_labelme(rotation=30)]
)
def test_an_angle_of_no_known_convention_is_named(tmp_path, files):
    boxes, problems = read(tmp_path, files)
    assert boxes == {"a.jpg": [BOX, DOG]} and "is 30" in problems["unread_angle"]


@pytest.mark.parametrize(
    "files",
    [
        in_coco(ignore=1),
        in_coco(attributes={"ignore": "true"}),
        in_voc("<ignore>1</ignore>"),
        in_voc(cvat_attribute("is_crowd", "True")),
        in_voc("<deleted>1</deleted>"),
        in_labelme(flags={"ignore": True}),
        in_labelme(attributes={"iscrowd": "1"}),
        in_labelme(label="__ignore__"),
        in_cvat(children='<attribute name="ignore">true</attribute>'),
        in_via(ignore="yes"),
    ],
)
def test_an_object_that_is_marked_out_is_not_trained_on(tmp_path, files):
    dataset = LabelledFolder(str(write_files(tmp_path, {"a.jpg": None} | files))).load()
    assert dataset[0]["gt_bbox"].tolist() == [list(DOG[1:])]


@pytest.mark.parametrize(
    "files",
    [in_coco(ignore=0), in_voc("<deleted>0</deleted>"), in_cvat('rotation="0.0"'), in_via(ignore="no")],
)
def test_marks_that_are_off_change_nothing(tmp_path, files):
    write_files(tmp_path, {"a.jpg": None} | files)
    assert LabelledFolder(str(tmp_path)).load()[0]["gt_bbox"].tolist() == [list(BOX[1:]), list(DOG[1:])]


@pytest.mark.parametrize(
    "stem", ["0a1b2c3d-my_photo_1", "0a1b2c3d__my%20photo%20(1)", "my-photo-1-_jpg.rf.9f2c"]
)
@pytest.mark.parametrize("kind", ["yolo", "voc", "coco"])
def test_file_names_that_tools_rewrite(tmp_path, kind, stem):
    labels = {
        "yolo": {f"labels/{stem}.txt": yolo(BOX), "classes.txt": "cat"},
        "voc": {f"labels/{stem}.xml": voc(BOX, filename=f"{stem}.jpg")},
        "coco": {"result.json": coco({f"upload/3/{stem}.jpg": [BOX]})},
    }
    boxes, problems = read_back(write_files(tmp_path, {"images/my photo (1).jpg": None} | labels[kind]))
    assert boxes == {"images/my photo (1).jpg": [BOX]}
    assert problems.keys() & {"rewritten_name", "relocated", "renamed_image"}


def test_two_labels_that_were_one_name_are_refused(tmp_path):
    boxes, problems = read(tmp_path, {"0a1b2c3d-a.txt": yolo(BOX), "1a1b2c3d-a.txt": yolo(DOG)})
    assert boxes is None and "both about a.jpg" in problems["ambiguous_image"]


@pytest.mark.parametrize(
    "files",
    [
        {"classes.txt": "1 dog\n0 cat"},
        {"classes.txt": "cat,0\ndog,1"},
        {"classes.txt": "1: cat\n2: dog"},
        {"classes.txt": "['cat', 'dog']"},
        {"classes.txt": "\ncat\n\ndog\n\n"},
        {"predefined_classes.txt": "cat\ndog"},
        {"classes.json": {"dog": 1, "cat": 0}},
        {"notes.json": {"categories": [{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}]}},
    ],
)
def test_class_lists_in_other_forms(tmp_path, files):
    assert read(tmp_path, {"a.txt": yolo(BOX, DOG)} | files)[0] == {"a.jpg": [BOX, DOG]}


@pytest.mark.parametrize(
    ("text", "place"), [("1: cat\n2: dog", "counts from 1"), ("x\ncat\n\ndog", "classes.txt:3")]
)
def test_a_gap_that_the_rows_leave_too_is_counted_and_named(tmp_path, text, place):
    names = ("", "cat", "dog") if ":" in text else ("", "cat", "", "dog")
    boxes, problems = read(tmp_path, {"a.txt": yolo(BOX, DOG, names=names), "classes.txt": text})
    assert boxes == {"a.jpg": [BOX, DOG]} and place in problems["class_gap"]


def test_names_that_end_in_a_number_stay_whole(tmp_path):
    write_files(tmp_path, {"a.jpg": None, "a.txt": yolo(BOX), "classes.txt": "size 0\nsize 1"})
    assert check_folder(tmp_path).class_names == ("size 0", "size 1")


@pytest.mark.parametrize(
    "row",
    [
        "0 .5 .5 .25 .5 7",
        "0 .5 .5 .25 .5 0.9 1",
        "0 .5 .5 .25 .5 0.9 12",
        "0 12 0.5 0.5 0.25 0.5",
        "0 0.375 0.25 0.625 0.4 0.5 0.75 0.93",
        "class x_center y_center width height\n0 .5 .5 .25 .5",
    ],
)
def test_extra_columns(tmp_path, row):
    assert read(tmp_path, {"a.txt": row, "classes.txt": "cat"})[0] == {"a.jpg": [("cat", 36, 16, 60, 48)]}


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("0 .5 .5 .25 .5 1.57", "If it is an angle"),
        ("0 .5 .5 .25 .5 90\n0 .2 .2 .1 .1 90", "If it is an angle"),
        ("0 .5 .5 .25 .5 .4 .4 2 .6 .6 2", "kpt_shape: [2, 3]"),
    ],
)
def test_columns_that_would_change_the_object_are_refused(tmp_path, rows, words):
    boxes, problems = read(tmp_path, {"a.txt": rows, "classes.txt": "cat"})
    assert boxes is None and words in problems["bad_annotation"]


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "train: images/a*.jpg\nval: [images/b.jpg]\nnames: [cat, dog]"},
        {"ImageSets/Main/cat_train.txt": "a  1", "ImageSets/Main/cat_val.txt": "b -1"},
    ],
)
def test_splits_in_other_forms(tmp_path, files):
    suffix, write = ("txt", yolo) if "data.yaml" in files else ("xml", voc)
    labels = {f"labels/{stem}.{suffix}": write(BOX) for stem in "ab"}
    splits = check_folder(
        write_files(tmp_path, {"images/a.jpg": None, "images/b.jpg": None} | labels | files)
    ).splits
    assert {name: [im.path.stem for im in split.images] for name, split in splits.items()} == {
        "train": ["a"],
        "val": ["b"],
    }


@pytest.mark.parametrize(
    "files", [{"val.csv": "a.jpg"}, {"splits.json": {"val": ["a.jpg"]}}, {"val.txt": "a.jpg"}]
)
def test_a_split_that_is_not_read_is_named(tmp_path, files):
    assert next(iter(files)) in read(tmp_path, in_coco() | files)[1]["unread_split"]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.txt": "Car 0.00 0 -1.58 10.0 12.0 50.0 44.0 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59"}, "KITTI"),
        ({"annotations/a.txt": "10,12,40,32,1,4,0,0\n"}, "VisDrone"),
        ({"gt/gt.txt": "1,1,10,12,40,32,1,1,1.0\n"}, "MOTChallenge"),
        ({"train.txt": "a.jpg 10,12,50,44,0"}, "Keras"),
        ({"_annotations.csv": "filename,width,height,class,xmin,ymin,xmax,ymax"}, "a table of boxes"),
        ({"ann/a.jpg.json": {"objects": [{"classTitle": "cat"}]}}, "Supervisely"),
        ({"metadata.jsonl": '{"file_name": "a.jpg", "objects": {"bbox": []}}'}, "Hugging Face"),
        ({"train.tfrecord": b"\1"}, "TensorFlow"),
        ({"labels.zip": b"PK"}, "unpack"),
        ({"masks/a.jpg": None}, "may be a mask"),
        ({"x.xml": '<annotations><track label="a"><box frame="0"/></track></annotations>'}, "Save images"),
    ],
)
def test_a_layout_that_is_not_read_is_named(tmp_path, files, words):
    boxes, problems = read(tmp_path, files)
    assert boxes is None and words in problems["unusable"] and "bad_annotation" not in problems
