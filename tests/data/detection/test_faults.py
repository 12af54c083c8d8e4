"""Each kind of fault, in every format where it can occur."""

import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from ppcore.data.detection.labelled import check_folder
from ppcore.data.detection.read.annotations import parse_number
from ppcore.errors import UserError
from ppcore.files import decode_text
from tests.support.datasets import BOX, coco, labelme, picture, read_back, voc, write_files, write_set

FORMATS = ["voc", "coco", "yolo", "labelme"]
IN_PIXELS = ["voc", "coco", "labelme"]
seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)


@st.composite
def data_sets(draw):
    size = draw(st.tuples(st.integers(16, 200), st.integers(16, 200)))
    words = st.sampled_from(["cat", "stop sign", "限速", "R&D <1>", "no", "007", "Größe", "a,b"])
    names = tuple(draw(st.lists(words, min_size=1, max_size=4, unique=True)))

    def span(length):
        ends = st.lists(st.integers(0, length // 2), min_size=2, max_size=2, unique=True)
        return ends.map(lambda pair: (min(pair) * 2 + 0.25, max(pair) * 2))

    box = st.tuples(st.sampled_from(names), span(size[0]), span(size[1]))
    box = box.map(lambda b: (b[0], b[1][0], b[2][0], b[1][1], b[2][1]))
    files = st.sampled_from(["a.jpg", "b (2).JPG", "图 片.png", "x.y.bmp", "é#1.jpeg"])
    images = draw(st.dictionaries(files, st.lists(box, max_size=4), max_size=4))
    return images | {"z.png": [draw(box)]}, names, size


@seeded
@given(data_sets())
def test_all_four_formats_give_the_same_boxes(tmp_path_factory, data):
    images, names, size = data
    for kind in FORMATS:
        boxes, problems = read_back(write_set(tmp_path_factory.mktemp(kind), kind, images, names, size))
        assert boxes == images, (kind, problems)


@settings(seeded, max_examples=60)
@given(st.sampled_from(FORMATS), st.data())
def test_damaged_annotations_never_raise(tmp_path_factory, kind, data):
    root = write_set(tmp_path_factory.mktemp(kind), kind, {"a.jpg": [BOX], "b.jpg": [BOX]})
    file = next(path for path in sorted(root.iterdir()) if path.suffix != ".jpg")
    raw = file.read_bytes()
    start = data.draw(st.integers(0, len(raw)))
    junk = data.draw(
        st.sampled_from([b"", b"null", b"[]", b"{}", b"-", b"1e999", b"\xff", b"\0", b'"x"', b"<a/>"])
    )
    file.write_bytes(raw[:start] + junk + raw[start + data.draw(st.integers(0, 12)) :])
    boxes, problems = read_back(root)
    assert problems if boxes is None else boxes["b.jpg"]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gbk", "cp1252"]
)
def test_encodings_and_line_ends(tmp_path, kind, encoding):
    name = "Straßenschild für Café" if encoding == "cp1252" else "限速"
    images = {"a.jpg": [(name, *BOX[1:])]}
    for file in write_set(tmp_path, kind, images, (name,)).glob("*.[xjt][msx]*"):
        text = file.read_text("utf-8")
        text = json.dumps(json.loads(text), indent=1, ensure_ascii=False) if file.suffix == ".json" else text
        prologue = '<?xml version="1.0" encoding="utf-8"?>\n' * (kind == "voc")
        file.write_bytes((prologue + text).replace("\n", "\r\n").encode(encoding))
    assert read_back(tmp_path)[0] == images


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("狗", "gbk"),
        ("A型", "gbk"),
        ("# 学习率\nlr: 1", "gbk"),
        ("café", "cp1252"),
        ("Größe", "cp1252"),
        ("éclair", "cp1252"),
    ],
)
def test_short_legacy_texts_are_told_apart(text, encoding):
    assert decode_text(text.encode(encoding), "x")[0] == text


def test_gbk_that_is_also_valid_utf8_follows_the_rest_of_its_set(tmp_path):
    files = {f"{stem}.xml": voc((name, *BOX[1:])).encode("gbk") for stem, name in ("a猫", "b狗")}
    boxes, _ = read_back(write_files(tmp_path, files | {"a.jpg": None, "b.jpg": None}))
    assert (boxes["a.jpg"][0][0], boxes["b.jpg"][0][0]) == ("猫", "狗")


def test_an_xml_files_declared_encoding_is_honoured(tmp_path):
    text = '<?xml version="1.0" encoding="Shift_JIS"?>' + voc(("ねこ", *BOX[1:]))
    assert (
        read_back(write_files(tmp_path, {"a.jpg": None, "a.xml": text.encode("sjis")}))[0]["a.jpg"][0][0]
        == "ねこ"
    )


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (" 12 ", 12),
        ("+1.2e1", 12),
        ("12,5", 12.5),
        ("0,125", 0.125),
        ("１２", 12),
        ("\u22123", -3),
        ("012", 12),
        (".5", 0.5),
    ],
)
def test_numbers_written_another_way(written, value):
    assert parse_number(written) == value


@pytest.mark.parametrize("written", ["1,234", "nan", "inf", "", "12px", None, True, [1], 10**400])
def test_numbers_that_would_be_a_guess(written):
    with pytest.raises(ValueError, match=r"not a number|could be 1234 or 1\.234"):
        parse_number(written)


@pytest.mark.parametrize("kind", FORMATS)
def test_boxes_are_mended_or_skipped_and_named(tmp_path, kind):
    odd = [("cat", 50, 44, 10, 12), ("cat", 80, -8, 110, 20), ("cat", 30, 30, 30, 40)]
    boxes, problems = read_back(write_set(tmp_path, kind, {"a.jpg": odd, "b.jpg": [BOX], "c.jpg": []}))
    assert boxes == {"a.jpg": [BOX, ("cat", 80, 0, 96, 20)], "b.jpg": [BOX], "c.jpg": []}
    assert "(30, 30, 30, 40) in a.jpg" in problems["empty_box"]
    assert "(80, -8, 110, 20) in a.jpg" in problems["clipped_box"]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(("lost", "is_usable"), [(3, True), (4, False)])
def test_skipped_images_are_counted_by_cause_and_too_many_stop_the_run(tmp_path, kind, lost, is_usable):
    write_set(tmp_path, kind, {f"{number}.jpg": [BOX] for number in range(10)})
    (tmp_path / "0.jpg").unlink()
    write_files(tmp_path, {f"{number}.jpg": b"<html>" for number in range(1, lost)})
    boxes, problems = read_back(tmp_path)
    assert "(1)" in problems["missing_image"]
    assert f"({lost - 1})" in problems["unreadable_image"] and "2.jpg" in problems["unreadable_image"]
    assert len(boxes) == 7 if is_usable else "4 of the 10 images" in problems["too_much_skipped"]


@pytest.mark.parametrize("kind", IN_PIXELS)
@pytest.mark.parametrize("stated", [(0, 0), (64, 96), (640, 480), (48, 32)])
def test_a_wrong_stated_size_changes_nothing(tmp_path, kind, stated):
    write_set(tmp_path, kind, {"a.jpg": [BOX]}, size=stated, pictures={"a.jpg": picture(0)})
    assert read_back(tmp_path)[0] == {"a.jpg": [BOX]}


@pytest.mark.parametrize("kind", IN_PIXELS)
def test_images_shrunk_after_labelling_are_refused(tmp_path, kind):
    write_set(
        tmp_path, kind, {"a.jpg": [("cat", 20, 24, 180, 88)]}, size=(192, 128), pictures={"a.jpg": picture(0)}
    )
    assert "states 192x128" in read_back(tmp_path)[1]["other_size"]


def stored_sideways(orientation):
    """64x96 as stored, 96x64 upright, with a white box at (4, 70, 24, 90) as stored."""
    image = Image.new("RGB", (64, 96))
    image.paste("white", (4, 70, 24, 90))
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return image


@pytest.mark.parametrize("kind", IN_PIXELS)
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_the_stored_picture_turn_with_it(tmp_path, kind, orientation):
    pictures = {"a.png": stored_sideways(orientation)}
    write_set(tmp_path, kind, {"a.png": [("cat", 4, 70, 24, 90)]}, size=(64, 96), pictures=pictures)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / "a.png"))
    assert read_back(tmp_path)[0] == {"a.png": [("cat", *upright.getbbox())]}


@pytest.mark.parametrize(
    ("box", "expected"), [(("cat", 70, 4, 90, 24), "wrong_size"), (BOX, "unknown_frame")]
)
def test_the_stored_size_with_other_boxes(tmp_path, box, expected):
    write_set(tmp_path, "voc", {"a.jpg": [box]}, size=(64, 96), pictures={"a.jpg": stored_sideways(6)})
    boxes, problems = read_back(tmp_path)
    assert expected in problems and boxes == ({"a.jpg": [box]} if expected == "wrong_size" else None)


@pytest.mark.parametrize(
    "row",
    [
        "0,0.5,0.5,0.25,0.5",
        "0, 0.5, 0.5, 0.25, 0.5",
        "0 0,5 0,5 0,25 0,5",
        "0;0,5;0,5;0,25;0,5",
        "# cats\n\n0.0\t5e-1\t.5\t.25\t.5  ",
        "cat 0.5 0.5 0.25 0.5 0.93",
        "0 0.375 0.25 0.625 0.4 0.5 0.75",
    ],
)
def test_yolo_rows(tmp_path, row):
    write_files(tmp_path, {"a.jpg": None, "a.txt": row, "classes.txt": "cat"})
    assert read_back(tmp_path)[0] == {"a.jpg": [("cat", 36, 16, 60, 48)]}


def test_yolo_key_points_and_names_that_yaml_would_convert(tmp_path):
    files = {"a.jpg": None, "a.txt": "0 .5 .5 .25 .5 .4 .4 2\n1 .5 .5 .25 .5 0 0 0"}
    write_files(tmp_path, files | {"data.yaml": "kpt_shape: [1, 3]\rnames: [no, 010]"})
    assert read_back(tmp_path)[0] == {"a.jpg": [("no", 36, 16, 60, 48), ("010", 36, 16, 60, 48)]}


def test_shapes_become_the_boxes_around_them(tmp_path):
    shapes = [
        {"label": "cat", "shape_type": "circle", "points": [[30, 30], [33, 34]]},
        {"label": "cat", "shape_type": "polygon", "points": [[1, 2], [9, 3], [4, 8]], "group_id": 1},
        {"label": "cat", "shape_type": "polygon", "points": [[20, 2], [29, 3], [24, 9]], "group_id": 1},
        {"label": "cat", "shape_type": "point", "points": [[5, 5]]},
    ]
    boxes, problems = read_back(write_files(tmp_path / "x", {"a.jpg": None, "a.json": {"shapes": shapes}}))
    assert boxes == {"a.jpg": [("cat", 25, 25, 35, 35), ("cat", 1, 2, 29, 9)]}
    assert "a.json: shape 4" in problems["key_point"]

    points = "<x1>1</x1><y1>2</y1><x2>9</x2><y2>3</y2><x3>4</x3><y3>8</y3>"
    part = "<part><name>ear</name><bndbox><xmin>1</xmin></bndbox></part>"
    text = f"<annotation><object>{part}<name>cat</name><polygon>{points}</polygon></object></annotation>"
    assert read_back(write_files(tmp_path / "y", {"a.jpg": None, "a.xml": text}))[0]["a.jpg"] == [
        ("cat", 1, 2, 9, 8)
    ]

    document = coco({"a.jpg": [BOX]})
    mask = {"size": [64, 96], "counts": [64 * 2 + 3, 5, 64 * 94 - 8]}
    document["annotations"][0] |= {"bbox": None, "segmentation": mask, "image_id": "1", "category_id": 1.0}
    assert read_back(write_files(tmp_path / "z", {"a.jpg": None, "x.json": document}))[0]["a.jpg"] == [
        ("cat", 2, 3, 3, 8)
    ]


def coco_with(**changes):
    document = coco({"a.jpg": [BOX]})
    document["annotations"][0] |= changes
    return document


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
ALIASES = "k0: &k0 [x]\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.xml": voc(BOX)[:-20]}, "a.xml:2: is not valid XML"),
        ({"a.xml": ""}, "a.xml:1: is not valid XML"),
        ({"a.xml": voc(("cat", "1,010", 1, 5, 5))}, "a.xml:2: '1,010' could be"),
        ({"a.xml": voc(BOX).replace("<ymax>44</ymax>", "")}, "a.xml:2: the box of 'cat' has no <ymax>"),
        ({"a.xml": voc(("cat", 0.1, 0.1, 0.5, 0.5))}, "fractions, not pixels"),
        (
            {"a.xml": f'<!DOCTYPE a [<!ENTITY e0 "x">{ENTITIES}]><annotation>&e9;</annotation>'},
            "XML entities",
        ),
        ({"a.xml": "<annotation>" + "<a>" * 100_000}, "nested over 100 deep"),
        (
            {"a.txt": "0 .5 .5 .2 .2\n2 .5 .5 .2 .2", "classes.txt": "cat\ndog"},
            "a.txt:2: class 2 does not exist",
        ),
        ({"a.txt": "0 30 28 40 32"}, "a.txt:1: 40 is not a fraction"),
        ({"a.txt": "0 .5 .5 .2"}, "a.txt:1: the row has 4 values"),
        ({"a.txt": "0,0,5,0,5,0,25,0,5"}, "a.txt:1"),
        ({"a.txt": "0 .5 .5 .2 .2", "data.yaml": "nc: 3\nnames: [a, b]"}, "counts 3 classes but names 2"),
        ({"a.txt": "0 .5 .5 .2 .2", "data.yaml": "names: {1: a, 2: b}"}, "numbered 0 to 1"),
        ({"a.txt": "0 .5 .5 .2 .2", "data.yaml": ALIASES + "names: *k12"}, "aliases expand past the limit"),
        ({"x.json": json.dumps(coco_with(), indent=1)[:-30]}, "is not valid JSON"),
        ({"train.json": coco_with(), "val.json": ""}, "val.json:1: is not valid JSON"),
        ({"x.json": coco_with(category_id=9)}, "x.json: annotation 1: category_id 9"),
        ({"x.json": coco_with(bbox=[1, 2, 3, 4, 0.5])}, "x.json: annotation 1: bbox is"),
        ({"x.json": coco_with(bbox=[1, 2, float("nan"), 4])}, "'nan' is not a number"),
        ({"x.json": coco_with(image_id=7)}, "1 of 1 boxes have no image"),
        ({"x.json": '{"images": [], "categories": ' + "[" * 100_000}, "nested too deeply"),
        ({"a.json": labelme(("sing", *BOX[1:])), "labels.txt": "sign"}, "'sing' is not in"),
        ({"a.json": {"shapes": [{"label": "cat", "points": [1, 2]}]}}, "a.json: shape 1: 'points'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_guesses_and_excesses_are_refused_at_once_with_their_place(tmp_path, files, words):
    start = time.process_time()
    boxes, problems = read_back(write_files(tmp_path, files | {"a.jpg": None}))
    assert boxes is None and words in "\n".join(problems.values())
    assert time.process_time() - start < 10


def test_a_likely_slip_in_an_unlisted_class_is_pointed_out(tmp_path):
    images = {"a.jpg": [("sign", x, 1, x + 5, 9) for x in range(6)], "b.jpg": [("sing", *BOX[1:])]}
    assert "b.xml: 'sing'" in read_back(write_set(tmp_path, "voc", images))[1]["similar_classes"]


def test_binary_junk_is_not_text():
    with pytest.raises(UserError, match="not text"):
        decode_text(bytes(range(256)) * 2, "x")


@pytest.mark.parametrize(
    ("name", "nested"),
    [
        ("a.json", '{"shapes":' + "[" * 200_000),
        ("a.xml", "<annotation>" + "<object>" * 200_000),
        ("data.yaml", "train: .\nnames: " + "[" * 200_000),
    ],
    ids=["json", "xml", "yaml"],
)
def test_deep_nesting_is_refused(tmp_path, name, nested):
    checked = check_folder(write_files(tmp_path, {"a.jpg": None, name: nested}))
    assert checked.problems.has_errors
    assert "nested" in "".join(map(str, checked.problems))
