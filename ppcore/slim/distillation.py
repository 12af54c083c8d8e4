"""The objective under which a student learns from a teacher as well as from its labels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from ppcore.engine.objective import as_float32, full_precision
from ppcore.errors import UserError
from ppcore.runtime.predictor import Backend
from ppcore.slim.taps import DECODED, OUTPUTS, Taps, pick, tapped
from ppcore.slim.terms import Term
from ppcore.structures import Batch

_RIDGE = 1e-2  # of the mean variance


@dataclass(frozen=True)
class Teacher:
    """A live model or an exported one. It is not a layer, so no `train()` or `state_dict()` reaches it."""

    network: nn.Layer | Backend
    translate: Callable[[Batch], Batch] = dict  # the student's batch, as the teacher expects it

    def __call__(self, batch: Batch, taps: Sequence[str]) -> Taps:
        batch = self.translate(batch)
        if isinstance(self.network, nn.Layer):
            return tapped(self.network, batch, taps)
        if inner := [tap for tap in taps if tap.partition(".")[0] != DECODED]:
            raise UserError(f"A bundle shows only `{DECODED}`, not {inner[0]}. Teach with its checkpoint.")
        decoded = self.network(
            {key: value.numpy() for key, value in batch.items() if isinstance(value, Tensor)}
        )
        return pick({DECODED: {name: paddle.to_tensor(array) for name, array in decoded.items()}}, taps)


class Distillation(nn.Layer):
    """Turns a batch into the student's own losses and those of each term.

    Args:
        batch: For a dry run, which checks the terms and makes any adapters.
        label_weight: The weight of the student's own loss.
        mutual: The teacher learns too, from the labels and from the student.
    """

    def __init__(
        self,
        student: nn.Layer,
        teacher: Teacher,
        terms: Sequence[Term],
        batch: Batch,
        *,
        label_weight: float = 1.0,
        mutual: bool = False,
    ) -> None:
        super().__init__()
        self.model, self.teacher, self.terms = student, teacher, list(terms)
        self.label_weight, self.mutual = label_weight, mutual
        self.helpers = nn.LayerDict()  # the terms' adapters and learners
        if isinstance(teacher.network, nn.Layer):
            teacher.network.eval()
        with evaluating(student):
            taps = self._taps(batch)
            for label, term in labelled(self.terms).items():
                with _explaining(term):
                    for index, pair in enumerate(_pairs(term, *taps) if term.adapts else ()):
                        if _needs_adapter(*pair):
                            self.helpers[f"{label}_adapter{index}"] = Adapter(*pair)
                        if (learner := term.learner(pair[1])) is not None:
                            self.helpers[f"{label}_learner{index}"] = learner
            term_losses(self.terms, *taps, helpers=self.helpers, batch=batch)
        if mutual:
            self.peer: Any = teacher.network

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Named scalar terms, with the total to minimise under `loss`."""
        student, teacher = as_float32(self._taps(batch))
        with full_precision():
            own = self.model.loss(student[OUTPUTS], batch)
            added = term_losses(
                self.terms, student, teacher, both_ways=self.mutual, helpers=self.helpers, batch=batch
            )
            if self.mutual:
                added["teacher"] = self.peer.loss(teacher[OUTPUTS], batch)["loss"]
        total = sum(added.values(), self.label_weight * own["loss"])
        return own | {f"loss_{label}": value for label, value in added.items()} | {"loss": total}

    def _taps(self, batch: Batch) -> tuple[Taps, Taps]:
        with paddle.set_grad_enabled(self.mutual and paddle.is_grad_enabled()), _of_the("teacher"):
            teacher = self.teacher(batch, [term.teacher_tap for term in self.terms])
        with _of_the("student"):
            return tapped(self.model, batch, [term.student for term in self.terms]), teacher


class Adapter(nn.Layer):
    """Projects a student's channels onto its teacher's.

    It starts as the best fit on one batch, so that it does not pull a trained student apart at first.
    """

    def __init__(self, student: Tensor, teacher: Tensor) -> None:
        super().__init__()
        x, y = (np.moveaxis(t.numpy(), _channel_axis(t), -1).astype(np.float64) for t in (student, teacher))
        x, y = x.reshape(-1, x.shape[-1]), y.reshape(-1, y.shape[-1])
        centred = x - x.mean(axis=0)
        gram = centred.T @ centred / len(x)
        ridge = _RIDGE * max(gram.diagonal().mean(), y.var(), 1e-6) * np.eye(len(gram))
        weight = np.linalg.solve(gram + ridge, centred.T @ y / len(x))
        is_map = student.ndim == 4
        self.project = nn.Conv2D(x.shape[1], y.shape[1], 1) if is_map else nn.Linear(x.shape[1], y.shape[1])
        self.project.weight.set_value((weight.T[..., None, None] if is_map else weight).astype(np.float32))
        self.project.bias.set_value((y.mean(axis=0) - x.mean(axis=0) @ weight).astype(np.float32))

    def forward(self, features: Tensor) -> Tensor:
        return self.project(features)


def term_losses(
    terms: Sequence[Term],
    student: Taps,
    teacher: Taps,
    *,
    both_ways: bool = False,
    helpers: nn.LayerDict | None = None,
    batch: Batch | None = None,
) -> dict[str, Tensor]:
    """Each term's weighted loss, by label. `both_ways` averages it with its mirror image.

    Nothing is detached here: a teacher that must not learn is run without gradients.
    """
    losses, layers = {}, dict(helpers.items() if helpers else ())
    for label, term in labelled(terms).items():
        values = []
        with _explaining(term):
            for index, (guess, target) in enumerate(_pairs(term, student, teacher)):
                if (adapter := layers.get(f"{label}_adapter{index}")) is not None:
                    guess = adapter(guess)
                learner = layers.get(f"{label}_learner{index}")
                compare = term.compare if learner is None else partial(learner, batch=batch)
                if term.takes_tensors and guess.shape != target.shape:
                    raise ValueError(f"the shapes {list(guess.shape)} and {list(target.shape)} differ")
                values.append(compare(guess, target))
                if both_ways:
                    values.append(compare(target, guess))
        losses[label] = term.weight * paddle.stack(values).mean()
    return losses


def labelled(terms: Sequence[Term]) -> dict[str, Term]:
    """The terms by their names in the logs, which are numbered where they would clash."""
    names = [term.label or type(term).__name__ for term in terms]
    return {
        f"{name}{index}" if names.count(name) > 1 else name: term
        for index, (name, term) in enumerate(zip(names, terms, strict=True))
    }


@contextmanager
def evaluating(model: nn.Layer) -> Iterator[None]:
    """Run a model for a while without changing it."""
    was_training = model.training
    model.eval()
    try:
        with paddle.no_grad():
            yield
    finally:
        if was_training:
            model.train()


def _pairs(term: Term, student: Taps, teacher: Taps) -> list[tuple[Any, Any]]:
    sides = student[term.student], teacher[term.teacher_tap]
    if not term.takes_tensors:
        return [sides]
    ours, theirs = (list(side) if isinstance(side, list | tuple) else [side] for side in sides)
    if not all(isinstance(value, Tensor) for value in ours + theirs):
        raise ValueError("a tap holds more than tensors. Add the name of one of its parts")
    if len(ours) != len(theirs):
        raise ValueError(f"they hold {len(ours)} and {len(theirs)} tensors. Add the index of one to each")
    return [(a.astype("float32"), b.astype("float32")) for a, b in zip(ours, theirs, strict=True)]


def _channel_axis(features: Tensor) -> int:
    return 1 if features.ndim == 4 else features.ndim - 1


def _needs_adapter(student: Tensor, teacher: Tensor) -> bool:
    if student.ndim != teacher.ndim or student.ndim < 2:
        return False
    return [axis for axis, n in enumerate(student.shape) if n != teacher.shape[axis]] == [
        _channel_axis(student)
    ]


@contextmanager
def _explaining(term: Term) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UserError(
            f"{type(term).__name__} cannot compare the student's {term.student} with the teacher's "
            f"{term.teacher_tap}: {error}. Change it in Distill.terms."
        ) from error


@contextmanager
def _of_the(role: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"In the {role}: {error}") from None
