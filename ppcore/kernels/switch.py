"""The scope in which Paddle's slow CPU operators give way to ppcore's kernels.

Models stay plain Paddle code: while a scope is open, a few of Paddle's functions are wrapped, and
the last scope to close puts them back. Other threads and traced graphs get Paddle's own operators.
"""

import importlib
import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

import paddle
from paddle import nn
from paddle.base.dygraph.base import in_to_static_mode

from ppcore.kernels.shared_scope import SharedScope

log = logging.getLogger(__name__)

_active: ContextVar[bool] = ContextVar("fast_kernels", default=False)


@contextmanager
def fast_kernels(model: nn.Layer, enabled: bool = True) -> Iterator[None]:
    """Run on ppcore's kernels, if the model is convolutional and on the CPU. The innermost scope decides."""
    enabled = enabled and any(
        isinstance(layer, nn.Conv2D) and layer.weight.place.is_cpu_place()
        for layer in model.sublayers(include_self=True)
    )
    enabled = enabled and _can_compile()
    with ExitStack() as scope:
        if enabled:
            scope.enter_context(_wrappers.entered())
        scope.callback(_active.set, _active.get())
        _active.set(enabled)
        yield


@cache
def _can_compile() -> bool:
    try:
        import numba
    except ImportError as error:
        log.warning(
            "Numba does not load (%s), so Paddle's slower operators are used. Reinstall numba.", error
        )
        return False
    if vars(numba.config)["DISABLE_JIT"]:
        log.warning("NUMBA_DISABLE_JIT is set, so Paddle's slower operators are used.")
        return False
    try:
        for module in ("replacements", "unpack"):
            importlib.import_module(f"ppcore.kernels.{module}")  # compiles, or loads compiled code
    except Exception as error:  # the kernels use Numba's internals, which may change in any way
        log.warning(
            "The CPU kernels do not compile with Numba %s (%s), so Paddle's slower operators are used. "
            "Numba 0.68 is known to work.",
            *(numba.__version__, str(error).strip().partition("\n")[0] or type(error).__name__),
        )
        return False
    return True


def kernels_are_on() -> bool:
    """Whether this thread is in a scope that uses the kernels."""
    return _active.get()


def runs_eagerly_on_kernels(*tensors: paddle.Tensor) -> bool:
    """Whether a kernel may be called on these tensors, here and now."""
    is_on = kernels_are_on() and _is_eager()
    return is_on and all(
        x.dtype == paddle.float32 and x.place.is_cpu_place() and x.is_contiguous() for x in tensors
    )


def _install_wrappers(undo: ExitStack) -> None:
    from ppcore.kernels.replacements import REPLACEMENTS

    for owner, name, replacement in REPLACEMENTS:
        original = getattr(owner, name)
        if name in vars(owner):
            undo.callback(setattr, owner, name, original)
        else:
            undo.callback(delattr, owner, name)
        setattr(owner, name, _trying(replacement, original))


def _trying(replacement: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def call(*arguments: Any, **named: Any) -> Any:
        # A tensor passed by name goes to Paddle, which knows each function's several names for it.
        if _active.get() and _is_eager() and not named.keys() & {"x", "input"}:
            result = replacement(*arguments, **named)
            if result is not NotImplemented:
                return result
        return original(*arguments, **named)

    with suppress(ValueError):  # Paddle's tracer reads signatures; functions written in C have none
        vars(call)["__signature__"] = inspect.signature(original)
    return call


def _is_eager() -> bool:
    return paddle.in_dynamic_mode() and not in_to_static_mode()


_wrappers = SharedScope(_install_wrappers)
