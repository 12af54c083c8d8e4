"""`ppcore.train`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from ppcore.api.request import verb
from ppcore.config import Config
from ppcore.config.overrides import Overrides
from ppcore.errors import UserError
from ppcore.experiment.compose import Paths
from ppcore.experiment.request import Request

if TYPE_CHECKING:
    from ppcore.workflows.train.run import Run


@verb
def train(
    config: Config | str | Path,
    data: Paths | None = None,
    overrides: Overrides | None = None,
    *,
    name: str | None = None,
    evaluate: bool | None = None,
    resume: str | Path | None = None,
    minutes: float | None = None,
    amp: bool | None = None,
    fleet: bool | None = None,
    use_vdl: bool | None = None,
    vdl_log_dir: str | Path | None = None,
    use_mlflow: bool | None = None,
    profile: bool = False,
    enable_ce: bool | None = None,
    advanced_config: str | Path | None = None,
    slim_config: str | Path | None = None,
    plugin: Paths = (),
) -> "Run":
    """Train a model, and return the run: its `folder`, its `best` and `final` weights, and its `metrics`.

    The other verbs take `config`, `data`, `overrides`, `advanced_config`, `slim_config` and `plugin` alike.

    Args:
        config: A YAML file, or the name of a shipped one such as `quick`. In Python, also what
            `load_config` returns.
        data: A data set, or several that add up, in place of the config's own.
        overrides: Changes to the config at any depth, such as `epoch=5` and `TrainReader.batch_size=4`.
            In Python, a list of such texts or a mapping by dotted key.
        name: The run is written to `output/<name>/`. By default, that is the config's stem.
        evaluate: Evaluate during the run, and keep the best model. In Python, that is the default if there
            is data for it.
        resume: A checkpoint or a run's folder to continue from; `auto` finds the newest.
        minutes: The run takes this long, with its evaluations, and its schedule ends with it.
        amp: Use mixed precision, on a device that has it.
        fleet: Train across machines, under `paddle.distributed.launch`.
        use_vdl: Also log to VisualDL.
        vdl_log_dir: Where VisualDL's log goes.
        use_mlflow: Also log the settings, curves and results to MLflow.
        profile: Name the slowest transforms and layers.
        enable_ce: The same as the seed 0.
        advanced_config: A file of more settings, such as `freeze`.
        slim_config: A file that says how to distil, prune or quantize.
        plugin: A Python file or module, or several, that registers modules.
    """
    started = time.monotonic()
    if config is None:
        raise UserError("Name a config with -c, such as: ppcore train -c quick --data FOLDER --eval")
    checked = Request(config, None, data, overrides, advanced_config, slim_config, plugin).check(
        trains=True,
        name=name,
        minutes=minutes,
        amp=amp,
        fleet=fleet,
        use_vdl=use_vdl,
        vdl_log_dir=vdl_log_dir,
        use_mlflow=use_mlflow,
        seed=0 if enable_ce else None,
    )

    from ppcore.engine.profiler import Profiler
    from ppcore.workflows.train import run as training

    return training.train(
        checked, evaluate=evaluate, resume=resume, callbacks=[Profiler()] if profile else [], started=started
    )
