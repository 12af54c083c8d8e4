"""What a task supplies. It has no loop, and needs no Paddle."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from ppcore.config.plan import Plan
from ppcore.data.checking.checked import CheckedSet
from ppcore.data.checking.problems import Problems
from ppcore.data.classes import UNCHANGED, ClassChanges
from ppcore.data.dataset import Dataset, LabelledImages, ShapeKind
from ppcore.data.reader import Reader
from ppcore.data.several import one_or_list
from ppcore.data.splits.holdout import learnt_from
from ppcore.errors import UserError
from ppcore.files import read_text
from ppcore.processors.base import Processor
from ppcore.runtime.predictor import Predictor
from ppcore.tasks.evaluation import Evaluation, Evaluator
from ppcore.tasks.fitting import Fitter
from ppcore.tasks.image_output import OutputOptions, OutputWriter, RecordWriter
from ppcore.tasks.recipe import Recipe

Facts: TypeAlias = Mapping[str, Any]
"""What a model knows of its data, such as class names or scaling. It is JSON, stored with the weights."""

SPLIT_KEYS = {"train": "TrainDataset", "val": "EvalDataset"}
_OF_THE_WHOLE_SET = ("class_names", "category_ids", "keypoints", "features", "targets")

InputKind: TypeAlias = Literal["images", "video", "file", "text"]


class Task(ABC):
    """One kind of problem. Its constructor's arguments are top-level settings, listed in `__shared__`.

    A source is a registered object, such as `VOCDataSet`, that says where a data set is. A task sets
    `score`, and defines the four abstract methods. Every other member has a default.
    """

    score: str
    """The metric that sums a model up, in which a loss of accuracy is budgeted."""

    higher_is_better: bool = True

    infer_inputs: ClassVar[Sequence[InputKind]] = ("images", "video")
    """What `infer` takes. These two go to `output_writer`, the others to `infer_file` and `infer_text`."""

    recipe: ClassVar[type[Recipe] | None] = None
    """The class, or the base of the classes, that a config may name as its `recipe`."""

    takes_prompts: ClassVar[bool] = False
    """Whether its models are told their classes in words, by `--prompt`."""

    processor_settings: ClassVar[Sequence[str]] = ()
    """Those of its settings that only shape the processor, and so cannot change for a bundle."""

    shape: ShapeKind | None = None
    """What a model learns of each object, for a task whose predictions are `Detections`."""

    default_threshold: float | None = None
    """The least score of an answer, for a task whose evaluation finds a `best_threshold` to replace it."""

    gives_verdicts: ClassVar[bool] = False
    """Whether its evaluator has `photo_scores`, from which `eval` chooses a threshold for whole photos.

    `--store_threshold` makes that the fact `threshold`, which the task then hands to its processor.
    """

    slim_settings: ClassVar[Mapping[str, Any]] = {}
    """What fine-tuning after pruning or rounding sets, unless an option says otherwise."""

    class_changes: ClassChanges = UNCHANGED
    """How the data's classes are kept, dropped and renamed, for a task that has classes."""

    @property
    def selection_score(self) -> str:
        """The metric that picks the best checkpoint."""
        return self.score

    def slim_scores(self, dataset: Any) -> Sequence[str]:
        """The metrics that INT8 tries to keep on this set. The first sums a slimmed model up."""
        return [self.score]

    @classmethod
    @abstractmethod
    def data_settings(cls, paths: Sequence[Path]) -> dict[str, Any]:
        """The top-level settings that `--data` replaces, for one or more absolute paths. None removes one."""

    @abstractmethod
    def load(self, source: Any, facts: Facts | None) -> Dataset:
        """Read a data set, in the terms of a model's facts if there are any yet."""

    def check(self, sources: Mapping[str, Any]) -> CheckedSet:
        """For `ppcore check`: the images of a config's sources, by split, and their problems."""
        return CheckedSet(Path(), "not detection data", {}, Problems())

    def require_known_classes(self, source: Any, facts: Facts) -> None:
        """Refuse data with a class that the model lacks, which `load` names and leaves out."""
        self.load(source, facts)

    def learn_facts(self, dataset: Any, plans: Mapping[str, Plan]) -> Facts:
        """The facts for a new model. `plans` has the config's parts by top-level key."""
        return {}

    def contents(self, dataset: Any, facts: Facts) -> Sequence[object]:
        """Plain values that identify each example, by which a model knows those that it was trained on."""
        return ()

    def thumbnails(self, dataset: Any) -> Sequence[bytes]:
        """Each example's, if they are pictures, by which a model knows a copy in another size or format."""
        if isinstance(dataset, LabelledImages) and dataset.paths <= dataset.thumbnails.keys():
            return [dataset.thumbnails[image.path] for image in dataset.images]
        return ()

    def split_facts(self, source: Any) -> Facts:
        """The facts by which this training source is later split in the same way."""
        return {}

    def training_files(self, source: Any) -> Sequence[Path]:
        """A source's files, for models that know which files they learnt from, and not which examples."""
        return ()

    def also_learnt(self, source: Any, facts: Facts) -> Facts:
        """The facts that change once such a model has learnt from this source too."""
        present = [path for path in self.training_files(source) if path.is_file()]
        return learnt_from(present, facts) if present else {}

    def stated_facts(self, sources: Mapping[str, Any], plans: Mapping[str, Plan]) -> Facts:
        """The facts for weights that bring none, from whatever the config and its sources say."""
        return {}

    def leaves_model_open(self, config: Mapping[str, Any]) -> bool:
        """Whether the model cannot be built without the facts, such as the length of a dictionary."""
        return False

    def model_settings(self, facts: Facts) -> dict[str, Any]:
        """The settings, by dotted key, that follow from the facts."""
        return {}

    def fitter(self) -> Fitter | None:
        """What takes the trainer's place, for a model that is fitted without gradients."""
        return None

    @abstractmethod
    def processor(self, model: Any, reader: Reader, facts: Facts) -> Processor:
        """The pre- and post-processing for this model."""

    def with_threshold(self, processor: Processor, facts: Facts) -> Processor:
        """The processor, once `--store_threshold` has set these facts."""
        return replace(processor, threshold=facts["threshold"])  # type: ignore[type-var]

    @abstractmethod
    def evaluator(self, dataset: Any, facts: Facts) -> Evaluator:
        """What scores a model that has these facts on this set."""

    def recorder(self, dataset: Any) -> Evaluator:
        """An evaluator that scores nothing, and only writes the file that `evaluate_results` reads."""
        raise UserError("--save_prediction_only is for detectors. Use `ppcore infer` instead.")

    def evaluate_results(self, source: Any, results: Path) -> Evaluation:
        """Score the predictions in a file, with no model."""
        raise UserError("--json_eval scores detections against labelled images. Name them with --data PATH.")

    def has_model_labels(self, dataset: Any) -> bool:
        """Whether a model made some of a set's labels, so that a score there is in part agreement with it."""
        return False

    def add_unlabelled(self, labelled: Any, path: Path, teacher: Predictor, known: Sequence[Any]) -> Dataset:
        """A training set, and with a teacher's labels those examples at `path` that no `known` set has."""
        raise UserError(
            f"{type(self).__name__} cannot use --unlabeled. Add the examples to the training set."
        )

    def subset(self, dataset: Any, indices: Sequence[int]) -> Dataset:
        """Some of a set's examples, for slimming. By default, each field with one value for each is cut."""
        columns = (
            {field.name: getattr(dataset, field.name) for field in fields(dataset)}
            if is_dataclass(dataset)
            else {}
        )
        cut = {
            name: [values[index] for index in indices]
            for name, values in columns.items()
            if isinstance(values, Sequence) and len(values) == len(dataset) and name not in _OF_THE_WHOLE_SET
        }
        if not cut:
            raise UserError(
                f"{type(self).__name__} cannot take a part of its data, as slimming must. Define its subset."
            )
        return replace(dataset, **cut)

    def for_training(self, dataset: Any, facts: Facts) -> Dataset:
        """The set as the training reader should see it."""
        return dataset

    def example_input(self, facts: Facts) -> Any:
        """Something that `predict` accepts, for tracing a model's shapes."""
        return np.zeros((224, 224, 3), np.uint8)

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


def split_sources(name: str, paths: Sequence[Path], checked: CheckedSet) -> dict[str, Any]:
    """For `data_settings`: a source of this class for each split that a set of images has, or else None."""
    # A faulty set is refused when it is loaded, since `check` and `--json_eval` can still use it.
    offered = SPLIT_KEYS.keys() if checked.problems.has_errors else checked.splits.keys()
    return {
        key: {"name": name, "path": one_or_list(paths), "split": split} if split in offered else None
        for split, key in SPLIT_KEYS.items()
    }
