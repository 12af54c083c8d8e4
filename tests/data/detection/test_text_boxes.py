"""PaddleOCR's and ICDAR's labels, and the attributes of objects in every format."""

import json

import pytest

from ppcore.data.detection.attributes import objects_to_cut, values_of
from ppcore.data.detection.formats.coco_writer import write_checked_coco
from ppcore.data.detection.labelled import LabelledFolder, check_folder
from ppcore.data.detection.objects import objects_of, with_objects
from tests.support.datasets import coco, labelme, voc, write_files

QUAD, OTHER = [[2, 3], [30, 5], [28, 16], [4, 15]], [[5, 20], [25, 20], [25, 28], [5, 28]]
WORDS = [(QUAD, '1,200 "猫" 7'), (OTHER, "###")]
BOXES = ("plate", 2, 3, 30, 16), ("car", 5, 20, 25, 28)


def listed(name, words=WORDS):
    records = [{"transcription": text, "points": points} for points, text in words]
    return f"{name}\t{json.dumps(records, ensure_ascii=False)}\n"


def rows(words=WORDS, script=""):
    return "".join(
        f"{','.join(str(n) for p in points for n in p)},{script}{text}\r\n" for points, text in words
    )


def only_image(root, name="a.jpg"):
    return next(image for image in LabelledFolder(str(root), "all").load().images if image.path.name == name)


@pytest.mark.parametrize(
    "files",
    [
        {
            "Label.txt": listed("my photos/a.jpg"),
            "Cache.cach": listed("a.jpg"),
            "fileState.txt": "/x/a.jpg\t1",
        },
        {"train_label.txt": ("\n" + listed("a.jpg").replace("\t", " ")).encode("utf-16")},
        {"Label.txt": listed("a.jpg").replace('"', '""').replace("\t", '\t"').replace("\n", '"\r\n')},
        {"gt_a.txt": rows().replace("\r", ",\r")},
        {"gt/gt_a.txt": "\ufeff" + rows()},
        {"gt_a.txt": rows(script="Latin,")},
        {"a.txt": rows()},
    ],
)
def test_lines_are_quadrilaterals_with_texts(tmp_path, files):
    write_files(tmp_path, {"a.jpg": None, **files})
    for _ in ("read", "cached"):
        image = only_image(tmp_path)
        assert objects_to_cut(image, ("text",), rotated=True).corners.tolist() == [QUAD, OTHER]
        assert values_of(image, "text") == [WORDS[0][1], None] and image.crowd.tolist() == [False, True]
    dataset = LabelledFolder(str(tmp_path), "all", "rotated").load()
    assert dataset.class_names == ("text",) and dataset[0]["gt_bbox"].shape == (1, 4)


def test_icdars_own_folders_give_the_splits(tmp_path):
    files = {
        "ch4_test_images/img_1.jpg": None,
        "Challenge4_Test_Task1_GT/gt_img_1.txt": rows([(QUAD, "test")]),
    }
    files |= {f"ch4_training_images/img_{n}.png": None for n in (1, 2)}
    gt = "ch4_training_localization_transcription_gt"
    files |= {f"{gt}/gt_img_1.txt": '2, 3, 30, 16, "a \\"b\\", c"\n', f"{gt}/gt_img_2.txt": ""}
    checked = check_folder(write_files(tmp_path, files))
    texts = {i.path.name: values_of(i, "text") for i in checked.split("all").images}
    assert texts == {"img_1.jpg": ["test"], "img_1.png": ['a "b", c'], "img_2.png": []}
    assert checked.format == "ICDAR" and checked.splits["test"].images[0].path.name == "img_1.jpg"


@pytest.mark.parametrize("names", [("car", "ship"), tuple("abcdefghijkl")])
def test_dota_with_commas_is_still_dota(tmp_path, names):
    files = {"a.jpg": None, "a.txt": rows([(QUAD, f"{name},0") for name in names])}
    assert check_folder(write_files(tmp_path, files)).class_names == names


@pytest.mark.parametrize(
    ("files", "place"),
    [
        (
            {"Label.txt": listed("a.jpg") + listed("b.jpg")[:-9]},
            "Label.txt:2: its list of boxes is not valid",
        ),
        ({"Label.txt": 'a.jpg\t[{"transcription": "x"}]'}, "Label.txt:1: a box has no 'points'"),
        ({"gt_a.txt": rows() + "1,2,3,text"}, "gt_a.txt:3: the row is not four corners"),
    ],
)
def test_a_broken_line_is_named(tmp_path, files, place):
    checked = check_folder(write_files(tmp_path, {"a.jpg": None, "b.jpg": None, **files}))
    assert checked.problems.has_errors and place in "".join(map(str, checked.problems))


def with_attribute(kind):
    if kind == "coco":
        document = coco({"a.jpg": BOXES}, ["plate", "car"])
        document["annotations"][0]["attributes"] = {"Grade": 0, "occluded": False}
        return {"all.json": document}
    if kind == "labelme":
        document = labelme(*BOXES, filename="a.jpg")
        document["shapes"][0]["attributes"] = {"grade": "0"}
        return {"a.json": document}
    if kind == "voc":
        listing = "<attributes><attribute><name>grade</name><value>0</value></attribute></attributes>"
        return {"a.xml": voc(*BOXES).replace("</name>", f"</name><pose>Left</pose>{listing}", 1)}
    if kind == "cvat":
        inner = '<attribute name="grade">0</attribute>', ""
        form = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}">{}</box>'
        boxes = "".join(form.format(*box, own) for box, own in zip(BOXES, inner, strict=True))
        return {"annotations.xml": f'<annotations><image name="a.jpg">{boxes}</image></annotations>'}
    regions = [
        {
            "shape_attributes": {"name": "rect", "x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1},
            "region_attributes": {"class": name} | ({"grade": "0"} if name == "plate" else {}),
        }
        for name, x1, y1, x2, y2 in BOXES
    ]
    return {"via.json": {"a": {"filename": "a.jpg", "regions": regions}}}


@pytest.mark.parametrize("kind", ["coco", "labelme", "voc", "cvat", "via"])
def test_an_attribute_stays_with_its_object(tmp_path, kind):
    root = write_files(tmp_path / "set", {"a.jpg": None, **with_attribute(kind)})
    assert [list(each.values()) for each in only_image(root).attributes] == [["0"], []]
    for name, values in (("plate", ["0"]), ("car", [None])):
        (image,) = LabelledFolder(str(root), "all").load([name], leave_out=True).images
        assert values_of(image, "grade") == values
    write_checked_coco(check_folder(root), root / "copy.json")
    assert values_of(only_image(root / "copy.json"), "grade") == ["0", None]


def test_an_edit_keeps_the_attributes_of_the_objects_that_stay(tmp_path):
    split = LabelledFolder(
        str(write_files(tmp_path, {"a.jpg": None, **with_attribute("coco")})), "all"
    ).load()
    plate, car = objects_of(split.images[0], split)
    edited = with_objects(
        split.images[0], [car, {**car, "box": [0, 0, 3, 3]}, {**plate, "box": [3, 3, 31, 16]}], split
    )
    assert values_of(edited, "grade") == [None, None, "0"]
