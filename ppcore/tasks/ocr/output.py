"""What `infer` writes for a line recogniser."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ppcore.errors import UserError
from ppcore.files import write_atomically
from ppcore.outputs import replacing
from ppcore.tasks.image_output import OutputWriter

log = logging.getLogger(__name__)

_LIST = "predictions.txt"


class LineOutput(OutputWriter):
    """Writes a label list with a score after each text. A reading below the threshold loses its text."""

    takes = ("draw_threshold",)

    def for_images(self, files: Sequence[Path], top: Path | None = None) -> Path:
        folder, lines = self.options.folder, []
        with replacing(folder, [_LIST], inputs=self.options.inputs):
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
            if not lines:
                raise UserError("None of the images could be read.")
            with write_atomically(folder / _LIST) as file:
                file.write("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))
        log.info("Wrote %s", folder / _LIST)
        return folder / _LIST
