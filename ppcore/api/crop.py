"""`ppcore.crop`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from ppcore.api.request import require_choice, verb
from ppcore.config import Config
from ppcore.config.node import Node, Origin
from ppcore.config.overrides import Overrides
from ppcore.config.planner import Planner
from ppcore.data.detection.labelled import LabelledFolder
from ppcore.data.several import as_list
from ppcore.errors import UserError, raise_together
from ppcore.experiment.compose import Paths, data_paths
from ppcore.processors.transforms import Decode
from ppcore.workflows.crop import Cropping, Crops

_SETTINGS = ("split_by", "encoding", "stretch")


@verb
def crop(
    labelled: Paths,
    overrides: Overrides | None = None,
    *,
    attribute: str | None = None,
    objects: str | Sequence[str] = (),
    classes: str | Sequence[str] = (),
    margin: float = 0.0,
    rotated: bool | None = None,
    layout: Literal["classes", "lines"] | None = None,
    output_dir: str | Path = "crops",
) -> Crops:
    """Cut a labelled set into the crops that train a pipeline's next stage. Each stays in its photo's split.

    Args:
        labelled: The set, or several.
        overrides: Its `split_by`, `encoding` or `stretch`, as in training.
        attribute: What each crop is labelled with, such as `text` or `grade`. By default it is the object's
            class or, if there is only one, its text.
        objects: Label each crop with the boxes of these classes in it, for a second detector.
        classes: Crop only the objects of these classes.
        margin: Widen each crop on every side by this share of its size. Give the stage the same.
        rotated: Straighten the crops; by default, if the set has rotated boxes or quadrilaterals.
        layout: A folder for each class, or lists of lines of text; by default, what suits the values.
        output_dir: A new or empty folder.
    """
    require_choice("layout", layout, ("classes", "lines"))
    if not 0 <= margin <= 2:
        raise UserError(f"--margin takes a share of the object's size, from 0 to 2, not {margin}.")
    if objects and (attribute or layout):
        raise UserError("--objects labels the crops with boxes. Leave out --attribute and --layout.")
    config = Config(Node.of({}, Origin("")), "").with_overrides(overrides)
    raise_together(
        f"{config.origin(key)}: {key} has no effect on cropping. Set {', '.join(_SETTINGS)}."
        for key in config
        if key not in _SETTINGS
    )
    planner, paths = Planner(config), Node.of(data_paths(labelled), Origin("the set"))
    source, decode = planner.plan_class(LabelledFolder, {"path": paths}), planner.plan_class(Decode)
    raise_together(planner.faults)
    job = Cropping(
        attribute, as_list(objects), as_list(classes), margin, rotated, layout, decode.build().stretch
    )
    return job.write(source.build(), Path(output_dir).expanduser())
