"""What a task supplies. It has no loop, and needs no Paddle."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeAlias

from ppcore.config.plan import Plan
from ppcore.data.classes import UNCHANGED, ClassChanges
from ppcore.data.dataset import Dataset
from ppcore.data.reader import Reader
from ppcore.data.several import as_list
from ppcore.data.splits.holdout import learnt_from
from ppcore.errors import UserError
from ppcore.files import read_text, write_atomically
from ppcore.outputs import replacing
from ppcore.processors.base import Processor
from ppcore.runtime.predictor import Predictor
from ppcore.tasks.image_output import OutputOptions, OutputWriter, RecordWriter

Facts: TypeAlias = Mapping[str, Any]
"""What a model knows of its data, such as class names or scaling. It is JSON, stored with the weights."""

InputKind: TypeAlias = Literal["images", "video", "file", "text"]

# All that an evaluation of any task may write.
RESULT_FILES = (
    "metrics.json",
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
    facts: Facts = field(default_factory=dict)  # what it showed that the checkpoint should keep
    subject: str = field(default="", kw_only=True)  # which weights were scored, in a sentence
    about: Mapping[str, str] = field(default_factory=dict, kw_only=True)  # heads the report

    def of(self, model: str, weights: str | Path, source: Any) -> Self:
        """With the names of what was scored, and on which data."""
        return replace(self, about={"Model": model, "Weights": str(weights), "Data": _place_of(source)})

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


def _place_of(source: Any) -> str:
    """Where a data set is, from the settings by which sources name that."""
    folder = Path(getattr(source, "dataset_dir", None) or "")
    named = (getattr(source, key, None) for key in ("path", "anno_path", "label_file_list"))
    paths = [str(folder / path) for each in named if each for path in as_list(each)]
    splits = [split for split in dict.fromkeys(as_list(getattr(source, "split", "all"))) if split != "all"]
    return (", ".join(paths) or type(source).__name__) + "".join(f" ({split} split)" for split in splits)


class Task(ABC):
    """One kind of problem. Its constructor's arguments are top-level settings, listed in `__shared__`.

    A source is a registered object, such as `VOCDataSet`, that says where a data set is.
    """

    score: str
    """The metric that sums a model up, in which a loss of accuracy is budgeted."""

    higher_is_better: bool

    infer_inputs: ClassVar[Sequence[InputKind]] = ("images", "video")
    """What `infer` takes. These two go to `output_writer`, the others to `infer_file` and `infer_text`."""

    finds_objects: ClassVar[bool] = False
    """Whether a prediction is a `Detections`, which `infer` draws and saves."""

    slim_settings: ClassVar[Mapping[str, Any]] = {}
    """What fine-tuning after pruning or rounding sets, unless an option says otherwise."""

    class_changes: ClassChanges = UNCHANGED
    """How the data's classes are kept, dropped and renamed, for a task that has classes."""

    @property
    def selection_score(self) -> str:
        """The metric that picks the best checkpoint."""
        return self.score

    @classmethod
    @abstractmethod
    def data_settings(cls, paths: Sequence[Path]) -> dict[str, Any]:
        """The top-level settings that `--data` replaces, for one or more absolute paths. None removes one."""

    @abstractmethod
    def load(self, source: Any, facts: Facts | None) -> Dataset:
        """Read a data set, in the terms of a model's facts if there are any yet."""

    def require_known_classes(self, source: Any, facts: Facts) -> None:
        """Refuse data with a class that the model lacks, which `load` names and leaves out."""
        self.load(source, facts)

    @abstractmethod
    def learn_facts(self, dataset: Any, plans: Mapping[str, Plan]) -> Facts:
        """The facts for a new model. `plans` has the config's parts by top-level key."""

    def training_files(self, source: Any) -> Sequence[Path]:
        """A source's files, for a task whose models remember which ones they learnt from."""
        return ()

    def also_learnt(self, source: Any, facts: Facts) -> Facts:
        """The facts that change once a trained model has learnt from this source too."""
        present = [path for path in self.training_files(source) if path.is_file()]
        return learnt_from(present, facts) if present else {}

    @abstractmethod
    def stated_facts(self, sources: Mapping[str, Any], plans: Mapping[str, Plan]) -> Facts:
        """The facts for weights that bring none, from whatever the config and its sources say."""

    def leaves_model_open(self, config: Mapping[str, Any]) -> bool:
        """Whether the model cannot be built without the facts, such as the length of a dictionary."""
        return False

    @abstractmethod
    def model_settings(self, facts: Facts) -> dict[str, Any]:
        """The settings, by dotted key, that follow from the facts."""

    @abstractmethod
    def processor(self, model: Any, reader: Reader, facts: Facts) -> Processor:
        """The pre- and post-processing for this model."""

    @abstractmethod
    def evaluate(self, dataset: Any, predictions: Sequence[Any], facts: Facts) -> Evaluation:
        """Score a prediction for each of the set's samples."""

    def evaluate_results(self, source: Any, results: Path) -> Evaluation:
        """Score the predictions in a file, with no model."""
        raise UserError("--json_eval scores detections against labelled images. Name them with --data PATH.")

    def write_predictions(self, dataset: Any, predictions: Sequence[Any], folder: Path) -> Path:
        """Write the file that `evaluate_results` reads. A task that finds objects defines this."""
        raise NotImplementedError

    def for_training(self, dataset: Any, facts: Facts) -> Dataset:
        """The set as the training reader should see it."""
        return dataset

    @abstractmethod
    def example_input(self, facts: Facts) -> Any:
        """Something that `predict` accepts, for tracing a model's shapes."""

    def inputs_in(self, path: Path) -> Sequence[Any]:
        """A file's contents, as `predict` accepts them."""
        return read_text(path).splitlines()

    def output_writer(self, predictor: Predictor, facts: Facts, options: OutputOptions) -> OutputWriter:
        """What saves and draws the answers for photos and for video. This one suits any prediction."""
        return RecordWriter(predictor, options)

    def infer_file(self, predictor: Predictor, path: Path, output_dir: Path) -> Path:
        """Predict for each row of a file, and return the file written."""
        raise NotImplementedError

    def infer_text(self, predictor: Predictor, texts: Sequence[str]) -> str:
        """The answer for one text, or for a pair, for the console."""
        raise NotImplementedError
