"""Score and time the trackers on stored detections, beside those of `trackers` if that is installed.

python -m benchmarks.tracking scores "$PPCORE_TEST_DATA/data/mot17-val-half"
python -m benchmarks.tracking crowd --objects 300
python -m benchmarks.tracking crossings "$PPCORE_TEST_DATA/data/street-video/gt/gt.txt" [--tracks tracks.txt]
"""

import argparse
import time
from collections.abc import Callable, Iterator
from configparser import ConfigParser
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ppcore import Detections
from ppcore.report.text import text_table
from ppcore.tracking.base import Tracker
from ppcore.tracking.counting import Counts
from ppcore.tracking.mot_format import BoxFile, StoredDetections
from ppcore.tracking.running import build_tracker, tracker_names
from ppcore.tracking.scores import TrackScorer, joint_scores
from ppcore.tracking.zones import lines_of

TUNING = ("MOT17-02", "MOT17-05", "MOT17-10")  # the default's settings are chosen on these alone
_KEYS = ("HOTA", "MOTA", "IDF1")

Frames = dict[int, Detections]
Run = Callable[[Frames, float], tuple[Frames, list[float]]]
"""From detections by frame and the frame rate, to tracked objects and each step's CPU seconds."""


def run_own(tracker: Tracker, frames: Frames, fps: float) -> tuple[Frames, list[float]]:
    tracker.reset(0.5)
    results, seconds = {}, []
    for index, found in frames.items():
        start = time.process_time()
        results[index] = tracker.update(found, index / fps)
        seconds.append(time.process_time() - start)
    return results, seconds


def run_peer(name: str, frames: Frames, fps: float) -> tuple[Frames, list[float]]:
    import supervision
    import trackers

    tracker = getattr(trackers, name)(frame_rate=fps / np.diff(list(frames))[0])
    results, seconds = {}, []
    for index, found in frames.items():
        given = supervision.Detections(found.boxes, confidence=found.scores, class_id=found.class_ids)
        start = time.process_time()
        out = tracker.update(given)
        seconds.append(time.process_time() - start)
        ids = out.tracker_id if len(out) else np.zeros(0, int)
        results[index] = Detections(out.xyxy, np.ones(len(ids)), 0 * ids, track_ids=ids)[ids >= 0]
    return results, seconds


def contestants() -> dict[str, Run]:
    peers = ("ByteTrackTracker", "OCSORTTracker") if find_spec("trackers") else ()
    own: dict[str, Run] = {name: partial(run_own, build_tracker(name)) for name in tracker_names()}
    return own | {f"trackers.{name}": partial(run_peer, name) for name in peers}


def read_sequence(folder: Path, detections: str, stride: int) -> tuple[Frames, float]:
    info, stored = ConfigParser(), StoredDetections(folder / "det" / detections)
    info.read(folder / "seqinfo.ini")
    indices = range(0, info.getint("Sequence", "seqLength"), stride)
    return {index: stored[index] for index in indices}, info.getfloat("Sequence", "frameRate")


def scores(data: Path, detections: str, stride: int) -> str:
    folders = sorted(info.parent for info in data.glob("*/seqinfo.ini"))
    sequences = {folder: read_sequence(folder, detections, stride) for folder in folders}
    groups = {
        "all": folders,
        "tuning": [folder for folder in folders if folder.name in TUNING],
        "others": [folder for folder in folders if folder.name not in TUNING],
    }
    groups = {name: members for name, members in groups.items() if members}
    rows = []
    for name, run in contestants().items():
        scorers, seconds = {folder: TrackScorer(folder / "gt/gt.txt") for folder in folders}, []
        for folder, sequence in sequences.items():
            results, steps = run(*sequence)
            seconds += steps
            for index, found in results.items():
                scorers[folder].add(index, found)
        joint = [joint_scores(scorers[folder] for folder in members) for members in groups.values()]
        cells = [" / ".join(f"{100 * each[key]:.1f}" for key in _KEYS) for each in joint]
        rows.append([name, *cells, f"{1000 * np.mean(seconds):.2f}"])
    return text_table([" / ".join(_KEYS), *groups, "CPU ms"], rows)


def crowd_frames(objects: int) -> Iterator[Detections]:
    """People who walk straight through one another in 1920 x 1080, with noisy boxes and a few misses."""
    random = np.random.default_rng(0)
    starts, speeds = random.uniform(0, (1920, 1080), (objects, 2)), random.normal(0, 1.5, (objects, 2))
    sizes = random.uniform(0.7, 1.4, (objects, 1)) * (30, 75)
    for index in range(200):
        corners = starts + speeds * index
        boxes = np.hstack([corners, corners + sizes]) + random.normal(0, 1, (objects, 4))
        confidence = 0.98 - np.minimum(random.exponential(0.12, objects), 0.95)
        yield Detections(boxes.astype(np.float32), confidence.astype(np.float32), np.zeros(objects, int))


def crowd(objects: int) -> str:
    frames, rows = dict(enumerate(crowd_frames(objects))), []
    for name, run in contestants().items():
        milliseconds = 1000 * np.array(run(frames, 30)[1])
        rows.append([name, *(f"{value:.1f}" for value in np.percentile(milliseconds, [50, 99]))])
    return text_table([f"CPU ms with {objects} objects", "median", "99th percentile"], rows)


def tracks_in(path: Path) -> Frames:
    file = BoxFile.read(path)
    every = Detections(file.boxes, np.ones(len(file.ids)), 0 * file.ids, ("object",), track_ids=file.ids)
    return {index: every[file.rows_of(index)] for index in range(file.frames[-1] + 1)}


def crossings(truth: Path, tracks: list[Path], columns: list[int], fps: float) -> str:
    """At upright lines: from the true tracks, from the true boxes without their ids, and from `tracks`."""
    true = tracks_in(truth)
    bare = {index: Detections(t.boxes, t.scores, t.class_ids, t.class_names) for index, t in true.items()}
    sources = {"true tracks": true}
    sources |= {name: run_own(build_tracker(name), bare, fps)[0] for name in tracker_names()}
    sources |= {str(path): tracks_in(path) for path in tracks}
    rows = []
    for name, frames in sources.items():
        counts = Counts(lines_of([(x, -9999, x, 9999) for x in columns]), [], memory=3)
        for index, found in frames.items():
            counts.add(index, index / fps, found)
        counts.close()
        lines = counts.crossings.values()
        rows.append([name, *(" / ".join(str(way.total()) for way in ways.values()) for ways in lines)])
    return text_table(["right / left", *(f"x = {x}" for x in columns)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands, parsers = parser.add_subparsers(required=True), {}
    for function in (scores, crowd, crossings):
        parsers[function.__name__] = commands.add_parser(function.__name__)
        parsers[function.__name__].set_defaults(measure=function)
    parsers["scores"].add_argument("data", type=Path, help="a folder of MOTChallenge's sequences")
    parsers["scores"].add_argument("--detections", default="det_yolox.txt", help="in each one's det/")
    parsers["scores"].add_argument("--stride", type=int, default=1)
    parsers["crowd"].add_argument("--objects", type=int, default=300)
    parsers["crossings"].add_argument("truth", type=Path)
    parsers["crossings"].add_argument("--tracks", type=Path, nargs="+", default=[])
    parsers["crossings"].add_argument("--columns", type=int, nargs="+", default=[192, 384, 576])
    parsers["crossings"].add_argument("--fps", type=float, default=30)
    args = vars(parser.parse_args())
    print(args.pop("measure")(**args))


if __name__ == "__main__":
    main()
