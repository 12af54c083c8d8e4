"""What `infer` writes for an image classifier: a table, captioned images and videos, and sorted copies."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ppcore.data.classes import class_ids_of
from ppcore.data.classification.folders import FolderWriter
from ppcore.data.tabular.table import write_table
from ppcore.media.frames import Frame
from ppcore.outputs import kept_current
from ppcore.processors.classification import Classification
from ppcore.processors.options import Threshold, thresholds_by_class
from ppcore.runtime.predictor import Predictor
from ppcore.structures import Array
from ppcore.structures.draw import readable_name
from ppcore.tasks.image_output import TABLE, DrawingWriter, OutputOptions, draw_caption, listed, source_of
from ppcore.tasks.result_table import Row, rows_of

log = logging.getLogger(__name__)


class ClassOutput(DrawingWriter):
    """The table has every image. One that scores less than a threshold is not captioned, or not sorted."""

    label_formats = ("folders",)

    def __init__(self, predictor: Predictor, options: OutputOptions) -> None:
        super().__init__(predictor, options)
        for threshold in (options.draw_threshold, options.save_threshold):
            class_ids_of(list(filter(None, thresholds_by_class(threshold))), predictor.class_names)

    def result_files(self) -> list[str]:
        return [TABLE]

    def table_rows(self, prediction: Classification) -> Sequence[Row]:
        return rows_of(prediction)

    def draw(self, image: Array, shown: Classification) -> Array:
        if not _reaches(shown, self.options.draw_threshold):
            return image
        caption = f"{readable_name(shown.label, shown.class_id)} {shown.score:.2f}"
        return draw_caption(image, caption, shown.class_id)

    @contextmanager
    def saving(self, is_video: bool) -> Iterator[Callable[[Frame, Path], Classification]]:
        options = self.options
        labels = options.save_labels and FolderWriter(options.folder, self.predictor.class_names)
        rows: list[list[str]] = []

        def save(frame: Frame, name: Path) -> Classification:
            found = frame.prediction
            rows.append([str(source_of(frame, is_video)), found.label, f"{found.score:.4f}"])
            if labels and _reaches(found, options.least_saved):
                labels.add(name, found.class_id, frame.image, frame.path)
            note_result()
            return found

        unit, table = "frame" if is_video else "image", options.folder / TABLE
        try:
            with kept_current(
                lambda: write_table(table, [[unit, "prediction", "score"], *rows])
            ) as note_result:
                yield save
        finally:
            if rows:
                tally = listed(Counter(row[1] for row in rows)) if rows[1:] else " ".join(rows[0][1:])
                log.info("The class of %d %s(s): %s. The table is %s", len(rows), unit, tally, table)
            if labels and labels.count:
                log.info(
                    "The model-labelled set is %s, with %d of them. Review it before training on it.",
                    *(labels.folder, labels.count),
                )


def _reaches(found: Classification, threshold: Threshold | None) -> bool:
    least = thresholds_by_class(threshold)
    return found.score >= least.get(found.label, least.get(None, 0))
