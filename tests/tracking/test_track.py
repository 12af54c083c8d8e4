"""`ppcore track` and `stream(track=True)`, from end to end."""

import csv
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest

import ppcore
from ppcore.cli.main import main
from ppcore.config.loader import read_config
from ppcore.media.video import VideoReader
from ppcore.tracking.mot_format import BoxFile
from ppcore.tracking.scores import TrackScorer
from tests.support.bundles import FIXTURE, SCENE
from tests.support.clips import greys, moving_scene, write_clip

LINES = "1,-1,10.5,20,30,40,0.9\n2,-1,12.5,20,30,40,0.8\n"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_bundle_tracks_counts_and_draws(capsys):
    clip, model = write_clip("clip.mp4", moving_scene(12, step=3)), ppcore.load(FIXTURE, threads=1)
    frames = list(model.stream(clip, track="JDETracker"))
    first = frames[0].prediction
    assert sorted(first.labels) == sorted(model.predict(SCENE).labels)
    middle = (first.boxes[0, 0] + first.boxes[0, 2]) / 2 + 12

    Path("mine.yml").write_text("tracker: JDETracker")
    flags = ["--weights", str(FIXTURE), "--infer_video", clip, "--threads", "1", "-c", "mine.yml"]
    assert (
        main(["track", *flags, "--line", f"gate={middle},0", f"{middle},999", "--zone", "0,0,999,999"]) == 0
    )
    counts = json.loads(Path("output/counts.json").read_text())
    assert counts["lines"]["gate"]["right"][first.labels[0]] >= 1 and counts["lines"]["gate"]["left"] == {}
    assert counts["tracker"] == "JDETracker" and "Line gate: going right" in capsys.readouterr().out
    streamed = [(frame.index + 1, n) for frame in frames for n in frame.prediction.track_ids]
    assert list(map(tuple, np.loadtxt("output/tracks.txt", delimiter=",")[:, :2])) == streamed
    with Path("output/events.csv").open() as file:
        assert ("1", "right") in [(row["track_id"], row["event"]) for row in csv.DictReader(file)]
    drawn = list(VideoReader(Path("output/clip.mp4")))
    assert len(drawn) == 12 and drawn[0][-1, round(middle)] == pytest.approx([255, 220, 0], abs=80)


def test_the_street_is_counted_as_its_true_tracks_are(shared):
    truth = shared / "data/street-video/gt/gt.txt"
    table = np.loadtxt(truth, delimiter=",")
    places = (192, 384, 576)
    result = ppcore.track(detections=truth, fps=30, truth=truth, line=[(x, -99, x, 999) for x in places])
    for x, line in zip(places, result.counts["lines"].values(), strict=True):
        paths = [table[table[:, 1] == number] for number in np.unique(table[:, 1])]
        steps = np.concatenate([np.diff(1 * (path[:, 2] + path[:, 4] / 2 > x)) for path in paths])
        counted = [line[way].get("object", 0) for way in ("right", "left")]
        assert counted == pytest.approx([(steps > 0).sum(), (steps < 0).sum()], abs=1)
    assert result.metrics["IDF1"] > 0.9 and result.video is None


def test_scores_are_trackevals(shared):
    """TrackEval 1.3's figures for the public detections, each with its rank in the frame as its id."""
    sequence = shared / "data/mot17-val-half/MOT17-09"
    scorer, boxes = TrackScorer(sequence / "gt/gt.txt"), BoxFile.read(sequence / "det/det.txt")
    for frame in range(262):
        rows = boxes.rows_of(frame)
        ranks = np.arange(rows.stop - rows.start)
        scorer.add(frame, ppcore.Detections(boxes.boxes[rows], boxes.scores[rows], ranks, track_ids=ranks))
    scores = scorer.scores()
    assert (scores["HOTA"], scores["IDF1"]) == pytest.approx((0.195866, 0.140335), abs=1e-6)
    assert scores["MOTA"] == pytest.approx(0.293157, abs=0.003)  # the two count a few switches differently


def test_stored_classes_and_their_stride_are_kept(capsys):
    rows = (f"{n},-1,{n},0,50,50,0.9,{number}\n" for n in range(1, 60, 5) for number in (3, 7))
    Path("det.txt").write_text("".join(rows))
    result = ppcore.track(detections="det.txt", fps=30)
    assert result.counts["tracks"] == {"class 3": 1, "class 7": 1}
    assert "one frame in 5" in capsys.readouterr().err
    assert BoxFile.read(Path("output/tracks.txt")).classes.tolist() == [3, 7] * 12
    assert np.loadtxt("output/tracks.txt", delimiter=",")[:, 7].max() <= 1  # or TrackEval refuses the file


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + LINES.replace("\n", "\r\n"),
        LINES.replace(",", " "),
        LINES.replace(",", ";").replace(".", ","),
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf\n" + LINES.replace(",", ", "),
        "".join(reversed(LINES.replace("\n", ",-1,-1,-1\n\n").splitlines(keepends=True))),
    ],
)
def test_boxes_as_people_save_them(text):
    Path("det.txt").write_bytes(text.encode())
    file = BoxFile.read(Path("det.txt"))
    assert file.boxes.tolist() == [[10.5, 20, 40.5, 60], [12.5, 20, 42.5, 60]]
    assert (file.frames.tolist(), file.scores.tolist()) == ([0, 1], [0.9, 0.8])


@pytest.mark.parametrize(
    ("text", "keywords", "message"),
    [
        ("", {}, "holds no boxes"),
        (LINES + "3,-1,1,2", {}, "det.txt:3: is not in MOTChallenge's format"),
        ("frame,id,x1,y1,x2,y2,score\n" + LINES, {}, "det.txt:1: is not in"),
        (LINES + "-1,-1,1,2,3,4,1", {}, "det.txt:3: has a frame outside"),
        (LINES + "3,-1,nan,2,3,4,1", {}, "det.txt:3: has a number that is not finite"),
        (LINES, {"fps": None}, "needs the frame rate"),
        (LINES, {"tracker": "BOTSORTTracker"}, "takes the camera's movement from the frames"),
        (LINES, {"weights": FIXTURE}, "--weights is for a model"),
        (LINES, {"truth": "det.txt"}, "frame 1 has the id -1"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(text, keywords, message):
    Path("det.txt").write_text(text)
    with pytest.raises(ppcore.UserError, match=message):
        ppcore.track(**{"detections": "det.txt", "fps": 30} | keywords)
    assert not Path("output").exists()


@pytest.mark.parametrize(
    ("file", "chosen"),
    [("bytetrack/bytetrack_ppyoloe.yml", "JDETracker"), ("ocsort/ocsort_ppyoloe.yml", "OCSORTTracker")],
)
def test_paddledetections_configs_give_their_tracker(shared, file, chosen):
    Path("det.txt").write_text(LINES.replace("0.9", "0.45").replace("0.8", "0.45"))  # too low for a default
    result = ppcore.track(detections="det.txt", fps=30, tracker=shared / "upstream-configs/mot" / file)
    assert (result.counts["tracker"], result.counts["tracks"]) == (chosen, {"object": 1})


@pytest.mark.parametrize(
    "file", ["bytetrack/bytetrack_yolox", "ocsort/ocsort_yolox", "botsort/botsort_ppyoloe"]
)
def test_paddledetections_configs_track_with_their_detector(shared, file):
    config = shared / f"upstream-configs/mot/{file}.yml"
    small = {"width_mult": 0.125, "depth_mult": 0.33}
    model = ppcore.build_model(ppcore.load_config(config, small))
    paddle.save(model.state_dict(), "detector.pdparams")
    clip, overrides = write_clip("clip.mp4", moving_scene(2)), small | {"det_weights": "detector.pdparams"}
    result = ppcore.track(None, clip, overrides, config=config, image_size=64, visualize=False)
    assert result.counts["tracker"] == read_config(config)["ByteTrack"]["tracker"]
    assert result.counts["frames"] == 2


def test_a_bundle_takes_the_place_of_an_assembled_configs_detector(shared):
    config = shared / "upstream-configs/mot/botsort/botsort_ppyoloe.yml"
    result = ppcore.track(FIXTURE, write_clip("clip.mp4", moving_scene(2)), config=config, visualize=False)
    assert (result.counts["tracker"], result.counts["frames"]) == ("BOTSORTTracker", 2)


def test_an_assembled_config_brings_its_trackers_settings_and_refuses_appearance(shared):
    Path("det.txt").write_text(LINES.replace("0.9", "0.45").replace("0.8", "0.45"))
    folder, boxes = shared / "upstream-configs/mot", {"detections": "det.txt", "fps": 30}
    config = folder / "botsort/botsort_ppyoloe.yml"
    assert ppcore.track(config=config, **boxes).counts["tracks"] == {"object": 1}
    stricter = ["BOTSORTTracker.new_track_thresh=0.5"]
    assert ppcore.track(config=config, overrides=stricter, **boxes).counts["tracks"] == {}
    with pytest.raises(ppcore.UserError, match="lacks tracking by appearance"):
        ppcore.track(infer_video="clip.mp4", config=folder / "bytetrack/bytetrack_ppyoloe_pplcnet.yml")


def test_a_deployments_tracker_config_is_read():
    Path("det.txt").write_text(LINES)
    Path("t.yml").write_text("type: JDETracker\nJDETracker: {det_thresh: 0.95}\nDeepSORTTracker: {budget: 9}")
    assert ppcore.track(detections="det.txt", fps=30, tracker="t.yml").counts["tracks"] == {}
    Path("t.yml").write_text("type: DeepSORTTracker")
    with pytest.raises(ppcore.UserError, match=r"t\.yml:1: type is DeepSORTTracker\. Choose from"):
        ppcore.track(detections="det.txt", fps=30, tracker="t.yml")


def test_a_name_stays_text_in_the_events():
    Path("det.txt").write_text(LINES)
    ppcore.track(detections="det.txt", fps=30, zone={"=1+1": [0, 0, 99, 99]})
    assert "1,0.0,1,object,'=1+1,appeared" in Path("output/events.csv").read_text()


def test_an_input_is_not_written_over():
    Path("tracks.txt").write_text(LINES)
    assert main(["track", "--detections", "tracks.txt", "--fps", "30", "--output_dir", "."]) == 2
    assert Path("tracks.txt").read_text() == LINES


KILLED_AT_FRAME_40 = """
import os, signal, ppcore
from ppcore.tracking.counting import Counts
add = Counts.add
Counts.add = lambda self, n, *rest: add(self, n, *rest) if n < 40 else os.kill(os.getpid(), signal.SIGKILL)
ppcore.track(detections="det.txt", infer_video="clip.mp4")
"""


def test_a_killed_run_leaves_its_tracks_and_can_be_repeated():
    write_clip("clip.mp4", greys(50))
    Path("det.txt").write_text("".join(f"{n},-1,9,9,20,20,0.9\n" for n in range(1, 51)))
    assert (
        subprocess.run([sys.executable, "-c", KILLED_AT_FRAME_40], check=False).returncode == -signal.SIGKILL
    )
    assert len(Path("output/tracks.txt").read_text().splitlines()) == 40 and Path("output/clip.mp4").exists()
    assert ppcore.track(detections="det.txt", infer_video="clip.mp4").counts["frames"] == 50
    assert Path("output/earlier/1/clip.mp4").exists() and not list(Path("output").glob(".*"))


def write_walk(name, frames):
    Path(name).write_text("".join(f"{n},1,{n},10,50,50,1,1,1\n" for n in frames))


@pytest.mark.parametrize(
    ("keywords", "mota"), [({"duration": 1}, 0.1), ({"infer_video": "short.mp4"}, 0.1), ({"stride": 2}, 1)]
)
def test_every_frame_of_the_truth_is_scored(keywords, mota):
    write_clip("short.mp4", greys(10))
    write_walk("gt.txt", range(1, 101))
    metrics = ppcore.track(detections="gt.txt", truth="gt.txt", fps=10, **keywords).metrics
    assert metrics["MOTA"] == pytest.approx(mota) and metrics["HOTA"] < mota + 0.01


def test_a_long_stride_does_not_flatter():
    Path("gt.txt").write_text("".join(f"{n},1,{n % 10 * 60},10,50,50,1,1,1\n" for n in range(1, 101)))
    assert ppcore.track(detections="gt.txt", truth="gt.txt", fps=30, stride=10).metrics["HOTA"] < 0.1


@pytest.mark.parametrize("first", [0, 1])
def test_frames_may_count_from_zero(first):
    Path("gt.txt").write_text("".join(f"{n},1,{n},10,50,50,1,0,1\n" for n in range(5)))
    write_walk("det.txt", range(first, first + 5))
    assert ppcore.track(detections="det.txt", truth="gt.txt", fps=30).metrics["MOTA"] == 1
    assert np.loadtxt("output/tracks.txt", delimiter=",")[:, 0].tolist() == [1, 2, 3, 4, 5]
