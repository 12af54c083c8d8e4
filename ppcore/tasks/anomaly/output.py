"""What `infer` writes for an anomaly model: a table of verdicts, and each photo under its heat map."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ppcore.media.frames import Frame
from ppcore.processors.anomaly import Anomaly
from ppcore.structures import Array
from ppcore.tasks.image_output import RecordWriter, listed
from ppcore.tasks.result_table import OBJECT_COLUMNS, Row

log = logging.getLogger(__name__)


class AnomalyOutput(RecordWriter):
    """`save_table` has a row for each region, and one for each photo that passes."""

    def draw(self, image: Array, shown: Anomaly) -> Array:
        return np.asarray(shown.draw(image))

    def table_rows(self, prediction: Anomaly) -> Sequence[Row]:
        verdict = {"is_anomalous": prediction.is_anomalous, "photo_score": prediction.score}
        return [verdict | row for row in prediction.regions.to_dicts() or [{**OBJECT_COLUMNS, "area": None}]]

    @contextmanager
    def saving(self, is_video: bool) -> Iterator[Callable[[Frame, Path], Anomaly]]:
        tally: Counter[str] = Counter()
        with super().saving(is_video) as save:

            def save_and_count(frame: Frame, name: Path) -> Anomaly:
                found = save(frame, name)
                tally["failed" if found.is_anomalous else "passed"] += 1
                return found

            yield save_and_count
        log.info("%s.", listed(tally))
