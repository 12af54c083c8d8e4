"""Outlining objects that a person or another model points at."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from ppcore.config import register
from ppcore.config.plan import Plan
from ppcore.data.reader import Reader
from ppcore.errors import UserError
from ppcore.tasks.base import Facts, Task


def _refuse() -> NoReturn:
    raise UserError(
        "SAM finds no objects by itself, and is not trained here. To outline the boxes of a set, run: "
        "ppcore label LABELLED --masks"
    )


@register
class OutlineTask(Task):
    """Masks from boxes and clicks. Its models have no answer without those, so only `outliner` runs them."""

    score = "IoU"

    def stated_facts(self, sources: Mapping[str, Any], plans: Mapping[str, Plan]) -> Facts:
        from ppcore.weights.text_checkpoint import ModelFolder
        from ppcore.weights.torch_sam import settings_from

        location = plans["settings"].arguments.get("weights")
        return {"size": settings_from(ModelFolder(location).json("config.json")) if location else {}}

    def model_settings(self, facts: Facts) -> dict[str, Any]:
        return dict(facts["size"])

    @classmethod
    def data_settings(cls, paths: Sequence[Path]) -> NoReturn:
        _refuse()

    def load(self, source: Any, facts: Facts | None) -> NoReturn:
        _refuse()

    def processor(self, model: Any, reader: Reader, facts: Facts) -> NoReturn:
        _refuse()

    def evaluator(self, dataset: Any, facts: Facts) -> NoReturn:
        _refuse()
