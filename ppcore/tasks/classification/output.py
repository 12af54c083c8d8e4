"""What `infer` writes for an image classifier: a table, captioned images and videos, and sorted copies."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ppcore.data.classification.folders import FolderWriter
from ppcore.data.tabular.table import write_table
from ppcore.media.frames import Frame
from ppcore.processors.classification import Classification
from ppcore.structures import Array
from ppcore.structures.draw import readable_name
from ppcore.tasks.image_output import TABLE, DrawingWriter, draw_caption, listed, source_of

log = logging.getLogger(__name__)


class ClassOutput(DrawingWriter):
    """The table has every image. One that scores less than a threshold is not captioned, or not sorted."""

    label_formats = ("folders",)

    def result_files(self) -> list[str]:
        return [TABLE]

    def draw(self, image: Array, shown: Classification) -> Array:
        if shown.score < (self.options.draw_threshold or 0):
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
            if labels and found.score >= (options.least_saved or 0):
                labels.add(name, found.class_id, frame.image, frame.path)
            return found

        try:
            yield save
        finally:  # unreadable files, a lost camera or Ctrl-C must not cost the results so far
            unit, table = "frame" if is_video else "image", options.folder / TABLE
            if rows:
                write_table(table, [[unit, "prediction", "score"], *rows])
                tally = listed(Counter(row[1] for row in rows)) if rows[1:] else " ".join(rows[0][1:])
                log.info("The class of %d %s(s): %s. The table is %s", len(rows), unit, tally, table)
            if labels and labels.count:
                log.info(
                    "The model-labelled set is %s, with %d of them. Review it before training on it.",
                    *(labels.folder, labels.count),
                )
