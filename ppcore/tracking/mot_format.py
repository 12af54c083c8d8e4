"""MOTChallenge's text format: `frame, id, left, top, width, height, score, class, ...`, a box a line."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ppcore.errors import UserError
from ppcore.files import read_text
from ppcore.structures import Array, Detections

log = logging.getLogger(__name__)

NO_CLASS = -1
_COLUMNS = ("frame", "id", "left", "top", "width", "height", "score", "class")
_MOST_FRAMES = 10_000_000  # four days of video
_SPELLINGS = {2: ("left", "x", "x1", "xmin"), 4: ("width", "w")}


@dataclass(frozen=True)
class BoxFile:
    """The lines of such a file, in the order of their frames."""

    path: Path
    frames: Array  # from 0, where the file counts from 1 unless it has a frame 0
    ids: Array
    boxes: Array  # xyxy
    scores: Array  # in true tracks, 0 marks a box that is not scored
    classes: Array  # the file's own numbers, or `NO_CLASS`

    @classmethod
    def read(cls, path: Path) -> "BoxFile":
        table = _table(path)
        table = table[np.argsort(table[:, 0], kind="stable")]
        boxes = np.hstack([table[:, 2:4], table[:, 2:4] + table[:, 4:6]])
        frames, ids, classes = table[:, [0, 1, 7]].astype(np.int64).T
        if not frames[0]:
            log.info("%s counts its frames from 0, so 0 is the video's first.", path)
        return cls(path, frames - min(frames[0], 1), ids, boxes, table[:, 6], classes)

    def rows_of(self, frame: int) -> slice:
        return slice(*np.searchsorted(self.frames, [frame, frame + 1]))


class StoredDetections:
    """Another detector's boxes, read from a file in place of a model."""

    def __init__(self, path: Path) -> None:
        self.file = file = BoxFile.read(path)
        numbers, class_ids = np.unique(file.classes, return_inverse=True)
        self.class_numbers: list[int] = numbers.tolist()
        self.class_names = tuple("object" if n == NO_CLASS else f"class {n}" for n in self.class_numbers)
        scores = np.ones_like(file.scores) if (file.scores == -1).all() else file.scores
        if not 0 <= scores.min() <= scores.max() <= 1:
            log.warning(
                "%s has scores from %g to %g. Those outside 0 to 1 are taken as 0 or 1.",
                *(path, scores.min(), scores.max()),
            )
        boxes, scores = file.boxes.astype(np.float32), scores.clip(0, 1).astype(np.float32)
        self._all = Detections(boxes, scores, class_ids, self.class_names)

    @property
    def stride(self) -> int:
        """The step between the frames that the detector saw, as far as the file shows it."""
        frames = np.unique(self.file.frames)
        return int(np.gcd.reduce(frames)) if len(frames) >= 10 else 1

    def __getitem__(self, frame: int) -> Detections:
        rows, every = self.file.rows_of(frame), self._all
        return Detections(every.boxes[rows], every.scores[rows], every.class_ids[rows], self.class_names)


def track_lines(frame: int, tracked: Detections, class_numbers: Sequence[int]) -> str:
    """One frame of `tracks.txt`. The class is ninth, as TrackEval refuses an eighth number above 1."""
    assert tracked.track_ids is not None
    columns = tracked.track_ids, tracked.boxes, tracked.scores, tracked.class_ids
    return "".join(
        f"{frame + 1},{number},{x1:.2f},{y1:.2f},{x2 - x1:.2f},{y2 - y1:.2f},{score:.3f},"
        f"-1,{class_numbers[class_id]},-1\n"
        for number, (x1, y1, x2, y2), score, class_id in zip(*(c.tolist() for c in columns), strict=True)
    )


def _table(path: Path) -> Array:
    """[N, 8] numbers. What a line leaves out is a score of 1 and no class."""
    lines = enumerate(read_text(path).split("\n"), 1)
    rows = [(number, cells) for number, line in lines if (cells := _cells(line))]
    if rows and _is_header(rows[0][1]):
        del rows[0]
    if not rows:
        raise UserError(f"{path}: holds no boxes. Each line is {', '.join(_COLUMNS)}.")
    table = np.empty((len(rows), len(_COLUMNS)))
    for row, (number, cells) in zip(table, rows, strict=True):
        try:
            values = list(map(float, cells))
            if len(values) != len(rows[0][1]) or not 6 <= len(values) <= 10:
                raise ValueError
        except ValueError:
            raise UserError(
                f"{path}:{number}: is not in MOTChallenge's format. Each line has the same 6 to 10 numbers, "
                f"which start with {', '.join(_COLUMNS)}."
            ) from None
        row[:] = [*values, 1, NO_CLASS][:8] if len(values) == 6 else [*values, NO_CLASS][:8]
        if values[7::2] == [-1, -1]:  # as `track_lines` writes it
            row[7] = values[8]
    if table[:, 7].min() < NO_CLASS or (table[:, 7] % 1).any():  # MOT15 has a place in the world there
        table[:, 7] = NO_CLASS

    frames, ids = table[:, 0], table[:, 1]
    for is_faulty, fault in [
        (~(np.abs(table) < 1e15).all(axis=1), "has a number that is not finite"),
        ((frames < 0) | (frames > _MOST_FRAMES), f"has a frame outside 0 to {_MOST_FRAMES:,}"),
        ((frames != frames.round()) | (ids != ids.round()), "has a frame or an id that is not whole"),
        ((table[:, 4:6] < 0).any(axis=1), "has a negative width or height"),
    ]:
        if is_faulty.any():
            raise UserError(f"{path}:{rows[is_faulty.argmax()][0]}: {fault}. Correct the line.")
    return table


def _cells(line: str) -> list[str]:
    """Where a spreadsheet separates with semicolons or tabs, a comma is the decimal mark."""
    line = line.replace('"', "").strip().rstrip(",; \t")
    if line.startswith(("#", "sep=")):
        return []
    if len(cells := re.split(r"[;\t]", line)) > 5 and not any(cell.endswith(",") for cell in cells):
        return [cell.replace(",", ".") for cell in cells]
    return line.split(",") if "," in line else line.split()


def _is_header(cells: Sequence[str]) -> bool:
    """Only one that names these columns, since a table with corners in their place would be misread."""
    names = [re.sub(r"bb(ox)?_|[\s<>]", "", cell.lower()) for cell in cells]
    return len(names) > 5 and "frame" in names[0] and all(names[at] in _SPELLINGS[at] for at in _SPELLINGS)
