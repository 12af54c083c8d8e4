"""From a float model or bundle to an INT8 one."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ppcore.config.value import checked_name
from ppcore.data.dataset import Dataset
from ppcore.errors import UserError
from ppcore.experiment.loaded_model import CheckpointModel
from ppcore.experiment.opening import open_bundle
from ppcore.experiment.request import Request
from ppcore.exporter.converters import require_onnx
from ppcore.exporter.parity import part_of
from ppcore.exporter.staging import files_in, replaceable_files, staged
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import DESCRIPTION, ONNX, Bundle, is_made_from_onnx
from ppcore.slim.int8 import Quantizer
from ppcore.slim.scales import Learnt
from ppcore.tasks.unseen import is_all_learnt
from ppcore.workflows.slim.benchmark import BundleEvaluator, drawn, export_float
from ppcore.workflows.slim.finetune import plan_fine_tuning, start_from
from ppcore.workflows.train.run import train

log = logging.getLogger(__name__)

CALIBRATION_SAMPLES = 64
_CHECKED_SAMPLES = 200


@dataclass(frozen=True)
class Quantized:
    bundle: Bundle
    details: dict[str, Any]  # for the report
    drop: float  # the most that any of the task's `slim_scores` lost in its trial; 0 if there was none
    scores: dict[str, float] | None  # in `float` and `INT8`, on the examples that judged it


def quantize(
    source: Bundle,
    target: Path,
    evaluator: BundleEvaluator,
    examples: Dataset,
    *,
    max_drop: float,
    samples: int = CALIBRATION_SAMPLES,
    learnt: Sequence[Learnt] = (),
    judged_on: Dataset | None = None,
) -> Quantized:
    """Write the INT8 bundle, calibrated on training `examples`.

    If the score on `judged_on`, or else on some of those, falls by more than `max_drop`, the most sensitive
    layers are left in float: one, then two, four and so on, up to half of them. The least loss is kept, even
    if it is too much. Layers that have `learnt` their scales all stay.
    """
    description = source.description
    chosen = (examples[index] for index in drawn(examples, samples, 1))
    if slicing := description.processor.slicing:  # calibrate at the scale that it will see
        chosen = (part_of(example, slicing.tile) for example in chosen)
    batches = (description.processor.preprocess([example]) for example in chosen)
    feeds = [
        {name: np.ascontiguousarray(batch[name], spec["dtype"]) for name, spec in description.inputs.items()}
        for batch in batches
    ]
    quantizer = Quantizer(source.file(ONNX), feeds, evaluator.runtime, learnt)
    layers = quantizer.layers
    if not layers:
        raise UserError(f"{description.name}: has no float layer large enough to quantize. Use it as it is.")
    method = "quantization-aware" if learnt else "dynamic" if quantizer.is_dynamic else "post-training"

    def write(in_float: int, folder: Path) -> Bundle:
        total = len(layers) + len(quantizer.passed_over)
        check = f"INT8 ({method}) in {len(layers) - in_float} of {total} layers; see slim_report.json"
        return write_bundle(source, folder, quantizer.quantized(layers[in_float:]), check)

    in_float, judged = 0, None
    reached, drops = dict[int, float](), dict[int, float]()  # by the number of layers in float
    if not learnt:
        checked = judged_on or evaluator.task.subset(examples, drawn(examples, _CHECKED_SAMPLES))
        reference = evaluator.scores(source, checked)
        while True:
            with TemporaryDirectory() as trial:
                scores = evaluator.scores(write(in_float, Path(trial, "int8")), checked)
            reached[in_float] = scores[0]
            drop = drops[in_float] = max(map(evaluator.drop, reference, scores))
            log.info("With %d of %d layers in float, INT8 loses %.4f.", in_float, len(layers), drop)
            if drop <= max_drop or 2 * max(2 * in_float, 1) > len(layers):
                break
            if not in_float:
                layers = quantizer.by_sensitivity()
            in_float = max(2 * in_float, 1)
        in_float = min(drops, key=drops.__getitem__)
        judged = {"float": reference[0], "INT8": reached[in_float]}
    details = {"int8": method, "layers": len(layers), "left_in_float": layers[:in_float]}
    details["always_in_float"] = quantizer.passed_over
    if drops:
        details["trials"] = [{"in_float": count, "drop": drop} for count, drop in drops.items()]
    return Quantized(write(in_float, target), details, drops.get(in_float, 0.0), judged)


def write_bundle(source: Bundle, target: Path, network: bytes | None = None, check: str = "") -> Bundle:
    """Copy a bundle as it is described in memory. A new `network` leaves the float formats behind."""
    description = source.description
    with staged(target) as folder:
        for name in description.files:
            if network is None or not (name.startswith("model") or is_made_from_onnx(name)):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source.folder / name, folder / name)
        if network is not None:
            (folder / ONNX).write_bytes(network)
            description = replace(description, checks={ONNX: check})
        replace(description, files=[name for name in files_in(folder) if name != DESCRIPTION]).write(folder)
    return Bundle.open(target)


@dataclass(frozen=True)
class Quantizing:
    """One run of `ppcore quantize`. It writes the INT8 bundle with its report, and returns that folder."""

    runtime: Runtime
    output_dir: Path
    max_drop: float
    samples: int

    def from_bundle(self, request: Request, name: str | None) -> Path:
        model = open_bundle(request)
        bundle, examples = model.bundle, model.calibration_set()
        if name is not None:
            bundle = replace(bundle, description=replace(bundle.description, name=checked_name(name)))
        target = self.output_dir / bundle.description.name
        if target.resolve() == bundle.folder.resolve():
            target = target.with_name(f"{target.name}_int8")
        validation = model.dataset("EvalDataset") if model.given_sets.get("EvalDataset") else None
        if validation and is_all_learnt(
            model.task, model.find_source("EvalDataset"), validation, model.facts
        ):
            validation = None  # the report must not call those a validation set
        evaluator = BundleEvaluator(model.task, model.facts, self.runtime)
        self._write(evaluator, bundle, bundle, (), examples, validation, target)
        return target

    def from_checkpoint(
        self,
        source: CheckpointModel,
        *,
        qat: bool,
        keeps_schedule: bool,
        evaluate: bool | None,
        resume: str | Path | None,
    ) -> Path:
        """With `qat`, or a `Quantize` section that is new, the model first trains with the rounding."""
        require_onnx()
        config, ranks, rounded = source.experiment.config, source.experiment.ranks, None
        examples = source.dataset("TrainDataset")
        validation = source.dataset("EvalDataset") if source.find_source("EvalDataset") else None
        if qat or ("Quantize" in start_from(source, {}) and not source.slim_plan.rounded):
            shares = None if keeps_schedule else (0.1, 0.02)
            checked = plan_fine_tuning(source, "Quantize", {}, suffix="qat", shares=shares)
            rounded = train(checked, evaluate=evaluate, resume=resume, facts=source.facts).final
        target = self.output_dir / config.name
        with ranks.no_timeout(), TemporaryDirectory() as work:
            if ranks.is_main:
                bundle, learnt = export_float(config, Path(work, "original"))
                original, evaluator = bundle, BundleEvaluator(source.task, source.facts, self.runtime)
                if rounded is not None:
                    bundle, learnt = export_float(config.override({"weights": rounded}), Path(work, "qat"))
                self._write(evaluator, original, bundle, learnt, examples, validation, target)
        return target

    def _write(
        self,
        evaluator: BundleEvaluator,
        original: Bundle,
        bundle: Bundle,
        learnt: Sequence[Learnt],
        examples: Dataset,
        validation: Dataset | None,
        target: Path,
    ) -> None:
        replaceable_files(target)  # a refusal is better now than after the work
        dataset, split = (examples, "training") if validation is None else (validation, "validation")
        with TemporaryDirectory() as work:
            int8 = quantize(
                bundle,
                Path(work, "int8"),
                evaluator,
                examples,
                max_drop=self.max_drop,
                samples=self.samples,
                learnt=learnt,
                judged_on=dataset,
            )
            bundles = {"float": original, "INT8": int8.bundle}
            known = int8.scores if bundle is original else None
            report = evaluator.compare("quantize", bundles, dataset, split, known)
            if not (drop := max(report.drop, int8.drop)) <= self.max_drop:
                remedy = "train for longer" if learnt else "quantize the checkpoint with --qat"
                if evaluator.task.fitter():  # such a model cannot be trained
                    remedy = "deploy the float bundle"
                raise UserError(
                    f"{target}: was not written. INT8 loses {drop:.4f} on the {split} set, "
                    f"and --max_drop is {self.max_drop:g}. Raise that, or {remedy}."
                )
            write_bundle(int8.bundle, target)
        report.result.details.update(int8.details)
        replace(report, max_drop=self.max_drop).write(target)
