"""What would stall an accelerator: operators, reads of a tensor by the host, and tensors left on the host."""

from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import paddle
import pytest
from paddle import nn, profiler

READS = ["numpy", "item", "tolist", "cpu", "__bool__", "__int__", "__float__", "__index__", "__array__"]


@contextmanager
def counting_reads():
    counts, open_reads = Counter(), []

    def counting(name, original):
        def read(*arguments, **named):
            counts.update([] if open_reads else [name])  # one may call another
            open_reads.append(name)
            try:
                return original(*arguments, **named)
            finally:
                open_reads.pop()

        return read

    with pytest.MonkeyPatch.context() as patching:
        for name in READS:
            patching.setattr(paddle.Tensor, name, counting(name, getattr(paddle.Tensor, name)))
        yield counts


def operators_of(action):
    """How often Paddle runs each operator, forward and backward."""

    def names(event):
        is_operator = event.name.endswith(" dygraph") or "GradNode" in event.name
        return (
            [event.name] if is_operator else [name for inner in event.children_node for name in names(inner)]
        )

    with profiler.Profiler(targets=[profiler.ProfilerTarget.CPU], on_trace_ready=lambda _: None) as trace:
        action()
    threads = trace.profiler_result.get_data().values()
    return Counter(name.removesuffix(" dygraph") for thread in threads for name in names(thread))


@contextmanager
def noting_places():
    """Where the tensors are that layers hold and are given. Paddle would copy a stray one without a word."""
    places, call = set(), nn.Layer.__call__

    def noting(layer, *inputs, **named):
        if paddle.get_device() == "cpu" or not paddle.in_dynamic_mode():  # an export's or a tracer's call
            return call(layer, *inputs, **named)
        held = [*layer._parameters.values(), *layer._buffers.values()]
        tensors = (each for each in paddle.utils.flatten([inputs, named, held]) if paddle.is_tensor(each))
        places.update(
            str(tensor.place).removeprefix("Place(")[:-1] for tensor in tensors if tensor._is_initialized()
        )
        return call(layer, *inputs, **named)

    with patch.object(nn.Layer, "__call__", noting):
        yield places
