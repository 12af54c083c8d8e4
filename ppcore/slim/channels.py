"""Finding which channels of a model can only be cut together.

The model is traced into Paddle's graph, and each channel of each tensor is followed through it. An operator
with no rule here, or an output of the model, pins the channels that reach it.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.pir import Operation, Value
from paddle.static import InputSpec

from ppcore.errors import UserError
from ppcore.structures import Array, Batch

_PINNED = 0  # the channel to which every pinned one is tied

_KEEP_CHANNELS = {
    *("relu", "relu6", "leaky_relu", "silu", "swish", "hardswish", "mish", "gelu", "softplus", "elu"),
    *("sigmoid", "hardsigmoid", "tanh", "scale", "clip", "cast", "dropout", "assign"),
}


class TensorAxis(NamedTuple):
    """One axis of one of the model's tensors."""

    tensor: str
    axis: int


@dataclass(frozen=True)
class Group:
    """Channels that lie in the same slots. For each slot, [channels, copies] says where."""

    places: dict[TensorAxis, Array]

    @property
    def width(self) -> int:
        return len(next(iter(self.places.values())))


@dataclass
class Filters:
    """The weight of a convolution or a linear layer, as the trace saw it used."""

    axis: int  # of its output channels
    places: int = 0  # at which it is applied
    gain: Array | float = 1.0  # of the norm that follows it


@dataclass(frozen=True)
class Channels:
    """What can be cut from a model, and what it costs to run."""

    groups: list[Group]
    filters: dict[str, Filters]
    other_flops: int  # of products between activations, as in attention


def trace_channels(model: nn.Layer, batch: Batch) -> Channels:
    """Follow one batch of tensors through `forward` and `decode`. The model must be in eval mode."""
    tensors = {key: value for key, value in batch.items() if isinstance(value, Tensor)}

    @paddle.jit.not_to_static  # sizes are fixed, so the model's code need not be rewritten
    def network(inputs: Batch) -> list[Value]:
        outputs = model(batch | inputs)
        found = paddle.utils.flatten([outputs, model.decode(outputs, batch | inputs)])
        return [value for value in found if isinstance(value, Value)]

    def entry(inputs: Batch) -> list[Value]:
        return network(inputs)

    specs: Any = {key: InputSpec(value.shape, value.dtype, key) for key, value in tensors.items()}
    try:
        program = paddle.jit.to_static(entry, input_spec=[specs], full_graph=True).concrete_program
    except Exception as error:  # whatever the model's own code raises on symbolic tensors
        raise UserError(
            f"The model cannot be traced for pruning:\n{str(error).strip()}\n"
            "Its forward and decode may not read tensors' values as Python numbers."
        ) from error
    tracer = _Tracer(model)
    for operator in program.main_program.global_block().ops:
        tracer.follow(operator)
    tracer.pin(paddle.utils.flatten(program.outputs))
    return Channels(tracer.groups(), tracer.filters, tracer.other_flops)


class _Flow(NamedTuple):
    """The channels along one axis of a value."""

    axis: int
    channels: Array


class _Tracer:
    def __init__(self, model: nn.Layer) -> None:
        self.state = model.state_dict()
        self.names = {tensor.name: name for name, tensor in reversed(self.state.items())}
        self.slots: dict[TensorAxis, Array] = {}
        self.count = _PINNED + 1
        self.ties: list[Array] = [np.zeros((2, 1), int)]
        self.flows: dict[int, _Flow] = {}  # by value
        self.filters: dict[str, Filters] = {}
        self.other_flops = 0
        self.rules: dict[str, Callable[[Operation], _Flow | None]] = {
            **dict.fromkeys(_KEEP_CHANNELS, self._unchanged),
            **dict.fromkeys(["pool2d", "nearest_interp", "bilinear_interp"], self._resampling),
            **dict.fromkeys(["conv2d", "depthwise_conv2d", "deformable_conv"], self._convolution),
            **dict.fromkeys(["add", "subtract", "multiply", "maximum", "minimum"], self._elementwise),
            **dict.fromkeys(["shape", "shape64"], lambda operator: None),
            "parameter": self._parameter,
            "batch_norm": self._norm,
            "matmul": self._product,
            "concat": self._concatenation,
            "reshape": self._reshape,
            "flatten": self._flatten,
            "transpose": self._transpose,
        }

    def follow(self, operator: Operation) -> None:
        if _kind(operator) == "combine":
            return  # a list of values: whatever takes it decides
        if flow := self.rules.get(_kind(operator), self._unknown)(operator):
            self.flows[operator.result(0).id] = flow

    def pin(self, values: Iterable[Value]) -> None:
        for value in (value for value in values if isinstance(value, Value) and value.initialized()):
            if _kind(value.get_defining_op()) == "combine":
                self.pin(value.get_defining_op().operands_source())
            elif name := self._tensor_name(value):
                for axis in range(len(value.shape)):
                    self._tie(self._slot(name, axis), _PINNED)
            elif value.id in self.flows:
                self._tie(self.flows[value.id].channels, _PINNED)

    def groups(self) -> list[Group]:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ends = np.concatenate(self.ties, axis=1)
        ties = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(self.count, self.count))
        families = connected_components(ties, directed=False)[1]
        members: dict[int, dict[TensorAxis, list[int]]] = defaultdict(lambda: defaultdict(list))
        for slot, channels in self.slots.items():
            for index, family in enumerate(families[channels].tolist()):
                members[family][slot].append(index)
        members.pop(families[_PINNED], None)
        alike = defaultdict(list)
        for places in members.values():
            alike[tuple((slot, len(indices)) for slot, indices in places.items())].append(places)
        return [
            Group({slot: np.array([places[slot] for places in group]) for slot in group[0]})
            for group in alike.values()
            if any(slot.tensor in self.filters for slot in group[0])
        ]

    def _tensor_name(self, value: Value) -> str | None:
        source = value.get_defining_op()
        return self.names.get(source.attrs()["parameter_name"]) if _kind(source) == "parameter" else None

    def _slot(self, tensor: str, axis: int) -> Array:
        slot, width = TensorAxis(tensor, axis), self.state[tensor].shape[axis]
        if slot not in self.slots:
            self.slots[slot] = np.arange(self.count, self.count + width)
            self.count += width
        return self.slots[slot]

    def _tie(self, channels: Array, others: Array | int) -> None:
        self.ties.append(np.stack(np.broadcast_arrays(channels, others)))

    def _along(self, value: Value, axis: int) -> Array:
        """A value's channels on an axis. If they are not followed on that one, they are pinned."""
        flow = self.flows.get(value.id)
        if flow and flow.axis == axis:
            return flow.channels
        self.pin([value])
        return np.full(max(value.shape[axis], 1), _PINNED)

    def _unknown(self, operator: Operation) -> _Flow | None:
        self.pin(operator.operands_source())
        for block in operator.blocks():
            for inner in block.ops:
                self._unknown(inner)
        return None

    def _parameter(self, operator: Operation) -> _Flow | None:
        name = self._tensor_name(operator.result(0))
        return _Flow(0, self._slot(name, 0)) if name and len(self.state[name].shape) == 1 else None

    def _unchanged(self, operator: Operation) -> _Flow | None:
        return self.flows.get(operator.operand_source(0).id) or self._unknown(operator)

    def _resampling(self, operator: Operation) -> _Flow | None:
        if operator.attrs().get("data_format") != "NCHW":
            return self._unknown(operator)
        return _Flow(1, self._along(operator.operand_source(0), 1))

    def _filters(self, name: str, axis: int, output: Value) -> _Flow:
        channels = self._slot(name, axis)
        self.filters.setdefault(name, Filters(axis)).places += abs(math.prod(output.shape)) // len(channels)
        return _Flow(1 if axis == 0 else len(output.shape) - 1, channels)

    def _convolution(self, operator: Operation) -> _Flow | None:
        operands = dict(zip(operator.get_input_names(), operator.operands_source(), strict=True))
        name, attributes = self._tensor_name(operands.pop("filter")), operator.attrs()
        if not name or attributes.get("data_format", "NCHW") != "NCHW":
            return self._unknown(operator)
        x, *sampling = operands.values()
        self.pin(sampling)
        inputs, flow = self._along(x, 1), self._filters(name, 0, operator.result(0))
        if attributes["groups"] == 1:
            self._tie(inputs, self._slot(name, 1))
        elif attributes["groups"] == len(inputs) == len(flow.channels):
            self._tie(inputs, flow.channels)
        else:
            self._unknown(operator)
        return flow

    def _product(self, operator: Operation) -> _Flow | None:
        x, weight = operator.operands_source()
        name, attributes = self._tensor_name(weight), operator.attrs()
        if not name or len(weight.shape) != 2 or attributes["transpose_x"] or attributes["transpose_y"]:
            self.other_flops += 2 * abs(math.prod(operator.result(0).shape) * x.shape[-1])
            return self._unknown(operator)
        self._tie(self._along(x, len(x.shape) - 1), self._slot(name, 0))
        return self._filters(name, 1, operator.result(0))

    def _norm(self, operator: Operation) -> _Flow | None:
        x, *tensors = operator.operands_source()
        names = [name for value in tensors if value.initialized() and (name := self._tensor_name(value))]
        if len(names) < len(tensors) or operator.attrs()["data_format"] != "NCHW":
            return self._unknown(operator)
        channels = self._along(x, 1)
        for name in names:
            self._tie(channels, self._slot(name, 0))
        _, variance, scale, _ = (self.state[name].numpy() for name in names)
        for operand in x.get_defining_op().operands_source():
            if operand.initialized() and (weight := self._tensor_name(operand) or "") in self.filters:
                self.filters[weight].gain = scale / np.sqrt(variance + operator.attrs()["epsilon"])
        return _Flow(1, channels)

    def _elementwise(self, operator: Operation) -> _Flow | None:
        operands = operator.operands_source()
        followed = [(value, self.flows[value.id]) for value in operands if value.id in self.flows]
        backs = [flow.axis - len(value.shape) for value, flow in followed if len(flow.channels) > 1]
        if not backs:
            return self._unknown(operator)
        back = backs[0]  # broadcasting counts axes from the end
        spanning = [value for value in operands if len(value.shape) >= -back and value.shape[back] != 1]
        self.pin(value for value in operands if not any(value is other for other in spanning))
        first, *others = (self._along(value, len(value.shape) + back) for value in spanning)
        for channels in others:
            self._tie(first, channels)
        return _Flow(len(operator.result(0).shape) + back, first)

    def _concatenation(self, operator: Operation) -> _Flow | None:
        listed, along = (value.get_defining_op() for value in operator.operands_source())
        parts = listed.operands_source()
        axes = {self.flows[part.id].axis for part in parts if part.id in self.flows}
        if _kind(listed) != "combine" or _kind(along) != "full" or len(axes) != 1:
            return self._unknown(operator)
        axis = axes.pop()
        channels = [self._along(part, axis) for part in parts]
        if int(along.attrs()["value"]) % len(parts[0].shape) == axis:
            return _Flow(axis, np.concatenate(channels))
        for others in channels[1:]:
            self._tie(channels[0], others)
        return _Flow(axis, channels[0])

    def _reshape(self, operator: Operation) -> _Flow | None:
        """Only that of a bias. Any other has its sizes written into the model's code."""
        x, shape = operator.operand_source(0), list(operator.result(0).shape)
        if not self._tensor_name(x) or len(x.shape) != 1 or x.shape[0] not in shape:
            return self._unknown(operator)
        return _Flow(shape.index(x.shape[0]), self.flows[x.id].channels)

    def _flatten(self, operator: Operation) -> _Flow | None:
        x = operator.operand_source(0)
        start, stop = (operator.attrs()[key] % max(len(x.shape), 1) for key in ("start_axis", "stop_axis"))
        flow = self.flows.get(x.id)
        if not flow or start <= flow.axis <= stop:
            return self._unknown(operator)
        return flow._replace(axis=flow.axis - (stop - start) * (flow.axis > stop))

    def _transpose(self, operator: Operation) -> _Flow | None:
        x = operator.operand_source(0)
        order, flow = [axis % len(x.shape) for axis in operator.attrs()["perm"]], self.flows.get(x.id)
        return flow._replace(axis=order.index(flow.axis)) if flow else self._unknown(operator)


def _kind(operator: Any) -> str:
    """`pd_op.batch_norm_` is a `batch_norm`. A loop's variable comes from no operator."""
    return "" if operator is None else operator.name().partition(".")[2].rstrip("_")
