"""What the verbs share: their messages, and the checks of a keyword's value."""

from collections.abc import Callable, Collection, Sequence
from functools import wraps
from typing import ParamSpec, TypeVar

from ppcore.console import show_messages
from ppcore.errors import UserError, explaining_os_errors
from ppcore.runtime.backends import Runtime

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def verb(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a function show its progress, and raise `UserError` for a path that cannot be used."""

    @wraps(function)
    def run(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        show_messages()
        with explaining_os_errors():
            return function(*args, **keywords)

    return run


def chosen_runtime(backend: str | None, providers: Sequence[str], threads: int | None) -> Runtime | None:
    """What is to run a bundle, or None if nothing is said of that."""
    if not (backend or providers or threads is not None):
        return None
    names = (providers,) if isinstance(providers, str) else tuple(providers or ())
    return Runtime(backend or Runtime.backend, names, threads)


def require_choice(flag: str, value: object, choices: Collection[object]) -> None:
    if value is not None and value not in choices:
        raise UserError(f"--{flag} is {value}. Choose from {', '.join(map(str, choices))}.")


def require_share(flag: str, value: float | None, *, may_be_one: bool = True) -> None:
    if value is not None and not (0 <= value < 1 or (value == 1 and may_be_one)):
        raise UserError(f"--{flag} takes a number from 0 to {'' if may_be_one else 'below '}1, not {value}.")
