"""What `track` writes: tracks, events, counts and the drawn video."""

import csv
import json
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ppcore.console import show_progress
from ppcore.data.tabular.table import as_text
from ppcore.files import write_atomically
from ppcore.media.frames import Frame, Video
from ppcore.media.recording import Recorder, until_stopped
from ppcore.outputs import replacing
from ppcore.structures import Array
from ppcore.structures.draw import draw_boxes, draw_detections
from ppcore.tasks.image_output import listed
from ppcore.tracking.answer_log import AnswerLog, TrackAnswer
from ppcore.tracking.counting import Counts, Event
from ppcore.tracking.mot_format import track_lines
from ppcore.tracking.scores import TrackScorer
from ppcore.tracking.zones import Line, Zone

log = logging.getLogger(__name__)

TRACKS, EVENTS, COUNTS, ANSWERS = "tracks.txt", "events.csv", "counts.json", "answers.csv"
_REFRESH = 2.0  # seconds between updates of the counts
_PLACE_COLOUR = (255, 220, 0)


@dataclass(frozen=True)
class Tracking:
    """What `track` found."""

    folder: Path
    counts: dict[str, Any]  # as in `counts.json`
    metrics: dict[str, float] | None  # against the true tracks, if they were given
    video: Path | None  # the drawn one

    def __str__(self) -> str:
        rows = [f"Tracks in {self.counts['frames']} frame(s): {listed(self.counts['tracks'])}"]
        for name, line in self.counts["lines"].items():
            ways = (f"going {way}, {listed(counts)}" for way, counts in line.items() if way != "points")
            rows.append(f"Line {name}: {'; '.join(ways)}")
        for name, zone in self.counts["zones"].items():
            uses = [
                f"{label}, {use['visits']} visit(s) of {use['mean_dwell_seconds'] or 0:.1f} s on average, "
                f"at most {use['max_occupancy']} at once"
                for label, use in zone["classes"].items()
            ]
            rows.append(f"Zone {name}: {'; '.join(uses) or 'nothing'}")
        if self.metrics:
            rows.append("  ".join(f"{key} {self.metrics[key]:.3f}" for key in ("HOTA", "MOTA", "IDF1")))
        return "\n".join(rows)


@dataclass(frozen=True)
class TrackingOutput:
    folder: Path
    counts: Counts
    class_numbers: Sequence[int]  # what `tracks.txt` calls each class
    about: dict[str, Any]  # how the tracks were made
    draws: bool = True
    scorer: TrackScorer | None = None
    has_answers: bool = False  # the frames are a pipeline's

    def write(self, video: Video, frames: Iterable[Frame], inputs: Sequence[Path] = ()) -> Tracking:
        """Go through the video's tracked `frames`. Whatever ends that, the files hold the frames so far."""
        folder, counts = self.folder, self.counts
        places: list[Line | Zone] = [*counts.lines, *counts.zones]
        drawn = [f"{video.stem}.mp4"] if self.draws else []
        with (
            replacing(
                folder,
                [TRACKS, EVENTS, COUNTS, *[ANSWERS] * self.has_answers],
                drawings=drawn,
                inputs=[*video.files, *inputs],
            ),
            until_stopped(video.is_live),
            ExitStack() as stack,
        ):
            tracks, events = (
                stack.enter_context((folder / name).open("w", encoding="utf-8", newline=""))
                for name in (TRACKS, EVENTS)
            )
            table = csv.writer(events)
            table.writerow(Event._fields)
            counts.on_event = lambda event: table.writerow(
                event._replace(label=as_text(event.label), place=as_text(event.place))
            )
            stack.callback(self._write_counts)
            stack.callback(counts.close)
            answers = stack.enter_context(self._answer_log()) if self.has_answers else None
            recorder = stack.enter_context(closing(Recorder(folder / f"{video.stem}.mp4", video.frame_rate)))
            stack.enter_context(closing(video.frames))
            refreshed = -_REFRESH
            for frame in show_progress(frames, "tracking", video.length):
                assert frame.time is not None
                if not counts.frames and frame.image.size:
                    _warn_of_places_outside(places, *frame.image.shape[:2])
                tracks.write(track_lines(frame.index, frame.prediction, self.class_numbers))
                counts.add(frame.index, frame.time, frame.prediction)
                if answers:
                    answers.add(frame.index, frame.time, frame.prediction)
                if self.scorer:
                    self.scorer.add(frame.index, frame.prediction)
                if self.draws:
                    recorder.add(partial(_drawn, frame, places, _captions(counts)), frame.time)
                tracks.flush()
                events.flush()
                if time.monotonic() > refreshed + _REFRESH:
                    refreshed = time.monotonic()
                    self._write_counts()
        metrics = self.scorer.scores() if self.scorer else None
        summary = self._write_counts(metrics)
        log.info("The output is in %s", folder)
        return Tracking(folder, summary, metrics, folder / drawn[0] if drawn and counts.frames else None)

    @contextmanager
    def _answer_log(self) -> Iterator[AnswerLog]:
        with (self.folder / ANSWERS).open("w", buffering=1, encoding="utf-8", newline="") as file:
            table = csv.writer(file)
            table.writerow(TrackAnswer._fields)

            def write(row: TrackAnswer) -> None:
                table.writerow(row._replace(label=as_text(row.label), answer=as_text(row.answer)))

            with closing(AnswerLog(self.counts.memory, write)) as answers:
                yield answers

    def _write_counts(self, metrics: dict[str, float] | None = None) -> dict[str, Any]:
        summary = self.about | self.counts.summary() | ({"metrics": metrics} if metrics else {})
        with write_atomically(self.folder / COUNTS) as file:
            file.write(json.dumps(summary, indent=2, ensure_ascii=False).encode(errors="replace"))
        return summary


def _warn_of_places_outside(places: Sequence[Line | Zone], height: int, width: int) -> None:
    for place in places:
        points = np.array(place.points)
        if (points.min(axis=0) >= (width, height)).any() or (points.max(axis=0) <= 0).any():
            log.warning("%s lies outside the frame, which is %d wide and %d high.", place.name, width, height)


def _captions(counts: Counts) -> list[str]:
    return [
        *(
            f"{name}: {', '.join(f'{crossed.total()} {way}' for way, crossed in ways.items())}"
            for name, ways in counts.crossings.items()
        ),
        *(f"{name}: {inside.total()}" for name, inside in counts.occupancy.items()),
    ]


def _drawn(frame: Frame, places: Sequence[Line | Zone], captions: Sequence[str]) -> Array:
    image = draw_detections(frame.image, frame.prediction)
    if not places:
        return image
    outlines = [np.array(place.points).round().astype(np.int32) for place in places]
    cv2.polylines(image, outlines, True, _PLACE_COLOUR, max(2, max(image.shape) // 400))
    corners = np.array([place.points[0] * 2 for place in places])
    return draw_boxes(image, corners, captions, [_PLACE_COLOUR] * len(places))
