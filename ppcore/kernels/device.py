"""Moving a batch from the host to the device that Paddle is set to."""

from typing import Any

import numpy as np
import paddle

from ppcore.kernels.capabilities import Device
from ppcore.kernels.switch import kernels_are_on
from ppcore.processors.collate import PackedImages
from ppcore.structures import Array, Batch


def to_device(batch: Batch) -> Batch:
    """Turn a batch's arrays into tensors, and finish normalising its images. Other values pass through."""
    return {key: _to_tensor(value) for key, value in batch.items()}


def _to_tensor(value: Any) -> Any:
    if isinstance(value, PackedImages):
        return _unpack(value)
    return _sent(value) if isinstance(value, np.ndarray) else value


def _sent(array: Array) -> paddle.Tensor:
    """A copy from pinned memory joins the GPU's queue. Any other would wait for that queue to empty."""
    device = Device.current()
    if not device.has_pinned_memory:
        return paddle.to_tensor(array)
    return paddle.to_tensor(array, place=paddle.CUDAPinnedPlace()).cuda(device.number, blocking=False)


def _unpack(images: PackedImages) -> paddle.Tensor:
    """Send the bytes, and normalise them where they arrive: [B, 3, H, W] float32."""
    black, white = images.table[[0, 255]]
    gains, shifts = _sent((white - black) / 255), _sent(black)
    if kernels_are_on() and gains.place.is_cpu_place() and images.shape[2] * images.shape[3] >= 16:
        from ppcore.kernels.unpack import unpacked

        return unpacked(images.pixels, gains, shifts)
    planes = _sent(images.pixels).astype("float32").transpose([0, 3, 1, 2])
    return planes * gains.reshape([3, 1, 1]) + shifts.reshape([3, 1, 1])
