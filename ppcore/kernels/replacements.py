"""Which of Paddle's calls a kernel can answer. A replacement returns NotImplemented where it cannot.

Kernels take raw addresses, so this is where types, shapes and layouts are checked.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.errors import UserError
from ppcore.kernels import (
    activations,
    attention,
    depthwise,
    direct,
    elementwise,
    linear,
    norm,
    resample,
    winograd,
)
from ppcore.kernels.activations import IDENTITY, Activation
from ppcore.kernels.autograd import needs_gradient, with_gradient
from ppcore.kernels.windows import Window

_SMALL = (
    20_000  # floats; below this, Paddle finishes an elementwise operator before Python has called a kernel
)

_ACTIVATION_LAYERS = {
    nn.ReLU: activations.RELU,
    nn.ReLU6: activations.RELU6,
    nn.Hardswish: activations.HARDSWISH,
    nn.Silu: activations.SWISH,
    nn.Swish: activations.SWISH,
}
_SLOPE_SHOWS_IN_OUTPUT = (IDENTITY, activations.RELU, activations.RELU6)


def _is_plain(tensor: Any) -> bool:
    return (
        isinstance(tensor, Tensor)
        and tensor.dtype == paddle.float32
        and tensor.place.is_cpu_place()
        and tensor._is_initialized()
        and tensor.is_dense()
    )


def _is_maps(x: Any, at_least: int = 1) -> bool:
    return isinstance(x, Tensor) and x.ndim == 4 and x.size >= at_least and _is_plain(x)


def _fits(parameter: Tensor | None, shape: list[int]) -> bool:
    return parameter is None or (
        _is_plain(parameter) and parameter.shape == shape and parameter.is_contiguous()
    )


def _contiguous(x: Tensor) -> Tensor:
    return x if x.is_contiguous() else x.clone()


def _one_number(setting: Any) -> int | None:
    """The value of a setting that is the same along both axes."""
    values = (
        set(setting) if isinstance(setting, list | tuple) and all(type(v) is int for v in setting) else set()
    )
    return setting if type(setting) is int else values.pop() if len(values) == 1 else None


def _window(x: Tensor, filters: int, size: Any, stride: Any, padding: Any) -> Window | None:
    size, stride, padding = _one_number(size), _one_number(stride), _one_number(padding)
    if size is None or stride not in (1, 2) or padding is None or not 0 <= padding < size:
        return None
    window = Window.over(x.shape, filters, size, stride, padding)
    return window if min(window.out_shape) > 0 else None


def _conv_window(conv: nn.Conv2D, x: Any) -> Window | None:
    is_usual = (
        conv._data_format == "NCHW"
        and conv._padding_mode == "zeros"
        and conv._padding_algorithm == "EXPLICIT"
    )
    if not (is_usual and _one_number(conv._dilation) == 1 and _is_maps(x)):
        return None
    filters, _, *size = conv.weight.shape
    window = _window(x, filters, size, conv._stride, conv._updated_padding)
    if window is None or not (conv._groups == 1 or conv._groups == window.channels == filters):
        return None
    fits = _fits(conv.weight, [filters, window.channels // conv._groups, *size]) and _fits(
        conv.bias, [filters]
    )
    return window if fits else None


def _norm_fits(layer: nn.BatchNorm2D, channels: int) -> bool:
    tensors = (layer.weight, layer.bias, layer._mean, layer._variance)
    return layer._data_format == "NCHW" and all(_fits(tensor, [channels]) for tensor in tensors)


def _scheme(conv: nn.Conv2D, window: Window) -> Any:
    return depthwise if conv._groups > 1 else winograd if winograd.pays(window) else direct


def _convolution(conv: nn.Conv2D, x: Any) -> Tensor:
    if (window := _conv_window(conv, x)) is None:
        return NotImplemented
    x, weight, bias, scheme = _contiguous(x), conv.weight, conv.bias, _scheme(conv, window)

    def backward(dy: Tensor, wanted: list[bool]) -> tuple[Tensor | None, ...]:
        dbias = elementwise.map_sums(dy).sum([0, 2, 3]) if wanted[2] else None
        return *scheme.backward(x, weight, dy, window, *wanted[:2]), dbias

    return with_gradient(scheme.forward(x, weight, window, None, bias, IDENTITY), (x, weight, bias), backward)


def _batch_norm(layer: nn.BatchNorm2D, x: Any, activation: Activation = IDENTITY) -> Tensor:
    if not (_is_maps(x) and _norm_fits(layer, x.shape[1])):
        return NotImplemented
    if x.size == x.shape[1] and norm.uses_batch_statistics(layer):
        return NotImplemented  # Paddle has a rule of its own for one value a channel
    return norm.batch_norm(_contiguous(x), layer, activation)


def _folded_convolution(conv: nn.Conv2D, layer: nn.BatchNorm2D, x: Any, activation: Activation) -> Tensor:
    """A convolution and its norm in one pass, where the norm does not learn."""
    if norm.uses_batch_statistics(layer) or (window := _conv_window(conv, x)) is None:
        return NotImplemented
    if needs_gradient(conv.bias, layer.weight, layer.bias) or not _norm_fits(layer, window.filters):
        return NotImplemented
    x, weight, scheme = _contiguous(x), conv.weight, _scheme(conv, window)
    if needs_gradient(x, weight) and activation not in _SLOPE_SHOWS_IN_OUTPUT:
        return NotImplemented
    gain, bias = norm.folded(layer, conv.bias)
    y = scheme.forward(x, weight, window, gain, bias, activation)
    output = None if activation == IDENTITY else y.detach()

    def backward(dy: Tensor, wanted: list[bool]) -> tuple[Tensor | None, ...]:
        slopes = dy if output is None else elementwise.through_activation(output, dy, activation)
        gains = gain.reshape([-1, 1, 1, 1])
        dx, dweight = scheme.backward(x, weight.detach() * gains, slopes, window, *wanted[:2])
        return dx, None if dweight is None else dweight * gains

    return with_gradient(y, (x, weight), backward, kept=output)


def _may_be_skipped(layer: nn.Layer) -> bool:
    """Whether nobody would miss the call: no hook watches the layer, and its `forward` is its class's."""
    return not (layer._forward_pre_hooks or layer._forward_post_hooks or "forward" in vars(layer))


def _is(layers: Sequence[nn.Layer], index: int, kind: type) -> bool:
    return index < len(layers) and type(layers[index]) is kind and _may_be_skipped(layers[index])


def _activation_at(layers: Sequence[nn.Layer], index: int) -> Activation:
    if index >= len(layers) or not _may_be_skipped(layer := layers[index]):
        return IDENTITY
    # ppcore's own subclass differs only in how it is exported.
    if isinstance(layer, nn.LeakyReLU) and type(layer).__module__.startswith(("paddle.", "ppcore.")):
        return activations.leaky(layer._negative_slope)
    return _ACTIVATION_LAYERS.get(type(layer), IDENTITY)


def _fused(layers: Sequence[Any], x: Any) -> tuple[Any, int]:
    """Run the first layer and any that can be fused with it. Also returns how many were run."""
    if _is(layers, 0, nn.Conv2D) and _is(layers, 1, nn.BatchNorm2D):
        activation = _activation_at(layers, 2)
        if (y := _folded_convolution(layers[0], layers[1], x, activation)) is not NotImplemented:
            return y, 2 + (activation != IDENTITY)
    elif _is(layers, 0, nn.BatchNorm2D):
        activation = _activation_at(layers, 1)
        if (y := _batch_norm(layers[0], x, activation)) is not NotImplemented:
            return y, 1 + (activation != IDENTITY)
    return layers[0](x), 1


def _sequence(sequence: nn.Sequential, x: Any) -> Any:
    layers = list(sequence._sub_layers.values())
    while layers:
        x, count = _fused(layers, x)
        del layers[:count]
    return x


def _activation(activation: Activation, x: Any, *options: Any, **named: Any) -> Tensor:
    applies = not any(options) and not any(named.values()) and _is_maps(x, _SMALL)
    return elementwise.activated(_contiguous(x), activation) if applies else NotImplemented


def _leaky_relu(x: Any, negative_slope: float = 0.01, *options: Any, **named: Any) -> Tensor:
    return _activation(activations.leaky(negative_slope), x, *options, **named)


def _is_default(options: tuple[Any, ...], named: dict[str, Any]) -> bool:
    """Whether the remaining arguments leave everything as it is: off, and NCHW."""
    return all(value in (None, False, "NCHW") for value in (*options, *named.values()))


def _max_pool(
    x: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, *options: Any, **named: Any
) -> Tensor:
    if not (_is_maps(x) and _is_default(options, named)):
        return NotImplemented
    window = _window(x, x.shape[1], kernel_size, kernel_size if stride is None else stride, padding)
    return NotImplemented if window is None else resample.max_pool(_contiguous(x), window)


def _interpolate(
    x: Any, size: Any = None, scale_factor: Any = None, mode: str = "nearest", *options: Any, **named: Any
) -> Tensor:
    if not (mode == "nearest" and _is_maps(x) and _is_default(options, named)):
        return NotImplemented
    if size is None:
        doubles = isinstance(scale_factor, int | float) and scale_factor == 2
    else:
        is_plain = (
            scale_factor is None and isinstance(size, list | tuple) and all(type(n) is int for n in size)
        )
        doubles = is_plain and list(size) == [2 * side for side in x.shape[2:]]
    return resample.doubled(_contiguous(x)) if doubles else NotImplemented


def _average_pool(x: Any, output_size: Any, *options: Any, **named: Any) -> Tensor:
    applies = _one_number(output_size) == 1 and _is_maps(x) and _is_default(options, named)
    return elementwise.map_means(_contiguous(x)) if applies else NotImplemented


def _broadcast(operation: Callable[[Tensor, Tensor], Tensor], left: Tensor, right: Any) -> Tensor:
    """`left` and `right`, in either order, are [N, C, H, W] and [N, C, 1, 1]."""
    if left.ndim != 4 or not _is_maps(right):
        return NotImplemented
    maps, per_map = (left, right) if left.size > right.size else (right, left)
    applies = maps.size >= _SMALL and per_map.shape == [*maps.shape[:2], 1, 1] and _is_maps(left)
    return operation(_contiguous(maps), _contiguous(per_map)) if applies else NotImplemented


def _lerp(x: Tensor, goal: Any = None, weight: Any = None, *options: Any, **named: Any) -> Tensor:
    if x.size < _SMALL or options or named or goal is None or weight is None:
        return NotImplemented
    fits = _fits(x, x.shape) and _fits(goal, x.shape) and _fits(weight, [])
    return (
        elementwise.move_towards(x, goal, weight)
        if fits and not needs_gradient(x, goal, weight)
        else NotImplemented
    )


def _linear(layer: nn.Linear, x: Any) -> Tensor:
    if not (_is_large_constant(x) and layer.bias is not None and layer.bias.ndim == 1):
        return NotImplemented
    weight, bias = layer.weight, layer.bias
    fits = _fits(weight, [x.shape[-1], bias.size]) and _fits(bias, [bias.size])
    if not fits or needs_gradient(weight, bias):
        return NotImplemented
    return linear.projected(_contiguous(x), weight, bias)


def _gelu(x: Any, *options: Any, **named: Any) -> Tensor:
    if not (_is_large_constant(x) and _is_default(options, named)):
        return NotImplemented
    return attention.gelu(_contiguous(x))


def _is_large_constant(x: Any) -> bool:
    return _is_plain(x) and x.size >= _SMALL and not needs_gradient(x)


def _refuse_kept_graph(*options: Any, **named: Any) -> Any:
    """Paddle crashes the process on a second backward pass through any Python operator."""
    if (
        any(option is True for option in options[:5])
        or named.get("retain_graph")
        or named.get("create_graph")
    ):
        raise UserError(
            "The CPU kernels cannot keep a graph for a second backward pass. Set fast_kernels: false."
        )
    return NotImplemented


REPLACEMENTS: list[tuple[Any, str, Callable[..., Any]]] = [
    (nn.Conv2D, "forward", _convolution),
    (nn.BatchNorm2D, "forward", _batch_norm),
    (nn.Linear, "forward", _linear),
    (nn.Sequential, "forward", _sequence),
    (F, "relu", partial(_activation, activations.RELU)),
    (F, "relu6", partial(_activation, activations.RELU6)),
    (F, "hardswish", partial(_activation, activations.HARDSWISH)),
    (F, "silu", partial(_activation, activations.SWISH)),
    (F, "swish", partial(_activation, activations.SWISH)),
    (F, "gelu", _gelu),
    (F, "leaky_relu", _leaky_relu),
    (F, "max_pool2d", _max_pool),
    (F, "interpolate", _interpolate),
    (F, "adaptive_avg_pool2d", _average_pool),
    (Tensor, "__mul__", partial(_broadcast, elementwise.scaled)),
    (Tensor, "__add__", partial(_broadcast, elementwise.shifted)),
    (Tensor, "lerp_", _lerp),
    (Tensor, "backward", _refuse_kept_graph),
    (paddle, "grad", _refuse_kept_graph),
]
"""The owner and name of each of Paddle's functions, and what is tried first."""
