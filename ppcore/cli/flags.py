"""A function's flags, from its signature and the `Args` of its docstring.

A keyword becomes `--keyword`, and its annotation says what the flag takes. `_DEPARTURES` has the rest.
Its help is its entry in `Args`, up to any sentence that starts with "In Python".
"""

import argparse
import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import ppcore
from ppcore.config.reflect import documented_arguments
from ppcore.processors.options import Tiling, declared


class _AppendJoined(argparse.Action):
    """Each use of the flag adds one text, in however many words the shell gave it."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, words: Any, flag: Any = None) -> None:
        vars(namespace).setdefault(self.dest, []).append(" ".join(words))


def _number_or_text(word: str) -> float | str:
    try:
        return float(word)
    except ValueError:
        return word


# What a signature does not say, by keyword or `function.keyword`: the `flags`, another `annotation` to go by,
# and arguments of `add_argument`.
_DEPARTURES: dict[str, dict[str, Any]] = {
    "config": {"flags": ["-c", "--config"], "metavar": "CONFIG"},
    "overrides": {"flags": ["-o", "--opt"], "metavar": "KEY=VALUE"},
    "resume": {"flags": ["-r", "--resume"]},
    "evaluate": {"flags": ["--eval"], "annotation": bool, "default": False},
    "providers": {"flags": ["--provider"], "action": "append", "nargs": None},
    "teacher": {"flags": ["--teacher", "--teacher_pretrained"]},
    "teacher_config": {"flags": ["-t", "--teacher_config"]},
    "to_coco": {"flags": ["--to-coco", "--to_coco"]},
    "json_eval": {"nargs": "?", "const": ""},
    "modules": {"nargs": "*"},
    "line": {"action": _AppendJoined, "metavar": "POINTS"},
    "zone": {"action": _AppendJoined, "metavar": "POINTS"},
    "prompt": {"metavar": "NAME[=TEXT]"},
    "rename": {"metavar": "REGEX=TEXT"},
    "infer_video": {"metavar": "SOURCE"},
    "infer_text": {"metavar": "TEXT"},
    "tracker": {"metavar": "NAME"},
    "api_key": {"metavar": "KEY"},
    **{
        f"{use}threshold": {"metavar": "[NAME=]SCORE", "type": _number_or_text}
        for use in ("", "draw_", "save_")
    },
    "convert.source": {"nargs": "+"},
    "crop.labelled": {"nargs": "+"},
    "inspect.config": {"flags": ["-c"]},
    "inspect.show_config": {"flags": ["--config"]},
    "compare.output_dir": {"default": Path()},
}
# A verb has a group if it has the group's first keyword.
_GROUPS = {
    "reading a video": ("stride", "fps", "duration", "reconnects"),
    "counting; repeat a flag for several places": ("line", "zone", "anchor"),
    "running a bundle": ("backend", "providers", "threads"),
    "large images with small objects": tuple(declared(Tiling)),
}
_DOCUMENT_SHARED_KEYWORDS = (ppcore.train, ppcore.load, ppcore.infer)


def add_flags(parser: argparse.ArgumentParser, function: Callable[..., Any]) -> None:
    """A flag is stored under its keyword, and only if it is given."""
    parameters = inspect.signature(function).parameters
    helps: dict[str, str] = {}
    for owner in (*reversed(_DOCUMENT_SHARED_KEYWORDS), function):
        helps |= documented_arguments(owner)
    groups: dict[str, argparse._ActionsContainer] = {}
    for title, names in _GROUPS.items():
        if names[0] in parameters:
            groups |= dict.fromkeys(names, parser.add_argument_group(title))

    departures = {
        name: _DEPARTURES.get(name, {}) | _DEPARTURES.get(f"{function.__name__}.{name}", {})
        for name in parameters
    }
    flags = {name: departures[name].pop("flags", [f"--{name}"]) for name in parameters}

    for name, parameter in parameters.items():
        text = _help(helps.get(name, ""), parameter.default, flags)
        is_needed = parameter.default is parameter.empty
        if parameter.kind is parameter.VAR_POSITIONAL:
            parser.add_argument(name, nargs="*", metavar=name.upper().removesuffix("S"), help=text)
        elif is_needed and flags[name] == [f"--{name}"]:
            parser.add_argument(name, metavar=name.upper(), help=text, **departures[name])
        else:  # the function says best what to do if a flag that it needs is missing
            settings = _taking(name, departures[name].pop("annotation", parameter.annotation))
            settings |= {"default": None if is_needed else argparse.SUPPRESS, **departures[name]}
            groups.get(name, parser).add_argument(*flags[name], dest=name, help=text, **settings)


def call_with(function: Callable[..., Any], keywords: Mapping[str, Any]) -> Any:
    """Call it with the parsed flags, of which one may stand for its `*arguments`."""
    first, others = next(iter(inspect.signature(function).parameters.values())), dict(keywords)
    return function(*(others.pop(first.name) if first.kind is first.VAR_POSITIONAL else ()), **others)


def _taking(name: str, annotation: Any) -> dict[str, Any]:
    """What a flag takes. If text is among the keyword's types, the function makes sense of it."""
    forms = set(_alternatives(annotation))
    lists = [form for form in forms if get_origin(form) in (Sequence, Iterable)]
    kinds = forms.union(*(_alternatives(get_args(form)[0]) for form in lists))
    if forms == {bool}:
        return {"action": "store_true"}
    if forms == {bool, type(None)}:  # PaddleDetection's `--flag True`, which may also stand alone
        return {"nargs": "?", "const": True, "type": _boolean, "metavar": "BOOL"}
    settings: dict[str, Any] = {"metavar": "NAME"}
    if choices := [value for kind in kinds if get_origin(kind) is Literal for value in get_args(kind)]:
        settings = {"choices": choices, "type": type(choices[0])}
    elif Path in kinds:
        settings = {"metavar": "DIR" if name.endswith("_dir") else "PATH"}
    elif str not in kinds and kinds & {int, float}:
        number = {"type": float, "metavar": "X"} if float in kinds else {"type": int, "metavar": "N"}
        return number | ({"nargs": "+"} if lists else {})
    if not lists:
        return settings
    # One path a flag, so that a positional one can follow it.
    return settings | ({"action": "append"} if Path in kinds else {"action": "extend", "nargs": "+"})


def _alternatives(annotation: Any) -> Sequence[Any]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]


def _help(text: str, default: object, flags: Mapping[str, Sequence[str]]) -> str:
    """It names other keywords by their flags."""
    text = text.partition(" In Python")[0]
    text = re.sub("`(.*?)`", lambda quoted: flags.get(quoted[1], [quoted[1]])[0], text)
    if isinstance(default, str | int | float | Path) and not isinstance(default, bool):
        text += f" Default: {default}."
    return text.replace("%", "%%")


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "1", "yes", "false", "0", "no"):
        raise argparse.ArgumentTypeError(f"takes True or False, not {text}")
    return text.lower() in ("true", "1", "yes")
