"""Training runs that start from a trained model, and the measurements that end `distill` and `prune`."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ppcore.config import Config
from ppcore.config.node import OriginKind
from ppcore.experiment.core import Experiment
from ppcore.exporter.converters import why_no_onnx
from ppcore.exporter.staging import SLIM_REPORTS
from ppcore.outputs import replacing
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import Bundle, is_bundle
from ppcore.slim.settings import SECTIONS
from ppcore.weights.files import read_description
from ppcore.workflows.slim.benchmark import BundleEvaluator, exported
from ppcore.workflows.train.run import Run, run_length
from ppcore.workflows.train.teacher import teacher_experiment

log = logging.getLogger(__name__)

_SCHEDULE = [{"name": "LinearWarmup", "share": 0.05}, {"name": "CosineDecay", "min_lr_ratio": 0.02}]


def continuing(source: Experiment, values: Mapping[str, Any]) -> Config:
    """The config of a run that starts from `source`'s weights, with these values over it.

    How those weights were slimmed is in their plan, so their own slim sections must not act again.
    """
    config, stored = source.config.without("weights", *SECTIONS), str(source.weights_file)
    for section in SECTIONS:
        for key, node in (
            source.config.root.entries[section].entries if section in source.config else {}
        ).items():
            if node.newest.kind is not OriginKind.CHECKPOINT:
                config = config.override({f"{section}.{key}": node.plain()}, node.newest)
    location = source.settings.weights or stored
    start = location if "://" in location else str(Path(location).expanduser().absolute())
    return config.override({"pretrain_weights": start, **values}, "the command line")


def for_slimming(config: Config, source: Experiment) -> Config:
    """With what the task wants of a run that prunes or rounds, wherever no option says otherwise."""
    values = {key: v for key, v in source.task.slim_settings.items() if not config.origin(key).is_given}
    return config.override(values, "fine-tuning")


def shortened(config: Config, source: Experiment, *, steps: float, rate: float) -> Config:
    """With these shares of `source`'s steps and learning rate, wherever no option says otherwise."""

    def is_given(*keys: str) -> bool:
        return any(config.origin(key).is_given for key in keys)

    schedule, values = source.checked.parts["LearningRate"], dict[str, Any]()
    if not is_given("epoch", "max_iters"):
        values["max_iters"] = math.ceil(steps * run_length(source, source.dataset("TrainDataset")).steps)
    if not is_given("LearningRate.base_lr"):
        values["LearningRate.base_lr"] = rate * schedule.base_lr
        values["LearningRate.reference_batch_size"] = schedule.reference_batch_size
    if not is_given("LearningRate.schedulers"):
        values["LearningRate.schedulers"] = _SCHEDULE
    return config.override(values, "fine-tuning")


def renamed_if_overwriting(config: Config, needed: str | Path | None, suffix: str) -> Experiment:
    """The experiment, under another name if its run would push aside a file that it needs."""
    experiment = Experiment(config)
    if needed and Path(needed).expanduser().resolve().parent == experiment.folder.path.resolve():
        log.info(
            "%s holds %s, so this run is named %s_%s.", experiment.folder.path, needed, config.name, suffix
        )
        return Experiment(Config(config.root, f"{config.name}_{suffix}"))
    return experiment


def fine_tuning(
    source: Experiment,
    section: str,
    flags: Mapping[str, Any],
    *,
    suffix: str,
    shares: tuple[float, float] | None,
) -> Experiment:
    """A run from `source`'s weights, and with them as its teacher, that does what `section` says.

    `shares` are of `source`'s steps and learning rate. None keeps the schedule, which a slim config brings.
    """
    config = for_slimming(continuing(source, {}), source)
    config = config.with_flags({f"{section}.{key}": value for key, value in flags.items()})
    config = config.override({key: {} for key in (section, "Distill") if key not in config}, "fine-tuning")
    if shares:
        config = shortened(config, source, steps=shares[0], rate=shares[1])
    experiment = renamed_if_overwriting(config, source.weights_file, suffix)
    experiment.adopt(source.facts)
    return experiment


def can_report() -> bool:
    """Whether the result can be exported here, to measure it. It is better said before the training."""
    if reason := why_no_onnx():
        log.warning("This run will write its weights, but no slim report, which needs an export. %s", reason)
    return reason is None


def report_distillation(student: Experiment, run: Run) -> None:
    """Write `slim_report.json` for a student and its teacher."""
    settings = student.checked.parts["Distill"]
    if is_bundle(settings.teacher):
        _report("distill", {"teacher": Bundle.open(settings.teacher)}, student, "student", run)
    elif settings.teacher:
        teacher = teacher_experiment(
            settings, read_description(run.final).get("facts", {}).get("class_names", ())
        )
        _report("distill", {"teacher": teacher.config}, student, "student", run)
    else:  # a peer that learnt alongside is not kept
        _report("distill", {}, student, "student", run)


def report_pruning(source: Experiment, pruned: Experiment, run: Run) -> None:
    """Write `slim_report.json` for a pruned model and its original."""
    original = source.config.override({"weights": pruned.settings.pretrain_weights})
    _report("prune", {"original": original}, pruned, "pruned", run)


def _report(
    verb: str, rivals: Mapping[str, Config | Bundle], result: Experiment, name: str, run: Run
) -> None:
    with result.ranks.no_timeout(), TemporaryDirectory() as work:
        if not result.ranks.is_main:
            return
        log.info("Exporting, to measure what a user will get.")
        models = {**rivals, name: result.config.override({"weights": str(run.final)})}
        bundles = {
            key: model if isinstance(model, Bundle) else exported(model, Path(work, key))[0]
            for key, model in models.items()
        }
        has_validation = "EvalDataset" in result.checked.parts
        evaluator = BundleEvaluator(result.task, result.facts, Runtime())
        dataset = result.dataset("EvalDataset" if has_validation else "TrainDataset")
        report = evaluator.compare(verb, bundles, dataset, "validation" if has_validation else "training")
        if result.plan.widths:
            report.result.details["flops_kept"] = result.plan.flops_kept
        with replacing(run.folder, SLIM_REPORTS):
            report.write(run.folder)
