"""What a pipeline's later stages came to say of each track."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ppcore.structures import Detections
from ppcore.structures.answers import caption_of


class TrackAnswer(NamedTuple):
    track_id: int
    label: str
    first_frame: int  # from 1, as in `tracks.txt`
    last_frame: int
    stage: str
    answer: str
    score: float | None


@dataclass
class _Track:
    first_frame: int
    last_frame: int = 0
    time: float = 0.0
    label: str = ""
    answers: dict[str, Any] = field(default_factory=dict)


class AnswerLog:
    """Reports each track's last votes once it has been unseen for `memory` seconds."""

    def __init__(self, memory: float, report: Callable[[TrackAnswer], object]) -> None:
        self.memory, self.report = memory, report
        self._open: dict[int, _Track] = {}

    def add(self, frame: int, time: float, tracked: Detections) -> None:
        assert tracked.track_ids is not None
        for row, (number, label) in enumerate(zip(tracked.track_ids.tolist(), tracked.labels, strict=True)):
            track = self._open.setdefault(number, _Track(frame + 1))
            track.last_frame, track.time, track.label = frame + 1, time, label
            track.answers |= dict(_answers(tracked, row))
        self.close(time - self.memory)

    def close(self, before: float = float("inf")) -> None:
        """End the tracks that were last seen before this time."""
        for number in [number for number, track in self._open.items() if track.time < before]:
            track = self._open.pop(number)
            for stage, answer in track.answers.items():
                score = round(answer.score, 4) if hasattr(answer, "score") else None
                self.report(
                    TrackAnswer(
                        number, track.label, track.first_frame, track.last_frame, stage, answer.caption, score
                    )
                )


def _answers(found: Detections, row: int) -> Iterator[tuple[str, Any]]:
    """By stage. Of the objects inside this one, the best speaks."""
    for stage, column in found.data.items():
        if isinstance(answer := column[row], Detections) and len(answer):
            yield from _answers(answer, 0)
        elif caption_of(answer):
            yield stage, answer
