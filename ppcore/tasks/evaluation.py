"""Scoring a model: an evaluator takes its predictions as they come, and gives an evaluation."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from ppcore.data.dataset import LabelledImages
from ppcore.data.several import as_list
from ppcore.errors import UserError
from ppcore.files import shown_path, write_atomically
from ppcore.metrics.verdicts import PhotoScores, Verdict
from ppcore.outputs import replacing

# All that an evaluation of any task may write.
RESULT_FILES = (
    "metrics.json",
    "scored_on.txt",
    "report.html",
    "label_mistakes.csv",
    "bbox.json",
    "mask.json",
    "obb.json",
    "keypoint.json",
)


@dataclass(frozen=True)
class Evaluation:
    """How a model did on a data set."""

    metrics: dict[str, float]
    facts: Mapping[str, Any] = field(default_factory=dict)  # what it showed that the checkpoint should keep
    subject: str = field(default="", kw_only=True)  # which weights were scored, in a sentence
    about: Mapping[str, str] = field(default_factory=dict, kw_only=True)  # heads the report
    examples: Any = field(default=None, kw_only=True, repr=False)  # the data set that was scored
    verdict: Verdict | None = field(default=None, kw_only=True, repr=False)  # on each photo, pass or fail

    def with_verdict(self, verdict: Verdict) -> Self:
        """With its rates among the metrics, and its section in the summary and the report."""
        return replace(self, metrics=self.metrics | verdict.metrics(), verdict=verdict)

    def of(self, model: str, weights: str | Path, source: Any, examples: Any = None) -> Self:
        """With the names of what was scored, and on which data."""
        about = {"Model": model, "Weights": shown_path(weights), "Data": _place_of(source)}
        return replace(self, about=about, examples=examples)

    def fingerprint(self) -> str | None:
        """The same for the same examples, whatever their names and order. None if it cannot be told."""
        digests = []
        for identity in identities(self.examples or ()):
            if identity is None:
                return None
            try:
                contents = identity.read_bytes() if isinstance(identity, Path) else identity.encode()
            except OSError:  # it has gone since it was scored
                return None
            digests.append(hashlib.sha256(contents).digest())
        return hashlib.sha256(b"".join(sorted(digests))).hexdigest() if digests else None

    def summary(self) -> str:
        """The result, for the console."""
        return "  ".join(f"{name} {value:.4f}" for name, value in self.metrics.items())

    def write(self, folder: Path, history: Path | None = None) -> None:
        """Write the results and the report. `history` is the run's `metrics.jsonl`."""
        with replacing(folder, RESULT_FILES):
            self.write_results(folder)
            self.write_report(folder, history)

    def write_report(self, folder: Path, history: Path | None = None) -> None:
        """Write `report.html`, if the task has one."""

    def write_results(self, folder: Path) -> None:
        """Write `metrics.json`, and the task's other files for programs."""
        with write_atomically(folder / "metrics.json") as file:
            file.write(json.dumps(self.metrics, indent=2, ensure_ascii=False).encode() + b"\n")
        if fingerprint := self.fingerprint():
            with write_atomically(folder / "scored_on.txt") as file:
                file.write(f"{fingerprint}\n".encode())


class Evaluator(ABC):
    """Scores the predictions for one data set, and keeps of each only what its result needs."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    @abstractmethod
    def update(self, index: int, prediction: Any) -> None:
        """Take the prediction for `dataset[index]`. Each comes once, and in the set's order."""

    @abstractmethod
    def result(self) -> Evaluation:
        """How the model did, once every prediction has come."""

    def take_as_good(self, classes: Sequence[str]) -> None:
        """Before a verdict is asked for: the classes, if any, that the user says are no fault."""
        if classes:
            raise UserError("This model has no classes for --good_classes to name. Leave it out.")

    def photo_scores(self) -> PhotoScores:
        """How bad each photo looks and whether it is, for a task that `gives_verdicts`."""
        raise NotImplementedError

    def score(self, predictions: Iterable[Any]) -> Evaluation:
        """Take a prediction for each sample in turn, and return the result."""
        for index, prediction in zip(range(len(self.dataset)), predictions, strict=True):
            self.update(index, prediction)
        return self.result()


def identities(dataset: Any) -> Iterator[Path | str | None]:
    """What tells each example from the others, whichever model reads it: its file, or else its contents."""
    if isinstance(dataset, LabelledImages):
        yield from (image.path for image in dataset.images)
        return
    for sample in (dataset[index] for index in range(len(dataset))):
        parts = [sample[key] for key in ("row", "text", "text_pair") if key in sample]
        yield Path(sample["im_file"]) if "im_file" in sample else ascii(parts) if parts else None


def _place_of(source: Any) -> str:
    """Where a data set is, from the settings by which sources name that."""
    folder = Path(getattr(source, "dataset_dir", None) or "")
    named = (getattr(source, key, None) for key in ("path", "anno_path", "label_file_list"))
    paths = [shown_path(folder / path) for each in named if each for path in as_list(each)]
    splits = [split for split in dict.fromkeys(as_list(getattr(source, "split", "all"))) if split != "all"]
    return (", ".join(paths) or type(source).__name__) + "".join(f" ({split} split)" for split in splits)
