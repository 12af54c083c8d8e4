"""Settings that take one value, or a list with one for each of several data sets."""

from collections.abc import Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def one_or_list(values: Sequence[Item]) -> Item | list[Item]:
    return values[0] if len(values) == 1 else list(values)
