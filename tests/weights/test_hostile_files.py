"""Small weights files that ask for gigabytes."""

import codecs
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest

from ppcore import UserError
from ppcore.weights.files import read_weights

HUGE = 2**25


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def doubled(times):
    return Call(codecs.encode, (doubled(times - 1), "hex")) if times else b"x"


RECONSTRUCT, SCALAR = np.empty(0).__reduce__()[0], np.float32(0).__reduce__()[0]
FAR_MEMO = b"\x80\x02}r" + HUGE.to_bytes(4, "little") + b"."
BOMBS = {
    "objects": Call(np.ndarray, ((HUGE,), "O")),
    "no values": Call(np.ndarray, ((HUGE,), "f8")),
    "reconstructed": Call(RECONSTRUCT, (np.ndarray, (HUGE,), "O")),
    "by its state": Call(np.ndarray, ((0,),), (1, (HUGE,), np.dtype("O"), False, [])),
    "too few values": Call(np.ndarray, ((0,),), (1, (HUGE,), np.dtype("f8"), False, b"")),
    "a wide scalar": Call(SCALAR, (np.dtype(f"S{HUGE}"),)),
    "doubling": doubled(25),
}


@pytest.mark.parametrize("name", [*BOMBS, "a far index", "a far index in PyTorch's"])
def test_it_is_refused_before_the_memory_is_taken(tmp_path, name):
    path = tmp_path / "w.pdparams"
    path.write_bytes(pickle.dumps({"w": BOMBS[name]}) if name in BOMBS else FAR_MEMO)
    if "PyTorch" in name:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("model/data.pkl", FAR_MEMO)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match="is damaged"):
            read_weights(path)
        assert tracemalloc.get_traced_memory()[1] < HUGE / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("protocol", range(2, 6))
def test_numpys_own_pickles_are_read(tmp_path, protocol):
    arrays = {
        "a": np.arange(6, dtype=">f4").reshape(2, 3).T,
        "b": np.array(True),
        "c": np.zeros((0, 4), "i8"),
    }
    (tmp_path / "w").write_bytes(pickle.dumps(arrays, protocol))
    np.testing.assert_equal(read_weights(tmp_path / "w").tensors, arrays)
