"""Folders as labelling tools and public data sets lay them out."""

import base64
import io
import os

import pytest

from ppcore.data.detection.labelled import COCODataSet, LabelledFolder, VOCDataSet, check_folder
from ppcore.errors import UserError
from tests.support.datasets import BOX, coco, labelme, picture, read_back, voc, write_files, yolo

DOG = ("dog", 20, 8, 60, 40)
LITTER = {
    ".DS_Store": b"\0\0\0\1Bud1",
    "__MACOSX/images/._a.jpg": b"\0\5\x16\7",
    "__MACOSX/._a.xml": b"\0\5\x16\7",
    "Thumbs.db": b"\xd0\xcf\x11\xe0",
    "README.txt": "Exported on a Tuesday",
    ".ipynb_checkpoints/a-checkpoint.xml": voc(DOG),
}


def roboflow_coco(name, box):
    document = coco({name: [box]})
    for category in document["categories"]:
        category["supercategory"] = "pets"
    document["categories"].insert(0, {"id": 0, "name": "pets", "supercategory": "none"})
    return document


# In each, the image `a` is in train with a cat, and the image `b` in val with a dog.
LAYOUTS = {
    "roboflow yolo": {
        "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
        "nc: 2\nnames: ['cat', 'dog']",
        "README.roboflow.txt": "pets - v1",
        "train/images/a_jpg.rf.1f.jpg": None,
        "train/labels/a_jpg.rf.1f.txt": yolo(BOX),
        "valid/images/b_jpg.rf.2e.jpg": None,
        "valid/labels/b_jpg.rf.2e.txt": yolo(DOG),
        "valid/labels.cache": b"\x93NUMPY\0",
    },
    "roboflow darknet": {
        **{"train/a.jpg": None, "train/a.txt": yolo(BOX), "train/_darknet.labels": "cat\ndog"},
        **{"valid/b.jpg": None, "valid/b.txt": yolo(DOG), "valid/_darknet.labels": "cat\ndog"},
    },
    "roboflow coco": {
        **{"train/a.jpg": None, "train/_annotations.coco.json": roboflow_coco("a.jpg", BOX)},
        **{"valid/b.jpg": None, "valid/_annotations.coco.json": roboflow_coco("b.jpg", DOG)},
    },
    "roboflow voc": {
        "train/a.jpg": None,
        "train/a.xml": voc(BOX),
        "valid/b.jpg": None,
        "valid/b.xml": voc(DOG),
    },
    "ultralytics, from another machine": {
        "pets.yaml": "path: /content/datasets/pets\ntrain: images/train\nval: [images/val]\n"
        "test:\nnames:\n  1: dog\n  0: cat",
        **{"images/train/x/a.jpg": None, "labels/train/x/a.txt": yolo(BOX)},
        **{"images/val/b.jpg": None, "labels/val/b.txt": yolo(DOG)},
    },
    "ultralytics, with lists": {
        "data.yaml": "train: D:\\pets\\one.txt\nval: two.txt\nnames: [cat, dog]",
        **{"one.txt": "D:\\pets\\images\\A.JPG\r\n", "two.txt": "./images/b.jpg"},
        **{"images/a.jpg": None, "labels/a.txt": yolo(BOX), "images/b.jpg": None, "labels/b.txt": yolo(DOG)},
    },
    "cvat darknet": {
        "obj.data": "classes = 2\ntrain = data/train.txt\nvalid = data/test.txt\n"
        "names = data/obj.names\nbackup = backup/",
        **{"obj.names": "cat\ndog\n", "train.txt": "data/obj/a.jpg", "test.txt": "data/obj/b.jpg"},
        **{"obj/a.jpg": None, "obj/a.txt": yolo(BOX), "obj/b.jpg": None, "obj/b.txt": yolo(DOG)},
    },
    "labelimg, with a class list for each folder": {
        **{"train/a.jpg": None, "train/a.txt": yolo(BOX), "train/classes.txt": "cat\ndog"},
        **{"val/b.jpg": None, "val/b.txt": yolo(DOG, names=("dog", "cat")), "val/classes.txt": "dog\ncat"},
    },
    "vocdevkit": {
        f"VOCdevkit/VOC2012/{name}": content
        for name, content in {
            **{"JPEGImages/a.jpg": None, "Annotations/a.xml": voc(BOX), "SegmentationClass/a.png": None},
            **{"JPEGImages/b.jpg": None, "Annotations/b.xml": voc(DOG)},
            **{"ImageSets/Main/train.txt": "a\n", "ImageSets/Main/val.txt": "b\n"},
            **{"ImageSets/Main/trainval.txt": "a\nb\n", "ImageSets/Main/train_val.txt": "b -1\n"},
            **{"ImageSets/Main/cat_train.txt": "a  1\n", "ImageSets/Segmentation/val.txt": "a\n"},
        }.items()
    },
    "cvat voc": {
        "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncat:1,2,3::\ndog:4,5,6::",
        **{"JPEGImages/x/a.PNG": None, "Annotations/x/a.xml": voc(BOX), "ImageSets/Main/Train.txt": "x/a"},
        **{"JPEGImages/b.PNG": None, "Annotations/b.xml": voc(DOG), "ImageSets/Main/Validation.txt": "b"},
    },
    "paddlex": {
        **{"labels.txt": "cat\ndog", "train_list.txt": '"JPEGImages/a 1.jpg" "Annotations/a 1.xml"'},
        **{"JPEGImages/a 1.jpg": None, "Annotations/a 1.xml": voc(BOX)},
        **{
            "val_list.txt": "JPEGImages/b.jpg,Annotations/b.xml",
            "JPEGImages/b.jpg": None,
            "Annotations/b.xml": voc(DOG),
        },
    },
    "trainval and val": {
        **{"trainval.txt": "a\nb", "val.txt": "b"},
        **{"img/a.jpg": None, "xml/a.xml": voc(BOX), "img/b.jpg": None, "xml/b.xml": voc(DOG)},
    },
    "folders named by split and role": {
        **{"train_images/a.jpg": None, "train_annots/a.jpg.xml": voc(BOX)},
        **{"ValidImages/b.jpg": None, "valid_annots/b.xml": voc(DOG)},
    },
    "an old list beside the new one": {
        **{"train.txt": "a.jpg a.xml", "train_old.txt": "b.jpg b.xml", "val.txt": "b.xml b.jpg"},
        **{"a.jpg": None, "a.xml": voc(BOX).replace("<size>", "<path>C:\\R&D</path><size>")},
        **{"b.jpg": None, "b.xml": voc(DOG)},
    },
    "data.yaml with a stale path": {
        "data.yaml": "train: train\nval: /gone/holdout\nnames: [cat, dog]",
        **{"train/a.jpg": None, "train/a.txt": yolo(BOX), "valid/b.jpg": None, "valid/b.txt": yolo(DOG)},
    },
    "label studio yolo, split by hand": {
        **{"classes.txt": "cat\ndog\n", "notes.json": {"categories": [{"id": 0, "name": "cat"}], "info": {}}},
        **{
            "images/a.jpg": None,
            "labels/train/a.txt": yolo(BOX),
            "images/b.jpg": None,
            "labels/val/b.txt": yolo(DOG),
        },
    },
    "official coco": {
        **{"train2017/a.jpg": None, "annotations/instances_train2017.json": coco({"a.jpg": [BOX]})},
        **{"val2017/b.jpg": None, "annotations/instances_val2017.json": coco({"b.jpg": [DOG]})},
        "annotations/captions_val2017.json": {
            "images": [],
            "annotations": [{"image_id": 1, "caption": "A dog"}],
        },
        "annotations/person_keypoints_val2017.json": coco({"b.jpg": [BOX]}),
    },
    "coco, split from a whole that is still there": {
        **{"images/a.jpg": None, "images/b.jpg": None, "result.json": coco({"a.jpg": [BOX], "b.jpg": [DOG]})},
        "train.json": coco({"/data/upload/7/a.jpg": [BOX]}),
        "val.json": coco({"images\\B.png": [DOG]}, names=("dog",)),
    },
    "labelme, with masks and a list": {
        "labels.txt": "__ignore__\n_background_\ncat\ndog",
        **{"训练集/a.jpg": None, "训练集/a.json": labelme(BOX), "masks/a.png": None},
        **{"验证集/images/b.jpg": None, "验证集/json/b.json": labelme(DOG, filename="..\\images\\b.jpg")},
    },
}


@pytest.mark.parametrize("wrapper", ["", "My test export (2)/数据 v1"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(tmp_path, layout, wrapper):
    write_files(tmp_path / wrapper, LAYOUTS[layout] | LITTER)
    checked = check_folder(tmp_path)
    checked.raise_errors()
    assert checked.class_names == ("cat", "dog")
    seen = {
        name: [(im.path.name[0], im.class_ids.tolist(), im.boxes.round(3).tolist()) for im in split.images]
        for name, split in checked.splits.items()
    }
    assert seen == {"train": [("a", [0], [list(BOX[1:])])], "val": [("b", [1], [list(DOG[1:])])]}
    assert not {"masks", "SegmentationClass"} & {
        split.images[0].path.parent.name for split in checked.splits.values()
    }


@pytest.mark.parametrize("write", [voc, yolo, labelme])
def test_one_stem_in_several_folders_is_never_crossed(tmp_path, write):
    suffix = {voc: "xml", yolo: "txt", labelme: "json"}[write]
    files = {"classes.txt": "cat\ndog", f"labels/c/1.{suffix}": write(DOG), "images/d/1.jpg": None}
    for folder, box in (("a", BOX), ("b", DOG), ("c", None), ("d", None)):
        files |= {f"images/{folder}/2.jpg": None, f"labels/{folder}/2.{suffix}": write(BOX)}
        if box:
            files |= {f"images/{folder}/1.jpg": None, f"labels/{folder}/1.{suffix}": write(box)}
    boxes, problems = read_back(write_files(tmp_path, files))
    assert [boxes[f"images/{folder}/1.jpg"] for folder in "abd"] == [[BOX], [DOG], []]
    assert f"c/1.{suffix}" in problems["missing_image"]


def test_a_coco_image_missing_from_its_split_is_not_taken_from_another(tmp_path):
    names = [f"{number}.jpg" for number in range(4)]
    files = {f"train/{name}": None for name in names} | {f"val/{name}": None for name in names[1:]}
    files |= {f"annotations/{split}.json": coco(dict.fromkeys(names, (BOX,))) for split in ("train", "val")}
    boxes, problems = read_back(write_files(tmp_path, files))
    assert len(boxes) == 7
    assert f"tried {tmp_path}/val/0.jpg" in problems["missing_image"]


def test_a_listed_image_that_is_gone_is_not_replaced_by_a_namesake(tmp_path):
    files = {"train.txt": "2.jpg 2.xml\nday/1.jpg day/1.xml", "1.jpg": None, "2.jpg": None}
    boxes, problems = read_back(write_files(tmp_path, files | {"2.xml": voc(BOX), "day/1.xml": voc(DOG)}))
    assert (
        boxes == {"2.jpg": [BOX]} and f"train.txt:2: tried {tmp_path}/day/1.jpg" in problems["missing_image"]
    )


def test_labels_that_no_list_names_are_pointed_out(tmp_path):
    files = {
        "train.txt": "a.jpg a.xml",
        "a.jpg": None,
        "a.xml": voc(BOX),
        "new/b.jpg": None,
        "new/b.xml": voc(BOX),
    }
    assert "new/b.xml" in read_back(write_files(tmp_path, files))[1]["unlisted"]


def test_a_description_whose_train_folder_is_gone_is_refused(tmp_path):
    files = {"data.yaml": "train: train\nval: val\nnames: [cat]", "val/a.jpg": None, "val/a.txt": yolo(BOX)}
    boxes, problems = read_back(write_files(tmp_path, files))
    assert boxes is None and f"tried {tmp_path}/train" in problems["missing_split"]


def test_a_description_may_point_outside_its_folder(tmp_path):
    files = {"yolov5/data/pets.yaml": "path: ../../pets\ntrain: images\nnames: [cat, dog]"}
    write_files(tmp_path, files | {"pets/images/a.jpg": None, "pets/labels/a.txt": yolo(DOG)})
    assert LabelledFolder(str(tmp_path / "yolov5/data/pets.yaml")).load()[0]["gt_class"].tolist() == [1]


def test_two_versions_of_a_coco_file_are_refused_until_one_is_named(tmp_path):
    versions = {"annotations/v1.json": coco({"a.jpg": [BOX]}), "annotations/v2.json": coco({"a.jpg": [DOG]})}
    write_files(tmp_path, {"images/a.jpg": None, **versions})
    assert "v2.json label the same images" in read_back(tmp_path)[1]["unusable"]
    assert read_back(tmp_path / "annotations/v2.json")[0] == {"images/a.jpg": [DOG]}


def test_labels_in_a_second_format_are_named_and_can_be_chosen(tmp_path):
    write_files(tmp_path, {"a.jpg": None, "a.xml": voc(BOX), "all.json": coco({"a.jpg": [DOG]})})
    boxes, problems = read_back(tmp_path)
    assert boxes == {"a.jpg": [DOG]} and "a.xml" in problems["unused_labels"]
    assert read_back(tmp_path / "a.xml")[0] == {"a.jpg": [BOX]}


def test_an_image_labelled_in_another_format_is_not_taken_for_background(tmp_path):
    files = {"a.xml": voc(BOX), "b.xml": voc(BOX), "c.json": labelme(BOX)}
    boxes, problems = read_back(write_files(tmp_path, files | dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"])))
    assert boxes is None and "c.json" in problems["mixed_formats"]


@pytest.mark.parametrize(("bare", "kept", "cause"), [(1, 3, "unlabelled"), (5, 2, "unused_image")])
def test_images_without_a_label_file(tmp_path, bare, kept, cause):
    files = {"0.xml": voc(BOX), "1.xml": voc(BOX)} | {f"{number}.jpg": None for number in range(2 + bare)}
    boxes, problems = read_back(write_files(tmp_path, files))
    assert len(boxes) == kept and "2.jpg" in problems[cause]


def test_two_images_for_one_label_are_refused_unless_it_names_one(tmp_path):
    write_files(tmp_path, {"a.jpg": None, "a.png": None, "a.xml": voc(BOX)})
    assert "a.xml fits both" in read_back(tmp_path)[1]["ambiguous_image"]
    write_files(tmp_path, {"a.xml": voc(BOX, filename="a.png")})
    assert read_back(tmp_path)[0]["a.png"] == [BOX]


def test_a_renamed_label_finds_its_image_by_the_name_it_states(tmp_path):
    write_files(tmp_path, {"images/a.jpg": None, "labels/0001.xml": voc(BOX, filename="a.jpg")})
    assert read_back(tmp_path)[0] == {"images/a.jpg": [BOX]}


def test_a_label_whose_image_is_gone_does_not_take_anothers(tmp_path):
    files = {f"{stem}.xml": voc(BOX, filename="a.jpg") for stem in "abc"}
    boxes, problems = read_back(
        write_files(tmp_path, files | {"a.jpg": None, "b.jpg": None, "new/d.jpg": None})
    )
    assert boxes == {"a.jpg": [BOX], "b.jpg": [BOX]}
    assert "c.xml" in problems["missing_image"] and "new: 1 images" in problems["unused_folder"]


def test_metadata_beside_the_images_is_not_taken_for_labels(tmp_path):
    files = {
        "a.jpg": None,
        "a.jpg.json": {"camera": "x"},
        "a.xml": "<exif/>",
        "a.txt": yolo(BOX),
        "classes.txt": "cat",
    }
    assert read_back(write_files(tmp_path, files))[0] == {"a.jpg": [BOX]}


@pytest.mark.parametrize(
    ("on_disk", "written"),
    [
        ("cafe\u0301.jpg", "CAFÉ.jpg"),
        ("a b.jpg", "a\u00a0b.jpg\u00a0"),
        ("a b.jpg", "a%20b.jpg"),
        (os.fsdecode("限速.jpg".encode("gbk")), "限速.jpg"),
    ],
    ids=["macos", "no-break space", "url", "gbk zip"],
)
def test_names_that_changed_on_the_way(tmp_path, on_disk, written):
    write_files(tmp_path, {on_disk: picture(0), "all.json": coco({written: [BOX]})})
    assert read_back(tmp_path)[0] == {on_disk: [BOX]}


def test_an_embedded_image_is_used_and_the_folder_left_alone(tmp_path):
    encoded = io.BytesIO()
    picture(0).save(encoded, "PNG")
    write_files(
        tmp_path, {"a.json": labelme(BOX) | {"imageData": base64.b64encode(encoded.getvalue()).decode()}}
    )
    assert [path.endswith("/a.png") and boxes for path, boxes in read_back(tmp_path)[0].items()] == [[BOX]]
    assert [path.name for path in tmp_path.iterdir()] == ["a.json"]


def test_links_are_followed_but_not_in_circles(tmp_path):
    write_files(tmp_path, {"elsewhere/a.jpg": None, "set/labels/a.xml": voc(BOX)})
    (tmp_path / "set/images").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/labels/loop").symlink_to(tmp_path / "set")
    assert read_back(tmp_path / "set")[0] == {"images/a.jpg": [BOX]}


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.jpg": None}, "1 images and no labels"),
        ({"a.jpg": None, "annotations.xml": '<annotations><image name="a.jpg"/></annotations>'}, "CVAT"),
        ({"a.jpg": None, "tasks.json": [{"value": {"rectanglelabels": ["cat"]}}]}, "export it as COCO"),
        ({"a.jpg": None, "a.xml": voc()}, "no image has a box"),
        (
            {"x/a.jpg": None, "x/a.xml": voc(BOX), "y/b.jpg": None, "y/b.txt": yolo(BOX)},
            "more than one data set",
        ),
    ],
)
def test_folders_that_are_no_data_set(tmp_path, files, words):
    with pytest.raises(UserError, match=words):
        LabelledFolder(str(write_files(tmp_path, files))).load()


def test_paddledetections_sources(tmp_path):
    images = {"a.jpg": [DOG], "b.jpg": [], "c.jpg": [], "d.jpg": [BOX]}
    files = {f"pictures/{name}": None for name in images} | {
        "all.json": coco(images),
        "names.txt": "dog\ncat",
    }
    files |= {f"pictures/{name[0]}.xml": voc(*boxes) for name, boxes in images.items()}
    write_files(tmp_path, files | {"list.txt": "".join(f"{name} {name[0]}.xml\n" for name in images)})
    where = {"dataset_dir": str(tmp_path), "image_dir": "pictures"}

    def stems(**options):
        return "".join(
            im.path.stem for im in COCODataSet(anno_path="all.json", **where, **options).load().images
        )

    assert stems() == "abcd"
    assert stems(allow_empty=False, repeat=2) == "adad"
    assert stems(sample_num=2) == "ab"
    assert stems(empty_ratio=0.34) in ("abd", "acd")
    listed = VOCDataSet(anno_path="list.txt", label_list="names.txt", **where)
    assert listed.load()[0]["gt_class"].tolist() == [0]
    assert listed.load(["bird", "cat", "dog"])[0]["gt_class"].tolist() == [2]
    with pytest.raises(UserError, match=r"'dog', which the model does not have\. Did you mean dogs"):
        listed.load(["cat", "dogs"])
    with pytest.raises(UserError, match=r"lisst\.txt: does not exist\. Did you mean list\.txt"):
        VOCDataSet(anno_path="lisst.txt", **where).load()


@pytest.mark.parametrize("start", ["C:/Users/me/project/", "/home/me/project/", ""])
def test_a_description_in_a_folder_of_configs_is_read_from_the_project(tmp_path, start):
    files = {
        "configs/data.yaml": f"train: {start}data/train/images\nval: {start}data/valid/images\nnames: [cat]"
    }
    for split in ("train", "valid"):
        files |= {f"data/{split}/images/a.jpg": None, f"data/{split}/labels/a.txt": yolo(BOX)}
    boxes, problems = read_back(write_files(tmp_path, files) / "configs/data.yaml")
    assert boxes == {"data/train/images/a.jpg": [BOX], "data/valid/images/a.jpg": [BOX]}, problems
