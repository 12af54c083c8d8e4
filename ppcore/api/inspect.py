"""`ppcore.inspect`."""

from collections.abc import Sequence
from pathlib import Path

from ppcore.api.request import verb
from ppcore.config import Config
from ppcore.config.overrides import Overrides
from ppcore.errors import UserError
from ppcore.experiment.compose import Paths
from ppcore.experiment.request import Request


@verb
def inspect(
    config: Config | str | Path | None = None,
    data: Paths | None = None,
    overrides: Overrides | None = None,
    *,
    weights: str | Path | None = None,
    depth: int = 3,
    params: bool = False,
    show_config: bool = False,
    modules: str | Sequence[str] | None = None,
    advanced_config: str | Path | None = None,
    slim_config: str | Path | None = None,
    plugin: Paths = (),
) -> str:
    """A model's layer tree, with output shapes, parameters and FLOPs, as text.

    The keywords that are not listed here are those of `train`.

    Args:
        weights: A checkpoint; `config` is then optional.
        depth: How many levels of the tree to show.
        params: Add each tensor's name and shape, and whether it learns.
        show_config: Give the resolved config instead, with where each value came from.
        modules: Give these registered classes and their settings instead, or all if none is named.
            In Python, that is an empty list.
    """
    if params + show_config + (modules is not None) > 1:
        raise UserError("params, show_config and modules exclude each other. Give one of them.")
    request = Request(config, weights, data, overrides, advanced_config, slim_config, plugin)
    request.register_modules()

    from ppcore.workflows.inspect import model_lines, module_lines

    if modules is not None:
        request.load_plugins()
        return "\n".join(module_lines([modules] if isinstance(modules, str) else modules))
    checked = request.check()
    if show_config:
        return checked.config.to_yaml(origins=True).removesuffix("\n")
    return "\n".join(model_lines(checked, has_weights=bool(weights), depth=depth, params=params))
