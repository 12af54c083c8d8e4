"""The search for the fastest model that stays within an accuracy budget.

Every candidate is exported, and is scored on a part of the training set that its fine-tuning leaves out. The
validation set is read last, and can only turn the winner down in favour of the next.

The original did learn from that part. So its training is repeated without it, as a control, to show how
much of its score there is only memory, which a pruned model loses too.
"""

import logging
import math
import signal
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ppcore.config import Config
from ppcore.engine.run_folder import RunFolder
from ppcore.engine.time_limit import TimeLimit
from ppcore.errors import StoppedError, UserError
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.loaded_model import CheckpointModel
from ppcore.exporter.converters import require_onnx
from ppcore.exporter.staging import replaceable_files
from ppcore.processors.transforms import Resize
from ppcore.report.slim import Measured
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import Bundle
from ppcore.signals import handling_signals
from ppcore.slim.pruning import OutOfReach
from ppcore.slim.settings import SECTIONS
from ppcore.workflows.slim.benchmark import BundleEvaluator, drawn, export_float, size_of
from ppcore.workflows.slim.finetune import add_slim_settings, shorten, start_from
from ppcore.workflows.slim.quantize import quantize, write_bundle
from ppcore.workflows.slim.search_state import SearchState
from ppcore.workflows.train.run import train

log = logging.getLogger(__name__)

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 1000
_LEAST_LEARNT = 200  # examples of the rest that are scored, where fewer are held out
_SCALES = (1.0, 0.85, 0.7, 0.6, 0.5, 0.4)  # of the input's sides
_LEAST_TRAINING_SCALE = 0.7
_STRIDE = 32
_CONTROL = "control"
_CONTROL_SHARE = 0.2  # of the time that is left
_PRUNING_ROUNDS = 3
_ROUND_TO = (16, 8)  # with AVX-512, 24 channels take as long as 32; a narrow model needs the finer step
_LEAST_TRAINING_SECONDS = 20
_AS_FAST = 1.1  # timings differ by this much from one machine or run to the next


@dataclass(frozen=True)
class _Candidate:
    bundle: Bundle
    scale: float
    measured: Measured
    allowance: float  # the part of its loss on the held-out examples that is not held against it


def compress(
    source: CheckpointModel, output_dir: Path, max_drop: float, minutes: float, runtime: Runtime
) -> Path:
    """Write the bundle `<output_dir>/<config stem>/`, and return it."""
    if source.experiment.ranks.size > 1:
        raise UserError("compress times models on one machine. Start it without paddle.distributed.launch.")
    if source.slim_plan.rounded:
        raise UserError(f"{source.path}: was trained for INT8. Pass the float model that it came from.")
    require_onnx()
    config = source.experiment.config
    target, work = output_dir / config.name, output_dir.absolute() / f"{config.name}_search"
    question = {
        "weights": zlib.crc32(source.path.read_bytes()),
        "config": zlib.crc32(config.without("weights").to_yaml().encode()),
        "examples": len(source.dataset("TrainDataset")),
        "max_drop": max_drop,
    }
    replaceable_files(target)  # a refusal is better now than after the search
    # Paddle's own handler prints a crash dump.
    with handling_signals(signal.default_int_handler, signal.SIGTERM), RunFolder(work).claimed():
        journal = SearchState(work, question, 60 * minutes)
        try:
            search = _Search(source, journal, BundleEvaluator(source.task, source.facts, runtime), max_drop)
            search.run()
            search.finish(target)
            return target
        except (KeyboardInterrupt, StoppedError):
            raise StoppedError(f"Stopped. The same command continues the search in {work}.") from None
        finally:
            journal.save()


class _Search:
    def __init__(
        self, source: CheckpointModel, journal: SearchState, evaluator: BundleEvaluator, max_drop: float
    ) -> None:
        self.source, self.journal, self.evaluator, self.max_drop = source, journal, evaluator, max_drop
        examples = source.dataset("TrainDataset")
        if len(examples) < 5:
            raise UserError(
                f"There are {len(examples)} training examples, too few to hold any out. Add more."
            )
        held_out = drawn(examples, min(math.ceil(_HELD_OUT_SHARE * len(examples)), _MOST_HELD_OUT), seed=2)
        self.held_out = source.task.subset(examples, held_out)
        self.examples = source.task.subset(examples, sorted(set(range(len(examples))) - set(held_out)))
        self.learnt = source.task.subset(
            self.examples, drawn(self.examples, max(len(held_out), _LEAST_LEARNT))
        )
        self.candidates: list[_Candidate] = []
        self.notes: list[str] = []
        self.memory = 0.0  # what the original gains by having seen the held-out examples

    def run(self) -> None:
        """Try the model as it is. Then bisect on the share of FLOPs to cut, while there is time."""
        original = self.source.experiment.config.override(
            {"weights": start_from(self.source, {})["pretrain_weights"]}
        )
        began = self.journal.seconds
        self.original = self._export("original", original)
        smallest = self._explore("original", self.original, 1.0, allowance=0.0) or 1.0
        # What it takes to judge one model must be left after each fine-tuning, and again for the report.
        self.reserve = self.journal.once("reserve", lambda: 1.5 * (self.journal.seconds - began))
        scale = max(smallest, _LEAST_TRAINING_SCALE)
        (self.journal.folder / "teacher.yml").write_text(original.to_yaml(), encoding="utf-8")

        if (seconds := self._seconds_for(_CONTROL, _CONTROL_SHARE)) and (weights := self._control(seconds)):
            control = self._export(_CONTROL, original.override({"weights": weights}))
            self.memory = self._forgotten(_CONTROL, control)
            log.info("Having seen the held-out examples is worth %.4f to the original.", self.memory)
        start, passed, failed = original["weights"], 0.0, 1.0
        for _ in range(_PRUNING_ROUNDS):
            ratio = (passed + failed) / 2
            name = f"pruned {ratio:.0%}"
            # One fine-tuning that recovers is worth more than several that are starved, so each may take all.
            if not (seconds := self._seconds_for(name, share=1.0)):
                self.notes.append(f"There was no time for {name}. A larger --minutes continues the search.")
                return
            weights = self._fine_tune(name, start, 1 - (1 - ratio) / (1 - passed), scale, seconds)
            if weights and self._is_good(name, original.override({"weights": weights}), scale):
                start, passed = weights, ratio
            else:
                failed = ratio

    def _seconds_for(self, name: str, share: float) -> float | None:
        """How long a fine-tuning may take, if there is time for it."""
        seconds = share * (self.journal.seconds_left - self.reserve)
        if f"{name}: seconds" not in self.journal and seconds < _LEAST_TRAINING_SECONDS:
            return None
        return self.journal.once(f"{name}: seconds", lambda: seconds)

    def _is_good(self, name: str, pruned: Config, scale: float) -> bool:
        bundle = self._export(name, pruned)
        # A light cut keeps some of the memory, and must not be forgiven what it has not lost.
        allowance = min(self.memory, self._forgotten(name, bundle))
        return self._explore(name, bundle, scale, allowance) is not None

    def _forgotten(self, name: str, bundle: Bundle) -> float:
        """What a model loses on the held-out examples, beyond what it loses on those that it learnt."""
        held_out, learnt = (
            self.evaluator.drop(self._score("original", self.original, part), self._score(name, bundle, part))
            for part in ("held_out", "learnt")
        )
        return max(held_out - max(learnt, 0), 0)

    def _score(self, name: str, bundle: Bundle, part: str = "held_out") -> float:
        examples = self.held_out if part == "held_out" else self.learnt
        return self.journal.once(f"{name}: {part} score", partial(self.evaluator.score, bundle, examples))

    def _control(self, seconds: float) -> str | None:
        """Train from where the original began: a copy of the original would keep most of its memory."""
        start = {"pretrain_weights": self.source.settings.pretrain_weights}
        try:
            return self._train(_CONTROL, start_from(self.source, start).without(*SECTIONS), seconds)
        except UserError as error:
            self.notes.append(f"Pruned models are judged strictly, as there is no control. {error}")
            return None

    def _fine_tune(self, name: str, start: str, ratio: float, scale: float, seconds: float) -> str | None:
        """Prune, and train with the original as teacher. Gives the checkpoint, if the cut is possible."""
        values = {
            "Prune.ratio": ratio,
            "Prune.sensitivity": True,
            "Distill.teacher_config": str(self.journal.folder / "teacher.yml"),
            "pretrain_weights": start,
        }
        config = add_slim_settings(start_from(self.source, values), self.source)
        if scale < 1 and "TrainReader" in config:
            config = config.override({"TrainReader": _scaled_sizes(config["TrainReader"], scale)}, "compress")
        own = config["Prune"].get("round_to")
        for multiple in _ROUND_TO if own is None else [own]:
            with suppress(OutOfReach):
                return self._train(name, config.override({"Prune.round_to": multiple}, "compress"), seconds)
        self.notes.append(f"This model cannot be {name}: too few of its channels are free to cut.")
        return None

    def _train(self, name: str, config: Config, seconds: float) -> str:
        """A run without the held-out examples, no longer than the original's. Gives its checkpoint."""
        saving = {"save_dir": str(self._folder(name)), "snapshot_minutes": 1, "keep_checkpoints": 1}
        config = shorten(config.override(saving, "compress"), self.source.experiment, steps=1.0, rate=1.0)
        checked = CheckedConfig.of(config.without("early_stop_patience", "use_mlflow").renamed("run"))

        def work() -> str:
            log.info("Trying %s, with up to %.1f minutes of training.", name, seconds / 60)
            limit, facts = [TimeLimit(seconds, may_lengthen=False)], self.source.facts
            run = train(
                checked, evaluate=False, resume="auto", callbacks=limit, facts=facts, examples=self.examples
            )
            return str(run.final)

        return self.journal.once(f"{name}: weights", work)

    def _folder(self, name: str) -> Path:
        return self.journal.folder / name.replace(" ", "_").removesuffix("%")

    def _export(self, name: str, config: Config) -> Bundle:
        folder = self._folder(name) / "float"
        return Bundle.open(
            self.journal.once(f"{name}: bundle", lambda: str(export_float(config, folder)[0].folder))
        )

    def _explore(self, name: str, bundle: Bundle, trained_at: float, allowance: float) -> float | None:
        """Try one model in INT8 and at smaller sizes. Gives the least scale that passes, if any does."""
        first = len(self.candidates)
        attempt = partial(self._try, allowance=allowance)
        attempt(name, bundle, 1.0, {})
        folder = self._folder(name) / "int8"

        def to_int8() -> dict[str, Any]:
            int8 = quantize(bundle, folder, self.evaluator, self.examples, max_drop=self.max_drop / 2)
            before, after = self.evaluator.latencies([bundle, int8.bundle], self.held_out)
            return {"details": int8.details, "is_faster": after < before}

        int8 = self.journal.once(f"{name}: int8", to_int8)
        attempt(f"{name}, INT8", Bundle.open(folder), 1.0, int8["details"])
        faster = self.candidates[-1 if int8["is_faster"] else -2]
        sizes = {_input_size(bundle)}
        for scale in _SCALES:
            resized = _at_scale(faster.bundle, scale)
            if (size := _input_size(resized)) in sizes:
                continue
            sizes.add(size)
            label, details = f"{faster.measured.name}, {size} px", faster.measured.details
            if not attempt(label, resized, scale, details | {"input_size": size}) and scale <= trained_at:
                break
        return min((each.scale for each in self.candidates[first:] if self._passes(each)), default=None)

    def _try(
        self, name: str, bundle: Bundle, scale: float, details: dict[str, Any], allowance: float
    ) -> bool:
        score = self._score(name, bundle)
        measured = Measured(name, score, 0, size_of(bundle), details)
        self.candidates.append(_Candidate(bundle, scale, measured, allowance))
        passes = self._passes(self.candidates[-1])
        log.info("%s: %s %.4f%s", name, self.source.task.score, score, "" if passes else ", over the budget")
        return passes

    def _passes(self, candidate: _Candidate) -> bool:
        drop = self.evaluator.drop(self.candidates[0].measured.score, candidate.measured.score)
        return drop - candidate.allowance <= self.max_drop

    def finish(self, target: Path) -> None:
        """Time all the candidates side by side, write the fastest that passes, and report on it."""
        times = self.evaluator.latencies([each.bundle for each in self.candidates], self.held_out)
        timed = [
            replace(each, measured=replace(each.measured, latency_ms=latency, passes=self._passes(each)))
            for each, latency in zip(self.candidates, times, strict=True)
        ]
        has_validation = self.source.find_source("EvalDataset") is not None
        dataset = self.source.dataset("EvalDataset") if has_validation else self.held_out
        split, scores = (
            "validation" if has_validation else "held-out",
            {"original": self.evaluator.score(self.original, dataset)},
        )
        while (best := _fastest_and_smallest([each for each in timed if each.measured.passes])) is not timed[
            0
        ]:
            name = best.measured.name
            scores[name] = self.evaluator.score(best.bundle, dataset)
            if (drop := self.evaluator.drop(scores["original"], scores[name])) <= self.max_drop:
                break
            self.notes.append(f"{name} was turned down, as it loses {drop:.4f} on the {split} set.")
            refused = replace(best, measured=replace(best.measured, passes=False))
            timed = [refused if each is best else each for each in timed]
        bundles = {"original": self.original, best.measured.name: write_bundle(best.bundle, target)}
        report = self.evaluator.compare("compress", bundles, dataset, split, scores)
        report.result.details.update(best.measured.details)
        if best is timed[0]:
            self.notes.append("Nothing faster stayed within the budget. Raise --max_drop, or --minutes.")
        tried = [each.measured for each in timed]
        report.baseline.details["memory"] = self.memory
        report = replace(
            report, max_drop=self.max_drop, tried=tried, notes=self.notes, seconds=self.journal.seconds
        )
        report.write(target)


def _fastest_and_smallest(candidates: Sequence[_Candidate]) -> _Candidate:
    """The smallest of those that are about as fast as the fastest, and no slower than the first."""
    times = [each.measured.latency_ms for each in candidates]
    limit = min(_AS_FAST * min(times), times[0])
    fast = [each for each in candidates if each.measured.latency_ms <= limit]
    return min(fast, key=lambda each: (each.measured.size_bytes, each.measured.latency_ms))


def _scaled_sizes(value: Any, scale: float, is_size: bool = False) -> Any:
    """A reader's settings with every image size in them scaled."""
    if isinstance(value, Mapping):
        return {
            key: _scaled_sizes(item, scale, key in ("target_size", "size")) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_scaled_sizes(item, scale, is_size) for item in value]
    return max(round(value * scale / _STRIDE), 1) * _STRIDE if is_size else value


def _at_scale(bundle: Bundle, scale: float) -> Bundle:
    """The same network behind a smaller resize, if it has one and takes any size."""
    description = bundle.description
    image = description.inputs.get("image")
    is_free = image is not None and all(isinstance(length, str) for length in image["shape"][2:])
    if scale == 1 or not is_free or _input_size(bundle) is None:
        return bundle
    steps = [
        replace(step, target_size=_scaled_sizes(step.target_size, scale, True))
        if isinstance(step, Resize)
        else step
        for step in description.processor.sample_transforms
    ]
    processor = replace(description.processor, sample_transforms=steps)
    return replace(bundle, description=replace(description, processor=processor))


def _input_size(bundle: Bundle) -> int | None:
    steps = bundle.description.processor.sample_transforms
    size = next((step.target_size for step in steps if isinstance(step, Resize)), None)
    return size if size is None or isinstance(size, int) else max(size)
