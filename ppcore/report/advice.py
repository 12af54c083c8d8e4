"""The changes most likely to raise a model's score, each with its evidence and its command."""

import json
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import mean
from typing import Any, Literal, NamedTuple

import numpy as np

from ppcore.config.loader import read_config
from ppcore.data.classes import ClassChanges
from ppcore.data.dataset import LabelledImages
from ppcore.data.detection.verify.checks import input_sizes
from ppcore.files import nearby
from ppcore.metrics.classification import score_classes
from ppcore.metrics.errors import Verdicts
from ppcore.processors.transforms import Resize
from ppcore.report.history import read_history
from ppcore.structures import Array

_SHOWN, _LEAST_GAIN = 3, 0.005
_SMALL = 24  # pixels at the input: three cells at stride 8
_FEW_BOXES = 50
LEAST_CASES = 3  # fewer may be chance


class Advice(NamedTuple):
    title: str
    evidence: str
    command: str
    gain: float  # a rough guess at the rise in the score, to rank by


@dataclass(frozen=True)
class TrainingRecord:
    """What is known of how a model was trained. Advice that needs a missing part is not given."""

    folder: Path | None = None  # of the run, with its config.yml
    resize: Resize | None = None  # of whole images, for evaluation
    has_resize_in_training: bool = False
    box_counts: Mapping[str, int] = field(default_factory=dict)
    scores: Sequence[tuple[int, float]] = ()  # epochs done and the score, at each evaluation
    score: str = "AP"  # its name, such as `mask_AP` or `accuracy`
    changes: ClassChanges = field(default_factory=ClassChanges)
    config: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, history: Path | None, facts: Mapping[str, Any], score: str = "AP") -> "TrainingRecord":
        """From a run's `metrics.jsonl` and the config beside it, if they are there."""
        record = cls(box_counts=facts.get("box_counts", {}), score=score, changes=ClassChanges().over(facts))
        if history is None or not (history.is_file() and history.with_name("config.yml").is_file()):
            return record
        config = read_config(history.with_name("config.yml"))
        return replace(
            record,
            folder=history.parent,
            resize=None if facts.get("tiles") else _resize_in(config.get("EvalReader")),
            has_resize_in_training=bool(_resize_in(config.get("TrainReader"))),
            scores=[(row["epoch"] + 1, row[score]) for row in read_history(history) if score in row],
            config=config,
        )

    def retraining(self, suffix: str, settings: Mapping[str, Any], unset: Sequence[str] = ()) -> str:
        """A run of its own, named with `suffix`, and without those of `unset` that this run's config has."""
        gone = dict.fromkeys(key for key in (*unset, "output_eval") if self.config.get(key) is not None)
        options = [f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in {**settings, **gone}.items()]
        name = f"{self.folder.absolute().name}_{suffix}" if self.folder else suffix
        return shlex.join(["ppcore", "train", "-c", self._config, "--eval", "--name", name, "-o", *options])

    def previewing(self) -> str:
        return shlex.join(["ppcore", "check", "-c", self._config, "--preview", "preview"])

    def reviewing(self) -> str:
        return self.rescoring("EvalDataset.split=all")

    def inferring(self, *flags: str) -> str:
        return shlex.join(["ppcore", "infer", "--weights", self._weights, "--infer_dir", "PHOTOS", *flags])

    def answering(self, file: str) -> str:
        """`file` stands for one of the user's."""
        return shlex.join(["ppcore", "infer", "--weights", self._weights, "--infer_file", file])

    def rescoring(self, option: str) -> str:
        return shlex.join(
            ["ppcore", "eval", "--weights", self._weights, "--output_eval", "review", "-o", option]
        )

    @property
    def _weights(self) -> str:
        is_chosen = self.folder and (self.folder / "best_model.pdparams").is_file()
        return self._file("best_model.pdparams" if is_chosen else "model_final.pdparams", "WEIGHTS")

    @property
    def _config(self) -> str:
        return self._file("config.yml", "CONFIG")

    def _file(self, name: str, placeholder: str) -> str:
        return (nearby(self.folder / name) or f"RUN/{name}") if self.folder else placeholder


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
        *still_improving(record),
        *_rare_classes(scores, record),
        *_confused_classes(dataset.class_names, confusions[:-1, :-1], costs["wrong class"], "mAP", record),
        *_poor_boxes(dataset, verdicts, costs["poor box"], record),
    ]
    return most_promising(candidates)


def advise_classifier(
    names: Sequence[str],
    confusions: Array,
    record: TrainingRecord,
    unit: Literal["images", "texts"] = "images",
) -> list[Advice]:
    """The most promising first. `confusions` has a row for each label and a column for each prediction."""
    scores = score_classes(confusions, names)
    confused = _confused_classes(names, confusions, 1 - scores["accuracy"], "accuracy", record)
    return most_promising(
        [*still_improving(record), *_weak_classes(names, confusions, record, unit), *confused]
    )


def most_promising(candidates: Iterable[Advice]) -> list[Advice]:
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
    if np.count_nonzero(is_small & ~is_found) < LEAST_CASES:
        return
    small, others = is_found[is_small].mean(), is_found[~is_small].mean() if not is_small.all() else 1.0
    evidence = f"{is_small.sum():,} objects are under {_SMALL} px at the input. {small:.0%} of them are found"
    evidence += "." if is_small.all() else f", against {others:.0%} of the larger ones."
    size = record.resize.target_size
    if record.has_resize_in_training and isinstance(size, int):
        larger = round(1.5 * size / 32) * 32
        keys = (f"{reader}.sample_transforms.Resize.target_size" for reader in ("TrainReader", "EvalReader"))
        title, command = (
            f"Train at {larger} px",
            record.retraining(f"{larger}px", dict.fromkeys(keys, larger)),
        )
    else:
        title, command = "Predict on tiles", record.inferring("--slice_infer")
    yield Advice(title, evidence, command, float(is_small.mean() * (others - small) / 2))


def still_improving(record: TrainingRecord, is_error: bool = False) -> Iterator[Advice]:
    """An error's gain is the share by which it fell."""
    if len(record.scores) < 2:
        return
    last, after = record.scores[-1]
    earlier, before = min(record.scores[:-1], key=lambda point: abs(point[0] - 0.7 * last))
    evidence = (
        f"{record.score} was still {'falling' if is_error else 'rising'} at the end: from {before:.3f} after "
        f"epoch {earlier} to {after:.3f}."
    )
    command = record.retraining("longer", {"epoch": 2 * last}, ["minutes", "max_iters"])
    gain = (before - after) / (before or 1) if is_error else after - before
    yield Advice(f"Train for {2 * last} epochs", evidence, command, gain)


def _rare_classes(scores: Mapping[str, float], record: TrainingRecord) -> Iterator[Advice]:
    # A shape's AP is over ten overlaps, and so lower. COCO's is the format that holds every shape.
    key, good, labels = ("mAP", 0.9, "voc") if record.score == "AP" else (record.score, 0.7, "coco")
    by_class = {name: scores[f"{key}/{name}"] for name in record.box_counts if f"{key}/{name}" in scores}
    common = [score for name, score in by_class.items() if record.box_counts[name] >= _FEW_BOXES]
    usual = mean(common) if common else good
    rare = [
        name for name in by_class if record.box_counts[name] < _FEW_BOXES and by_class[name] < usual - 0.1
    ]
    if not rare:
        return
    rare.sort(key=by_class.__getitem__)
    listed = ", ".join(
        f"{name} has {record.box_counts[name]} and scores {by_class[name]:.2f}" for name in rare[:3]
    )
    evidence = f"A class needs about {_FEW_BOXES} training objects or more: {listed}."
    evidence += f" Those with enough score {usual:.2f} on average." if common else ""
    yield Advice(
        f"Label more photos of {', '.join(rare[:3])}",
        f"{evidence} The command drafts labels for new photos, for you to correct.",
        record.inferring("--save_labels", labels),
        sum(usual - by_class[name] for name in rare) / len(by_class),
    )


def _weak_classes(
    names: Sequence[str], confusions: Array, record: TrainingRecord, unit: str
) -> Iterator[Advice]:
    totals, right = confusions.sum(axis=1), confusions.diagonal()
    usual = right.sum() / totals.sum()
    shortfalls = np.where(totals - right >= LEAST_CASES, usual - right / totals.clip(1), 0)
    if shortfalls[worst := int(shortfalls.argmax())] > 0.1:
        noun, use, command = {
            "images": (
                "photos",
                "sorts new photos into folders",
                record.inferring("--save_labels", "folders"),
            ),
            "texts": ("texts", "drafts labels for new texts", record.answering("TEXTS.csv")),
        }[unit]
        yield Advice(
            f"Add more {noun} of {names[worst]}",
            f"{right[worst]} of its {totals[worst]} {unit} are right, against {usual:.0%} of all. "
            f"The command {use}, for you to correct.",
            command,
            float(shortfalls[worst] * totals[worst] / totals.sum()),
        )


def _confused_classes(
    names: Sequence[str], confusions: Array, cost: float, score: str, record: TrainingRecord
) -> Iterator[Advice]:
    both_ways = np.triu(confusions + confusions.T, k=1)
    if both_ways.max() < LEAST_CASES:
        return
    first, second = (names[index] for index in divmod(int(both_ways.argmax()), len(names)))
    merged, changes = f"{first} or {second}", record.changes
    settings: dict[str, Any] = {
        "merge_classes": {**(record.config.get("merge_classes") or {}), merged: [first, second]}
    }
    if changes.keep:
        settings["keep_classes"] = [*(name for name in changes.keep if name not in (first, second)), merged]
    # One class is no task for a classifier, and a class that was renamed cannot be renamed again.
    if (len(names) == 2 and score == "accuracy") or {first, second} & {*(changes.rename or {}).values()}:
        remedy = "The command is for a look at the training labels too."
        command = record.reviewing() if score == "accuracy" else record.previewing()
    else:
        remedy = "If you need not tell them apart, merge them."
        command = record.retraining("merged", settings, ["num_classes", "class_names"])
    yield Advice(
        f"Check the labels of {first} and {second}",
        f"One is taken for the other {both_ways.max()} times, and wrong classes cost {cost:.3f} of {score}. "
        f"Look among the likely labelling mistakes below. {remedy}",
        command,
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
    if counts.max() < LEAST_CASES:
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


def summarise(advice: Sequence[Advice]) -> str:
    """For the console."""
    return f"It suggests: {'; '.join(each.title for each in advice)}."
