"""`ppcore.prune`."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ppcore.api.request import verb
from ppcore.config import Config
from ppcore.config.overrides import Overrides
from ppcore.experiment.compose import Paths
from ppcore.experiment.request import Request

if TYPE_CHECKING:
    from ppcore.workflows.train.run import Run


@verb
def prune(
    weights: str | Path | None = None,
    data: Paths | None = None,
    overrides: Overrides | None = None,
    *,
    config: Config | str | Path | None = None,
    ratio: float | None = None,
    criterion: Literal["l1_norm", "fpgm"] | None = None,
    sensitivity: bool | None = None,
    round_to: int | None = None,
    name: str | None = None,
    evaluate: bool | None = None,
    resume: str | Path | None = None,
    advanced_config: str | Path | None = None,
    slim_config: str | Path | None = None,
    plugin: Paths = (),
) -> "Run":
    """Cut channels out of a checkpoint, and fine-tune it. The run's `slim_report.json` compares the two.

    The keywords that are not listed here are those of `train`.

    Args:
        weights: The checkpoint.
        ratio: The share of the FLOPs to remove, such as 0.5.
        criterion: Which filters go; `l1_norm` by default.
        sensitivity: Measure each cut, and cut most where it does least harm.
        round_to: Widths stay multiples of this; 8 by default.
    """
    request = Request(config, weights, data, overrides, advanced_config, slim_config, plugin)
    request.register_modules()

    from ppcore.workflows.slim import finetune

    flags = {"ratio": ratio, "criterion": criterion, "sensitivity": sensitivity, "round_to": round_to}
    source = finetune.open_to_slim(request, name)
    return finetune.prune(source, flags, keeps_schedule=bool(slim_config), evaluate=evaluate, resume=resume)
