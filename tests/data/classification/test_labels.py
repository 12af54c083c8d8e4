"""One set of classes, saved in every way, reads the same."""

import shutil
import zlib

import pytest

import ppcore
from ppcore.data.checking.problems import Cause
from ppcore.data.classification.source import check_classes
from tests.support.classes import write_photo

NAMES = ["bus", "sea lion", "train", "熊猫"]
PHOTOS = [
    (split, name, f"{split} {number}-{index}.png")
    for split in ("train", "val")
    for number, name in enumerate(NAMES)
    for index in range(2)
]
EXPECTED = {file: (split, name) for split, name, file in PHOTOS}


def write(root, *paths):
    for path in paths:
        write_photo(root / path, zlib.crc32(path.encode()))
    return root


def read(*paths):
    checked = check_classes(paths)
    assert not checked.problems.has_errors, "\n".join(map(str, checked.problems))
    return {
        image.path.name: (split, checked.class_names[image.class_ids[0]])
        for split, images in checked.splits.items()
        for image in images.images
    }


def causes(path):
    return {problem.cause: problem for problem in check_classes([path]).problems}


@pytest.mark.parametrize(
    "pattern",
    [
        "{split}/{name}/{file}",
        "archive/my photos/{split}/{name}/{file}",
        "seg_{split}/seg_{split}/{name}/{file}",
        "{split}/images/{name}/{file}",
        "{split}/{name}/2024/june/{file}",
        "{name}/{split}/{file}",
    ],
)
def test_folders(tmp_path, pattern):
    write(tmp_path, *(pattern.format(split=s, name=n, file=f) for s, n, f in PHOTOS))
    write(tmp_path, "__MACOSX/bus/._a.png", "cover.png")
    (tmp_path / "LICENSE.txt").write_text("bus/a.png CC-BY by somebody\n")
    assert read(tmp_path) == EXPECTED


def test_a_class_called_train_is_no_split_and_a_fifth_of_each_class_is_held_out(tmp_path):
    write(tmp_path / "set", *(f"{name}/{name}{index}.png" for name in NAMES for index in range(5)))
    found = read(tmp_path / "set")
    assert all(file.startswith(name) for file, (_, name) in found.items())
    assert sorted(name for split, name in found.values() if split == "val") == NAMES
    assert read(shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "set")) == found


def test_a_val_folder_beside_the_classes_and_unlabelled_test_photos(tmp_path):
    write(tmp_path, *(f"{'val/' * (s == 'val')}{n}/{f}" for s, n, f in PHOTOS if n != "train"), "test/a.png")
    assert read(tmp_path) == {file: pair for file, pair in EXPECTED.items() if pair[1] != "train"}
    assert "test: 1 images" in str(causes(tmp_path)[Cause.UNUSED_FOLDER])


@pytest.mark.parametrize(
    ("lists", "row", "class_list", "encoding"),
    [
        ("{}_list.txt", "jpg/{file} {number}", ("flowers102_label_list.txt", "{number} {name}"), "utf-8"),
        ("{}.txt", "jpg\\{file}\t{number}\r", ("label.txt", "{number} {name}\r"), "utf-16"),
        ("{}_list.txt", "./jpg/{file}  {number} \n", ("label_list.txt", "{name}"), "utf-8-sig"),
        ("{}_list.txt", "D:\\sets\\jpg\\{file} {next}", ("labels.txt", "{next} {name}"), "utf-8"),
        ("{}_list.txt", "jpg/{file} {name}", None, "utf-8"),
        ("{}.csv", '"{file}","{name}"', None, "utf-8"),
        ("{}.csv", "jpg/{file};{number}.0;", ("classes.txt", "{name}"), "utf-8"),
    ],
)
def test_lists(tmp_path, lists, row, class_list, encoding):
    def line(pattern, name, file=""):
        number = NAMES.index(name)
        return pattern.format(name=name, file=file, number=number, next=number + 1) + "\n"

    write(tmp_path / "jpg", *EXPECTED)
    for split in ("train", "val"):
        rows = "".join(line(row, name, file) for own, name, file in PHOTOS if own == split)
        (tmp_path / lists.format(split)).write_text("image,label\n" * ("csv" in lists) + rows, encoding)
    if class_list:
        (tmp_path / class_list[0]).write_text("".join(line(class_list[1], n) for n in NAMES), encoding)
    assert read(tmp_path) == EXPECTED
    assert ppcore.check(tmp_path).classes == NAMES


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("label,image", "{name},{batch}/{file}"),
        (",File,Taken by,Class_Name", '7,{batch}/{file},"Li, Wei",{name}'),
        ("My photos\nid;path;class;note", "7;{batch}/{file};{name};"),
    ],
)
def test_a_tables_header_says_which_column_holds_the_class(tmp_path, header, row):
    """Were the table passed over, the batches' folders would be taken for classes."""
    for split in ("train", "val"):
        own = [(f"batch{n % 2}", name, file) for n, (s, name, file) in enumerate(PHOTOS) if s == split]
        write(tmp_path, *(f"{batch}/{file}" for batch, _, file in own))
        rows = [row.format(batch=batch, name=name, file=file) for batch, name, file in own]
        (tmp_path / f"{split}.csv").write_text("\n".join([header, *rows]), "utf-8-sig")
    assert read(tmp_path) == EXPECTED


def test_numbers_take_their_folders_names_and_a_longer_list_of_the_same_split_is_named(tmp_path):
    write(tmp_path, *(f"{split}/{name}/{file}" for split, name, file in PHOTOS))
    for split in ("train", "val"):
        rows = [f"{name}/{file} {3 - NAMES.index(name)}\n" for own, name, file in PHOTOS if own == split]
        (tmp_path / f"{split}_list.txt").write_text("".join(rows), "utf-8")
    shutil.copy(tmp_path / "val_list.txt", tmp_path / "train_extra_list.txt")
    assert read(tmp_path) == EXPECTED
    assert check_classes([tmp_path]).class_names == tuple(NAMES[::-1])
    assert "train_extra_list.txt" in str(causes(tmp_path)[Cause.UNUSED_LABELS])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("c.png 2", "train_list.txt:3: the class is 2, but"),
        ("c.png 0,1,1", "train_list.txt:3: has several values"),
        ("c.png", "train_list.txt:3: is not an image's path and then its class"),
        ("a.png 1", "a.png a second class"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    write(tmp_path, "a.png", "b.png", "c.png")
    (tmp_path / "train_list.txt").write_text(f"a.png 0\nb.png 1\n{line}\n")
    (tmp_path / "label_list.txt").write_text("cat\ndog\n")
    result = ppcore.check(tmp_path)
    assert not result.usable
    assert message in str(result)


def test_faults_in_folders_are_named(colours, tmp_path):
    root = shutil.copytree(colours, tmp_path / "set")
    (root / "train/red/broken.jpg").write_bytes(b"not a photo")
    for raw in ("red_1.dng", "alone.dng"):
        (root / "train/red" / raw).write_bytes(b"raw")
    shutil.copy(root / "train/red/red_0.png", root / "train/blue/copy.png")
    shutil.copy(root / "train/green/green_0.png", root / "val/green/leak.png")
    (root / "val/red").rename(root / "val/Red")
    found = causes(root)
    unread = Cause.UNREADABLE_IMAGE, Cause.UNREAD_TYPE
    assert found.keys() == {*unread, Cause.TWO_CLASSES, Cause.LEAK, Cause.CLASS_CASE}
    assert [found[cause].count for cause in unread] == [1, 1] and "alone.dng" in str(found[Cause.UNREAD_TYPE])
    assert "copy.png" in str(found[Cause.TWO_CLASSES])
    assert read(root)["red_2.png"] == ("val", "red")


def test_sets_add_up_by_name(colours, tmp_path):
    write(tmp_path, *(f"train/{name}/more {name}.png" for name in ("red", "amber")), "val/amber/last.png")
    found = read(colours, tmp_path)
    assert [len(split) for split in check_classes([colours, tmp_path]).splits.values()] == [26, 10]
    assert (found["more red.png"], found["last.png"]) == (("train", "red"), ("val", "amber"))


def test_check_names_the_config_and_each_model_refuses_the_other_kind_of_set(colours, shapes):
    result = ppcore.check(
        colours,
        overrides={
            "merge_classes": {"warm": ["red"], "cool": ["blue", "green"]},
            "pretrain_weights": None,
            "ViT.num_layers": 1,
        },
    )
    assert result.to_dict()["splits"]["train"] == {"images": 24, "images_by_class": {"cool": 16, "warm": 8}}
    assert "-c quick_cls" in str(ppcore.check(colours))
    with pytest.raises(ppcore.UserError, match="-c quick_cls"):
        ppcore.train("quick", colours)
    with pytest.raises(ppcore.UserError, match=r"labels objects.*-c quick"):
        ppcore.train("quick_cls", shapes)


def one_hot(name):
    return ",".join(str(float(name == each)) for each in NAMES)


TABLES = {
    "labels.csv": ("file,label,split", lambda split, name, file: f"{file},{name},{split}"),
    "train.csv": ("path,thing,is_valid", lambda split, name, file: f"{file},{name},{split == 'val'}"),
    "metadata.csv": ("Subset,id,species", lambda split, name, file: f"{split.title()},{file[:-4]},{name}"),
    "_classes.csv": (
        f"filename,{','.join(NAMES)},split",
        lambda split, name, file: f"{file},{one_hot(name)},{split}",
    ),
}


@pytest.mark.parametrize("table", TABLES)
def test_a_table_gives_classes_and_splits_in_its_published_forms(tmp_path, table):
    header, row = TABLES[table]
    write(tmp_path, *(f"images/{file}" for file in EXPECTED))
    (tmp_path / table).write_text("\n".join([header, *(row(*photo) for photo in PHOTOS)]), encoding="utf-8")
    assert read(tmp_path) == EXPECTED
    assert sorted(ppcore.check(tmp_path).classes) == NAMES


def test_a_row_with_two_ones_is_refused(tmp_path):
    write(tmp_path, "a.png", "b.png", "c.png")
    (tmp_path / "_classes.csv").write_text("filename,cat,dog\na.png,1,0\nb.png,0,1\nc.png,1,1\n")
    assert "_classes.csv:4: has several values" in str(ppcore.check(tmp_path))


@pytest.mark.parametrize("count", [6, 24])
def test_a_list_of_texts_is_checked_as_one_and_not_as_classes(tmp_path, count):
    write(tmp_path, *(f"crops/{n}.png" for n in range(count)))
    (tmp_path / "train_list.txt").write_text("".join(f"crops/{n}.png\tlot {n}\n" for n in range(count)))
    for path in (tmp_path, tmp_path / "train_list.txt"):
        result = ppcore.check(path)
        assert result.usable and "-c crnn" in str(result)
    shutil.rmtree(tmp_path / "crops")
    assert "the image is missing" in str(result := ppcore.check(tmp_path)) and not result.usable
