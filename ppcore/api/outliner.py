"""`ppcore.outliner`."""

from pathlib import Path

from ppcore.api.request import verb
from ppcore.workflows.label.outliner import Outliner


@verb
def outliner(weights: str | Path | None = None, device: str = "auto") -> Outliner:
    """A model whose `outline` gives the masks of the objects that boxes or clicks point at.

    Args:
        weights: A SAM 2 checkpoint of `transformers`, as a folder or `hf://owner/name`.
            By default it is SAM 2.1 tiny.
        device: Such as `cpu` or `gpu:1`. By default it is an accelerator, if there is one.
    """
    return Outliner.open(weights, {"device": device})
