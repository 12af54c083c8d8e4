"""The changes most likely to raise a detector's score, each with its evidence and its command."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np

from ppcore.config.loader import read_config
from ppcore.data.dataset import LabelledImages
from ppcore.data.detection.verify.checks import input_sizes
from ppcore.files import nearby
from ppcore.metrics.errors import Verdicts
from ppcore.processors.transforms import Resize
from ppcore.report.history import read_history
from ppcore.structures import Array

_SHOWN, _LEAST_GAIN = 3, 0.005
_SMALL = 24  # pixels at the input: three cells at stride 8
_FEW_BOXES = 50
_LEAST_CASES = 3  # fewer may be chance


class Advice(NamedTuple):
    title: str
    evidence: str
    command: str
    gain: float  # a rough guess at the rise in mAP, to rank by


@dataclass(frozen=True)
class TrainingRecord:
    """What is known of how a model was trained. Advice that needs a missing part is not given."""

    folder: Path | None = None  # of the run, with its config.yml
    resize: Resize | None = None  # of whole images, for evaluation
    has_resize_in_training: bool = False
    box_counts: Mapping[str, int] = field(default_factory=dict)
    scores: Sequence[tuple[int, float]] = ()  # epochs done and AP, at each evaluation

    @classmethod
    def of(cls, history: Path | None, facts: Mapping[str, Any]) -> "TrainingRecord":
        """From a run's `metrics.jsonl` and the config beside it, if they are there."""
        box_counts = facts.get("box_counts", {})
        if history is None or not (history.is_file() and history.with_name("config.yml").is_file()):
            return cls(box_counts=box_counts)
        config = read_config(history.with_name("config.yml"))
        resize = None if facts.get("tiles") else _resize_in(config.get("EvalReader"))
        scores = [(row["epoch"] + 1, row["AP"]) for row in read_history(history) if "AP" in row]
        return cls(history.parent, resize, bool(_resize_in(config.get("TrainReader"))), box_counts, scores)

    def retraining(self, *options: str) -> str:
        if self.folder is None:
            return shlex.join(["ppcore", "train", "-c", "CONFIG", "--eval", "-o", *options])
        config, name = self._file("config.yml"), f"{self.folder.name}_next"
        return shlex.join(["ppcore", "train", "-c", config, "--eval", "--name", name, "-o", *options])

    def previewing(self) -> str:
        config = self._file("config.yml") if self.folder else "CONFIG"
        return shlex.join(["ppcore", "check", "-c", config, "--preview", "preview"])

    def inferring(self, *flags: str) -> str:
        weights = self._file("best_model.pdparams") if self.folder else "WEIGHTS"
        return shlex.join(["ppcore", "infer", "--weights", weights, "--infer_dir", "PHOTOS", *flags])

    def _file(self, name: str) -> str:
        return (self.folder and nearby(self.folder / name)) or f"RUN/{name}"


def _resize_in(reader: Mapping[str, Any] | None) -> Resize | None:
    steps = (reader or {}).get("sample_transforms") or ()
    settings: Any = next(
        (step["Resize"] for step in steps if isinstance(step, dict) and "Resize" in step), {}
    )
    is_plain = settings and {"target_size", "keep_ratio"} <= settings.keys()
    return Resize(settings["target_size"], settings["keep_ratio"]) if is_plain else None


def advise(
    dataset: LabelledImages,
    verdicts: Sequence[Verdicts],
    confusions: Array,
    costs: Mapping[str, float],
    scores: Mapping[str, float],
    record: TrainingRecord,
) -> list[Advice]:
    """The most promising first. `verdicts` and `confusions` are at the model's threshold."""
    candidates = [
        *_small_objects(dataset, verdicts, record),
        *_still_improving(record),
        *_rare_classes(scores, record),
        *_confused_classes(dataset.class_names, confusions, costs["wrong class"], record),
        *_poor_boxes(dataset, verdicts, costs["poor box"], record),
    ]
    promising = [advice for advice in candidates if advice.gain >= _LEAST_GAIN]
    return sorted(promising, key=lambda advice: -advice.gain)[:_SHOWN]


def _small_objects(
    dataset: LabelledImages, verdicts: Sequence[Verdicts], record: TrainingRecord
) -> Iterator[Advice]:
    if record.resize is None:
        return
    is_wanted = ~np.concatenate([image.crowd | image.difficult for image in dataset.images])
    is_found = np.concatenate([each.is_found for each in verdicts])[is_wanted]
    is_small = input_sizes(dataset, record.resize).prod(axis=1)[is_wanted] < _SMALL**2
    if np.count_nonzero(is_small & ~is_found) < _LEAST_CASES:
        return
    small, others = is_found[is_small].mean(), is_found[~is_small].mean() if not is_small.all() else 1.0
    evidence = f"{is_small.sum():,} objects are under {_SMALL} px at the input. {small:.0%} of them are found"
    evidence += "." if is_small.all() else f", against {others:.0%} of the larger ones."
    size = record.resize.target_size
    if record.has_resize_in_training and isinstance(size, int):
        larger = round(1.5 * size / 32) * 32
        keys = (f"{reader}.sample_transforms.Resize.target_size" for reader in ("TrainReader", "EvalReader"))
        title, command = f"Train at {larger} px", record.retraining(*(f"{key}={larger}" for key in keys))
    else:
        title, command = "Predict on tiles", record.inferring("--slice_infer")
    yield Advice(title, evidence, command, float(is_small.mean() * (others - small) / 2))


def _still_improving(record: TrainingRecord) -> Iterator[Advice]:
    if len(record.scores) < 2:
        return
    last, after = record.scores[-1]
    earlier, before = min(record.scores[:-1], key=lambda point: abs(point[0] - 0.7 * last))
    evidence = f"AP was still rising at the end: from {before:.3f} after epoch {earlier} to {after:.3f}."
    yield Advice(
        f"Train for {2 * last} epochs", evidence, record.retraining(f"epoch={2 * last}"), after - before
    )


def _rare_classes(scores: Mapping[str, float], record: TrainingRecord) -> Iterator[Advice]:
    by_class = {name: scores[f"mAP/{name}"] for name in record.box_counts if f"mAP/{name}" in scores}
    common = [score for name, score in by_class.items() if record.box_counts[name] >= _FEW_BOXES]
    usual = mean(common) if common else 0.9
    rare = [
        name for name in by_class if record.box_counts[name] < _FEW_BOXES and by_class[name] < usual - 0.1
    ]
    if not rare:
        return
    rare.sort(key=by_class.__getitem__)
    listed = ", ".join(
        f"{name} has {record.box_counts[name]} and scores {by_class[name]:.2f}" for name in rare[:3]
    )
    evidence = f"A class needs about {_FEW_BOXES} training boxes or more: {listed}."
    evidence += f" Those with enough score {usual:.2f} on average." if common else ""
    yield Advice(
        f"Label more photos of {', '.join(rare[:3])}",
        f"{evidence} The command drafts labels for new photos, for you to correct.",
        record.inferring("--save_labels", "voc"),
        sum(usual - by_class[name] for name in rare) / len(by_class),
    )


def _confused_classes(
    names: Sequence[str], confusions: Array, cost: float, record: TrainingRecord
) -> Iterator[Advice]:
    between_classes = confusions[:-1, :-1]
    both_ways = np.triu(between_classes + between_classes.T, k=1)
    if both_ways.max() < _LEAST_CASES:
        return
    first, second = (names[index] for index in divmod(int(both_ways.argmax()), len(names)))
    merged = json.dumps({f"{first} or {second}": [first, second]}, ensure_ascii=False)
    yield Advice(
        f"Check the labels of {first} and {second}",
        f"One is taken for the other {both_ways.max()} times, and wrong classes cost {cost:.3f} of mAP. Look "
        "among the likely labelling mistakes below. If you need not tell them apart, merge them.",
        record.retraining(f"merge_classes={merged}"),
        float(cost * both_ways.max() / both_ways.sum()),
    )


def _poor_boxes(
    dataset: LabelledImages, verdicts: Sequence[Verdicts], cost: float, record: TrainingRecord
) -> Iterator[Advice]:
    pairs = zip(dataset.images, verdicts, strict=True)
    class_ids = np.concatenate(
        [image.class_ids[each.targets[each.kinds == "poor box"]] for image, each in pairs]
    )
    counts = np.bincount(class_ids, minlength=1)
    if counts.max() < _LEAST_CASES:
        return
    name = dataset.class_names[counts.argmax()]
    yield Advice(
        f"Check how the boxes of {name} are drawn",
        f"{counts.sum()} detections, {counts.max()} of them {name}, cover their object only in part, which "
        f"costs {cost:.3f} of mAP. That is usual where like objects have one box in some photos and several "
        "in others. The command draws the training labels.",
        record.previewing(),
        float(cost * counts.max() / counts.sum() / 2),
    )
