"""`distill` and `prune`: training runs that start from a trained model, and end with a report."""

import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ppcore.config import Config
from ppcore.config.node import OriginKind
from ppcore.engine.distributed import Ranks
from ppcore.errors import UserError
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.core import Experiment
from ppcore.experiment.loaded_model import CheckpointModel
from ppcore.experiment.opening import locate_weights, open_checkpoint, with_own_weights
from ppcore.experiment.request import Request, reads_image_size
from ppcore.experiment.resolving import resolve_as_trained
from ppcore.experiment.slim_plan import SlimPlan
from ppcore.exporter.converters import why_no_onnx
from ppcore.exporter.staging import SLIM_REPORTS
from ppcore.outputs import replacing
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import Bundle, is_bundle
from ppcore.slim.settings import SECTIONS
from ppcore.tasks.unseen import learnt_facts
from ppcore.weights.files import read_description
from ppcore.workflows.slim.benchmark import BundleEvaluator, export_float
from ppcore.workflows.train.assembly import run_length
from ppcore.workflows.train.run import Run, train
from ppcore.workflows.train.teacher import teacher_config

log = logging.getLogger(__name__)

_SCHEDULE = [{"name": "LinearWarmup", "share": 0.05}, {"name": "CosineDecay", "min_lr_ratio": 0.02}]


def open_to_slim(request: Request, name: str | None) -> CheckpointModel:
    """A checkpoint that is to be slimmed, under the result's name."""
    if request.bundle:
        raise UserError(
            f"{request.bundle}: is a bundle, which cannot be trained. Pass its checkpoint as --weights."
        )
    unsized, options = request.split_off_image_size()
    if options and not reads_image_size(unsized.compose()):
        raise UserError(
            "-o image_size: slimming may train, and a checkpoint does not say which of its readers' "
            "sizes follow that key. Add -c with the config that it was trained from."
        )
    checked = with_own_weights(request.check())
    if name is not None:  # unset weights are looked for under the old name
        checked = replace(request, weights=locate_weights(checked)).check(name=name)
    source = open_checkpoint(checked)
    # It is to learn more, and must be scored only on what the new files hold out too.
    facts: Mapping[str, Any] = {}
    if "learnt" not in source.facts:
        facts = source.task.also_learnt(source.find_source("TrainDataset"), source.facts)
    else:
        with suppress(UserError):  # whatever needs the data will say so
            facts = learnt_facts(source.task, source.dataset("TrainDataset"), source.facts, source.facts)
    return CheckpointModel(
        source.experiment.with_facts(facts), source.network, source.slim_plan, source.path, {}
    )


def distill(student: Config, *, evaluate: bool | None, resume: str | Path | None) -> Run:
    """Train as the config's `Distill` section says, and write `slim_report.json` on the two models."""
    checked = _avoid_overwriting(student, student["Distill"].get("teacher"), "distilled")
    reports, settings = _can_report(), checked.parts["Distill"]
    run = train(checked, evaluate=evaluate, resume=resume)
    if reports:
        rivals: dict[str, Config | Bundle] = {}  # a peer that learnt alongside is not kept
        if is_bundle(settings.teacher):
            rivals["teacher"] = Bundle.open(settings.teacher)
        elif settings.teacher:
            class_names = read_description(run.final).get("facts", {}).get("class_names", ())
            rivals["teacher"] = teacher_config(settings, class_names).config
        _report("distill", rivals, checked, "student", run)
    return run


def prune(
    source: CheckpointModel,
    flags: Mapping[str, Any],
    *,
    keeps_schedule: bool,
    evaluate: bool | None,
    resume: str | Path | None,
) -> Run:
    """Prune and fine-tune, and write `slim_report.json` on the result and its original."""
    checked = plan_fine_tuning(
        source, "Prune", flags, suffix="pruned", shares=None if keeps_schedule else (0.5, 1.0)
    )
    reports = _can_report()
    run = train(checked, evaluate=evaluate, resume=resume, facts=source.facts)
    if reports:
        original = source.experiment.config.override({"weights": checked.settings.pretrain_weights})
        _report("prune", {"original": original}, checked, "pruned", run)
    return run


def start_from(source: CheckpointModel, values: Mapping[str, Any]) -> Config:
    """The config of a run that starts from `source`'s weights, with these values over it.

    How those weights were slimmed is in their plan, so their own slim sections must not act again.
    """
    own = source.experiment.config
    config = own.without("weights", *SECTIONS)
    if not own.origin("minutes").is_given:  # those were the earlier run's
        config = config.without("minutes")
    for section in (section for section in SECTIONS if section in own):
        for key, node in own.root.entries[section].entries.items():
            if node.newest.kind is not OriginKind.CHECKPOINT:
                config = config.override({f"{section}.{key}": node.plain()}, node.newest)
    location = source.settings.weights or str(source.path)
    start = location if "://" in location else str(Path(location).expanduser().absolute())
    return config.override({"pretrain_weights": start, **values}, "the command line")


def add_slim_settings(config: Config, source: CheckpointModel) -> Config:
    """With what the task wants of a run that prunes or rounds, wherever no option says otherwise."""
    values = {key: v for key, v in source.task.slim_settings.items() if not config.origin(key).is_given}
    return config.override(values, "fine-tuning")


def shorten(config: Config, source: Experiment, *, steps: float, rate: float) -> Config:
    """With these shares of `source`'s steps and learning rate, wherever no option says otherwise."""

    def is_given(*keys: str) -> bool:
        return any(config.origin(key).is_given for key in keys)

    schedule, values = source.parts["LearningRate"], dict[str, Any]()
    if not is_given("epoch", "max_iters"):
        values["max_iters"] = math.ceil(steps * run_length(source, source.dataset("TrainDataset")).steps)
    if not is_given("LearningRate.base_lr"):
        values["LearningRate.base_lr"] = rate * schedule.base_lr
        values["LearningRate.reference_batch_size"] = schedule.reference_batch_size
    if not is_given("LearningRate.schedulers"):
        values["LearningRate.schedulers"] = _SCHEDULE
    return config.override(values, "fine-tuning")


def _avoid_overwriting(config: Config, needed: str | Path | None, suffix: str) -> CheckedConfig:
    """The checked config, under another name if its run would push aside a file that it needs."""
    checked = CheckedConfig.of(config)
    if needed and Path(needed).expanduser().resolve().parent == checked.run_path.resolve():
        log.info("%s holds %s, so this run is named %s_%s.", checked.run_path, needed, config.name, suffix)
        return replace(checked, config=Config(checked.config.root, f"{config.name}_{suffix}"))
    return checked


def plan_fine_tuning(
    source: CheckpointModel,
    section: str,
    flags: Mapping[str, Any],
    *,
    suffix: str,
    shares: tuple[float, float] | None,
) -> CheckedConfig:
    """A run from `source`'s weights, and with them as its teacher, that does what `section` says.

    `shares` are of `source`'s steps and learning rate. None keeps the schedule, which a slim config brings.
    """
    config = add_slim_settings(start_from(source, {}), source)
    config = config.with_flags({f"{section}.{key}": value for key, value in flags.items()})
    config = config.override({key: {} for key in (section, "Distill") if key not in config}, "fine-tuning")
    if shares:
        config = shorten(config, source.experiment, steps=shares[0], rate=shares[1])
    return _avoid_overwriting(config, source.path, suffix)


def _can_report() -> bool:
    """Whether the result can be exported here, to measure it. It is better said before the training."""
    if reason := why_no_onnx():
        log.warning("This run will write its weights, but no slim report, which needs an export. %s", reason)
    return reason is None


def _report(
    verb: str, rivals: Mapping[str, Config | Bundle], checked: CheckedConfig, name: str, run: Run
) -> None:
    ranks = Ranks.join()
    with ranks.no_timeout(), TemporaryDirectory() as work:
        if not ranks.is_main:
            return
        log.info("Exporting, to measure what a user will get.")
        description = read_description(run.final)
        result, slim_plan = resolve_as_trained(checked, description), SlimPlan.stored_in(description)
        models = {**rivals, name: result.config.override({"weights": str(run.final)})}
        bundles = {
            key: model if isinstance(model, Bundle) else export_float(model, Path(work, key))[0]
            for key, model in models.items()
        }
        has_validation = "EvalDataset" in result.parts
        evaluator = BundleEvaluator(result.task, result.facts, Runtime())
        dataset = result.dataset("EvalDataset" if has_validation else "TrainDataset")
        report = evaluator.compare(verb, bundles, dataset, "validation" if has_validation else "training")
        if slim_plan.widths:
            report.result.details["flops_kept"] = slim_plan.flops_kept
        with replacing(run.folder, SLIM_REPORTS):
            report.write(run.folder)
