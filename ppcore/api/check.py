"""`ppcore.check`."""

from pathlib import Path

from ppcore.api.request import verb
from ppcore.config import Config
from ppcore.config.overrides import Overrides
from ppcore.errors import UserError
from ppcore.experiment.compose import Paths, as_paths
from ppcore.experiment.request import Request
from ppcore.workflows.check.result import CheckResult
from ppcore.workflows.check.run import check_data


@verb
def check(
    *paths: Paths,
    data: Paths | None = None,
    overrides: Overrides | None = None,
    config: Config | str | Path | None = None,
    weights: str | Path | None = None,
    to_coco: str | Path | None = None,
    preview: str | Path | None = None,
    advanced_config: str | Path | None = None,
    slim_config: str | Path | None = None,
    plugin: Paths = (),
) -> CheckResult:
    """Check a data set, or a config against its data. Their faults are in the result, and are not raised.

    The keywords that are not listed here are those of `train`.

    Args:
        paths: Labelled folders, which add up with each other and with `data`.
        weights: A checkpoint to check against the data.
        to_coco: If the set is usable, write all its splits to this COCO file.
        preview: If the set is usable, draw augmented training batches in this folder.
    """
    named = [path for each in (*paths, [] if data is None else data) for path in as_paths(each)]
    if not (named or config or weights):
        raise UserError("Name what to check: ppcore check FOLDER, or ppcore check -c CONFIG.")
    request = Request(config, weights, None, overrides, advanced_config, slim_config, plugin)
    coco_file, folder = (Path(path).expanduser() if path else None for path in (to_coco, preview))
    return check_data(request, named, coco_file, folder)
