"""The model in memory, as a back end for prediction."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import paddle
from paddle import nn

from ppcore.engine.device import on_device
from ppcore.engine.distributed import Ranks
from ppcore.kernels import fast_kernels, to_device
from ppcore.structures import Array, Batch

_one_at_a_time = threading.RLock()  # Paddle's device and its switch for gradients belong to the process


class LiveModel:
    """Runs a model's `forward` and `decode` on a batch of arrays, for any thread."""

    def __init__(self, model: nn.Layer, fast: bool = True) -> None:
        self.model, self.fast = model, fast
        self._device = paddle.get_device()

    def __call__(self, batch: Batch) -> dict[str, Array]:
        with _one_at_a_time, on_device(self._device), paddle.no_grad():
            tensors = to_device(batch)
            with fast_kernels(self.model, self.fast):
                decoded = self.model.decode(self.model(tensors), tensors)
            return {name: tensor.numpy() for name, tensor in decoded.items()}


@contextmanager
def as_saved(model: nn.Layer, averages: Mapping[str, paddle.Tensor | Array], ranks: Ranks) -> Iterator[None]:
    """For a while, make the model on every rank what a checkpoint would hold, in eval mode.

    That is the main rank's: norm statistics differ from rank to rank.
    """
    state = model.state_dict()
    in_training = {name: tensor.detach().clone() for name, tensor in state.items()}
    for name, average in averages.items():
        state[name].set_value(average)
    ranks.share_tensors([tensor for tensor in state.values() if tensor.stop_gradient])
    model.eval()
    try:
        yield
    finally:
        model.train()
        for name, tensor in in_training.items():
            state[name].set_value(tensor)
