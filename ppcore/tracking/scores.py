"""HOTA, MOTA and IDF1, by motrics. MOTChallenge's own TrackEval requires the other build of OpenCV."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.errors import UserError, missing_extra
from ppcore.structures import Detections
from ppcore.tracking.mot_format import BoxFile

log = logging.getLogger(__name__)

_SCORED_CLASS = 1  # the only one that the evaluator scores


class TrackScorer:
    """Holds tracks against the true ones. Classes are not compared."""

    def __init__(self, truth: Path) -> None:
        try:
            import motrics
        except ModuleNotFoundError:
            raise missing_extra("motrics", "track") from None
        self._motrics, self.truth = motrics, BoxFile.read(truth)
        scored = np.column_stack([self.truth.frames, self.truth.ids])[self.truth.scores != 0]
        if not len(scored):
            raise UserError(f"{truth}: has no box to score: the seventh number of every line is 0.")
        pairs, counts = np.unique(scored, axis=0, return_counts=True)
        if counts.max() > 1 or pairs[:, 1].min() < 0:
            frame, number = pairs[((counts > 1) | (pairs[:, 1] < 0)).argmax()]
            raise UserError(
                f"{truth}: frame {frame + 1} has the id {number}, which is negative or is there twice. "
                "True tracks give each object an id of its own."
            )
        self._true: dict[int, Any] = {}
        self._found: dict[int, Any] = {}

    def add(self, frame: int, tracked: Detections) -> None:
        assert tracked.track_ids is not None
        self._add(frame, (tracked.track_ids.tolist(), tracked.boxes.tolist()))

    def _add(self, frame: int, found: tuple[list[int], list[Any]]) -> None:
        truth, rows = self.truth, self.truth.rows_of(frame)
        is_scored = truth.scores[rows] != 0
        # An unscored box keeps its class, by which MOTChallenge excuses finding a reflection or a rider.
        classes = np.where(is_scored, _SCORED_CLASS, truth.classes[rows])
        self._true[frame] = tuple(
            c.tolist() for c in (truth.ids[rows], truth.boxes[rows], classes, is_scored)
        )
        self._found[frame] = found

    def scores(self) -> dict[str, float]:
        """On all of the truth. A frame that a stride skipped has the last boxes, and any other has none."""
        seen = sorted(self._found)
        stride = int(np.diff(seen).min()) if len(seen) > 1 else 1
        unseen = np.setdiff1d(self.truth.frames, seen).tolist()
        held = {frame + step: self._found[frame] for frame in seen for step in range(1, stride)}
        for frame in unseen:
            self._add(frame, held.get(frame, ([], [])))
        if missed := sum(frame not in held for frame in unseen):
            log.warning(
                "%s has %d frames that were not tracked. They count as missed.", self.truth.path, missed
            )
        self._true, self._found = (dict(sorted(side.items())) for side in (self._true, self._found))
        return joint_scores([self])


def joint_scores(sequences: Iterable[TrackScorer]) -> dict[str, float]:
    """The scores of several videos together, as one after another with no id in common."""
    columns: list[list[Any]] = [[], [], [], []]
    for place, sequence in enumerate(sequences):
        motrics = sequence._motrics
        true_ids, true_boxes, ids, boxes = motrics.preprocess_motchallenge(sequence._true, sequence._found)
        true_ids, ids = ([[n + (place << 50) for n in frame] for frame in side] for side in (true_ids, ids))
        for column, part in zip(columns, (true_ids, true_boxes, ids, boxes), strict=True):
            column += part
    result = motrics.evaluate(motrics.Frames(*columns[:2]), motrics.Frames(*columns[2:]))
    return {
        "HOTA": result.hota.hota,
        "MOTA": result.clear.mota,
        "IDF1": result.identity.idf1,
        "DetA": result.hota.deta,
        "AssA": result.hota.assa,
        "id_switches": result.clear.num_switches,
    }
