"""Several opened models as one. Its task, its facts and its data are those of the first."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ppcore.data.dataset import Dataset
from ppcore.data.detection.attributes import CLASS, with_class_attribute
from ppcore.errors import UserError, did_you_mean
from ppcore.experiment.loaded_model import LoadedModel
from ppcore.experiment.scoring import score
from ppcore.experiment.stages import StageConfig
from ppcore.runtime.pipeline import CROPS_PER_BATCH, Pipeline, Stage
from ppcore.tasks.evaluation import Evaluation, Evaluator
from ppcore.tasks.pipeline.evaluator import PipelineEvaluator
from ppcore.tasks.unseen import load_unseen


class PipelineModel(LoadedModel):
    """`models` has the model of each of the `stages`, by name."""

    def __init__(
        self, name: str, path: Path, stages: Sequence[StageConfig], models: Mapping[str, LoadedModel]
    ) -> None:
        self.name, self.path, self.stages, self.models = name, path, stages, models
        self.first = first = models[stages[0].name]
        self.task, self.facts, self.settings = first.task, first.facts, first.settings
        self.is_main = first.is_main
        for stage in stages:
            if "images" not in models[stage.name].task.infer_inputs:
                raise UserError(f"{stage.origin}: the model of {stage.name} takes no images. Choose another.")
        self._predictors = {name: model.predictor() for name, model in models.items()}
        if not self._predictors[stages[0].name].processor.finds_objects:
            raise UserError(f"{stages[0].origin}: the first stage finds no objects. Start with a detector.")
        self._attributes = {stage.name: stage.settings.attribute or stage.name for stage in stages[1:]}
        self._later = self._stages_after(stages[0].name)

    @property
    def files(self) -> list[Path]:
        return [file for model in self.models.values() for file in model.files]

    def find_source(self, key: str) -> Any:
        return self.first.find_source(key)

    def dataset(self, key: str) -> Dataset:
        """With the objects of every stage that finds any, the first stage's classes coming first."""
        finders = (each for each in self._predictors.values() if each.processor.finds_objects)
        names = list(dict.fromkeys(name for each in finders for name in each.class_names))
        source = self.find_source(key)
        if source is None or names == list(self.facts["class_names"]):
            dataset: Any = self.first.dataset(key)
        else:
            dataset = load_unseen(self.task, source, {**self.facts, "class_names": names})
        if CLASS in self._attributes.values():
            return with_class_attribute(dataset, source.check().split("all"))
        return dataset

    @property
    def gives_verdicts(self) -> bool:
        return False

    def evaluator(self, dataset: Any) -> Evaluator:
        rotated = {name for name, model in self.models.items() if model.task.shape == "rotated"}
        return PipelineEvaluator(
            dataset, self.predictor("EvalReader"), self.stages[0].name, self._attributes, rotated
        )

    def predictor(self, reader_key: str = "TestReader") -> Pipeline:
        return Pipeline(self.first.predictor(reader_key), self._later)

    def score(self, evaluator: Evaluator) -> Evaluation:
        pipeline = self.predictor("EvalReader")
        return score(
            evaluator, pipeline.keeping_blanks() if isinstance(evaluator, PipelineEvaluator) else pipeline
        )

    def _stages_after(self, parent: str) -> list[Stage]:
        stages = []
        for config in (each for each in self.stages if each.settings.crops_of == parent):
            if not self._predictors[parent].processor.finds_objects:
                raise UserError(
                    f"{config.origin}: the stage {parent} finds no objects, so it has no crops. "
                    "Name a detector as crops_of."
                )
            settings, predictor = config.settings, self._predictors[config.name]
            predictor.batch_size = CROPS_PER_BATCH
            # Limbs do not move with a box, so keypoints are found in every frame.
            every = settings.every or (1 if predictor.keypoint_names else None)
            classes = _class_names(config, self._predictors[parent].class_names)
            later = self._stages_after(config.name)
            stages.append(
                Stage(config.name, predictor, classes, settings.margin, settings.required, every, later)
            )
        return stages


def _class_names(stage: StageConfig, known: Sequence[str]) -> list[str] | None:
    """A name comes before a class id."""
    if (given := stage.settings.classes) is None:
        return None
    by_id = {str(number): name for number, name in enumerate(known)} | {name: name for name in known}
    names = list(map(str, [given] if isinstance(given, str | int) else given))
    for name in names:
        if name not in by_id:
            hint = did_you_mean(name, known) or f" It has {', '.join(known)}."
            raise UserError(f"{stage.origin}: the stage {stage.settings.crops_of} has no class {name}.{hint}")
    return [by_id[name] for name in names]
