"""`ppcore.convert`: weights to a checkpoint, ONNX files to a bundle, or an old config to today's dialect."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppcore.api.request import verb
from ppcore.compat.static_graph import rewrite
from ppcore.config import Config
from ppcore.config.loader import read_config
from ppcore.config.node import Node, Origin
from ppcore.config.overrides import Overrides
from ppcore.config.planner import Planner
from ppcore.errors import UserError, raise_together
from ppcore.experiment.checked_config import CheckedConfig, register_all, task_class_of
from ppcore.experiment.compose import Paths
from ppcore.experiment.request import Request
from ppcore.experiment.settings import Settings
from ppcore.files import write_atomically
from ppcore.outputs import replacing
from ppcore.runtime.bundle import DEFAULT_FOLDER
from ppcore.weights.fetch import fetch
from ppcore.weights.files import write_stored
from ppcore.weights.torch_files import is_ordered, is_torch_file, read_torch
from ppcore.workflows.import_ocr import import_ocr, names_onnx

if TYPE_CHECKING:
    from paddle import nn

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Conversion:
    """A converted file. Printing it shows what `ppcore convert` prints."""

    path: Path
    notes: Sequence[str]  # what became of each tensor, or of the settings that changed

    def __str__(self) -> str:
        return "\n".join([*self.notes, f"Wrote {self.path}"])


@verb
def convert(
    source: Paths,
    data: Paths | None = None,
    overrides: Overrides | None = None,
    *,
    config: Config | str | Path | None = None,
    output: str | Path | None = None,
    rename: Mapping[str, str] | Sequence[str] | str = (),
    by_order: bool = False,
    dictionary: str | Path | None = None,
    advanced_config: str | Path | None = None,
    slim_config: str | Path | None = None,
    plugin: Paths = (),
) -> Conversion:
    """Import PyTorch weights or PaddleOCR's ONNX files, or rewrite a PaddleDetection 0.x config.

    The keywords that are not listed here are those of `train`.

    Args:
        source: PyTorch weights (a path, a URL or `hf://owner/name`), or the old config. Or PaddleOCR's text
            detector, its recogniser or both, each as an ONNX file, a folder or `hf://owner/name`. In Python,
            the two are a list, or the first two arguments.
        config: The model that the weights are for.
        output: Where to write; by default, in the working folder.
        rename: Rewrite the tensors' names before matching, in order, by rules such as `^features=body`.
            In Python, also `{REGEX: TEXT}`.
        by_order: Pair the layers first with first, whatever their names.
        dictionary: The recogniser's characters, one a line, if they are neither in its file nor beside it.
    """
    rules, target = _rules(rename), None if output is None else Path(output).expanduser()
    source, *others = _listed(source) or [""]
    if others or (config is None and names_onnx(source)):
        if config or overrides or rules or by_order or advanced_config or slim_config:
            raise UserError(
                "Converting ONNX files takes only --output and --dictionary. Remove the other flags."
            )
        bundle = target or DEFAULT_FOLDER / "read_text"
        characters = Path(dictionary).expanduser() if dictionary else None
        return Conversion(bundle, import_ocr([source, *others, *_listed(data or ())], bundle, characters))
    if dictionary:
        raise UserError("--dictionary is for PaddleOCR's ONNX files. Leave it out.")
    if rules and by_order:
        raise UserError("--rename and --by_order exclude each other. Give one of them.")
    if slim_config:
        log.warning("--slim_config has no effect on converting.")
    request = Request(config, source, data, overrides, advanced_config, None, plugin)
    if Path(source).suffix.lower() in (".yml", ".yaml"):
        if config or data or advanced_config or rules or by_order:
            raise UserError(
                "Converting a config takes only --output, -o and --plugin. Remove the other flags."
            )
        return _convert_config(Path(source).expanduser(), request, target)
    if config is None:
        raise UserError(f"Name the model that {source} is for, with -c CONFIG.")
    model, description = _model(request)
    return _convert_weights(fetch(source), model, description, target, rules, by_order)


def _listed(paths: Paths) -> list[str | Path]:
    """As they are written, since one may be an address."""
    return [paths] if isinstance(paths, str | Path) else list(paths)


def _convert_config(source: Path, request: Request, output: Path | None) -> Conversion:
    output = output or Path(f"{source.stem}_converted.yml")
    _refuse_to_overwrite(source, output)
    register_all()
    request.load_plugins()
    settings, notes = rewrite(source)
    config = Config(Node.of(settings, Origin(str(source))), output.stem).with_overrides(request.overrides)
    comments = [f"Converted from {source.name}, a PaddleDetection 0.x config.", *notes]
    with replacing(output.parent, [output.name]), write_atomically(output) as file:
        file.write("".join([*(f"# {line}\n" for line in comments), config.to_yaml()]).encode())
    conversion = Conversion(output, notes)
    try:
        CheckedConfig.of(read_config(output))  # what is left to mend is reported by its line in the new file
    except UserError as error:
        raise UserError(f"{conversion}, in which this is left to mend:\n{error}") from None
    return conversion


def _convert_weights(
    path: Path,
    model: "nn.Layer",
    description: dict[str, Any],
    output: Path | None,
    rules: list[tuple[str, str]],
    by_order: bool,
) -> Conversion:
    from ppcore.weights.torch_import import match_by_name, match_by_order

    output = output or Path(f"{description['name']}.pdparams")
    output = output if output.suffix == ".pdparams" else output.with_name(f"{output.name}.pdparams")
    _refuse_to_overwrite(path, output)
    if not is_torch_file(path):
        raise UserError(f"{path}: is not a PyTorch or safetensors file. Paddle's weights need no converting.")
    tensors = read_torch(path)
    if by_order and not is_ordered(path):
        raise UserError(
            f"{path}: a safetensors file does not keep the layers' order. Use --rename, or a .pth file."
        )
    found = match_by_order(tensors, model) if by_order else match_by_name(tensors, model, rules)
    if not found.mapped:
        raise UserError(
            f"{found.report()}\n"
            f"{path}: no tensor fits this model. Check -c, or match with --rename or --by_order."
        )

    whole = not (found.unfilled or found.misfits)
    with replacing(output.parent, [output.name]):
        write_stored(output, found.tensors, description if whole and "facts" in description else {})
    use = "It fills the whole model." if whole else "It fills part of the model: use it as pretrain_weights."
    return Conversion(output, [found.report(), use])


def _model(request: Request) -> tuple["nn.Layer", dict[str, Any]]:
    """The config's model, and what a checkpoint says about itself. The model may be any registered layer."""
    config = request.compose()
    planner = Planner(config)
    plan = planner.plan_key("architecture")
    if plan is not None and task_class_of(plan.cls) is None:
        planner.plan_class(Settings)
        planner.account_for_unused(plan.origin)
        raise_together(planner.faults)
        return plan.build(), {"name": config.name}

    from ppcore.experiment.resolving import resolve

    experiment = resolve(CheckedConfig.of(config))
    stored = experiment.config.without("weights", "pretrain_weights")
    return experiment.build_model(), {
        "name": config.name,
        "config": dict(stored),
        "facts": dict(experiment.facts),
    }


def _refuse_to_overwrite(source: Path, output: Path) -> None:
    if output.resolve() == source.resolve():
        raise UserError(f"{output}: is the file being converted. Choose another --output.")


def _rules(rename: Mapping[str, str] | Sequence[str] | str) -> list[tuple[str, str]]:
    if isinstance(rename, Mapping):
        rules = list(rename.items())
    else:
        texts = [rename] if isinstance(rename, str) else rename
        raise_together(f"--rename {text}: write a rule as REGEX=TEXT." for text in texts if "=" not in text)
        rules = [text.rpartition("=")[::2] for text in texts]
    for pattern, replacement in rules:
        try:
            re.sub(pattern, replacement, "")
        except (re.error, IndexError) as error:
            raise UserError(f"--rename {pattern}={replacement}: is not a valid rule ({error}).") from None
    return rules
