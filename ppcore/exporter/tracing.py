"""From a live model to Paddle Inference's files."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.jit.dy2static import convert_call_func, convert_operators
from paddle.static import InputSpec

from ppcore.exporter import ExportError
from ppcore.exporter.parity import resized
from ppcore.kernels import to_device
from ppcore.modeling.model import Model
from ppcore.runtime.bundle import PADDLE_GRAPH, TensorSpec
from ppcore.structures import Batch

log = logging.getLogger(__name__)


class _Decoding(nn.Layer):
    """The part of a model that is exported."""

    def __init__(self, model: nn.Layer) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> list[Tensor]:
        return list(self.model.decode(self.model(batch), batch).values())


class _WatchedBatch(dict[str, Any]):
    """Notes the keys that a model reads."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.read: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        self.read.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


@paddle.no_grad()
def signature(model: Model, batch: Batch) -> tuple[dict[str, TensorSpec], dict[str, TensorSpec]]:
    """The inputs that a model reads and the outputs that it gives, learnt by running it at two sizes."""
    watched = _WatchedBatch(to_device(batch))
    first = second = model.decode(model(watched), watched)
    free = model.free_axes
    inputs = {key: _spec(batch[key], free.get(key, {})) for key in batch if key in watched.read}
    if free.keys() & inputs.keys():
        other = to_device(resized(batch, inputs))
        try:
            second = model.decode(model(other), other)
        except (ValueError, RuntimeError, AssertionError):
            if free is not Model.free_axes:
                raise
            log.warning("The model runs at one input size only, so it is exported for that size.")
            inputs = {key: _spec(batch[key], {}) for key in inputs}
    outputs = {}
    for name, tensor in first.items():
        changed = [axis for axis, length in enumerate(tensor.shape) if length != second[name].shape[axis]]
        outputs[name] = _spec(
            tensor.numpy(), {axis: f"{name}_{axis}" for axis in changed} | dict(free.get(name, {}))
        )
    return inputs, outputs


def _spec(array: Any, free: Mapping[int, str]) -> TensorSpec:
    names = {0: "batch", **free}
    return {"dtype": array.dtype.name, "shape": [names.get(axis, n) for axis, n in enumerate(array.shape)]}


def save_paddle(model: nn.Layer, inputs: Mapping[str, TensorSpec], folder: Path) -> None:
    """Write the graph and the weights. Tracing rewrites the model's methods, so pass a copy."""
    specs: Any = {
        name: InputSpec(
            [None if isinstance(n, str) else n for n in spec["shape"]], np.dtype(spec["dtype"]), name
        )
        for name, spec in inputs.items()
    }
    network = _Decoding(model)
    network.eval()
    try:
        with patch.object(convert_call_func, "convert_zip", _zip):
            static = paddle.jit.to_static(network, input_spec=[specs], full_graph=True)
            paddle.jit.save(static, str(folder / Path(PADDLE_GRAPH).stem))
    except OSError:
        raise
    except Exception as error:  # whatever the model's own code raises on symbolic shapes
        raise ExportError(
            f"Paddle cannot turn the model into a graph:\n{str(error).strip()}\n"
            "Its forward and decode may not read tensors' values or sizes as Python numbers."
        ) from error
    for side_file in folder.glob("*.info"):  # a pickle that only further training would use
        side_file.unlink()


def _zip(*sequences: Any, strict: bool = False) -> Iterator[tuple[Any, ...]]:
    """The tracer's stand-in for `zip` refuses `strict`. The model has run eagerly, so that is checked."""
    return convert_operators.convert_zip(*sequences)
