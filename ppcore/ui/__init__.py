"""`ppcore.ui`: the page for labelling, training and reviewing. It uses only ppcore's public names."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

import ppcore

_NEEDED = ("fastapi", "uvicorn", "psutil")


def ui(
    folder: str | Path,
    *,
    port: int | None = None,
    weights: str | Path | None = None,
    config: str | Path | None = None,
    overrides: Sequence[str] = (),
    output_dir: str | Path | None = None,
    prompt_config: str | Path = "owlvit_b32",
    mask_weights: str | Path | None = None,
) -> None:
    """Serve the page on 127.0.0.1 and print its link, until SIGTERM or Ctrl-C.

    Args:
        folder: Photos, with labels that `check` reads or with none.
        port: The port to listen on; by default 8765, or a free one if that is taken.
        weights: A checkpoint or a bundle to draft and review with, besides those that the page trains.
        config: What the page trains, in place of the `quick` models.
        overrides: Changes to the config of each run, such as `device=gpu`.
        output_dir: Where the runs are written; `output` by default.
        prompt_config: The model that drafts boxes from class names.
        mask_weights: The SAM 2 checkpoint that gives outlines; SAM 2.1 tiny by default.
    """
    if missing := [name for name in _NEEDED if importlib.util.find_spec(name) is None]:
        raise ppcore.UserError(
            f'{missing[0]} is not installed. In the ppcore folder, run: pip install ".[ui]"'
        )
    from ppcore.ui.project import Options, Project
    from ppcore.ui.serving import listen, serve

    options = Options(weights, config, tuple(overrides), output_dir, prompt_config, mask_weights)
    with listen(port) as listener, Project(folder, options) as project:
        serve(project, listener)
