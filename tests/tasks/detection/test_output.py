"""What `infer` writes, with a stand-in network that finds red and blue squares."""

import json
import os
from dataclasses import replace
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from ppcore import Detections
from ppcore.errors import UserError
from ppcore.media.frames import open_video
from ppcore.media.image import read_image, write_image
from ppcore.media.video import VideoReader, VideoWriter
from ppcore.processors.detection import DetectionProcessor
from ppcore.processors.slicing import Slicing
from ppcore.processors.transforms import Decode, Resize
from ppcore.runtime.predictor import Predictor
from ppcore.tasks.detection.output import DetectionOutput
from ppcore.tasks.image_output import OutputOptions
from tests.support.datasets import detections, read_back
from tests.support.objects import SIZE, every_field

NAMES = ("红 <&>", "no")
SCORES = (0.9, 0.4)


def find_squares(decoded, batch):
    found = []
    for image, (scale_y, scale_x) in zip(np.asarray(batch["image"]), batch["scale_factor"], strict=True):
        rows = []
        for class_id, channel in enumerate((0, 2)):
            stats = cv2.connectedComponentsWithStats(np.uint8(image[..., channel] > 128))[2][1:]
            boxes = [
                np.divide([x, y, x + w, y + h], [scale_x, scale_y] * 2)
                for x, y, w, h, _ in stats
                if min(w, h) > 3
            ]
            rows += [(box, class_id, SCORES[class_id]) for box in boxes]
        found.append(detections(*rows))
    return found


@pytest.fixture
def predictor():
    steps = [Decode(), Resize([128, 128], keep_ratio=False)]
    return Predictor(DetectionProcessor(steps, [], find_squares, NAMES, threshold=0.3), lambda batch: {}, 2)


def scene(*squares, side=128):
    image = np.zeros((side, side, 3), np.uint8)
    for class_id, x1, y1, x2, y2 in squares:
        image[y1:y2, x1:x2, 2 * class_id] = 255
    return image


def output(predictor, folder, **options):
    return DetectionOutput(
        predictor, {"class_names": NAMES, "category_ids": [3, 17]}, OutputOptions(folder, **options)
    )


@pytest.fixture
def photos(tmp_path):
    scenes = {
        "a.png": scene((0, 10, 20, 50, 60), (1, 70, 70, 90, 100)),
        "a.bmp": scene(),
        "子/a.png": scene((1, 5, 5, 25, 25)),
    }
    for name, image in scenes.items():
        write_image(tmp_path / "photos" / name, image)
    return [tmp_path / "photos" / name for name in scenes]


@pytest.mark.parametrize("label_format", ["voc", "coco", "yolo", "labelme"])
def test_pre_labels_read_back_as_marked_data(predictor, photos, tmp_path, label_format):
    output(predictor, tmp_path / "out", save_labels=label_format).for_images(photos)
    folder = tmp_path / "out" / f"{label_format}_labels"
    boxes, problems = read_back(folder)
    assert boxes == {
        "a.png": [(NAMES[0], 10, 20, 50, 60), ("no", 70, 70, 90, 100)],
        "a_bmp.bmp": [],
        "子/a.png": [("no", 5, 5, 25, 25)],
    }
    assert "model_labelled" in problems
    assert (folder / "a.png").read_bytes() == photos[0].read_bytes()

    output(predictor, tmp_path / "out", save_labels=label_format, save_threshold=0.5).for_images(photos)
    assert read_back(folder)[0] == boxes, "a second run must not replace labels that may have been corrected"
    assert read_back(folder.with_name(f"{label_format}_labels_2"))[0]["子/a.png"] == []


@pytest.mark.parametrize("label_format", ["voc", "coco", "yolo", "labelme"])
def test_a_name_that_is_not_utf_8_gets_pre_labels_that_read_back(predictor, photos, tmp_path, label_format):
    photo = photos[0].rename(tmp_path / os.fsdecode(b"caf\xe9\x01.png"))
    output(predictor, tmp_path / "out", save_labels=label_format, save_results=True).for_images([photo])
    boxes, _ = read_back(tmp_path / "out" / f"{label_format}_labels")
    assert {name: len(found) for name, found in boxes.items()} == {"caf%E9%01.png": 2}
    assert (tmp_path / "out" / photo.name).exists()


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_other_shapes_are_saved_as_coco_and_never_dropped(predictor, tmp_path):
    found = every_field()
    predictor.processor = replace(predictor.processor, find_boxes=lambda *_: [found])
    write_image(photo := tmp_path / "a.png", np.zeros((*SIZE, 3), np.uint8))
    output(predictor, tmp_path / "out", save_labels="coco", save_results=True).for_images([photo])
    labels = COCO(tmp_path / "out/coco_labels/annotations.json")
    for rows in (labels.dataset["annotations"], json.loads((tmp_path / "out/bbox.json").read_text())):
        assert np.array_equal(list(map(labels.annToMask, rows)), found.masks)
        assert [row["track_id"] for row in rows] == [4, 9, 2]
        assert rows[0]["keypoints"] == [8, 35, 2, 20, 35, 2]
        assert rows[0]["corners"] == [found.corners[0].ravel().tolist()] != rows[0]["polygons"]
    with pytest.raises(UserError, match="in yolo would lose this model's masks"):
        output(predictor, tmp_path / "out", save_labels="yolo").for_images([photo])


def test_a_rotated_box_in_voc_has_what_other_tools_read_too(predictor, tmp_path):
    whole = every_field()
    found = Detections(whole.boxes, whole.scores, whole.class_ids, corners=whole.corners)
    predictor.processor = replace(predictor.processor, find_boxes=lambda *_: [found])
    write_image(photo := tmp_path / "a.png", np.zeros((*SIZE, 3), np.uint8))
    output(predictor, tmp_path / "out", save_labels="voc").for_images([photo])
    first = ElementTree.parse(tmp_path / "out/voc_labels/a.xml").find("object")
    corners = [[float(first.findtext(f"polygon/{axis}{n}")) for axis in "xy"] for n in "1234"]
    assert corners == found.corners[0].tolist() and first.findtext("bndbox/xmax") == "24"


def test_results_and_drawings_follow_their_thresholds(predictor, photos, tmp_path):
    output(predictor, tmp_path / "out", save_results=True, draw_threshold=0.5, save_threshold=0.3).for_images(
        photos
    )
    rows = json.loads((tmp_path / "out/bbox.json").read_text())
    assert [(row["image_id"], row["category_id"], row["file_name"], row["bbox"]) for row in rows] == [
        (0, 3, "a.png", [10, 20, 40, 40]),
        (0, 17, "a.png", [70, 70, 20, 30]),
        (2, 17, "子/a.png", [5, 5, 20, 20]),
    ]
    assert (read_image(tmp_path / "out/a.png") != read_image(photos[0])).any()
    assert (read_image(tmp_path / "out/子/a.png") == read_image(photos[2])).all()


def test_pictures_from_other_programs(predictor, photos):
    rgb = read_image(photos[0])
    image = Image.fromarray(rgb)
    forms = [
        photos[0],
        str(photos[0]),
        photos[0].read_bytes(),
        rgb,
        image.quantize(),
        np.asarray(image.convert("RGBA")),
    ]
    for found in predictor.predict([*forms, rgb[..., ::-1].copy()[..., ::-1]]):
        assert found.boxes.tolist() == [[10, 20, 50, 60], [70, 70, 90, 100]]
    assert predictor.predict(rgb[..., 0]).boxes.tolist() == [[10, 20, 50, 60]] * 2
    for wrong in (rgb / 255, rgb.transpose(2, 0, 1), None):
        with pytest.raises(UserError, match="uint8 or uint16 RGB array"):
            predictor.predict(wrong)


def test_inputs_are_never_drawn_over(predictor, photos):
    with pytest.raises(UserError, match="would be drawn over"):
        output(predictor, photos[0].parent).for_images(photos)


def test_another_photo_of_the_same_name_is_never_drawn_over(predictor, photos, tmp_path):
    write_image(tmp_path / "day1" / photos[0].name, np.zeros((4, 4, 3), np.uint8))
    with pytest.raises(UserError, match="would be drawn over"):
        output(predictor, tmp_path / "day1").for_images(photos[:1])
    assert read_image(tmp_path / "day1" / photos[0].name).shape == (4, 4, 3)


def test_one_bad_image_is_named_and_skipped_unless_it_is_the_only_one(predictor, photos, tmp_path, caplog):
    photos[0].write_bytes(b"")
    output(predictor, tmp_path / "out").for_images(photos)
    assert "a.png: is empty" in caplog.text and (tmp_path / "out/子/a.png").exists()
    with pytest.raises(UserError, match="is empty"):
        output(predictor, tmp_path / "out").for_images(photos[:1])


def test_too_many_bad_images_do_not_cost_the_good_ones_results(predictor, photos, tmp_path):
    missing = [tmp_path / f"photos/{number}.png" for number in range(30)]
    with pytest.raises(UserError, match=r"29\.png"):
        output(predictor, tmp_path / "out", save_results=True).for_images([photos[0], *missing])
    assert len(json.loads((tmp_path / "out/bbox.json").read_text())) == 2


def test_a_video_gives_a_video_and_a_result_for_each_frame(predictor, tmp_path):
    writer = VideoWriter(tmp_path / "街 道.mp4", 12)
    for step in range(5):
        writer.write(scene((0, 16 * step, 32, 16 * step + 32, 64)))
    writer.close()
    output(predictor, tmp_path / "out", save_results=True).for_video(open_video(tmp_path / "街 道.mp4"))
    rows = json.loads((tmp_path / "out/bbox.json").read_text())
    assert [(row["image_id"], row["bbox"][0]) for row in rows] == [
        (n, pytest.approx(16 * n, abs=2)) for n in range(5)
    ]
    drawn = VideoReader(tmp_path / "out/街 道.mp4")
    assert drawn.frame_rate == 12 and [frame[..., 1].max() > 100 for frame in drawn] == [True] * 5
    (tmp_path / "bad.mp4").write_text("not a video")
    with pytest.raises(UserError, match=r"bad\.mp4: is not a video"):
        VideoReader(tmp_path / "bad.mp4")


def test_a_video_that_is_cut_short_says_so(tmp_path, caplog):
    path = tmp_path / "cut.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (128, 128))
    for seed in range(20):
        writer.write(np.random.default_rng(seed).integers(0, 256, (128, 128, 3), np.uint8))
    writer.release()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert f"ends after {len(list(VideoReader(path)))} of its 20 frames" in caplog.text


def test_slicing_finds_each_small_object_once_and_whole(predictor):
    small = [(0, x, y, x + 12, y + 12) for x in (3, 90, 122, 500, 985) for y in (92, 220, 700)]
    large = (1, 600, 300, 900, 600)
    image = scene(*small, large, side=1000)
    assert predictor.predict(image).labels == ["no"]
    found = predictor.predict(image, slice_size=128)
    assert sorted(found.boxes[found.class_ids == 0].tolist()) == sorted(list(box[1:]) for box in small)
    assert found.boxes[found.class_ids == 1].tolist() == [pytest.approx(large[1:], abs=8)]


@pytest.mark.parametrize("size", [(1, 1), (640, 640), (641, 3000), (1500, 100)])
def test_tiles_cover_the_image(size):
    covered = np.zeros(size, bool)
    windows = Slicing().windows(*size)
    for left, top, right, bottom in windows[1:] or windows:
        assert max(right - left, bottom - top) <= 640
        covered[top:bottom, left:right] = True
    assert covered.all()
