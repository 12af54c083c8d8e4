"""Autocast's rounding, on a CPU that has no half-precision kernels.

Every tensor stays float32, but those that a card would hold in float16 are marked and rounded, and so are
their gradients. As in Paddle, an operator of its white list works in half precision, one of its black
list in full, and any other in half only if all its floating inputs are.
"""

import inspect
import re
from contextlib import contextmanager
from dataclasses import dataclass, field

import paddle
import pytest
from paddle.amp import amp_lists
from paddle.base import core

WHITE, BLACK = (
    {core._get_phi_kernel_name(name) for name in listing()["float16"]["O1"]} | listing()["float16"]["O1"]
    for listing in (amp_lists.white_list, amp_lists.black_list)
)
OPERATORS = {name for name in dir(paddle._C_ops) if not name.startswith("_")}
SPELLINGS = {"__matmul__": "matmul", "linear": "matmul", "__pow__": "pow", "__getitem__": "slice"}
SPELLINGS |= {f"__{r}{name}__": name for name in ("add", "sub", "mul", "truediv", "neg") for r in ("", "r")}
SPELLINGS |= {
    "__mul__": "multiply",
    "__rmul__": "multiply",
}  # `mul` is Paddle's old name for a matrix product
cast = paddle._C_ops.cast


@dataclass
class Emulation:
    is_casting: bool = False
    is_inside: bool = False  # an operator's own calls are not operators
    white_calls: list = field(default_factory=list)


def is_float(value):
    return isinstance(value, paddle.Tensor) and value.dtype == paddle.float32


def is_half(value):
    return getattr(value, "is_half", False)


def rounded(value):
    if not is_float(value):
        return value
    value = cast(cast(value, paddle.float16), paddle.float32)  # the way back rounds the gradient
    value.is_half = True
    return value


def each(function, value):
    if type(value) in (list, tuple):
        return type(value)(each(function, item) for item in value)
    return function(value)


def emulated(operator, original, state):
    def call(*inputs, **named):
        if state.is_inside:
            return original(*inputs, **named)
        state.is_inside = True
        try:
            floats = []
            each(lambda value: is_float(value) and floats.append(value), [inputs, list(named.values())])
            if state.is_casting and operator in WHITE:
                state.white_calls.append(operator)
                return each(rounded, original(*each(rounded, inputs), **named))
            if operator in ("cast", "astype"):
                return original(inputs[0] * 1 if is_half(inputs[0]) else inputs[0], *inputs[1:], **named)
            result = original(*inputs, **named)
            # A batch norm follows its input, and keeps its own tensors in full.
            deciding = floats[:1] if operator == "batch_norm" else floats
            if deciding and all(map(is_half, deciding)) and not (state.is_casting and operator in BLACK):
                return (
                    (rounded(result[0]), *result[1:]) if operator == "batch_norm" else each(rounded, result)
                )
            return result
        finally:
            state.is_inside = False

    return call


@contextmanager
def half_precision():
    """A scope in which `paddle.amp.auto_cast` rounds as it does on a card."""
    state = Emulation()

    @contextmanager
    def auto_cast(enable=True, *lists):
        earlier, state.is_casting = state.is_casting, enable
        try:
            yield
        finally:
            state.is_casting = earlier

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paddle.amp, "auto_cast", auto_cast)
        for owner in (paddle._C_ops, paddle, paddle.nn.functional, paddle.Tensor):
            for name in (OPERATORS | {*SPELLINGS, "astype", "detach"}) & set(dir(owner)):
                original = getattr(owner, name)
                is_final = inspect.isbuiltin(original) or (owner is paddle.Tensor and callable(original))
                if is_final and not re.search("[^_]_$", name):  # what works in place keeps its type
                    patch.setattr(owner, name, emulated(SPELLINGS.get(name, name), original, state))
        yield state
