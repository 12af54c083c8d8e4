"""`ppcore.quantize`."""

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
def quantize(
    weights: str | Path | None = None,
    data: Paths | None = None,
    overrides: Overrides | None = None,
    *,
    config: Config | str | Path | None = None,
    max_drop: float = 0.01,
    calibration_samples: int = 64,
    qat: bool = False,
    threads: int | None = None,
    output_dir: str | Path = DEFAULT_FOLDER,
    name: str | None = None,
    evaluate: bool | None = None,
    resume: str | Path | None = None,
    advanced_config: str | Path | None = None,
    slim_config: str | Path | None = None,
    plugin: Paths = (),
) -> Path:
    """Write an INT8 bundle, and return it. Its `slim_report.json` compares it with the float model.

    The keywords that are not listed here are those of `train`.

    Args:
        weights: A checkpoint, or a bundle with `data` to calibrate on.
        max_drop: The score that may be lost, or the share by which an error may grow.
        calibration_samples: How many of the training set's examples set the scales.
        qat: First train with the rounding, and learn its scales.
        threads: Time the models on this many threads; all by default.
        output_dir: The bundle is `<output_dir>/<name>/`.
        name: The bundle's; by default the model's.
    """
    require_share("max_drop", max_drop, may_be_one=False)
    if calibration_samples < 1:
        raise UserError("--calibration_samples must be at least 1.")
    if (evaluate or resume) and not (qat or slim_config):
        raise UserError("--eval and -r are for training. Add --qat, or leave them out.")
    runtime = Runtime(threads=threads)
    request = Request(config, weights, data, overrides, advanced_config, slim_config, plugin)
    request.register_modules()

    from ppcore.workflows.slim.finetune import open_to_slim
    from ppcore.workflows.slim.quantize import Quantizing

    job = Quantizing(runtime, Path(output_dir).expanduser(), max_drop, calibration_samples)
    if request.bundle and not qat:
        return job.from_bundle(request, name)
    source = open_to_slim(request, name)
    return job.from_checkpoint(
        source, qat=qat, keeps_schedule=bool(slim_config), evaluate=evaluate, resume=resume
    )
