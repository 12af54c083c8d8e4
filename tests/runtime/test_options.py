"""The options of `predict` and `stream`, on a checkpoint and on its bundle."""

import itertools
import json
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest

import ppcore
from ppcore.errors import UserError
from ppcore.media.image import read_image, write_image
from ppcore.media.video import VideoWriter
from ppcore.runtime.wrappers import Tracked
from ppcore.tracking.running import build_tracker
from tests.support.bundles import (
    CHECKPOINT,
    FIXTURE,
    FIXTURES,
    POST_PROCESSES,
    SCENE,
    assert_same_boxes,
    with_processor,
)


@pytest.fixture(scope="module")
def model():
    return ppcore.load(FIXTURE, threads=1)


@pytest.fixture(scope="module")
def live():
    return ppcore.load(CHECKPOINT, {"fast_kernels": False})


def test_the_defaults_are_as_released(model, live):
    recorded = json.loads((FIXTURES / "v1_scene.json").read_text())
    assert model.class_names == live.class_names == ("circle", "square", "triangle")
    assert model.predict(SCENE, iou=None, slice_infer=False).labels == recorded["labels"]


@pytest.mark.parametrize(
    "options, setting",
    [
        ({"image_size": 192}, {"processor.sample_transforms.Resize.target_size": 192}),
        ({"iou": 0.95}, {"processor.find_boxes.nms.nms_threshold": 0.95}),
        ({"classes": "square"}, {"processor.classes": ["square"]}),
        ({"slice_size": 128}, {"processor.slicing": {"name": "Slicing", "slice_size": [128, 128]}}),
    ],
)
def test_an_option_acts_alike_on_both_and_only_for_its_call(options, setting, model, live):
    plain = model.predict(SCENE, 0.2).to_dicts()
    expected = ppcore.load(FIXTURE, setting, threads=1).predict(SCENE, 0.2)
    assert len(expected) and expected.to_dicts() != plain
    for each in (model, live):
        assert_same_boxes(expected, each.predict(SCENE, 0.2, **options))
    assert_same_boxes(expected, next(model.stream(SCENE, 0.2, **options)).prediction)
    assert_same_boxes(expected, model.with_options(0.2, **options).predict(SCENE))
    assert_same_boxes(expected, ppcore.load(FIXTURE, threads=1, threshold=0.2, **options).predict(SCENE))
    assert model.predict(SCENE, 0.2).to_dicts() == plain


def test_classes_are_names_or_ids(model):
    found = model.predict(SCENE, 0.05)
    for classes in (["circle", 2], np.array([0, 2]), {"triangle", "circle"}):
        assert (
            model.predict(SCENE, 0.05, classes=classes).to_dicts() == found[found.class_ids != 1].to_dicts()
        )
    assert not model.predict(SCENE, classes=[])


def test_a_tracker_wraps_a_sliced_model(model):
    sliced = model.with_options(slice_size=128)
    first, *_, last = Tracked(sliced, build_tracker()).run([{"im_file": SCENE}] * 4)
    *_, streamed = model.stream([SCENE] * 4, track=True, slice_size=128)
    assert len(last) and last.to_dicts() == streamed.prediction.to_dicts()
    assert set(first.track_ids) <= set(last.track_ids)
    assert set(last.scores) <= set(sliced.predict(SCENE, 0).scores)


def test_bgr_reads_opencvs_arrays(model):
    frame, expected = cv2.imread(str(SCENE)), model.predict(SCENE).to_dicts()
    assert model.predict(frame).to_dicts() != expected
    for sources in ([frame, cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA), SCENE], frame[None]):
        assert all(found.to_dicts() == expected for found in model.predict(sources, bgr=True))
    [streamed] = model.stream(frame, bgr=True)
    assert streamed.prediction.to_dicts() == expected and np.array_equal(streamed.image, read_image(SCENE))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"classes": ["sqare"]}, "no class sqare. Did you mean square"),
        ({"classes": [3]}, "class ids from 0 to 2"),
        ({"image_size": 0}, "image_size takes a side"),
        ({"image_size": "640"}, "image_size takes a side"),
        ({"threshold": 50}, "threshold takes a number from 0 to 1, not 50"),
        ({"threshold": float("nan")}, "from 0 to 1, not nan"),
        ({"threshold": True}, "from 0 to 1, not True"),
        ({"threshold": "0.5"}, "from 0 to 1, not '0.5'"),
        ({"slice_infer": "False"}, "takes True or False"),
        ({"classes": 1.5}, "takes names or class ids"),
        ({"iou": 45}, "iou takes a number from 0 to 1"),
        ({"imgsz": 640}, "no option imgsz.*image_size"),
        ({"slice_size": (64, 64, 3)}, "slice_size takes a side"),
        ({"match_metric": "dice"}, "takes ios or iou"),
        ({"slice_infer": False, "slice_size": 64}, "slice_size has no effect"),
    ],
)
def test_a_bad_option_is_named(options, message, model):
    for call in (model.predict, model.stream):
        with pytest.raises(UserError, match=message):
            call(SCENE, **options)
    for call in (model.with_options, partial(ppcore.load, FIXTURE)):
        with pytest.raises(UserError, match=message):
            call(**options)


@pytest.mark.parametrize("verb", [ppcore.infer, ppcore.track, ppcore.serve, ppcore.evaluate, ppcore.load])
def test_a_verb_checks_its_options_before_it_opens_anything(verb):
    with pytest.raises(UserError, match="iou takes a number from 0 to 1, not nan"):
        verb("nowhere", iou=float("nan"))
    with pytest.raises(UserError, match=r"no option slice_sise\. Did you mean slice_size"):
        verb("nowhere", slice_sise=64)


def test_an_option_that_a_model_cannot_honour_is_refused(model, bundle, tmp_path):
    for name, part in (("detr", "DETRPostProcess"), ("matrix", "MatrixNMS")):
        with pytest.raises(UserError, match=f"{part} has none"):
            replace(model.processor, find_boxes=POST_PROCESSES[name]).with_options({"iou": 0.5})
    with pytest.raises(UserError, match="takes one size only"):
        ppcore.load(bundle, {"inputs.image.shape": ["batch", 3, 128, 128]}).predict(SCENE, image_size=160)
    stretching = {"processor.sample_transforms.Resize.keep_ratio": False}
    unpadded = ppcore.load(with_processor(tmp_path / "unpadded", batch_transforms=[]), stretching)
    with pytest.raises(UserError, match="multiples of 32, such as 160"):
        unpadded.predict(SCENE, image_size=150)
    assert unpadded.predict(SCENE, image_size=(128, 160))


def test_a_folder_a_glob_and_a_list_give_the_same_frames(model, tmp_path, caplog):
    folder, scene = tmp_path / "shots", read_image(SCENE)
    files = [folder / f"{number}.png" for number in (1, 2, 3, 10, 11)]
    for number, file in enumerate(files):
        write_image(file, np.roll(scene, 9 * number, axis=1))
    files[2].write_bytes(b"")
    (folder / "notes.txt").touch()
    for source in (folder, str(folder / "*"), tmp_path / "**/*.png", files, iter(files)):
        frames = list(model.stream(source))
        assert [(frame.index, frame.time, frame.path) for frame in frames] == [
            (index, None, files[index]) for index in (0, 1, 3, 4)
        ]
        for frame in frames:
            assert frame.prediction.to_dicts() == model.predict(frame.path).to_dicts()
    assert caplog.text.count("3.png: is empty") == 5


def test_a_video_gives_its_frames_and_their_times(model, tmp_path):
    writer = VideoWriter(tmp_path / "clip [1].mp4", 8)
    for _ in range(3):
        writer.write(read_image(SCENE))
    writer.close()
    frames = list(model.stream(writer.path))
    assert [(frame.index, frame.time) for frame in frames] == [(0, 0), (1, 0.125), (2, 0.25)]
    assert sorted(frames[2].prediction.labels) == sorted(model.predict(SCENE).labels)


def test_a_stream_reads_one_batch_ahead_and_loses_no_frame_to_a_fault():
    model, read = ppcore.load(FIXTURE, {"batch_size": 2}, threads=1), itertools.count()
    frames = model.stream(SCENE for _ in read)
    assert [frame.index for frame in itertools.islice(frames, 3)] == [0, 1, 2] and next(read) == 4
    frames = model.stream([SCENE, None])
    assert next(frames).prediction
    with pytest.raises(UserError, match="uint8 or uint16 RGB array"):
        next(frames)


def test_a_source_that_is_not_there_is_refused_at_once(model, tmp_path):
    for source, message in [
        (tmp_path / "clip.mp4", "is no file or folder"),
        (tmp_path / "*.jpg", "matches no image"),
        (tmp_path, "holds no images"),
        (-1, "no camera -1"),
    ]:
        with pytest.raises(UserError, match=message):
            model.stream(source)
