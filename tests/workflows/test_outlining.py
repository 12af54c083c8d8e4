"""`ppcore label --masks`. In place of SAM's answer, most tests have the pixels of the prompt's colour."""

import json

import cv2
import numpy as np
import pytest

import ppcore
from ppcore.cli.main import main
from ppcore.data.detection.labelled import LabelledFolder
from ppcore.media.image import read_image, write_image
from ppcore.ops.run_lengths import fill_rings
from ppcore.workflows.label.outliner import Outliner
from tests.support import ROOT
from tests.support.sam import TINY_SAM

OWL = {"config": ROOT / "tests/tiny_owlvit.yml", "weights": ROOT / "tests/modeling/vit/owlvit"}
SIZE, TRIANGLE = (80, 120), [70, 10, 110, 10, 90, 40]
FORMATS = ["coco", "labelme", "yolo"]


def draw_set(folder, splits=(("train", 4), ("val", 2))):
    """Each photo has one red disc in a box. Returns the discs, by file name."""
    discs = {}
    for split, count in splits:
        images, annotations = [], []
        for number in range(count):
            seed = len(discs)
            noise = np.random.default_rng(seed).integers(0, 150, (8, 12, 3), dtype=np.uint8)
            pixels, name = noise.repeat(10, 0).repeat(10, 1), f"p{seed}.png"
            cv2.circle(pixels, (25 + 3 * seed, 50), 18, (255, 0, 0), -1)
            write_image(folder / split / name, pixels)
            discs[name] = pixels[..., 0] == 255
            images.append({"id": number, "file_name": name, "height": SIZE[0], "width": SIZE[1]})
            annotations.append(
                {"id": number, "image_id": number, "category_id": 1, "bbox": [7 + 3 * seed, 32, 37, 37]}
            )
        document = {
            "images": images,
            "annotations": annotations,
            "categories": [{"id": 1, "name": "<b>disc"}],
        }
        (folder / split / "labels.json").write_text(json.dumps(document))
    return discs


def change(file, edit):
    document = json.loads(file.read_text())
    edit(document)
    file.write_text(json.dumps(document))


@pytest.fixture
def asked(monkeypatch, tmp_path):
    monkeypatch.setenv("PPCORE_CACHE", str(tmp_path / "cache"))
    photos = []

    def outline(self, image, boxes, tidy):
        photos.append(image)
        masks = np.zeros((len(boxes), *SIZE), bool)
        for mask, (x1, y1, x2, y2) in zip(masks, boxes.astype(int), strict=True):
            mask[y1:y2, x1:x2] = read_image(image)[y1:y2, x1:x2, 0] == 255
        return ppcore.Detections(boxes, 1 - boxes[:, 0] / 100, np.zeros(len(boxes), int), masks=masks)

    monkeypatch.setattr(Outliner, "outline", outline)
    return photos


def outline(tmp_path, **options):
    return ppcore.label(
        tmp_path / "set", masks=True, mask_weights=TINY_SAM, output_dir=tmp_path / "out", **options
    )


def read(folder, split="all", shape="mask"):
    return {image.path.name: image for image in LabelledFolder(str(folder), split, shape).load().images}


@pytest.mark.parametrize("label_format", FORMATS)
def test_training_reads_the_same_splits_with_marked_outlines(tmp_path, asked, label_format):
    discs = draw_set(tmp_path / "set", [("train", 4), ("val", 2), ("test", 1)])
    result = outline(tmp_path, format=label_format, ask=2)
    assert (result.photos, result.outlines, result.missed) == (7, 7, 0)
    assert [path.name for path in result.next_images] == ["p6.png", "p5.png"]
    assert (
        sorted(read(result.folder, "val")) == ["p4.png", "p5.png"] and len(read(result.folder, "train")) == 4
    )
    for name, image in read(result.folder).items():
        mask = fill_rings(image.objects.polygons.outlines[0], SIZE).within(0, 0, *SIZE[::-1])
        assert image.is_model_labelled and (mask & discs[name]).sum() / (mask | discs[name]).sum() > 0.95
    page = result.review.read_text()
    assert "&lt;b&gt;disc" in page and "<b>disc" not in page and page.count('class="area"') == 7


@pytest.mark.parametrize("label_format", FORMATS)
def test_a_moved_vertex_survives_reruns_and_a_mere_save_is_no_correction(tmp_path, asked, label_format):
    draw_set(tmp_path / "set")
    out = outline(tmp_path, format=label_format).folder
    if label_format == "coco":

        def edit(document):
            document["annotations"][4]["segmentation"][0][2] += 1
            document["images"][0] |= {"license": 0, "date_captured": ""}

        change(out / "annotations.json", edit)
    elif label_format == "labelme":
        change(out / "images/val/p4.json", lambda each: each["shapes"][0]["points"][1].reverse())
        change(out / "images/train/p0.json", lambda each: each["shapes"][0].update(description="", mask=None))
    else:
        row = (out / "labels/val/p4.txt").read_text().split()
        (out / "labels/val/p4.txt").write_text(" ".join([*row[:3], f"{float(row[3]) + 0.01}", *row[4:]]))
        (out / "labels/train/p0.txt").write_text((out / "labels/train/p0.txt").read_text().strip())
    corrected = read(out)["p4.png"].objects.polygons.tolist()
    for _ in range(2):
        result, images = outline(tmp_path), read(out)
        assert (result.photos, result.examples, len(images), len(asked)) == (5, 1, 6, 6)
        assert [name for name, image in images.items() if not image.is_model_labelled] == ["p4.png"]
        assert read(out, "val")["p4.png"].objects.polygons.tolist() == corrected


def test_the_pages_edits_of_either_set_survive_reruns(tmp_path, asked):
    draw_set(tmp_path / "set")
    drawn = [{"label": "mine", "polygons": [np.reshape(TRIANGLE, (-1, 2)).tolist()]}]
    source, outlined = ppcore.edit(tmp_path / "set"), ppcore.edit(outline(tmp_path).folder)
    saved = outlined.save("images/val/p4.png", drawn).objects
    source.save("val/p4.png", [])  # the edit of its copy comes first
    source.save("train/p0.png", drawn)
    for _ in range(2):
        out = outline(tmp_path).folder
        outlined.refresh()
        assert outlined.photo("images/val/p4.png").status == "reviewed" and ppcore.check(out).usable
        assert outlined.read("images/val/p4.png").objects == saved
        assert outlined.read("images/train/p0.png").objects[0]["polygons"] == saved[0]["polygons"]


def test_what_a_person_drew_stays_and_follows_the_source(tmp_path, asked):
    draw_set(tmp_path / "set", [("", 4)])

    def edit(document):
        first, second, third, _ = document["annotations"]
        document["annotations"].append(
            first | {"id": 9, "bbox": [70, 10, 40, 30], "segmentation": [TRIANGLE]}
        )
        second["iscrowd"], third["bbox"] = 1, [90, 5, 20, 20]

    change(tmp_path / "set/labels.json", edit)
    result = outline(tmp_path)
    assert (result.outlines, result.missed, result.examples) == (2, 1, 2)
    written = json.loads((result.folder / "annotations.json").read_text())
    assert [TRIANGLE] in [each.get("segmentation") for each in written["annotations"]]
    before, after = read(tmp_path / "set", shape="box"), read(result.folder, shape="box")
    assert all(np.array_equal(after[name].boxes, image.boxes) for name, image in before.items())
    assert after["p1.png"].crowd.all() and not after["p1.png"].is_model_labelled
    with pytest.raises(ppcore.UserError, match="flagged as crowd"):
        outline(tmp_path, format="yolo")
    change(tmp_path / "set/labels.json", lambda document: document["annotations"][1].update(iscrowd=0))
    assert outline(tmp_path).outlines == 3


def test_from_names_to_outlines_by_the_real_network(tmp_path, capsys):
    draw_set(tmp_path / "set", [("", 3)])
    flags = [
        "--masks",
        "--mask_weights",
        TINY_SAM,
        "--format",
        "labelme",
        "--output_dir",
        out := tmp_path / "out",
    ]
    owl = ["-c", OWL["config"], "--weights", OWL["weights"], "--prompt", "red", "--threshold", "0.01"]
    command = list(map(str, ["label", tmp_path / "set", *flags, *owl]))
    assert not main(command)
    images = read(out)
    assert len(images) == 3 and all(
        image.is_model_labelled and any(image.objects.polygons) for image in images.values()
    )
    assert 'class="area"' in (out / "review.html").read_text()
    box = {"label": "red", "shape_type": "rectangle", "points": [[1, 1], [30, 30]]}
    change(out / "images/p1.json", lambda document: document.update(shapes=[box]))
    assert not main(command)
    assert json.loads((out / "images/p1.json").read_text())["shapes"] == [box]
    assert "1 photos keep your own boxes" in capsys.readouterr().err


def test_examples_get_outlines_too(tmp_path, asked):
    draw_set(tmp_path / "set", [("", 4)])
    draw_set(tmp_path / "two", [("", 2)])
    result = outline(tmp_path, examples=tmp_path / "two", **OWL)
    example = read(result.folder)["p0.png"]
    assert example.is_model_labelled and example.boxes.tolist() == [[7, 32, 44, 69]]
    assert example.areas[0] == pytest.approx(np.pi * 18**2, rel=0.05)


def test_what_cannot_be_done_is_refused_before_anything_is_written(tmp_path, asked):
    draw_set(tmp_path / "set")
    for options, message in [
        ({"format": "voc"}, "cannot hold outlines"),
        ({"threshold": 0.3}, "for drawing boxes"),
        ({"overrides": ["device=npu"]}, "device is npu, but Paddle has only"),
    ]:
        with pytest.raises(ppcore.UserError, match=message):
            outline(tmp_path, **options)
    with pytest.raises(ppcore.UserError, match="no effect without --masks"):
        ppcore.label(tmp_path / "set", mask_weights=TINY_SAM)
    with pytest.raises(ppcore.UserError, match="has an outline or a rotated box already"):
        ppcore.label(outline(tmp_path).folder, masks=True, output_dir=tmp_path / "again")
    with pytest.raises(ppcore.UserError, match="is inside the set"):
        ppcore.label(tmp_path / "set", masks=True, output_dir=tmp_path / "set/out")
    write_image(tmp_path / "bare/a.png", np.zeros((8, 8, 3), np.uint8))
    with pytest.raises(ppcore.UserError, match="name the classes with --prompt"):
        ppcore.label(tmp_path / "bare", masks=True, output_dir=tmp_path / "again")
    assert not (tmp_path / "again").exists()
