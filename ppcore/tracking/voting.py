"""One answer for each track, from a few looks at it."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ppcore.media.frames import Frame
from ppcore.ops.boxes import pairwise_iou
from ppcore.structures import Affine, Array, Detections, Size
from ppcore.structures.answers import caption_of, is_blank, moved_answer
from ppcore.tracking.running import time_of

_LONGEST_GAP = 16  # frames between two looks at an object
_VOTERS = 9  # the latest looks; an object that comes nearer is seen better
_SAME_PART = 0.3  # the IoU, in two looks, of a part of an object


@dataclass
class _Track:
    looks: deque[tuple[Any, Array]] = field(default_factory=lambda: deque(maxlen=_VOTERS))  # answer and box
    winner: Any = None  # in the place of the last look's box
    gap: int = 1
    wait: int = 0
    time: float = 0.0


class Ballots:
    """One stage's looks at each track. A track that is unseen for `memory` seconds is forgotten.

    The looks come `every` so many frames, or else at gaps that double.
    """

    def __init__(self, memory: float, every: int | None = None) -> None:
        self.memory, self.every = memory, every
        self._tracks: dict[int, _Track] = {}

    def due(self, found: Detections, frame: Frame) -> Array:
        """[N] bool: which of the next frame's tracked objects are to be looked at."""
        assert found.track_ids is not None
        time = time_of(frame)
        for number in found.track_ids.tolist():
            track = self._tracks.setdefault(number, _Track())
            track.time, track.wait = time, track.wait - 1
        self._tracks = {n: track for n, track in self._tracks.items() if time - track.time <= self.memory}
        return np.array([self._tracks[number].wait <= 0 for number in found.track_ids.tolist()], bool)

    def count(self, found: Detections, answers: Array, size: Size) -> Array:
        """Add that frame's answers, of which some are None, and return each object's by vote."""
        assert found.track_ids is not None
        winners = np.full(len(found), None, object)
        for row, (number, box) in enumerate(zip(found.track_ids.tolist(), found.boxes, strict=True)):
            track = self._tracks[number]
            if answers[row] is not None:
                track.looks.append((answers[row], box))
                track.winner = vote([_carried(answer, then, box, size) for answer, then in track.looks])
                track.wait, track.gap = self.every or track.gap, min(2 * track.gap, _LONGEST_GAP)
            if track.looks:
                winners[row] = _carried(track.winner, track.looks[-1][1], box, size)
        return winners


def vote(answers: Sequence[Any]) -> Any:
    """The answer that most looks gave, at its best score. Blanks abstain, and the higher scores break a tie.

    Shapes cannot be counted, so the last ones stand, with a vote on what was said of each.
    """
    if isinstance(last := answers[-1], Detections):
        return replace(last, data={name: _vote_on_parts(answers, name) for name in last.data})
    alike = defaultdict(list)
    for answer in answers:
        if caption_of(answer) and not is_blank(answer):
            alike[caption_of(answer)].append(answer)
    if not alike:
        return last
    return max(max(alike.values(), key=lambda same: (len(same), sum(map(_score, same)))), key=_score)


def _vote_on_parts(looks: Sequence[Detections], name: str) -> Array:
    voters: list[list[Any]] = [[] for _ in range(len(looks[-1]))]
    for look in (look for look in looks[:-1] if len(look)):
        for row, overlaps in enumerate(pairwise_iou(looks[-1].boxes, look.boxes)):
            if overlaps.max() >= _SAME_PART and (answer := look.data[name][overlaps.argmax()]) is not None:
                voters[row].append(answer)
    pairs = zip(voters, looks[-1].data[name], strict=True)
    return np.fromiter((None if last is None else vote([*earlier, last]) for earlier, last in pairs), object)


def _score(answer: Any) -> float:
    return getattr(answer, "score", 0.0)


def _carried(answer: Any, then: Array, now: Array, size: Size) -> Any:
    """Its shapes go along with the object's box."""
    if np.array_equal(then, now):
        return answer
    scale = (now[2:] - now[:2]) / np.maximum(then[2:] - then[:2], 1e-3)
    (xx, yy), (dx, dy) = scale.tolist(), (now[:2] - scale * then[:2]).tolist()
    return moved_answer(answer, Affine(xx, 0, dx, 0, yy, dy), size)
