"""The options of a prediction. Each is declared here and nowhere else, with its type, its help and its check.

The functions take them as keywords, and the flags and the server's parameters follow from that.
"""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from typing import Annotated, Any, Literal, TypeAlias, TypedDict, TypeVar, cast, get_args, get_type_hints

import numpy as np

from ppcore.errors import UserError, did_you_mean
from ppcore.processors.transforms import MAX_SIDE

Function = TypeVar("Function", bound=Callable[..., Any])
CombineMethod: TypeAlias = Literal["nms", "concat"]
MatchMetric: TypeAlias = Literal["ios", "iou"]
Threshold: TypeAlias = float | Mapping[str, float] | str | Sequence[str | float]
"""One for all classes, or one for each that is named, also as `NAME=SCORE`. The others keep their own."""


@dataclass(frozen=True)
class Values:
    """Those that an option takes: in words, and as a test."""

    wanted: str
    include: Callable[[Any], bool]
    hint: str = ""

    def require(self, name: str, value: Any) -> None:
        if value is not None and not self.include(value):
            raise UserError(f"{name} takes {self.wanted}, not {value!r}.{self.hint}")


def as_pair(value: Any, kind: type) -> list[Any]:
    """Two plain numbers of a kind, from one or two. Anything else gives an empty list."""
    values = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    if len(values) not in (1, 2) or not all(_is_number(each, kind) for each in values):
        return []
    return np.resize(values, 2).tolist()


def _is_number(value: Any, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _pairs(wanted: str, kind: type, least: float, most: float = np.inf) -> Values:
    return Values(
        wanted, lambda value: [least <= each <= most for each in as_pair(value, kind)] == [True] * 2
    )


def _choices(*choices: Any) -> Values:
    return Values(" or ".join(map(str, choices)), lambda value: np.isscalar(value) and value in choices)


SHARES = Values("a number from 0 to 1", lambda value: _is_number(value) and 0 <= value <= 1)


def thresholds_by_class(threshold: Any) -> dict[str | None, Any]:
    """By name, with that for all the other classes under None. What is no number is left for the check."""
    if isinstance(threshold, Mapping):
        return {name if name is None else str(name): value for name, value in threshold.items()}
    thresholds: dict[str | None, Any] = {}
    for each in (
        threshold if isinstance(threshold, list | tuple) else [] if threshold is None else [threshold]
    ):
        name, value = "", each
        if isinstance(each, str):
            name, _, text = each.rpartition("=")
            with suppress(ValueError):
                value = float(text)
        thresholds[name.strip() or None] = value
    return thresholds


def _are_thresholds(value: Any) -> bool:
    if isinstance(value, str) and "=" not in value:
        return False
    by_class = thresholds_by_class(value)
    is_repeated = isinstance(value, list | tuple) and len(value) > len(by_class)
    return not is_repeated and all(map(SHARES.include, by_class.values()))


THRESHOLDS = Values(SHARES.wanted, _are_thresholds, " For one class, write NAME=SCORE.")
_CLASSES = Values(
    "names or class ids", lambda value: isinstance(value, Iterable) or _is_number(value, Integral)
)
_SIDES = "a side, or a height and a width, of"


class Selection(TypedDict, total=False):
    """Which part of a prediction is reported. These cost nothing, so a server's clients may set them too."""

    threshold: Annotated[
        Threshold | None,
        "The least score that is reported, or `NAME=SCORE` for a class; the model's own by default. "
        "In Python, also a mapping from names to scores.",
        THRESHOLDS,
    ]
    classes: Annotated[
        str | int | Sequence[str | int] | None, "Report only these classes, by name or by id.", _CLASSES
    ]


class Tiling(TypedDict, total=False):
    """Large images with small objects."""

    slice_infer: Annotated[
        bool | None,
        "Whether to predict on overlapping tiles too. A model that was trained on tiles does by default, and "
        "any of the tiles' settings turns it on.",
        _choices(True, False),
    ]
    slice_size: Annotated[
        int | Sequence[int] | None,
        "A tile's side, or its height and width, in the image's pixels; 640 by default.",
        _pairs(f"{_SIDES} at least 32 pixels", Integral, 32),
    ]
    overlap_ratio: Annotated[
        float | Sequence[float] | None,
        "The share of a tile that its neighbour covers; 0.25 by default.",
        _pairs("one or two numbers from 0 to 0.9", Real, 0, 0.9),
    ]
    combine_method: Annotated[
        CombineMethod | None,
        "Keep the best view of each object (`nms`, the default), or every tile's boxes.",
        _choices(*get_args(CombineMethod)),
    ]
    match_threshold: Annotated[
        float | None,
        "The overlap above which boxes from two tiles are one object; 0.6 by default.",
        Values("a number above 0 and up to 1", lambda value: SHARES.include(value) and value > 0),
    ]
    match_metric: Annotated[
        MatchMetric | None,
        "That overlap is over the smaller box (`ios`, the default), or over the union.",
        _choices(*get_args(MatchMetric)),
    ]


class Search(Tiling, total=False):
    """How a model looks at its input. Evaluation takes these alone, as it scores whole predictions."""

    image_size: Annotated[
        int | Sequence[int] | None,
        "The side, or the height and width, at which the network sees an image or a tile.",
        _pairs(f"{_SIDES} at least 1 pixel and at most {MAX_SIDE}", Integral, 1, MAX_SIDE),
    ]
    iou: Annotated[float | None, "The overlap above which NMS drops the lesser of two boxes.", SHARES]
    alphabet: Annotated[
        str | None,
        "The only characters that a recogniser may write, with ranges, as in `A-Z0-9`.",
        Values("a text of characters and ranges", lambda value: isinstance(value, str) and bool(value)),
    ]


class Options(Selection, Search, total=False):
    """How a model predicts. None, like leaving one out, means the model's own."""


@dataclass(frozen=True)
class Option:
    annotation: Any
    help: str
    values: Values


@cache
def declared(group: type = Options) -> dict[str, Option]:
    """The options of one of the groups above, by name."""
    return {
        name: Option(*get_args(hint)) for name, hint in get_type_hints(group, include_extras=True).items()
    }


def check_options(options: Mapping[str, Any], group: type = Options) -> Options:
    """Those that are set. An unknown name and a bad value are refused, whoever the caller is.

    A threshold comes back as a number, or as `thresholds_by_class` gives it.
    """
    known = declared(group)
    for name, value in options.items():
        if name not in known:
            hint = did_you_mean(name, known) or f" The options are {', '.join(known)}."
            raise UserError(f"There is no option {name}.{hint}")
        known[name].values.require(name, value)
    given = {name: value for name, value in options.items() if value is not None}
    if "threshold" in given:
        by_class = thresholds_by_class(given["threshold"])
        given["threshold"] = by_class[None] if list(by_class) == [None] else by_class
    return cast(Options, given)


def takes_options(function: Function) -> Function:
    """Spell out a function's `**options` in its signature and its docstring, whose `Args` must come last.

    They are all of `Options`, or the group that `Unpack[GROUP]` names.
    """
    signature, text = inspect.signature(function), inspect.getdoc(function) or ""
    *named, rest = signature.parameters.values()
    text += "" if "\nArgs:" in text else "\n\nArgs:"
    for name, option in declared(*get_args(rest.annotation)).items():
        if name not in signature.parameters:
            named.append(
                inspect.Parameter(name, rest.KEYWORD_ONLY, default=None, annotation=option.annotation)
            )
        if f"\n    {name}: " not in text:
            text += "\n    " + textwrap.fill(f"{name}: {option.help}", 100, subsequent_indent=" " * 8)
    function.__signature__, function.__doc__ = signature.replace(parameters=named), text  # type: ignore[attr-defined]
    return function
