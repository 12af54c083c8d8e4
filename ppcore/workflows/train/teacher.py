"""The teacher of a run: opening it, agreeing with it on the data's terms, and learning from it."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import nn

from ppcore.compat.slim import as_teacher
from ppcore.config.loader import read_config
from ppcore.config.registry import registered
from ppcore.data.dataset import Dataset
from ppcore.data.reader import Reader
from ppcore.engine.objective import Supervised
from ppcore.errors import UserError, raise_together
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import NoStoredConfigError, compose_config, takes_prompts
from ppcore.experiment.core import Experiment
from ppcore.experiment.opening import open_checkpoint
from ppcore.experiment.pretrained import load_pretrained
from ppcore.experiment.resolving import ALONE, resolve
from ppcore.modeling.model import Model
from ppcore.processors.base import Processor
from ppcore.processors.transforms import NormalizeImage
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import Bundle, is_bundle
from ppcore.slim.defaults import default_terms
from ppcore.slim.distillation import Distillation, Teacher
from ppcore.slim.settings import SECTIONS, Distill
from ppcore.structures import Array, Batch
from ppcore.tasks.base import Facts
from ppcore.weights.files import Weights
from ppcore.weights.load import arrays_of, load_leniently

log = logging.getLogger(__name__)

# These describe a model, and how it read its data. Its other lists and tables describe the data.
_OWN_FACTS = ("anchors", "encoder", "learnt", "learnt_looks", "learnt_from", "class_changes")


def teacher_config(settings: Distill, class_names: Sequence[str] = ()) -> CheckedConfig:
    """The teacher's own config and weights. One that takes prompts is given the student's `class_names`."""
    config = settings.teacher_config and as_teacher(read_config(settings.teacher_config))
    try:
        config = compose_config(config, weights=settings.teacher, flags={"prompt": settings.prompt})
    except NoStoredConfigError as error:
        raise NoStoredConfigError(error.path, "-t TEACHER_CONFIG") from None
    if takes_prompts(config) and class_names:
        config = config.override({"class_names": list(class_names)}, "the student's data")
    return CheckedConfig.of(config)


class DistillationSetup:
    """What the `Distill` section adds to a run. Its `student` has taken on the teacher's facts."""

    def __init__(self, student: Experiment) -> None:
        self.student = student
        self.settings: Distill = student.parts["Distill"]
        self.place = student.config.origin("Distill")
        self.model: Model | None = None
        if is_bundle(self.settings.teacher):
            facts = self._open_bundle(Bundle.open(str(self.settings.teacher)))
        else:
            facts = self._open_model()
        agreed = _agree_on_facts(student.facts, facts, self.settings.teacher or str(self.place))
        self.student = resolve(student, agreed, student.ranks)

    def _open_bundle(self, bundle: Bundle) -> Facts:
        if (
            self.settings.mutual
            or self.settings.layers
            or self.settings.teacher_config
            or self.settings.prompt
        ):
            raise UserError(
                f"{bundle.folder}: is a bundle, which only predicts. For mutual, layers, prompts or a "
                "teacher's config, name its checkpoint as the teacher."
            )
        self._require_task(bundle.description.task["name"])
        self.predictor = Runtime(shares_cores=True).predictor(bundle)
        return bundle.description.facts

    def _open_model(self) -> Facts:
        settings, student = self.settings, self.student
        if settings.teacher or settings.teacher_config:
            checked = teacher_config(settings, student.facts.get("class_names", ()))
        elif student.settings.pretrain_weights or settings.mutual:  # the student itself, as it starts
            other_seed = {"seed": (student.settings.seed + 1) % 2**32}
            checked = CheckedConfig.of(student.config.without(*SECTIONS).override(other_seed))
        else:
            raise UserError(f"{self.place}: Distill has no teacher. Pass --teacher CHECKPOINT.")
        self._require_task(type(checked.task).__name__)
        if settings.teacher or (settings.teacher_config and not settings.mutual):
            opened = open_checkpoint(checked, ALONE)
            teacher, self.model = opened.experiment, opened.network
        else:
            teacher = resolve(checked, student.facts)
            self.model = load_pretrained(teacher, teacher.build_model()).model
            self.model.eval()
        self.predictor = teacher.predictor(self.model)
        return teacher.facts

    def _require_task(self, name: str) -> None:
        if not issubclass(registered.get(name, object), own := type(self.student.task)):
            raise UserError(
                f"{self.place}: the teacher is for {name}, and the student for {own.__name__}. "
                "Choose another."
            )

    def add_unlabelled(self, labelled: Dataset) -> Dataset:
        """The training set, with whatever the teacher is to label."""
        if self.settings.unlabeled is None:
            return labelled
        if not (path := self.settings.unlabeled.expanduser()).exists():
            raise UserError(f"{path}: there is no such file or folder. Check the path given as --unlabeled.")
        known = [labelled]
        with suppress(UserError):  # a broken EvalDataset stops only the runs that use it
            known.append(self.student.dataset("EvalDataset"))
        extended = self.student.task.add_unlabelled(labelled, path, self.predictor, known)
        if len(extended) == len(labelled):
            raise UserError(f"{path}: holds nothing but training and validation examples. Name new ones.")
        log.info("The teacher has labelled the %d new examples of %s.", len(extended) - len(labelled), path)
        return extended

    def init_from_teacher(self, student: nn.Layer) -> None:
        """Start the student from the teacher's weights, with the chosen ones of its repeated layers."""
        assert self.model is not None and self.settings.layers
        chosen, ours = self.settings.layers, dict(student.named_sublayers())
        stacks = {
            path: len(stack)
            for path, stack in self.model.named_sublayers()
            if isinstance(stack, nn.LayerList) and isinstance(ours.get(path), nn.LayerList)
        }
        path = next((path for path in stacks if len(ours[path]) == len(chosen) <= stacks[path]), None)
        if path is None:
            raise UserError(
                f"{self.place}: layers names {len(chosen)}, but the student has no stack of that many. "
                f"Make it so, as with -o TextEncoder.num_layers={len(chosen)}."
            )
        if not all(0 <= index < stacks[path] for index in chosen):
            raise UserError(
                f"{self.place}: layers is {chosen}, but the teacher's run from 0 to {stacks[path] - 1}."
            )
        theirs = arrays_of(self.model)
        tensors = {name: array for name, array in theirs.items() if not name.startswith(f"{path}.")}
        for place, index in enumerate(chosen):
            old, new = f"{path}.{index}.", f"{path}.{place}."
            tensors |= {name.replace(old, new, 1): theirs[name] for name in theirs if name.startswith(old)}
        load_leniently(student, Weights(Path("the teacher"), tensors, {}))

    def objective(self, student: nn.Layer, batch: Batch) -> nn.Layer:
        settings, reader = self.settings, self.student.parts["TrainReader"]
        if settings.terms is not None and not settings.terms:  # the teacher only labels, or gives its layers
            return Supervised(student)
        network = self.predictor.backend if self.model is None else self.model
        teacher = Teacher(
            network, _make_renormaliser(_pixel_table(reader), _pixel_table(self.predictor.processor))
        )
        terms = default_terms(student, teacher, batch) if settings.terms is None else settings.terms
        shown = [f"{term.weight:g} x {type(term).__name__} of {term.student}" for term in terms]
        log.info("Distilling with %s.", ", ".join(shown))
        return Distillation(
            student, teacher, terms, batch, label_weight=settings.label_weight, mutual=settings.mutual
        )


def _agree_on_facts(ours: Facts, theirs: Facts, teacher: str) -> Facts:
    """The student's facts, with the teacher's order and scaling. Different names are refused."""
    shared = [key for key in ours if isinstance(theirs.get(key), Mapping | list) and key not in _OWN_FACTS]
    names, known = ours.get("class_names", ()), theirs.get("class_names", ())
    if len(names) == len(known) and set(names) != set(known):
        if _are_numbers(known):
            log.warning("%s: names no classes, so they are taken to be the data's, in order.", teacher)
            shared = [key for key in shared if key not in ("class_names", "category_ids")]
        elif _are_numbers(names):
            ours = {**ours, "class_names": known}
    raise_together(
        f"{teacher}: {difference}. Use a teacher that was trained on the same."
        for key in shared
        for difference in _differences(key, ours[key], theirs[key])
    )
    return {**ours, **{key: theirs[key] for key in shared}}


def _are_numbers(names: Sequence[str]) -> bool:
    return all(re.fullmatch(rf"(class |LABEL_)?{index}", name) for index, name in enumerate(names))


def _differences(key: str, ours: Any, theirs: Any) -> Iterator[str]:
    if isinstance(ours, str) and isinstance(theirs, str) and "\n" in ours:  # a vocabulary
        ours, theirs = (
            [f"{token} (id {n})" for n, token in enumerate(v.split("\n"))] for v in (ours, theirs)
        )
    if not all(isinstance(side, Mapping | list | tuple) for side in (ours, theirs)):
        return
    if not all(isinstance(item, str) for item in (*ours, *theirs)):
        return
    for side, own, other in (("student", ours, set(theirs)), ("teacher", theirs, set(ours))):
        if only := [name for name in own if name not in other]:
            more = f" and {len(only) - 8} more" if only[8:] else ""
            yield f"the two models' {key} differ: only the {side} has {', '.join(only[:8])}{more}"
    for name in ours if isinstance(ours, Mapping) else ():
        if name in theirs:
            yield from _differences(f"{key}.{name}", ours[name], theirs[name])


def _pixel_table(owner: Reader | Processor) -> Array:
    """[256, 3]: what a reader or a processor makes of each byte."""
    steps = [*owner.sample_transforms, *owner.batch_transforms]
    unchanged = NormalizeImage(is_scale=False, norm_type="none")
    return next((step for step in steps if isinstance(step, NormalizeImage)), unchanged).table


def _make_renormaliser(ours: Array, theirs: Array) -> Callable[[Batch], Batch]:
    """Both see the same augmented pixels, each in the units that it was trained on."""
    if np.array_equal(ours, theirs):
        return dict
    gain = (theirs[255] - theirs[0]) / (ours[255] - ours[0])
    scale, shift = (paddle.to_tensor(v.reshape(1, 3, 1, 1)) for v in (gain, theirs[0] - gain * ours[0]))
    return lambda batch: batch | {"image": batch["image"] * scale + shift}
