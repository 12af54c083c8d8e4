"""Reading and writing video files, held against OpenCV's decoder and a browser."""

import json
import os
import resource
import signal
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import ppcore
from ppcore.cli.main import main
from ppcore.errors import UserError
from ppcore.media.frames import FrameOptions, frames_of, open_video
from ppcore.media.image import write_image
from ppcore.media.video import VideoReader, VideoWriter
from ppcore.runtime.predictor import Predictor
from tests.support.bundles import FIXTURE, SCENE
from tests.support.clips import frame_times, greys, moving_scene, write_clip


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def infer(*flags):
    return main(["infer", "--weights", str(FIXTURE), "--threads", "1", *map(str, flags)])


@pytest.mark.parametrize("rotation", [0, 90, -90, 180])
def test_a_phone_video_is_turned_as_opencv_turns_it(tmp_path, rotation):
    image = np.zeros((48, 64, 3), np.uint8)
    image[:16, :32] = (250, 120, 20)
    path = write_clip(tmp_path / "phone.mov", [image] * 2, rotation=rotation)
    expected = cv2.VideoCapture(str(path)).read()[1][..., ::-1]
    [first, _] = VideoReader(path)
    assert first.shape == expected.shape == ((64, 48, 3) if abs(rotation) == 90 else (48, 64, 3))
    assert np.abs(first.astype(int) - expected).mean() < 2


def test_a_title_that_is_not_utf8_does_not_stop_a_video():
    path = write_patch(lambda stream: stream.container.metadata.update(title="1234"))
    assert path.read_bytes().count(b"1234") == 1
    path.write_bytes(path.read_bytes().replace(b"1234", "车间".encode("gbk")))
    assert [frame.shape for frame in VideoReader(path)] == [(48, 64, 3)]


def write_patch(prepare, colour=(230, 40, 40)):
    """One frame of 64 by 48, with that colour in its top left quarter."""
    image = np.zeros((48, 64, 3), np.uint8)
    image[:24, :32] = colour
    with av.open("patch.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "0"}, width=64, height=48)
        prepare(stream)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")), *stream.encode(None)])
    return Path("patch.mp4")


@pytest.mark.parametrize(
    ("matrix", "box"),
    [
        ((-1, 0, 0, 1), (32, 0, 32, 24)),
        ((1, 0, 0, -1), (0, 24, 32, 24)),
        ((0, 1, 1, 0), (0, 0, 24, 32)),
        ((0, -1, -1, 0), (24, 32, 24, 32)),
    ],
)
def test_a_mirror_is_applied(matrix, box):
    a, b, c, d = (value << 16 for value in matrix)
    [image] = VideoReader(
        write_patch(lambda stream: stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 1 << 30]))
    )
    assert cv2.boundingRect(np.uint8(image[..., 0] > 128)) == box


def test_pixels_are_made_square():
    path = write_patch(lambda stream: setattr(stream.codec_context, "sample_aspect_ratio", Fraction(3, 2)))
    [image] = VideoReader(path)
    assert image.shape == (48, 96, 3) and cv2.boundingRect(np.uint8(image[..., 0] > 115)) == (0, 0, 48, 24)


@pytest.mark.parametrize("transfer", [18, 16], ids=["HLG", "PQ"])
def test_hdr_grey_comes_out_as_on_an_ordinary_screen(transfer):
    """ITU-R BT.2408 has a grey card at 38% of either signal. That is 26 nits, where white is 203."""
    path = write_patch(lambda stream: setattr(stream.codec_context, "color_trc", transfer), 97)
    [image] = VideoReader(path)
    assert image[8, 8].tolist() == pytest.approx([255 * (26 / 203) ** (1 / 2.4)] * 3, abs=4)


def test_an_iphones_hdr_red_is_red(shared, caplog):
    caplog.set_level("INFO")
    image, *_ = VideoReader(shared / "shape-cases/video-hdr/clip.mov")
    assert image[10, 14].tolist() == pytest.approx([230, 40, 40], abs=12) and "HDR" in caplog.text


def test_uneven_times_are_read_and_written(tmp_path):
    times = [0, 0.02, 0.05, 0.5, 0.54, 1.7]
    path = write_clip(tmp_path / "clip.mp4", greys(6), times)
    assert [frame.time for frame in frames_of(path)] == pytest.approx(times)
    assert infer("--infer_video", path) == 0
    assert frame_times("output/clip.mp4") == pytest.approx(times)


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.ts", "clip.h264", "frames"])
def test_a_stride_keeps_the_numbers_and_times_of_the_source(tmp_path, name, caplog):
    if name == "frames":
        for index, image in enumerate(greys(12)):
            write_image(tmp_path / name / f"{index}.png", image)
    else:
        write_clip(tmp_path / name, greys(12))
    video = open_video(name, FrameOptions(stride=3, fps=25 if name == "frames" else None, duration=0.3))
    seen = [(frame.index, round(frame.time, 3), round(frame.image.mean() / 10)) for frame in video.frames]
    assert seen == [(0, 0, 0), (3, 0.12, 3), (6, 0.24, 6)] and not caplog.text


@pytest.mark.parametrize(("name", "codec"), [("raw.h264", "libx264"), ("raw.hevc", "libx265")])
def test_a_raw_stream_has_the_rate_of_its_header_or_of_fps(name, codec, caplog):
    with av.open(name, "w") as container:
        stream = container.add_stream(codec, 10, width=64, height=48)
        for frame in [*(av.VideoFrame.from_ndarray(image, "rgb24") for image in greys(5)), None]:
            container.mux(stream.encode(frame))
    for fps, step in [(None, 0.1), (50, 0.02)]:
        times = [frame.time for frame in open_video(name, FrameOptions(fps=fps)).frames]
        assert times == pytest.approx(np.arange(5) * step) and not caplog.text


def test_a_damaged_frame_is_named_and_the_rest_are_read(tmp_path, caplog):
    path = write_clip(tmp_path / "clip.avi", greys(20), [n / 1000 for n in range(20)], codec="mjpeg")
    data = bytearray(path.read_bytes())
    start = data.index(b"\xff\xd8", data.index(b"\xff\xd9", data.index(b"movi")))
    end = data.index(b"\xff\xd9", start)
    data[start:end] = bytes(end - start)
    path.write_bytes(data)
    assert len(list(VideoReader(path))) == 19 and "has 1 damaged frame(s)" in caplog.text


def test_a_browser_plays_the_written_video_in_its_colours(tmp_path, chromium):
    with closing(VideoWriter(tmp_path / "odd.mp4", 10)) as writer:
        for size in [(721, 1281)] * 4 + [(50, 60)]:
            writer.write(np.full((*size, 3), (200, 60, 30), np.uint8))
    (tmp_path / "page.html").write_text("<video src=odd.mp4 muted></video>")
    play = """async () => {
        const video = document.querySelector('video'), pen = new OffscreenCanvas(1, 1).getContext('2d');
        await video.play();
        await new Promise(done => video.onended = done);
        pen.drawImage(video, 0, 0, 1, 1);
        return [video.videoWidth, video.videoHeight, video.duration, ...pen.getImageData(0, 0, 1, 1).data];
    }"""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--allow-file-access-from-files"]
        )
        page = browser.new_page()
        page.goto((tmp_path / "page.html").as_uri())
        width, height, seconds, *colour = page.evaluate(play)
    assert (width, height, seconds) == (1282, 722, pytest.approx(0.5))
    assert colour[:3] == pytest.approx([200, 60, 30], abs=5)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_whole_video_and_the_results_so_far(tmp_path, monkeypatch, number):
    run_video = Predictor.run_video

    def signalled(self, video):
        for frame in run_video(self, video):
            if frame.index == 4:
                os.kill(os.getpid(), number)
            yield frame

    monkeypatch.setattr(Predictor, "run_video", signalled)
    assert infer("--infer_video", write_clip(tmp_path / "a.mp4", moving_scene(9)), "--save_results") == 1
    assert cv2.VideoCapture("output/a.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 4
    assert len(frame_times("output/a.mp4")) == 4
    assert {row["image_id"] for row in json.loads((tmp_path / "output/bbox.json").read_text())} == {
        0,
        1,
        2,
        3,
    }


def test_a_full_disk_is_named_and_the_next_run_works(tmp_path, capsys):
    noise = np.random.default_rng(0).integers(0, 256, (12, 96, 96, 3), np.uint8)
    flags = "--infer_video", write_clip(tmp_path / "a.mp4", noise), "--output_dir", "out"
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        status = infer(*flags)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and "out/a.mp4: cannot be written (File too large). Free" in capsys.readouterr().err
    assert infer(*flags) == 0 and len(frame_times("out/a.mp4")) == 12


def test_a_video_of_the_users_is_never_replaced(tmp_path, capsys):
    (tmp_path / "vids").mkdir()
    source, other = (write_clip(tmp_path / "vids" / name, greys(2)) for name in ("clip.mkv", "clip.mp4"))
    before = other.read_bytes()
    for video in (source, other):
        assert infer("--infer_video", video, "--output_dir", "vids") == 2
        assert "would be drawn over" in capsys.readouterr().err and other.read_bytes() == before


def test_the_summary_of_a_video_is_no_sum_over_frames(tmp_path, capsys):
    labels = ppcore.load(FIXTURE, threads=1).predict(SCENE).labels
    assert infer("--infer_video", write_clip(tmp_path / "a.mp4", moving_scene(5, step=0))) == 0
    said = capsys.readouterr().err
    assert "The most in any one of 5 frame(s): " in said and "Found" not in said
    assert all(f" {labels.count(name)} {name}" in said for name in labels)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"infer_video": "a.mp4"}, "a.mp4: there is no such file"),
        ({"infer_video": "a.mp4", "stride": 0}, "stride takes a whole number from 1"),
        ({"infer_video": "a.mp4", "fps": float("nan")}, "fps takes a number above 0"),
        ({"infer_video": "ftp://127.0.0.1/a.mp4"}, "ftp:// is not read"),
        ({"infer_img": SCENE, "stride": 2}, "go with --infer_video"),
        ({"infer_img": "rtsp://me:secret@127.0.0.1/a"}, "^rtsp://127.0.0.1/a: is an address"),
    ],
)
def test_bad_input_is_named(keywords, message):
    with pytest.raises(UserError, match=message):
        ppcore.infer(FIXTURE, threads=1, **keywords)
