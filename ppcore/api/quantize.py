"""`ppcore.quantize`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ppcore.api.request import Request, require_share, verb
from ppcore.config import Config
from ppcore.config.node import Node
from ppcore.config.overrides import Overrides, flag_origin
from ppcore.config.planner import Planner
from ppcore.config.value import checked_name
from ppcore.data.dataset import Dataset
from ppcore.errors import UserError
from ppcore.experiment.checked_config import register_all
from ppcore.experiment.compose import Paths, data_paths
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import DEFAULT_FOLDER, Bundle

if TYPE_CHECKING:
    from ppcore.experiment.core import Experiment
    from ppcore.slim.scales import Learnt
    from ppcore.workflows.slim.benchmark import BundleEvaluator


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
    job = _Job(Runtime(threads=threads), Path(output_dir).expanduser(), max_drop, calibration_samples)
    request = Request(config, weights, data, overrides, advanced_config, slim_config, plugin)
    register_all()
    if request.bundle and not qat:
        return job.from_bundle(request, name)
    source, final = request.to_slim(name), None

    from ppcore.exporter.converters import require_onnx
    from ppcore.workflows.slim.finetune import continuing, fine_tuning
    from ppcore.workflows.train.run import train

    require_onnx()
    examples = source.dataset("TrainDataset")
    validation = source.dataset("EvalDataset") if "EvalDataset" in source.checked.parts else None
    if qat or ("Quantize" in continuing(source, {}) and not source.plan.rounded):
        rounding = fine_tuning(
            source, "Quantize", {}, suffix="qat", shares=None if slim_config else (0.1, 0.02)
        )
        final = train(rounding, evaluate=evaluate, resume=resume).final
    return job.from_checkpoint(source, final, examples, validation)


@dataclass(frozen=True)
class _Job:
    runtime: Runtime
    output_dir: Path
    max_drop: float
    samples: int

    def from_bundle(self, request: Request, name: str | None) -> Path:
        from ppcore.workflows.slim.benchmark import BundleEvaluator

        model = request.bundle_model()
        bundle = model.bundle
        sets = {} if request.data is None else model.task.data_settings(data_paths(request.data))
        plan = Planner(Config(Node.of(sets, flag_origin("data")), "")).plan_key("TrainDataset")
        if plan is None:
            raise UserError(
                f"{bundle.folder}: a bundle names no training set to calibrate on. Pass one as --data."
            )
        if name is not None:
            bundle = replace(bundle, description=replace(bundle.description, name=checked_name(name)))
        target = self.output_dir / bundle.description.name
        if target.resolve() == bundle.folder.resolve():
            target = target.with_name(f"{target.name}_int8")
        examples = model.task.load(plan.build(), model.facts)
        validation = model.dataset("EvalDataset") if sets.get("EvalDataset") else None
        evaluator = BundleEvaluator(model.task, model.facts, self.runtime)
        self._write(evaluator, bundle, bundle, (), examples, validation, target)
        return target

    def from_checkpoint(
        self, source: "Experiment", rounded: Path | None, examples: Dataset, validation: Dataset | None
    ) -> Path:
        """`rounded` are the weights that were trained for INT8, if any were."""
        from ppcore.workflows.slim.benchmark import BundleEvaluator, exported

        target = self.output_dir / source.config.name
        with source.ranks.no_timeout(), TemporaryDirectory() as work:
            if source.ranks.is_main:
                bundle, learnt = exported(source.config, Path(work, "original"))
                original, evaluator = bundle, BundleEvaluator(source.task, source.facts, self.runtime)
                if rounded is not None:
                    bundle, learnt = exported(source.config.override({"weights": rounded}), Path(work, "qat"))
                self._write(evaluator, original, bundle, learnt, examples, validation, target)
        return target

    def _write(
        self,
        evaluator: "BundleEvaluator",
        original: Bundle,
        bundle: Bundle,
        learnt: Sequence["Learnt"],
        examples: Dataset,
        validation: Dataset | None,
        target: Path,
    ) -> None:
        from ppcore.workflows.slim.quantize import quantize

        int8 = quantize(
            bundle, target, evaluator, examples, max_drop=self.max_drop, samples=self.samples, learnt=learnt
        )
        dataset, split = (examples, "training") if validation is None else (validation, "validation")
        report = evaluator.compare("quantize", {"float": original, "INT8": int8.bundle}, dataset, split)
        report.result.details.update(int8.details)
        replace(report, max_drop=self.max_drop).write(target)
