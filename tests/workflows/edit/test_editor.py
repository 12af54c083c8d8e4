import json
import shutil

import numpy as np
import pytest
from PIL import Image

import ppcore
from ppcore import ConflictError, Detections, UserError
from ppcore.data.classification.source import check_classes
from ppcore.data.detection.labelled import COCODataSet, LabelledFolder, check_folder
from tests.support import ROOT
from tests.support.datasets import BOX, coco, picture, read_back, voc, write_files, write_set

DOG = ("dog", 20, 8, 70, 40)
FIVE = {f"{name}.png": [BOX, DOG] for name in "abcde"}
RING = [[10, 10], [60, 14], [40, 50], [25, 30], [12, 44]]
CORNERS = [[30, 10], [70, 30], [60, 50], [20, 30]]
SHAPES = {
    "box": {"box": [10.5, 12, 50, 44]},
    "mask": {"box": [10, 10, 60, 50], "polygons": [RING]},
    "rotated": {"box": [20, 10, 70, 50], "corners": CORNERS},
    "keypoints": {"box": [10, 12, 50, 44], "keypoints": {"nose": [20, 20, 2], "tail": [40, 30, 2]}},
}


def boxes(*rows):
    return [{"label": name, "box": box} for name, *box in rows]


def files_of(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and ".ppcore" not in p.parts}


def causes(folder):
    return {problem.cause.name: problem for problem in ppcore.check(folder).problems}


@pytest.mark.parametrize("kind", ["voc", "coco", "yolo", "labelme"])
def test_an_edit_is_read_on_top_of_files_that_stay_as_they_are(tmp_path, kind, caplog):
    before = files_of(write_set(tmp_path, kind, FIVE))
    splits = {photo.name: photo.split for photo in ppcore.edit(tmp_path).photos}
    ppcore.edit(tmp_path).save("b.png", boxes(("bird", 1, 2, 30.5, 400)))
    assert read_back(tmp_path)[0] == FIVE | {"b.png": [("bird", 1, 2, 30.5, 64)]}
    assert files_of(tmp_path) == before
    assert {photo.name: photo.split for photo in ppcore.edit(tmp_path).photos} == splits
    assert LabelledFolder(str(tmp_path), "all").load().class_names == ("cat", "dog", "bird")
    assert "edits.sqlite: 1 photos are edited" in caplog.text + str(ppcore.check(tmp_path))


def test_of_unlabelled_photos_only_those_that_were_saved_are_a_set(tmp_path):
    editor = ppcore.edit(write_files(tmp_path, dict.fromkeys([*FIVE, "f.png", "g.png"])))
    assert editor.kind is None and not (tmp_path / ".ppcore").exists()
    editor.save("f.png", [])
    assert not ppcore.check(tmp_path).usable
    for name in FIVE:
        editor.save(name, boxes(BOX))
    assert read_back(tmp_path)[0] == {name: [BOX] for name in FIVE} | {"f.png": []}
    assert {name: len(split) for name, split in check_folder(tmp_path).splits.items()} == {
        "train": 5,
        "val": 1,
    }
    editor.revert("f.png")
    assert "f.png" not in read_back(tmp_path)[0]
    assert [revision.objects for revision in editor.history("f.png")] == [None, []]


def test_edits_follow_a_set_that_is_moved_or_named_by_a_file_a_part_or_the_folder_above(tmp_path):
    write_set(tmp_path / "old/train", "coco", FIVE)
    write_set(tmp_path / "old/val", "coco", {"v.png": [BOX, DOG]})
    write_files(tmp_path / "old", {"train/new.png": None})
    ppcore.edit(tmp_path / "old/val").save("v.png", boxes(DOG))
    editor = ppcore.edit(tmp_path / "old")
    editor.save("train/a.png", boxes(BOX))
    editor.save("train/new.png", boxes(DOG))
    root = shutil.move(tmp_path / "old", tmp_path / "new")
    train = FIVE | {"a.png": [BOX], "new.png": [DOG]}
    assert read_back(root)[0] == {f"train/{name}": own for name, own in train.items()} | {"val/v.png": [DOG]}
    assert read_back(root / "train")[0] == read_back(root / "train/annotations.json")[0] == train
    named = COCODataSet(dataset_dir=str(root), anno_path="train/annotations.json", image_dir="train").load()
    assert [len(image.boxes) for image in named.images] == [1, 2, 2, 2, 2]


def test_classes_are_added_renamed_merged_and_parted_again(tmp_path):
    editor = ppcore.edit(write_set(tmp_path, "yolo", FIVE))
    editor.save("a.png", boxes(BOX))
    editor.rename_class("cat", " 猫 <b>")
    editor.add_class("cat")
    editor.add_class("typo")
    editor.save("b.png", boxes(BOX))
    editor.remove_class("typo")
    assert editor.classes == {"猫 <b>": 4, "dog": 3, "cat": 1}
    editor.rename_class("dog", "cat")
    assert ppcore.check(tmp_path).classes == ["猫 <b>", "cat"]
    assert [row[0] for row in read_back(tmp_path)[0]["c.png"]] == ["猫 <b>", "cat"]
    editor.undo_merge("dog")
    assert ppcore.edit(tmp_path).classes == {"猫 <b>": 4, "dog": 3, "cat": 1}
    with pytest.raises(UserError, match="still has 3 objects"):
        editor.remove_class("dog")


def test_a_second_editor_cannot_overwrite_what_it_has_not_seen(tmp_path):
    one, other = ppcore.edit(write_set(tmp_path, "voc", FIVE)), ppcore.edit(tmp_path)
    seen = other.read("a.png")
    one.save("a.png", boxes(BOX), one.read("a.png").version)
    with pytest.raises(ConflictError):
        other.save("a.png", boxes(DOG), seen.version)
    assert other.read("a.png").objects == boxes(BOX)


@pytest.mark.parametrize(("keep", "kept"), [("edit", [BOX]), ("file", [DOG])])
@pytest.mark.parametrize("is_seen_first", [False, True])
def test_a_label_file_that_changes_under_an_edit_stops_training_until_that_is_settled(
    tmp_path, keep, kept, is_seen_first
):
    editor = ppcore.edit(write_set(tmp_path, "voc", FIVE))
    if is_seen_first:
        editor.save("a.png", boxes(BOX))
    write_files(tmp_path, {"a.xml": voc(DOG), "b.xml": voc(DOG)})
    editor.save("a.png", boxes(BOX))
    with pytest.raises(UserError, match=r"changed since \(1\):\s+\S+a.png"):
        LabelledFolder(str(tmp_path)).load()
    editor.refresh()
    assert (editor.read("a.png").status, editor.read("a.png").filed) == ("conflict", boxes(DOG))
    with pytest.raises(ConflictError):
        editor.save("a.png", [])
    editor.settle("a.png", keep)
    assert read_back(tmp_path)[0] == FIVE | {"a.png": kept, "b.png": [DOG]}
    assert ppcore.check(tmp_path).usable


def test_only_a_change_that_matters_is_a_conflict(tmp_path):
    editor = ppcore.edit(write_set(tmp_path, "voc", FIVE))
    write_files(tmp_path, {"new.png": None})
    editor.refresh()
    for name in ("a.png", "b.png", "c.png", "new.png"):
        editor.save(name, boxes(BOX))
    write_files(tmp_path, {"a.xml": voc(DOG, BOX), "b.xml": voc(BOX), "new.png": picture(0, (64, 96))})
    for suffix in ("png", "xml"):
        (tmp_path / f"c.{suffix}").unlink()
    found = causes(tmp_path)
    assert found["EDIT_CONFLICT"].places == [str(tmp_path / "new.png")]
    assert found["EDITED_IMAGE_GONE"].places == [str(tmp_path / "c.png")]


def test_a_problem_is_shown_on_its_photo_until_that_is_edited(tmp_path):
    editor = ppcore.edit(write_set(tmp_path, "coco", FIVE | {"my photo.png": [("cat", 5, 5, 300, 30)]}))
    assert {p.name: p.problems for p in editor.photos if p.problems} == {
        "my photo.png": ("Boxes that reach outside the image, clipped",)
    }
    editor.save("my photo.png", editor.read("my photo.png").objects)
    assert "CLIPPED_BOX" not in causes(tmp_path)


def test_an_accepted_draft_is_a_persons_and_a_renamed_one_is_not(tmp_path):
    write_files(tmp_path / "photos", {name: picture(name, (96, 96)) for name in FIVE})
    tiny = {"config": ROOT / "tests/tiny_owlvit.yml", "weights": ROOT / "tests/modeling/vit/owlvit"}
    folder = ppcore.label(
        tmp_path / "photos", "cat", output_dir=tmp_path / "set", threshold=0.01, **tiny
    ).folder
    editor = ppcore.edit(folder)
    editor.save("images/a.png", editor.read("images/a.png").objects)
    editor.rename_class("cat", "dog")
    assert [photo.status for photo in editor.photos] == ["reviewed", *["model-labelled"] * 4]
    for root in (folder, *(editor.write(tmp_path / name, name) for name in ("coco", "yolo", "labelme"))):
        whole = check_folder(root).split("all")
        assert [whole.images[row].path.name for row in whole.own_labelled()] == ["a.png"]

    editor.save("images/b.png", boxes(DOG))
    ppcore.label(tmp_path / "photos", "bird", output_dir=folder, threshold=0.01, **tiny)
    assert read_back(folder)[0]["images/b.png"] == [DOG] and ppcore.check(folder).usable


def labelled_with(folder, kind):
    editor = ppcore.edit(write_files(folder, dict.fromkeys(FIVE)), kind)
    for name in FIVE:
        editor.save(name, [{"label": "cat", **SHAPES[kind]}])
    return editor


def trained_shape(folder, kind):
    objects = LabelledFolder(str(folder), "all", kind).load().images[0].objects
    if kind == "mask":
        return objects.polygons.outlines[0][0]
    return {"box": objects.boxes, "rotated": objects.corners, "keypoints": objects.keypoints}[kind][0]


@pytest.mark.parametrize(
    ("kind", "wanted", "formats"),
    [
        ("box", SHAPES["box"]["box"], "coco voc yolo labelme dota"),
        ("mask", RING, "coco yolo labelme"),
        ("rotated", CORNERS, "coco voc yolo labelme dota"),
        ("keypoints", [[20, 20, 2], [40, 30, 2]], "coco yolo labelme"),
    ],
)
def test_every_shape_is_trained_on_and_written_out_as_it_was_saved(tmp_path, kind, wanted, formats):
    editor = labelled_with(tmp_path / "set", kind)
    np.testing.assert_allclose(trained_shape(editor.folder, kind), wanted)
    for name in editor.formats:
        if name in formats:
            copy = editor.write(tmp_path / name, name)
            np.testing.assert_allclose(trained_shape(copy, kind), wanted, atol=0.01, err_msg=name)
            assert "MODEL_LABELLED" not in causes(copy)
        else:
            with pytest.raises(UserError, match=f"{name} would lose"):
                editor.write(tmp_path / name, name)
            assert not (tmp_path / name).exists()


@pytest.mark.parametrize("name", ["coco", "voc", "yolo", "labelme", "dota"])
def test_a_copy_keeps_the_sets_own_splits(tmp_path, name):
    write_set(tmp_path / "set/train", "voc", FIVE)
    write_set(tmp_path / "set/valid", "voc", {"v.png": [BOX], "w.png": [DOG], "x.png": []})
    copy = check_folder(ppcore.edit(tmp_path / "set").write(tmp_path / "copy", name))
    assert {key: len(split) for key, split in copy.splits.items()} == {"train": 5, "val": 3}


def test_a_mask_and_the_flags_of_an_untouched_object_survive_a_save(tmp_path):
    from pycocotools import mask as rle

    pixels = np.zeros((64, 96), np.uint8, "F")
    pixels[12:44, 10:50], pixels[20:30, 20:30] = 1, 0
    encoded = {"size": [64, 96], "counts": rle.encode(pixels)["counts"].decode()}
    document = coco(FIVE)
    document["annotations"][0]["segmentation"] = encoded
    document["annotations"][1]["iscrowd"] = 1
    editor = ppcore.edit(write_files(tmp_path, dict.fromkeys(FIVE) | {"annotations.json": document}))
    editor.save("a.png", [*editor.read("a.png").objects, *boxes(DOG)])
    ppcore.check(tmp_path, to_coco=tmp_path / "out.json")
    written = json.loads((tmp_path / "out.json").read_text())
    (image,) = (each["id"] for each in written["images"] if each["file_name"] == "a.png")
    first, second, _ = (each for each in written["annotations"] if each["image_id"] == image)
    assert (first["segmentation"], first["area"], second["iscrowd"]) == (encoded, pixels.sum(), 1)


def test_a_models_outline_on_a_large_photo_has_few_enough_points_to_edit(tmp_path):
    rows, columns = np.ogrid[:3000, :4000]
    disc = np.hypot(rows - 1500, columns - 1500) < 400
    found = ppcore.Detections(
        np.array([[1100, 1100, 1900, 1900]]), np.ones(1), np.zeros(1, int), masks=disc[None]
    )
    editor = ppcore.edit(write_files(tmp_path, {"a.png": None}))
    (ring,) = editor.as_objects(found)[0]["polygons"]
    middles = (ring + np.roll(ring, 1, axis=0)) / 2
    assert len(ring) < 70 and np.abs(np.hypot(*(middles - 1500.5).T) - 400).max() < 3


def test_labels_lie_on_the_upright_photo(tmp_path):
    stored = picture("turned")
    stored.getexif()[0x0112] = 6
    editor = ppcore.edit(write_files(tmp_path, {"turned.jpg": stored}))
    assert editor.save("turned.jpg", boxes(("cat", 0, 0, 99, 99))).objects == boxes(("cat", 0, 0, 64, 96))
    upright = np.asarray(stored.transpose(Image.Transpose.ROTATE_270).resize((32, 48)), int)
    assert np.abs(editor.photo("turned.jpg").pixels(48) - upright).mean() < 12


def test_the_classes_of_whole_photos_are_edited_too(tmp_path, colours):
    root = shutil.copytree(colours, tmp_path / "colours")
    write_files(root, {"loose.png": None})
    editor = ppcore.edit(root)
    assert (editor.kind, editor.photo("loose.png").status) == ("class", "unlabelled")
    editor.save("train/red/red_0.png", [{"label": "blue"}])
    editor.save("loose.png", [{"label": "green"}])
    editor.rename_class("green", "a/b")
    for folder in (root, editor.write(tmp_path / "copy")):
        splits = check_classes([folder]).splits
        assert splits["train"].counts() == {"blue": 9, "a/b": 9, "red": 7} and len(splits["val"]) == 9


def test_photos_in_one_folder_are_given_classes(tmp_path):
    editor = ppcore.edit(write_files(tmp_path, {f"camera/{n}.png": None for n in range(8)}), "class")
    for number in range(6):
        editor.save(f"camera/{number}.png", [{"label": ["even", "odd"][number % 2]}])
    checked = ppcore.check(tmp_path)
    assert (checked.usable, checked.classes, checked.to_dict()["images"]) == (True, ["even", "odd"], 6)
    assert ppcore.edit(tmp_path).kind == "class"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"label": " ", "box": [1, 1, 9, 9]}, "name is empty"),
        ({"label": "cat", "box": [100, 1, 120, 9]}, "no area inside"),
        ({"label": "cat", "box": [1, 1, float("nan"), 9]}, "not a number"),
        ({"label": "cat", "box": [1, 1, 9, 9], "polygons": [[[1, 1], [9, 9]]]}, "under three points"),
        ({"label": "cat", "box": [1, 1, 9, 9], "keypoints": [[2, 2, 2]]}, "not a dict of"),
        ({"label": "cat", "mask": {"size": [5, 5], "counts": "11"}}, "runs of its mask"),
        ({"label": "cat"}, "has no box"),
        ("cat", "not a dict"),
    ],
)
def test_a_faulty_object_is_named_and_nothing_is_saved(tmp_path, given, cause):
    editor = ppcore.edit(write_set(tmp_path, "voc", FIVE))
    with pytest.raises(UserError, match=f"a.png: object 2 .*{cause}"):
        editor.save("a.png", [*boxes(("new", 1, 1, 9, 9)), given])
    assert (editor.history("a.png"), list(editor.classes)) == ([], ["cat", "dog"])


def test_labels_that_cannot_be_read_are_not_taken_for_none(tmp_path):
    write_files(write_set(tmp_path, "coco", FIVE), {"annotations.json": '{"images": [{"id": 1, "file_name"'})
    with pytest.raises(UserError, match=r"annotations\.json"):
        ppcore.edit(tmp_path)


def test_the_likeliest_mistakes_come_first_and_go_once_they_are_mended(tmp_path):
    editor = ppcore.edit(write_set(tmp_path, "voc", {name: [BOX] for name in FIVE}))
    editor.rename_class("cat", "kitten")

    def found(*rows):
        table = np.array(rows, np.float32).reshape(-1, 6)
        return Detections(table[:, :4], table[:, 4], table[:, 5].astype(int), ("dog", "cat"))

    right = (*BOX[1:], 0.9, 1)
    predictions = dict.fromkeys(FIVE, found(right))
    predictions |= {"b.png": found(right, (60, 5, 90, 30, 0.6, 0)), "d.png": found((*BOX[1:], 0.95, 0))}
    listed = [(each.photo, each.kind) for each in editor.disagreements(predictions)]
    assert listed == [("d.png", "wrong class"), ("b.png", "no label")]
    editor.save("b.png", editor.as_objects(predictions["b.png"]))
    assert editor.photo("b.png").labels == ("kitten", "dog")
    assert [each.photo for each in editor.disagreements(predictions)] == ["d.png"]
