"""`ppcore.distill`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ppcore.api.request import verb
from ppcore.config import Config
from ppcore.config.loader import shipped_configs
from ppcore.config.overrides import Overrides
from ppcore.errors import UserError
from ppcore.experiment.compose import Paths
from ppcore.experiment.request import Request

if TYPE_CHECKING:
    from ppcore.workflows.train.run import Run


@verb
def distill(
    config: Config | str | Path,
    data: Paths | None = None,
    overrides: Overrides | None = None,
    *,
    teacher: str | Path | None = None,
    teacher_config: str | Path | None = None,
    prompt: str | Sequence[str] | None = None,
    unlabeled: str | Path | None = None,
    layers: Sequence[int] | None = None,
    mutual: bool | None = None,
    name: str | None = None,
    evaluate: bool | None = None,
    resume: str | Path | None = None,
    advanced_config: str | Path | None = None,
    slim_config: str | Path | None = None,
    plugin: Paths = (),
) -> "Run":
    """Train the model of `config` with another as its teacher. The run's `slim_report.json` compares them.

    The keywords that are not listed here are those of `train`.

    Args:
        teacher: A checkpoint, a bundle, or a shipped config that names its weights, such as `owlvit_b32`.
        teacher_config: The teacher's config, for weights that hold none.
        prompt: For a teacher that takes prompts, `NAME=a description` of any of the student's classes.
        unlabeled: More examples, for the teacher to label.
        layers: Start from these of the teacher's layers, counted from 0.
        mutual: The teacher learns too.
    """
    if config is None:
        raise UserError("Name the student with -c, as in: ppcore distill -c STUDENT --teacher CHECKPOINT")
    if teacher in shipped_configs() and teacher_config is None and not Path(teacher).exists():
        teacher, teacher_config = None, teacher
    request = Request(config, None, data, overrides, advanced_config, slim_config, plugin)
    config = request.check(trains=True, name=name).config.with_flags(
        {
            "Distill.teacher": teacher,
            "Distill.teacher_config": teacher_config,
            "Distill.prompt": prompt,
            "Distill.unlabeled": unlabeled,
            "Distill.layers": layers,
            "Distill.mutual": mutual,
        }
    )
    section = config.get("Distill") or {}
    if not any(map(section.get, ("teacher", "teacher_config", "mutual"))):
        raise UserError("Name the teacher: --teacher CHECKPOINT, or -t CONFIG --teacher_pretrained WEIGHTS.")

    from ppcore.workflows.slim import finetune

    return finetune.distill(config, evaluate=evaluate, resume=resume)
