"""One model, used from many threads at once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ppcore
from ppcore.media.image import read_image
from tests.support.bundles import CHECKPOINT, SCENE


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino", "paddle", "mnn", None])
def test_each_thread_gets_the_answer_for_its_own_image(exported, backend):
    model = ppcore.load(exported, backend=backend, threads=1) if backend else ppcore.load(CHECKPOINT)
    images = [np.roll(read_image(SCENE), 9 * shift, axis=1) for shift in range(8)]

    def answer(index):
        return model.predict(images[index % 8], threshold=0.05, image_size=(64, 96)[index % 2]).to_dicts()

    alone = list(map(answer, range(8)))
    assert alone[0] and alone[0] != alone[2]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(answer, range(48))) == alone * 6
