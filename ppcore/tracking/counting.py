"""Counting tracks, their crossings of lines, and their stays in zones, in memory that does not grow."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from ppcore.structures import Detections
from ppcore.tracking.zones import Line, Point, Zone

Anchor: TypeAlias = Literal["center", "bottom"]

_MARGIN = 0.25  # of its own size: how far past a line or out of a zone an object must be, as boxes jitter


class Event(NamedTuple):
    frame: int  # from 1, as in `tracks.txt`
    time: float
    track_id: int
    label: str
    place: str
    event: str  # a line's direction; or entered, appeared, exited or vanished
    dwell_seconds: float | None = None


@dataclass
class _Side:
    """Where a track stands with a line."""

    is_past: bool  # as it was last counted
    was_clear: bool = False  # it has been beyond the margin
    went_through: bool = False  # its last change of sides was between the line's ends


@dataclass
class _Track:
    number: int
    label: str
    point: Point
    sides: list[_Side]
    stays: dict[str, tuple[float, float]] = field(default_factory=dict)  # a zone's first and last time
    frame: int = 0
    time: float = 0.0


@dataclass
class _Use:
    """How one class uses one zone."""

    events: Counter[str] = field(default_factory=Counter)
    most: int = 0
    presences: int = 0  # summed over frames
    dwell: float = 0.0
    longest: float = 0.0

    def summary(self, frames: int) -> dict[str, Any]:
        ended = self.events["exited"] + self.events["vanished"]
        return {
            "visits": self.events["entered"] + self.events["appeared"],
            "entered": self.events["entered"],
            "exited": self.events["exited"],
            "max_occupancy": self.most,
            "mean_occupancy": round(self.presences / frames, 3),
            "max_dwell_seconds": round(self.longest, 3) if ended else None,
            "mean_dwell_seconds": round(self.dwell / ended, 3) if ended else None,
        }


class Counts:
    """Takes each frame's tracked objects. A track that is unseen for `memory` seconds has ended."""

    def __init__(
        self,
        lines: Sequence[Line],
        zones: Sequence[Zone],
        anchor: Anchor = "center",
        memory: float = 2.0,
        on_event: Callable[[Event], object] = lambda event: None,
    ) -> None:
        self.lines, self.zones, self.anchor = lines, zones, anchor
        self.memory, self.on_event = memory, on_event
        self.frames = 0
        self.tracks: Counter[str] = Counter()
        self.crossings = {line.name: {way: Counter[str]() for way in line.directions} for line in lines}
        self.occupancy = {zone.name: Counter[str]() for zone in zones}  # in the latest frame
        self._uses: dict[str, dict[str, _Use]] = {zone.name: defaultdict(_Use) for zone in zones}
        self._open: dict[int, _Track] = {}

    def add(self, frame: int, time: float, tracked: Detections) -> None:
        assert tracked.track_ids is not None
        self.frames += 1
        self.occupancy = {zone.name: Counter() for zone in self.zones}
        rows = zip(tracked.track_ids.tolist(), tracked.labels, tracked.boxes.tolist(), strict=True)
        for number, label, box in rows:
            self._move(number, label, box, frame, time)
        for name, inside in self.occupancy.items():
            for label, count in inside.items():
                use = self._uses[name][label]
                use.most, use.presences = max(use.most, count), use.presences + count
        for track in [track for track in self._open.values() if time - track.time > self.memory]:
            self._end(track)

    def close(self) -> None:
        """End the tracks that are still open."""
        for track in list(self._open.values()):
            self._end(track)

    def summary(self) -> dict[str, Any]:
        """What `counts.json` holds."""
        lines = {
            line.name: {"points": list(map(list, line.points))}
            | {way: dict(counts) for way, counts in self.crossings[line.name].items()}
            for line in self.lines
        }
        zones = {
            zone.name: {
                "points": list(map(list, zone.points)),
                "classes": {label: use.summary(self.frames) for label, use in self._uses[zone.name].items()},
            }
            for zone in self.zones
        }
        return {"frames": self.frames, "tracks": dict(+self.tracks), "lines": lines, "zones": zones}

    def _move(self, number: int, label: str, box: Sequence[float], frame: int, time: float) -> None:
        left, top, right, bottom = box
        point = (left + right) / 2, bottom if self.anchor == "bottom" else (top + bottom) / 2
        if is_new := number not in self._open:
            sides = [_Side(line.distance(point) > 0) for line in self.lines]
            self._open[number] = _Track(number, label, point, sides)
        track = self._open[number]
        self.tracks[track.label] -= not is_new  # a tracker may change its mind about the class
        self.tracks[label] += 1
        before, track.point, track.label, track.frame, track.time = track.point, point, label, frame, time

        width, height = right - left, bottom - top
        for line, side in zip(self.lines, track.sides, strict=True):
            distance = line.distance(point)
            if (distance > 0) != (line.distance(before) > 0):
                side.went_through = line.is_passed_through(before, point)
            if abs(distance) > _MARGIN * (width * abs(line.normal[0]) + height * abs(line.normal[1])):
                side.was_clear = True
                self._settle(track, line, side)
        for zone in self.zones:
            depth, stay = zone.depth(point), track.stays.get(zone.name)
            if depth >= 0:
                track.stays[zone.name] = stay[0] if stay else time, time
                if not stay:
                    self._note_visit(track, zone.name, "appeared" if is_new else "entered")
            elif stay and -depth > _MARGIN * min(width, height):
                self._end_stay(track, zone.name, "exited")
            if zone.name in track.stays:
                self.occupancy[zone.name][label] += 1

    def _settle(self, track: _Track, line: Line, side: _Side) -> None:
        """Count a crossing, if the track is not on the side where it last was counted."""
        is_past = line.distance(track.point) > 0
        if is_past != side.is_past and side.went_through:
            way = line.directions[not is_past]
            self.crossings[line.name][way][track.label] += 1
            self._announce(track, line.name, way)
        side.is_past = is_past

    def _end(self, track: _Track) -> None:
        del self._open[track.number]
        for line, side in zip(self.lines, track.sides, strict=True):
            if side.was_clear:  # one that only ever stood on the line has crossed nothing
                self._settle(track, line, side)
        for name in list(track.stays):
            self._end_stay(track, name, "vanished")

    def _end_stay(self, track: _Track, zone: str, event: str) -> None:
        first, last = track.stays.pop(zone)
        use = self._uses[zone][track.label]
        use.dwell, use.longest = use.dwell + last - first, max(use.longest, last - first)
        self._note_visit(track, zone, event, round(last - first, 3))

    def _note_visit(self, track: _Track, zone: str, event: str, dwell: float | None = None) -> None:
        self._uses[zone][track.label].events[event] += 1
        self._announce(track, zone, event, dwell)

    def _announce(self, track: _Track, place: str, event: str, dwell: float | None = None) -> None:
        time = round(track.time, 3)
        self.on_event(Event(track.frame + 1, time, track.number, track.label, place, event, dwell))
