"""`ppcore label`, with an OWL-ViT whose weights are random: its names mean nothing, but examples teach it."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import paddle
import pytest

import ppcore
from ppcore.cli.main import main
from ppcore.data.checking.problems import Cause
from ppcore.data.detection.labelled import LabelledFolder
from ppcore.media.frames import frames_of
from ppcore.media.image import write_image
from ppcore.ops.boxes import pairwise_iou
from ppcore.workflows.label.active_selection import most_useful
from ppcore.workflows.label.labeller import PromptedLabeller
from ppcore.workflows.label.objects import logit, objects_in
from ppcore.workflows.label.photos import drop_close_frames, photos_at
from ppcore.workflows.train.scoring import RunScorer
from tests.support import ROOT, TINY_DETECTOR, tensors
from tests.support.bundles import CHECKPOINT, FIXTURE, SCENE
from tests.support.synthetic import on_device, small_batch

TINY = {"config": ROOT / "tests/tiny_owlvit.yml", "weights": ROOT / "tests/modeling/vit/owlvit"}
COLOURS = {"red": (230, 20, 20), "<b>blue & 蓝": (20, 20, 230)}
RED, BLUE = COLOURS


def draw(folder, seeds, labelled=False, lying=False):
    """Squares that lie where the model's boxes start. A `lying` set is labelled where nothing is."""
    truth = {}
    for seed in seeds:
        rng = np.random.default_rng(seed)
        pixels = rng.integers(110, 130, (96, 96, 3), dtype=np.uint8)
        places = rng.permutation([(x, y) for x in (8, 40, 72) for y in (8, 40, 72)]).tolist()
        objects = []
        for name, (x, y), elsewhere in zip([RED, BLUE, RED], places, places[3:], strict=False):
            pixels[y : y + 16, x : x + 16] = COLOURS[name]
            x, y = elsewhere if lying else (x, y)
            objects.append((name, [x + 0.25, y, x + 16, y + 16]))
        write_image(path := folder / f"{seed}.png", pixels)
        truth[path.name] = objects
        if labelled:
            shapes = [{"label": n, "points": [b[:2], b[2:]], "shape_type": "rectangle"} for n, b in objects]
            path.with_suffix(".json").write_text(json.dumps({"imagePath": path.name, "shapes": shapes}))
    return truth


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("label")
    return folder, draw(folder / "photos", range(14)) | draw(
        folder / "examples", range(12, 22), labelled=True
    )


@pytest.fixture(scope="module")
def taught(scene):
    folder, _ = scene
    return ppcore.label(
        folder / "photos", examples=folder / "examples", output_dir=folder / "out", ask=3, **TINY
    )


@pytest.fixture
def looks(monkeypatch):
    """Counts the images that go through the network."""
    seen, look = [], PromptedLabeller.look
    monkeypatch.setattr(PromptedLabeller, "look", lambda self, image: seen.append(1) or look(self, image))
    return seen


def read(folder):
    dataset = LabelledFolder(str(folder), "all").load()
    return {image.path.name: image for image in dataset.images}, dataset


def test_examples_teach_it_and_the_estimate_holds(scene, taught):
    images, dataset = read(taught.folder)
    hits = drawn = wanted = 0
    for name, image in images.items():
        if image.is_model_labelled:
            names, boxes = zip(*scene[1][name], strict=True)
            is_alike = np.array(dataset.class_names)[image.class_ids, None] == np.array(names)
            hits += ((pairwise_iou(image.boxes, np.array(boxes)) > 0.5) & is_alike).any(axis=0).sum()
            drawn, wanted = drawn + len(image.boxes), wanted + len(boxes)
    assert (taught.photos, taught.examples, wanted) == (12, 10, 36)
    assert min(hits / drawn, hits / wanted) > 0.85
    for each in taught.classes.values():
        assert "examples" in each.method and min(each.precision, each.recall) > 0.75
    assert [taught.classes[name].tested for name in COLOURS] == [20, 10]


def test_labels_that_cannot_be_learnt_are_foreseen_to_be_poor(scene, tmp_path):
    draw(tmp_path / "lies", range(30, 40), labelled=True, lying=True)
    result = ppcore.label(
        scene[0] / "photos", examples=tmp_path / "lies", output_dir=tmp_path / "out", **TINY
    )
    assert max(each.precision for each in result.classes.values()) < 0.5
    assert "likely to be poor" in str(result)


@pytest.mark.parametrize("format", ["coco", "voc", "yolo", "labelme"])
def test_each_format_keeps_the_examples_and_marks_the_rest(scene, taught, tmp_path, format):
    folder, truth = scene
    result = ppcore.label(
        folder / "photos", examples=folder / "examples", output_dir=tmp_path, format=format, **TINY
    )
    images, dataset = read(tmp_path)
    assert {name for name, image in images.items() if not image.is_model_labelled} == {
        f"{n}.png" for n in range(12, 22)
    }
    for name in ("12.png", "21.png"):
        assert [dataset.class_names[i] for i in images[name].class_ids] == [RED, BLUE, RED]
        np.testing.assert_allclose(images[name].boxes, [box for _, box in truth[name]], atol=1e-3)
    written = {"coco": "annotations.json", "voc": "images/0.xml", "labelme": "images/0.json"}
    assert "score" in (tmp_path / written.get(format, "model_labels.jsonl")).read_text()
    assert result.classes == taught.classes
    causes = {problem.cause for problem in ppcore.check(tmp_path).problems}
    assert Cause.AGREEMENT in causes and not causes & {
        Cause.UNUSED_LABELS,
        Cause.UNLISTED,
        Cause.UNUSED_IMAGE,
    }


def test_corrected_files_go_back_in_and_the_earlier_set_is_kept(scene, tmp_path):
    out, options = tmp_path / "out", {"format": "labelme", "threshold": 0.9, **TINY}
    first = ppcore.label(scene[0] / "photos", list(COLOURS), output_dir=out, **options)
    assert "cannot know" in str(first)
    with pytest.raises(ppcore.UserError, match="every image is still model-labelled"):
        ppcore.label(scene[0] / "photos", examples=out, output_dir=out, **options)
    moved, approved = (json.loads((out / f"images/{n}.json").read_text()) for n in (0, 1))
    moved["shapes"] = [{"label": RED, "points": [[1, 2], [30, 40]], "shape_type": "rectangle"}]
    approved["flags"]["model-labelled"] = False
    for number, document in enumerate((moved, approved)):
        (out / f"images/{number}.json").write_text(json.dumps(document))
    second = ppcore.label(scene[0] / "photos", examples=out, output_dir=out, **options)
    assert (second.photos, second.examples) == (12, 2)
    assert read(out)[0]["0.png"].boxes.tolist() == [[1, 2, 30, 40]]
    assert json.loads((tmp_path / "earlier/1/out/images/0.json").read_text()) == moved


def edit_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


LABELME_EDITS = [
    lambda file: file["shapes"].pop(),
    lambda file: file["shapes"].append({"label": "tip", "points": [[9, 9]], "shape_type": "point"}),
    lambda file: file["shapes"][0].update(flags={"occluded": True}),
    lambda file: file["shapes"][0].update(description="ask Ann"),
    lambda file: file["shapes"][0].update(group_id=0),
    lambda file: file["flags"].update(blurred=True),
    lambda file: file["shapes"][0].update(
        shape_type="polygon", points=triangle(*file["shapes"][0]["points"])
    ),
]


def triangle(low, high):
    return [low, [high[0], low[1]], high]


def relabel(scene, out, **options):
    return ppcore.label(scene[0] / "photos", "red", output_dir=out, **TINY | {"threshold": 0.5} | options)


def test_every_edit_in_labelme_outlives_every_kind_of_rerun(scene, tmp_path):
    relabel(scene, out := tmp_path / "out", format="labelme")
    for number, edit in enumerate(LABELME_EDITS):
        edit_json(out / f"images/{number}.json", edit)
    resaved = {"description": "", "mask": None, "flags": {"occluded": False}}
    edit_json(out / "images/9.json", lambda file: file["shapes"][0].update(resaved))
    (out / "notes.md").write_text("mine")
    names = ["notes.md", *(f"images/{number}.json" for number in range(7))]
    edited = [(out / name).read_bytes() for name in names]
    for options in ({"threshold": 0.7}, {"examples": out}, {"threshold": 0.4}):
        result = relabel(scene, out, **options)
        shutil.rmtree(tmp_path / "earlier")
        assert [(out / name).read_bytes() for name in names] == edited
        assert (result.photos, result.examples, len(read(out)[1].own_labelled())) == (7, 7, 7)
    relabel(scene, tmp_path / "next", examples=out, format="labelme")
    assert [(tmp_path / "next" / name).read_bytes() for name in names[1:]] == edited[1:]
    with pytest.raises(ppcore.UserError, match="has more than boxes, which yolo could lose"):
        relabel(scene, out, format="yolo")


@pytest.mark.parametrize("label_format", ["coco", "voc", "yolo", "labelme"])
def test_the_pages_edits_outlive_every_kind_of_rerun(tmp_path, label_format):
    draw(photos := tmp_path / "photos", range(6))
    relabel([tmp_path], out := tmp_path / "out", format=label_format)
    labels = ppcore.edit(out)
    draft = labels.read("images/2.png").objects
    labels.save("images/0.png", [{"label": "mine", "box": [1, 2, 30, 40]}])
    labels.save("images/1.png", [])
    labels.save("images/2.png", draft)
    saved = {name: labels.read(name).objects for name in ("images/0.png", "images/1.png", "images/2.png")}

    (photos / "0.png").unlink()  # and another takes its name
    (photos / "5.png").rename(photos / "0.png")
    (photos / "1.png").rename(photos / "moved.png")
    edited_photo = (out / "images/0.png").read_bytes()
    for options in ({"threshold": 0.7}, {"examples": out}, {"threshold": 0.4}):
        relabel([tmp_path], out, **options)
        labels.refresh()
        reviewed = [each.name for each in labels.photos if each.status == "reviewed"]
        assert {name: labels.read(name).objects for name in reviewed} == saved and len(labels.photos) == 6
        assert (out / "images/0.png").read_bytes() == edited_photo and ppcore.check(out).usable
    reverted = labels.revert("images/2.png")
    assert (reverted.status, reverted.objects) == ("model-labelled", draft)

    relabel([tmp_path], out, format="voc" if label_format == "coco" else "coco")
    labels.refresh()
    assert labels.read("images/0.png").objects == saved["images/0.png"] and ppcore.check(out).usable


def test_check_counts_no_corrected_photo_as_model_labelled(scene, tmp_path):
    result = relabel(scene, tmp_path, format="labelme")
    for number in (0, 1):
        edit_json(tmp_path / f"images/{number}.json", LABELME_EDITS[number])
    (marked,) = [each for each in ppcore.check(tmp_path).problems if each.cause is Cause.MODEL_LABELLED]
    assert marked.count == result.photos - 2 and str(tmp_path / "images/0.png") not in marked.places


def test_coco_records_keep_their_fields_and_classes(scene, tmp_path):
    relabel(scene, out := tmp_path / "out")

    def edit(file):
        file["categories"].insert(0, {"id": 7, "name": "mine", "supercategory": "tools"})
        file["annotations"][0] |= {"attributes": {"ripe": "yes"}}
        file["annotations"][-1] |= {"category_id": 7, "iscrowd": 1}

    edit_json(out / "annotations.json", edit)
    for threshold in (0.7, 0.4):
        assert relabel(scene, out, threshold=threshold).examples == 2
    file = json.loads((out / "annotations.json").read_text())
    (mine,) = [each for each in file["categories"] if each.get("supercategory") == "tools"]
    assert [each["category_id"] for each in file["annotations"] if each["iscrowd"]] == [mine["id"]]
    assert [each["attributes"] for each in file["annotations"] if "attributes" in each] == [{"ripe": "yes"}]
    assert len(read(out)[1].own_labelled()) == 2


@pytest.mark.parametrize(
    ("format", "name", "edit"),
    [
        (
            "voc",
            "images/0.xml",
            lambda text: text[: text.index("<object>")] + text[text.index("</object>") + 9 :],
        ),
        ("yolo", "labels/0.txt", lambda text: text.partition("\n")[2]),
    ],
)
def test_a_deleted_box_stays_deleted_among_other_classes_and_in_another_format(
    scene, tmp_path, format, name, edit
):
    relabel(scene, out := tmp_path / "out", format=format)
    (out / name).write_text(edit((out / name).read_text()))
    boxes = read(out)[0]["0.png"].boxes
    for wanted in (None, "coco"):
        result = ppcore.label(scene[0] / "photos", "green", output_dir=out, format=wanted, **TINY)
        images, dataset = read(out)
        assert result.examples == 1 and {dataset.class_names[n] for n in images["0.png"].class_ids} == {"red"}
        np.testing.assert_allclose(images["0.png"].boxes, boxes, atol=1e-3)


def test_a_yolo_correction_that_is_saved_beside_its_image_moves_to_labels(scene, tmp_path):
    relabel(scene, out := tmp_path / "out", format="yolo")
    (out / "images/0.txt").write_text("0 0.5 0.5 0.25 0.25\n")
    relabel(scene, out, threshold=0.7)
    assert (out / "labels/0.txt").read_text() == "0 0.5 0.5 0.25 0.25\n"
    assert not list(out.glob("images/*.txt")) and ppcore.check(out).usable


def test_an_example_is_taken_anew_unless_its_copy_was_corrected(scene, tmp_path):
    draw(examples := tmp_path / "examples", (12, 13), labelled=True)
    relabel(scene, out := tmp_path / "out", examples=examples, format="labelme")
    for path in (examples / "12.json", out / "images/13.json"):
        edit_json(path, lambda file: file["shapes"].pop())
    relabel(scene, out, examples=examples)
    assert [len(read(out)[0][name].boxes) for name in ("12.png", "13.png")] == [2, 2]


def test_the_copies_of_a_killed_run_are_removed(scene, tmp_path, monkeypatch):
    def leave_as_if_killed(stage, _):
        shutil.copytree(stage.parent, tmp_path / "left")
        raise KeyboardInterrupt(stage.parent)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as killed:
        patch.setattr("ppcore.workflows.label.run.write_record", leave_as_if_killed)
        relabel(scene, tmp_path / "out")
    (tmp_path / "left").rename(killed.value.args[0])
    relabel(scene, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_it_continues_after_an_interruption_and_looks_at_no_photo_twice(tmp_path, monkeypatch, looks):
    photos, look = tmp_path / "photos", PromptedLabeller.look
    draw(photos, range(50, 55))
    (photos / "broken.jpg").write_bytes(b"not an image")
    command = ["label", str(photos), "-c", str(TINY["config"]), "--weights", str(TINY["weights"])]
    command += ["--output_dir", str(photos / "out"), "--prompt"]

    def interrupted(self, image):
        if len(looks) == 2:
            raise KeyboardInterrupt
        return look(self, image)

    with monkeypatch.context() as patch:
        patch.setattr(PromptedLabeller, "look", interrupted)
        assert main([*command, "red"]) == 1 and not (photos / "out").exists()
    assert main([*command, "red"]) == 0 and len(looks) == 5
    assert main([*command, "green=a green square", "--threshold", "green=0.01"]) == 0 and len(looks) == 5
    images, dataset = read(photos / "out")
    assert len(images) == 5 and dataset.class_names == ("green",)


def test_doubtful_objects_reach_the_batch_with_no_weight(scene, tmp_path):
    result = ppcore.label(scene[0] / "photos", "red", output_dir=tmp_path, threshold=0.7, **TINY)
    dataset = read(tmp_path)[1]
    scores = np.concatenate([dataset[index]["gt_score"] for index in range(len(dataset))])
    assert np.bincount(scores.astype(int)).tolist() == [
        result.classes["red"].doubtful,
        result.classes["red"].sure,
    ]
    assert result.classes["red"].doubtful and "gt_has_doubts" in dataset[0]


@pytest.mark.parametrize("config", [TINY_DETECTOR])
def test_a_student_is_not_punished_for_seeing_a_doubtful_object(config):
    model = ppcore.build_model(ppcore.load_config(config, {"num_classes": 1}))
    batch = small_batch([[[2, 2, 26, 26], [56, 24, 88, 56]]], [[0, 0]])
    batch["gt_score"][0, 1] = 0

    def slopes(**more):
        tensors = on_device(batch | more)
        outputs = model(tensors)
        logits = outputs.logits.detach()
        logits.stop_gradient = False
        (slope,) = paddle.grad(model.loss(outputs._replace(logits=logits), tensors)["loss"], logits)
        return slope.numpy()[0, :, 0], pairwise_iou(outputs.boxes.numpy()[0], batch["gt_bbox"][0, 1:])[:, 0]

    (as_background, fits), (spared, _) = slopes(), slopes(gt_has_doubts=np.ones(1, bool))
    assert (fits > 0.5).any() and (as_background[fits > 0.5] > 0).all() and not spared[fits > 0.5].any()
    np.testing.assert_allclose(spared[fits < 0.3], as_background[fits < 0.3], rtol=1e-4)


def test_training_says_that_its_score_is_only_agreement(scene, tmp_path, capsys):
    result = ppcore.label(scene[0] / "photos", "red", output_dir=tmp_path / "set", threshold=0.7, **TINY)
    ppcore.train(TINY_DETECTOR, result, {"epoch": 1, "save_dir": str(tmp_path)}, evaluate=True)
    assert "only agreement with the labeller" in capsys.readouterr().err


@pytest.mark.parametrize(("share", "best_is_last"), [(0, False), (0.5, True)])
def test_falling_agreement_does_not_choose_the_best_of_a_run_that_ends_on_own_labels(
    taught, tmp_path, monkeypatch, share, best_is_last
):
    score, falling = RunScorer.score, (0.9**n for n in range(9))
    monkeypatch.setattr(RunScorer, "score", lambda *args: dict.fromkeys(score(*args), next(falling)))
    settings = {"epoch": 2, "snapshot_epoch": 1, "TrainReader.own_labels_last": share}
    run = ppcore.train(TINY_DETECTOR, taught, settings | {"save_dir": str(tmp_path)}, evaluate=True)
    best, final = tensors(run.best), tensors(run.final)
    assert all(np.array_equal(best[name], final[name]) for name in final) == best_is_last


@pytest.mark.parametrize("weights", [CHECKPOINT, FIXTURE])
def test_a_trained_model_labels_as_it_predicts(tmp_path, weights):
    (tmp_path / "photos").mkdir()
    shutil.copy(SCENE, tmp_path / "photos")
    ppcore.label(tmp_path / "photos", weights=weights, output_dir=tmp_path / "out")
    expected, images = (
        ppcore.load(weights).predict(SCENE),
        json.loads((tmp_path / "out/annotations.json").read_text()),
    )
    assert len(expected) > 1
    np.testing.assert_allclose([row["score"] for row in images["annotations"]], expected.scores, atol=1e-4)


def test_a_trained_model_is_tested_only_on_examples_that_are_new_to_it(tmp_path):
    draw(tmp_path / "photos", range(2))
    draw(learnt := tmp_path / "learnt", range(2, 6), labelled=True)
    draw(new := tmp_path / "new", range(6, 8), labelled=True)
    settings = {"max_iters": 1, "save_dir": tmp_path, "TrainDataset.split": "all"}
    weights = ppcore.train(TINY_DETECTOR, learnt, settings, evaluate=False).final

    def label(*examples):
        out = tmp_path / f"out{len(examples)}"
        return ppcore.label(tmp_path / "photos", weights=weights, examples=examples, output_dir=out)

    assert label(learnt).classes[RED].recall is None
    assert label(learnt, new).classes[RED].tested == 4


def test_a_video_is_thinned_to_the_frames_that_differ(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (128, 96))
    rng = np.random.default_rng(0)
    for left in np.repeat([0, 50, 0, 90], 15):
        frame = rng.integers(100, 108, (96, 128, 3), dtype=np.uint8)
        frame[30:60, left : left + 30] = 250
        writer.write(frame)
    writer.release()
    names = [photo.name.name for photo in photos_at(tmp_path / "clip.avi", 1.0)]
    assert names == ["clip_000000.jpg", "clip_000015.jpg", "clip_000045.jpg"]


def test_a_view_that_returns_after_hundreds_of_others_is_not_kept_again():
    rng = np.random.default_rng(0)
    views = [cv2.resize(rng.integers(0, 250, (6, 8, 3), np.uint8), (128, 96)) for _ in range(300)]
    again = [view + rng.integers(0, 6, view.shape, np.uint8) for view in views]
    frames = frames_of(views + again)
    assert [frame.index for frame in drop_close_frames(frames, 0)] == list(range(300))


def test_it_asks_for_doubtful_photos_that_are_unlike_each_other_and_the_examples():
    summaries = np.eye(4)[[0, 0, 1, 2, 3]]
    assert most_useful(np.array([9, 8, 3, 20, 0]), summaries, np.eye(4)[[2]], 3) == [0, 2, 4]


def test_boxes_are_sure_doubtful_or_dropped():
    boxes = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [20, 0, 30, 10], [40, 0, 50, 10], [95, 0, 120, 10.0]])
    scores = [[0.9, 0.0], [0.8, 0.0], [0.3, 0.0], [0.1, 0.0], [0.4, 0.2]]
    sure, doubtful, _ = objects_in(boxes, np.array([50, 100]), logit(scores), logit([0.5, 0.1]))
    assert sure.boxes.tolist() == [[0, 0, 10, 10], [95, 0, 100, 10]] and sure.class_ids.tolist() == [0, 1]
    assert doubtful.boxes.tolist() == [[20, 0, 30, 10]]


def test_the_page_ranks_each_class_and_shows_what_to_label_next(taught, chromium):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 390, "height": 800}
        )
        page.goto(taught.review.as_uri())
        assert page.locator("h2").all_inner_texts() == ["Classes", *taught.classes, "Label these next"]
        scores = [
            float(text.split(",")[0]) for text in page.locator("#class0 figcaption b").all_inner_texts()
        ]
        assert len(scores) >= 10 and scores == sorted(scores, reverse=True)
        assert page.locator("#next figcaption b").all_inner_texts() == [
            path.name for path in taught.next_images
        ]
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert [
        taught.folder / line for line in (taught.folder / "next.txt").read_text().split()
    ] == taught.next_images


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"weights": None, "config": None}, "Name what to find"),
        ({"prompt": "red", "threshold": "rde=0.3"}, "Did you mean red"),
        ({"prompt": "red", "threshold": 30}, "between 0 and 1"),
        ({"prompt": "Red", "examples": "examples"}, "otherwise than the examples"),
        ({"prompt": "red", "output_dir": "examples"}, "did not write"),
        ({"prompt": "red", "output_dir": "."}, "holds the photos"),
        ({"prompt": "red", "weights": FIXTURE, "config": None}, "Leave --prompt out"),
    ],
)
def test_faults_are_explained(scene, monkeypatch, keywords, message):
    monkeypatch.chdir(scene[0])
    with pytest.raises(ppcore.UserError, match=message):
        ppcore.label("photos", **TINY | keywords)
    assert not Path("output").exists()


def test_check_points_from_unlabelled_photos_to_label(scene):
    assert "ppcore label" in str(ppcore.check(scene[0] / "photos"))


@pytest.mark.parametrize(
    ("move", "is_edit"),
    [(np.round, False), (np.floor, False), (lambda xy: xy + 1, True), (lambda xy: xy + 0.3, True)],
)
def test_a_nudge_is_an_edit_and_a_tools_rounding_is_not(tmp_path, move, is_edit):
    options = {"weights": FIXTURE, "output_dir": tmp_path / "out", "format": "labelme"}
    for name in ("a.png", "b.png"):
        write_image(
            tmp_path / "photos" / name, cv2.imread(str(SCENE))[:, :: 1 if name == "a.png" else -1, ::-1]
        )
    ppcore.label(tmp_path / "photos", **options)
    labels = json.loads((file := tmp_path / "out/images/a.json").read_text())
    for shape in labels["shapes"]:
        shape["points"] = move(np.array(shape["points"])).tolist()
    file.write_text(json.dumps(labels))
    assert ppcore.label(tmp_path / "photos", **options).examples == is_edit
    assert (json.loads(file.read_text()) == labels) == is_edit


@pytest.mark.parametrize("format", ["coco", "yolo", "labelme"])
def test_a_deleted_photo_stays_out_until_its_line_is_removed(tmp_path, format):
    def label():
        ppcore.label(tmp_path / "photos", weights=FIXTURE, output_dir=out, format=format, threshold=0.05)
        return sorted(path.name for path in out.rglob("[0-9]*"))

    draw(tmp_path / "photos", range(3))
    out = tmp_path / "out"
    whole = label()
    (out / "images/1.png").unlink()
    assert label() == [name for name in whole if not name.startswith("1")]
    (tmp_path / "photos/1.png").rename(tmp_path / "photos/7.png")
    assert label() == [name for name in whole if not name.startswith("1")]
    (out / "deleted.log").write_text("")
    assert "7.png" in label()
