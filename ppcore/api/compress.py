"""`ppcore.compress`."""

import signal
from pathlib import Path

from ppcore.api.request import Request, require_share, verb
from ppcore.config import Config
from ppcore.config.overrides import Overrides
from ppcore.errors import UserError
from ppcore.experiment.compose import Paths
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import DEFAULT_FOLDER
from ppcore.signals import handling_signals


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
    source = Request(config, weights, data, overrides, advanced_config, slim_config, plugin).to_slim(name)
    if source.ranks.size > 1:
        raise UserError("compress times models on one machine. Start it without paddle.distributed.launch.")
    if source.plan.rounded:
        raise UserError(
            f"{source.weights_file}: was trained for INT8. Pass the float model that it came from."
        )

    from ppcore.exporter.converters import require_onnx
    from ppcore.workflows.slim import compress as search

    require_onnx()
    with handling_signals(signal.default_int_handler, signal.SIGTERM):  # Paddle's own prints a crash dump
        search.compress(source, folder, max_drop, minutes, runtime)
    return folder / source.config.name
