"""What a class's constructor and docstring say about its settings."""

import inspect
import re
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any

from typeguard import CollectionCheckStrategy, TypeCheckError, check_type

REQUIRED = inspect.Parameter.empty
ALWAYS_SHARED = "num_classes"
WIRED = "input_shape"


@dataclass(frozen=True)
class Argument:
    """One argument of a constructor."""

    annotation: Any
    default: Any
    injected: bool
    shared: bool

    @property
    def type_name(self) -> str:
        text = self.annotation.__name__ if type(self.annotation) is type else str(self.annotation)
        return re.sub(r"\b(?:[a-z_]\w*\.)+|<class '|'>", "", text)

    def convert(self, value: Any) -> Any:
        """The value as the constructor wants it. Raises TypeError if it is of the wrong type."""
        is_union = typing.get_origin(self.annotation) in (typing.Union, UnionType)
        for option in typing.get_args(self.annotation) if is_union else [self.annotation]:
            container = typing.get_origin(option) or option
            if _only_fits_in_python(value, option):
                continue
            if isinstance(value, str) and option is Path:
                return Path(value)
            candidate = tuple(value) if isinstance(value, list) and container is tuple else value
            try:
                return check_type(
                    candidate, option, collection_check_strategy=CollectionCheckStrategy.ALL_ITEMS
                )
            except TypeCheckError:
                continue
        raise TypeError(self.type_name)


def _only_fits_in_python(value: Any, annotation: Any) -> bool:
    """Python takes a bool or NaN for a number, and text for a sequence. A config's author does not."""
    if typing.get_origin(annotation) in (Sequence, list):
        item_type = next(iter(typing.get_args(annotation)), Any)
        items = value if isinstance(value, list) else []
        return isinstance(value, str) or any(_only_fits_in_python(item, item_type) for item in items)
    return annotation in (int, float) and (isinstance(value, bool) or value != value)


@cache
def arguments_of(cls: type) -> Mapping[str, Argument]:
    """A class's named constructor arguments, in order."""
    constructor = cls.__init__  # type: ignore[misc]
    try:
        hints = typing.get_type_hints(constructor)
    except NameError:  # a plugin may annotate with names that it imports only for type checkers
        hints = {}
    injected, shared = getattr(cls, "__inject__", ()), (ALWAYS_SHARED, *getattr(cls, "__shared__", ()))
    return {
        name: Argument(hints.get(name, Any), parameter.default, name in injected, name in shared)
        for name, parameter in list(inspect.signature(constructor).parameters.items())[1:]
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def help_of(cls: type) -> tuple[str, dict[str, str]]:
    """A class's one-line summary, and the help for each argument from `Args:` sections."""
    owners = [owner for base in reversed(cls.__mro__) for owner in (base, vars(base).get("__init__"))]
    arguments = {name: text for owner in owners for name, text in documented_arguments(owner).items()}
    return inspect.cleandoc(cls.__doc__ or "").partition("\n")[0], arguments


def documented_arguments(owner: object) -> dict[str, str]:
    """The `Args:` section of a class's or a function's own docstring."""
    section = inspect.cleandoc(owner.__doc__ or "").partition("Args:\n")[2].split("\n\n")[0]
    entries = re.findall(r"^ {4}(\w+)(?: \(.*?\))?: (.*(?:\n {5,}.*)*)", section, re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}
