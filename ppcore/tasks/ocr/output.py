"""What `infer` writes for a line recogniser."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ppcore.errors import UserError
from ppcore.files import write_atomically
from ppcore.outputs import kept_current, replacing
from ppcore.tasks.image_output import OutputWriter

log = logging.getLogger(__name__)

_LIST = "predictions.txt"


class LineOutput(OutputWriter):
    """Writes a label list with a score after each text. A reading below the threshold loses its text."""

    takes = ("draw_threshold",)

    def for_images(self, files: Sequence[Path], top: Path | None = None) -> Path:
        folder = self.options.folder
        lines: list[str] = []

        def write() -> None:
            with write_atomically(folder / _LIST) as file:
                file.write("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))

        with (
            replacing(folder, [_LIST], inputs=self.options.inputs),
            self.tabulating(files) as tabulate,
            kept_current(write) as note_result,
        ):
            for path in files:
                try:
                    found = self.predictor.predict(path, self.options.draw_threshold)
                except UserError as error:
                    if len(files) == 1:
                        raise
                    log.warning("Skipped %s", error)
                    continue
                lines.append(f"{path}\t{found.text}\t{found.score:.4f}")
                log.info("%s", lines[-1])
                tabulate({"image": path}, found)
                note_result()
            if not lines:
                raise UserError("None of the images could be read.")
        log.info("Wrote %s", folder / _LIST)
        return folder / _LIST
