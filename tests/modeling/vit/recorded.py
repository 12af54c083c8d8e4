"""What record.py wrote, and the images that it was computed from."""

from pathlib import Path

import numpy as np
import paddle

RECORDED = Path(__file__).parent
EXPECTED = dict(np.load(RECORDED / "expected.npz"))


def images(*shape):
    return paddle.to_tensor(np.random.RandomState(0).uniform(-2, 2, shape).astype(np.float32))
