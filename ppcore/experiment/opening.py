"""The one place where a trained model is opened. Paddle is imported only for a checkpoint."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppcore.compat import paddleocr
from ppcore.compat.ignored_keys import drop_retired
from ppcore.config import Config
from ppcore.config.loader import read_config
from ppcore.config.node import Node, Origin, OriginKind
from ppcore.config.overrides import flag_origin, partition
from ppcore.config.reflect import arguments_of
from ppcore.config.registry import register_packages, registered
from ppcore.errors import UserError, raise_together
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import data_paths
from ppcore.experiment.loaded_model import BundleModel, CheckpointModel, LoadedModel
from ppcore.experiment.pipeline_model import PipelineModel
from ppcore.experiment.request import Request, reads_image_size
from ppcore.experiment.stages import StageConfig, read_stages
from ppcore.processors.options import Options
from ppcore.processors.transforms import Resize
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import DESCRIPTION, Bundle, Description, require_paddle_for
from ppcore.tasks.base import Task
from ppcore.weights.fetch import DownloadError, fetch
from ppcore.weights.files import read_weights

if TYPE_CHECKING:
    from ppcore.engine.distributed import Ranks

log = logging.getLogger(__name__)

_BUNDLE_SOURCES = ("EvalDataset", "TestDataset")
_RUNTIME_IS_FOR_BUNDLES = (
    "--backend, --provider and --threads are for bundles. Make one with `ppcore export`."
)


def open_model(
    request: Request, runtime: Runtime | None = None, options: Options | None = None, **flags: Any
) -> BundleModel | CheckpointModel | PipelineModel:
    """The model that a user names. `options` are those of `predict`, and `flags` are top-level settings."""
    if request.pipeline:
        return _open_pipeline(request, request.pipeline, runtime, options, flags)
    if request.bundle:
        return open_bundle(request, runtime, options, **flags)
    if request.weights:
        require_paddle_for(request.weights)
    if runtime is not None:
        raise UserError(_RUNTIME_IS_FOR_BUNDLES)
    request, options = request.split_off_image_size(options)
    config = request.compose(**flags)
    size = options.get("image_size")
    size = size[0] if isinstance(size, list | tuple) and len(size) == 1 else size
    reads_size = size is not None and reads_image_size(config)
    checked = CheckedConfig.of(config.override({"image_size": size}) if reads_size else config)
    if reads_size and not _resizes_objects(checked):  # to this config, the key means something of its own
        del options["image_size"]
    return open_checkpoint(with_own_weights(checked), options=options)


def open_checkpoint(
    checked: CheckedConfig, ranks: "Ranks | None" = None, options: Options | None = None
) -> CheckpointModel:
    """A config's `weights`, with their own facts. Without `ranks`, it chooses the device and joins them."""
    from ppcore.experiment.resolving import join_ranks, resolve_as_trained
    from ppcore.experiment.slim_plan import SlimPlan
    from ppcore.weights.load import load_strictly

    ranks = ranks or join_ranks(checked)
    with ranks.no_timeout():
        weights = read_weights(_fetch_weights(checked)) if ranks.is_main else None
    weights = ranks.share(weights)
    assert weights is not None
    experiment = resolve_as_trained(checked, weights.description, ranks)
    slim_plan = SlimPlan.stored_in(weights.description)
    network = slim_plan.replay(experiment.build_model())
    load_strictly(network, weights)
    network.eval()
    return CheckpointModel(experiment, network, slim_plan, weights.path, options or {})


def open_bundle(
    request: Request, runtime: Runtime | None = None, options: Options | None = None, **flags: Any
) -> BundleModel:
    """Overrides of the keys of `infer_cfg.yml`, such as `processor.threshold`, change those."""
    path = request.bundle or str(request.weights)  # opening it says what is wrong with any other path
    if request.advanced_config:
        raise UserError("--advanced_config has no effect on a bundle. Leave it out.")
    request.load_plugins()
    request, options = request.split_off_image_size(options)
    own, overrides = partition(partition(request.overrides, ["weights"])[1], arguments_of(Description))
    bundle = Bundle.open(path, own)
    register_packages("ppcore.data", "ppcore.tasks")
    if (name := bundle.description.task.get("name", "")) not in registered:
        place = bundle.folder / DESCRIPTION
        raise UserError(f"{place}: ppcore has no task {name}. Upgrade it, or pass the --plugin.")
    config = _scoring_config(bundle, registered[name], replace(request, overrides=overrides), flags)
    data = () if request.data is None else data_paths(request.data)
    return BundleModel(bundle, runtime or Runtime(), registered[name], config, options, data)


def stage_request(stage: StageConfig) -> Request:
    return Request(stage.settings.config, stage.settings.weights)


def _open_pipeline(
    request: Request,
    config: Config,
    runtime: Runtime | None,
    options: Options | None,
    flags: Mapping[str, Any],
) -> PipelineModel:
    """The first stage takes the data, the options, the flags, and the overrides that name no stage."""
    request.load_plugins()
    request, options = request.split_off_image_size(options)
    stages, overrides = read_stages(config, partition(request.overrides, ["weights"])[1])
    first = stages[0]
    if runtime not in (None, Runtime(shares_cores=True)) and not any(
        stage_request(each).bundle for each in stages
    ):
        raise UserError(_RUNTIME_IS_FOR_BUNDLES)
    shared = replace(runtime or Runtime(), shares_cores=True)  # or one engine spins while the next works
    given = {name: value for name, value in options.items() if value is not None}
    models: dict[str, LoadedModel] = {}
    for stage in stages:
        own = stage_request(stage)
        own_flags = {"prompt": stage.settings.prompt, "device": flags.get("device")}
        own_options: Any = dict(stage.options)
        if stage is first:
            own = replace(request, config=own.config, weights=own.weights, overrides=overrides)
            own_flags |= {name: value for name, value in flags.items() if value is not None}
            own_options |= {"classes": first.settings.classes, **given}
        if own.bundle:
            del own_flags["device"]
        try:
            with own.as_guest():
                models[stage.name] = open_model(own, shared if own.bundle else None, own_options, **own_flags)
                models[stage.name].predictor()
        except UserError as error:
            raise UserError(f"{stage.origin}: in the stage {stage.name}: {error}") from None
    path = Path(config.root.origin.source)
    return PipelineModel(
        config.get("name", config.name), path.parent if request.bundle else path, stages, models
    )


def locate_weights(checked: CheckedConfig) -> str | Path:
    """What `weights` says, or else the model of the config's run."""
    return checked.settings.weights or _weights_of_run(checked.run_path)


def with_own_weights(checked: CheckedConfig) -> CheckedConfig:
    """The published weights that a config file names give way to those of its run, once it has trained."""
    origin = checked.config.origin("weights")
    if origin.kind is not OriginKind.FILE or "://" not in str(checked.settings.weights):
        return checked
    file = Path(origin.source)
    own = _weights_of_run(file.parent if file.name == "config.yml" else checked.run_path)
    if not own.is_file():
        return checked
    log.info("Using %s. For the published model, pass --weights %s", own, checked.settings.weights)
    return CheckedConfig.of(checked.config.override({"weights": str(own)}, "the run"))


def _weights_of_run(path: Path) -> Path:
    from ppcore.engine.run_folder import BEST, FINAL, RunFolder

    folder = RunFolder(path)
    return folder.weights(BEST if folder.weights(BEST).is_file() else FINAL)


def _fetch_weights(checked: CheckedConfig) -> Path:
    try:
        return fetch(locate_weights(checked))
    except DownloadError as error:
        raise UserError(f"{error} Fetch the file another way, and pass it as --weights FILE.") from None


def _resizes_objects(checked: CheckedConfig) -> bool:
    readers = (checked.plans[key] for key in ("EvalReader", "TestReader"))
    has_resize = any(issubclass(plan.cls, Resize) for reader in readers for plan in reader.walk())
    return checked.task.shape is not None and has_resize


def _scoring_config(
    bundle: Bundle, task_class: type[Task], request: Request, flags: Mapping[str, Any]
) -> Config:
    """The model is the bundle's own, so a request chooses only the data and how it is scored."""
    readable = dict.fromkeys(
        [*_BUNDLE_SOURCES, "output_eval", "encoding", "split_by", *arguments_of(task_class)]
    )
    stored = Node.of(
        {**bundle.description.task, **bundle.description.datasets}, Origin(str(bundle.folder / DESCRIPTION))
    )
    chosen = Config(stored, bundle.description.name).without("name")
    if request.config is not None:
        given = request.config if isinstance(request.config, Config) else read_config(request.config)
        given = paddleocr.translate(given) if paddleocr.is_paddleocr(given) else given
        given = given.without(*(key for key in given if key not in readable))
        chosen = chosen.without(*given).overlaid(given)
    if request.data is not None:
        settings = task_class.data_settings(data_paths(request.data))
        sources = {key: settings[key] for key in _BUNDLE_SOURCES if settings.get(key) is not None}
        chosen = chosen.without(*settings).override(sources, flag_origin("data"))
    chosen = chosen.with_flags(flags).with_overrides(request.overrides)
    raise_together(
        f"{chosen.origin(key)}: {key} has no effect on a bundle. "
        f"Set image_size, processor, {', '.join(name for name in readable if name != key)}."
        for key in chosen
        if key not in readable or (key in task_class.processor_settings and chosen.origin(key).is_given)
    )
    chosen, faults = drop_retired(chosen)
    raise_together(faults)
    return chosen
