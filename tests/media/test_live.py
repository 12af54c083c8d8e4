"""Cameras and streams. The RTSP server is MediaMTX, on loopback."""

import itertools
import json
import logging
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import av
import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppcore
from ppcore.cli.main import main
from ppcore.errors import RunError, UserError
from ppcore.media.address import Address
from ppcore.media.frames import FrameOptions, open_video
from ppcore.media.live_feed import LiveFeed
from tests.support import lacking
from tests.support.bundles import FIXTURE
from tests.support.clips import frame_times, greys, moving_scene, write_clip

PASSWORD = "hunter2"


class RtspServer:
    """MediaMTX, with a thread that publishes 25 frames a second whenever it is up."""

    def __init__(self, program, folder, transport="tcp"):
        self.transport = transport
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"rtsp://me:{PASSWORD}@127.0.0.1:{port}/door"
        user = {"user": "me", "pass": PASSWORD, "permissions": [{"action": "publish"}, {"action": "read"}]}
        config = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
            "rtspAddress": f"127.0.0.1:{port}",
            "rtspTransports": [transport],
            "rtpAddress": f"127.0.0.1:{port // 2 * 2}",
            "rtcpAddress": f"127.0.0.1:{port // 2 * 2 + 1}",
            "authInternalUsers": [user],
            "paths": {"door": {}},
        }
        (folder / "server.yml").write_text(json.dumps(config))
        self.command = [program, folder / "server.yml"]

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)
        is_on_air = threading.Event()
        self.publisher = threading.Thread(target=self.publish, args=[self.process, is_on_air])
        self.publisher.start()
        assert is_on_air.wait(30)

    def cut(self):
        self.process.kill()
        self.process.wait()
        self.publisher.join()

    def publish(self, process, is_on_air):
        image = av.VideoFrame.from_ndarray(moving_scene(1)[0], "rgb24").reformat(format="yuv420p")
        while process.poll() is None:
            time.sleep(0.05)
            with (
                suppress(av.FFmpegError),
                av.open(self.url, "w", "rtsp", {"rtsp_transport": self.transport}) as output,
            ):
                options = {"preset": "ultrafast", "tune": "zerolatency", "g": "5"}
                stream = output.add_stream("libx264", 25, options, width=image.width, height=image.height)
                began = time.monotonic()
                for image.pts in itertools.count():
                    output.mux(stream.encode(image))
                    is_on_air.set()
                    time.sleep(max(0, began + image.pts / 25 - time.monotonic()))


@pytest.fixture
def server(tmp_path, request):
    running = RtspServer(
        shutil.which("mediamtx") or lacking("MediaMTX"), tmp_path, getattr(request, "param", "tcp")
    )
    running.start()
    yield running
    running.cut()


def test_a_stream_is_read_cut_and_picked_up_again(server, caplog):
    caplog.set_level(logging.INFO)
    frames = ppcore.load(FIXTURE, threads=1).stream(server.url, reconnects=8)
    before = list(itertools.islice(frames, 5))
    server.cut()
    time.sleep(0.6)
    server.start()
    seen = before + list(itertools.islice(frames, 20))
    frames.close()
    assert "/door is cut off. Connecting again (1 of 8)" in caplog.text and PASSWORD not in caplog.text
    assert all(frame.prediction for frame in seen) and (np.diff([frame.index for frame in seen]) > 0).all()
    steps = np.diff([frame.time for frame in seen])
    assert steps.min() > 0 and steps.max() > 0.5
    assert "ppcore-live" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.parametrize("server", ["udp"], indirect=True)
def test_a_camera_that_refuses_tcp_is_read_over_udp(server):
    assert len(list(open_video(server.url, FrameOptions(duration=0.2)).frames)) >= 1


def test_a_slow_reader_gets_new_frames_and_a_lost_stream_is_given_up(server, caplog):
    frames = open_video(server.url, FrameOptions(reconnects=1)).frames
    first = next(frames)
    time.sleep(1.5)
    assert next(frames).time - first.time > 1
    server.cut()
    with pytest.raises(RunError, match=r"127.0.0.1:\d+/door: was lost after \d+ frames, and 1 tries"):
        list(frames)
    assert "frames to keep up" in caplog.text


def test_frames_dropped_at_the_start_do_not_use_up_the_duration(server, monkeypatch):
    take = LiveFeed._next

    def take_the_first_late(feed):
        monkeypatch.undo()
        time.sleep(1)
        return take(feed)

    monkeypatch.setattr(LiveFeed, "_next", take_the_first_late)
    times = [frame.time for frame in open_video(server.url, FrameOptions(duration=0.3)).frames]
    assert times and times[0] > 0.3 and times[-1] < times[0] + 0.3


def test_no_password_is_shown_or_stored(server, tmp_path, capfd):
    command = ["infer", "--weights", str(FIXTURE), "--output_dir", str(tmp_path / "out"), "--save_results"]
    assert main([*command, "--infer_video", server.url, "--duration", "0.3"]) == 0
    assert frame_times(tmp_path / "out/stream.mp4")
    assert main([*command, "--infer_video", server.url.replace(PASSWORD, f"{PASSWORD}x")]) == 2
    said = "".join(capfd.readouterr())
    assert "401 Unauthorized" in said and PASSWORD not in said
    assert not any(PASSWORD.encode() in file.read_bytes() for file in (tmp_path / "out").iterdir())


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text("a1:/@?#=&%. ", max_size=4), st.text("a1:/@?#=&%. ", max_size=4))
def test_an_address_hides_its_password_wherever_it_stands(before, after):
    for form in ("rtsp://me:{}@cam:554/a", "http://cam/a.cgi?pwd={}", "rtsp://cam/user=me_password={}_1.sdp"):
        address = Address.of(form.format(f"{before}{PASSWORD}{after}"))
        assert PASSWORD not in f"{address} {address!r}"


def test_a_file_behind_http_loses_no_frame_and_ends(tmp_path):
    write_clip(tmp_path / "clip.mkv", greys(30))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, args=[0.01]).start()
        try:
            frames = open_video(f"http://127.0.0.1:{web.server_port}/clip.mkv").frames
            assert [(frame.index, time.sleep(0.005))[0] for frame in frames] == list(range(30))
            with pytest.raises(UserError, match=r"other\.mkv: cannot be opened .*404"):
                open_video(f"http://127.0.0.1:{web.server_port}/other.mkv")
        finally:
            web.shutdown()


class RedCamera:
    """Stands in for OpenCV's capture. Only number 0 is plugged in, and Ctrl-C comes once it is recorded."""

    def __init__(self, number, recording):
        self.isOpened, self.recording = lambda: number == 0, recording
        self.get, self.release = lambda _: 0, lambda: None

    def read(self):
        time.sleep(0.02)
        if self.recording and self.recording.exists():
            self.recording = os.kill(os.getpid(), signal.SIGINT)
        return True, np.full((48, 64, 3), (0, 0, 255), np.uint8)


def test_ctrl_c_is_the_normal_end_of_a_camera(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cv2, "VideoCapture", partial(RedCamera, recording=tmp_path / "camera0.mp4"))
    command = ["infer", "--weights", str(FIXTURE), "--output_dir", str(tmp_path), "--infer_video"]
    assert main([*command, "0"]) == 0
    assert next(open_video(tmp_path / "camera0.mp4").frames).image[-1, -1] == pytest.approx(
        [255, 0, 0], abs=5
    )
    assert main([*command, "1"]) == 2 and "camera 1: cannot be opened" in capsys.readouterr().err
