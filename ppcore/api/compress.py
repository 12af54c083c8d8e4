"""`ppcore.compress`."""

from pathlib import Path

from ppcore.api.request import require_share, verb
from ppcore.config import Config
from ppcore.config.overrides import Overrides
from ppcore.errors import UserError
from ppcore.experiment.compose import Paths
from ppcore.experiment.request import Request
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import DEFAULT_FOLDER


@verb
def compress(
    weights: str | Path | None = None,
    data: Paths | None = None,
    overrides: Overrides | None = None,
    *,
    config: Config | str | Path | None = None,
    max_drop: float = 0.02,
    minutes: float = 55,
    threads: int | None = None,
    output_dir: str | Path = DEFAULT_FOLDER,
    name: str | None = None,
    advanced_config: str | Path | None = None,
    slim_config: str | Path | None = None,
    plugin: Paths = (),
) -> Path:
    """Find the fastest model within an accuracy budget, and return its bundle, with `slim_report.json` in it.

    The same call continues a search that was stopped. The keywords that are not listed are those of `train`.

    Args:
        weights: The checkpoint.
        max_drop: The score that may be lost, or the share by which an error may grow.
        minutes: The time budget. 0 leaves out pruning.
        threads: Time the models on this many threads; all by default.
        output_dir: The bundle is `<output_dir>/<name>/`.
        name: The bundle's; by default the checkpoint's.
    """
    runtime, folder = Runtime(threads=threads), Path(output_dir).expanduser()
    require_share("max_drop", max_drop, may_be_one=False)
    if not minutes >= 0:
        raise UserError(f"--minutes is {minutes}. Give 0, which leaves out pruning, or more.")
    request = Request(config, weights, data, overrides, advanced_config, slim_config, plugin)
    request.register_modules()

    from ppcore.workflows.slim import compress as search
    from ppcore.workflows.slim.finetune import open_to_slim

    return search.compress(open_to_slim(request, name), folder, max_drop, minutes, runtime)
