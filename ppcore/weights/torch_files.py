"""Reading PyTorch's weights files without PyTorch, and without running anything in them."""

import io
import math
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ppcore.errors import UserError
from ppcore.files import read_bytes
from ppcore.structures import Array
from ppcore.weights.pickles import require_modest

_ZIP_MARK = b"PK\x03\x04"
_OLD_MARK = pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)[2:-1]  # how files from before PyTorch 1.6 open
_MOST_GROWTH = 100  # how many times larger than its file a state dict may claim to be
_WRAPPER_KEYS = ("state_dict", "model_state_dict", "model", "module", "net")

_BFLOAT16 = "bfloat16"
# PyTorch's name for a type, safetensors' name, and NumPy's.
_TYPES = (
    ("Double", "F64", "<f8"),
    ("Float", "F32", "<f4"),
    ("Half", "F16", "<f2"),
    ("BFloat16", "BF16", _BFLOAT16),
    ("Long", "I64", "<i8"),
    ("Int", "I32", "<i4"),
    ("Short", "I16", "<i2"),
    ("Char", "I8", "i1"),
    ("Byte", "U8", "u1"),
    ("Bool", "BOOL", "?"),
)


class _Storage(NamedTuple):
    key: str
    dtype: str


class _View(NamedTuple):
    """A tensor as the pickle describes it, before its storage is read."""

    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def _ignored(*arguments: Any) -> OrderedDict[str, Any]:
    return OrderedDict()


_STAND_INS: dict[str, Any] = {
    "collections.OrderedDict": OrderedDict,
    "torch._utils._rebuild_tensor": _View,
    "torch._utils._rebuild_tensor_v2": lambda *arguments: _View(*arguments[:4]),
    "torch._utils._rebuild_parameter": lambda tensor, *flags: tensor,
    **{f"torch.{name}Storage": dtype for name, _, dtype in _TYPES},
    # What training scripts often save beside the weights.
    "argparse.Namespace": OrderedDict,
    **dict.fromkeys(["torch.Size", "torch.device", "_codecs.encode"], _ignored),
    **dict.fromkeys(["numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar"], _ignored),
    "numpy.dtype": np.dtype,
}


def is_torch_file(path: Path) -> bool:
    """Whether a file is safetensors or was written by `torch.save`, whatever its suffix."""
    try:
        with path.open("rb") as file:
            start = file.read(32)
    except OSError:
        return False
    return (
        path.suffix == ".safetensors"
        or start.startswith(_ZIP_MARK)
        or _OLD_MARK in start
        or start[8:10] == b'{"'
    )


def is_ordered(path: Path) -> bool:
    """Whether a PyTorch file keeps its tensors in the model's order. Safetensors files sort them."""
    with path.open("rb") as file:
        return file.read(10)[8:] != b'{"'


def read_torch(path: Path) -> dict[str, Array]:
    """The state dict in a safetensors, `.pth` or `.bin` file. bfloat16 is widened to float32."""
    import safetensors  # a bare install lacks it, and must get as far as saying that it lacks Paddle

    raw = read_bytes(path)
    try:
        if raw.startswith(_ZIP_MARK):
            return _read_zip(raw, path)
        if _OLD_MARK in raw[:32]:
            return _read_old(raw, path)
        dtypes = {name: dtype for _, name, dtype in _TYPES}
        entries = sorted(safetensors.deserialize(raw), key=lambda entry: entry[0])
        return {name: _array(e["data"], dtypes[e["dtype"]]).reshape(e["shape"]) for name, e in entries}
    except UserError:
        raise
    except Exception as error:  # a broken pickle can raise nearly anything
        cause = str(error) or type(error).__name__
        raise UserError(
            f"{path}: is damaged or is not a PyTorch state dict ({cause}). Use another copy."
        ) from None


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, path: Path) -> None:
        require_modest(stream)
        super().__init__(stream)
        self.path = path
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _STAND_INS:
            raise UserError(
                f"{self.path}: was refused, because it holds {module}.{name}, which is not a tensor or a "
                "plain value. Nothing in it was run. Where you trust it, load it in PyTorch and save "
                "model.state_dict() alone."
            )
        return _STAND_INS[f"{module}.{name}"]

    def persistent_load(self, reference: Any) -> _Storage:
        _, dtype, key, *_ = reference
        return self.storages.setdefault(key, _Storage(key, dtype))


def _read_zip(raw: bytes, path: Path) -> dict[str, Array]:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_GROWTH * len(raw):
            raise ValueError("it unpacks to an implausible size")
        folder = archive.namelist()[0].partition("/")[0]
        contents = _Unpickler(io.BytesIO(archive.read(f"{folder}/data.pkl")), path).load()
        return _tensors(contents, lambda storage: archive.read(f"{folder}/data/{storage.key}"), len(raw))


def _read_old(raw: bytes, path: Path) -> dict[str, Array]:
    """Three pickles of header, the contents, the storages' keys, and then each storage after its length."""
    stream = io.BytesIO(raw)
    for _ in range(3):
        _Unpickler(stream, path).load()
    reader = _Unpickler(stream, path)
    contents, data = reader.load(), {}
    for key in _Unpickler(stream, path).load():
        count = int.from_bytes(stream.read(8), "little")
        data[key] = stream.read(count * _item_size(reader.storages[key].dtype))
    return _tensors(contents, lambda storage: data[storage.key], len(raw))


def _tensors(contents: Any, read: Callable[[_Storage], bytes], file_size: int) -> dict[str, Array]:
    views = _state_dict(contents)
    if sum(math.prod(view.shape) for view in views.values()) > _MOST_GROWTH * file_size:
        raise ValueError("its tensors are far larger than the file")
    storages = {
        storage: _array(read(storage), storage.dtype) for storage in {v.storage for v in views.values()}
    }
    tensors = {}
    for name, view in views.items():
        flat = storages[view.storage]
        strides = [stride * flat.itemsize for stride in view.strides]
        # This constructor refuses a view that reaches outside its buffer.
        tensors[name] = np.ndarray(view.shape, flat.dtype, flat, view.offset * flat.itemsize, strides).copy()
    return tensors


def _state_dict(contents: Any) -> dict[str, _View]:
    """The tensors by name, whether they are the whole file or its entry for the model."""
    if isinstance(contents, Mapping):
        for key in _WRAPPER_KEYS:
            if isinstance(contents.get(key), Mapping):
                return _state_dict(contents[key])
        if views := {str(name): value for name, value in contents.items() if isinstance(value, _View)}:
            return views
    raise ValueError(f"it has no tensors by name, at the top or under {', '.join(_WRAPPER_KEYS)}")


def _item_size(dtype: str) -> int:
    return 2 if dtype == _BFLOAT16 else np.dtype(dtype).itemsize


def _array(data: bytes, dtype: str) -> Array:
    if dtype == _BFLOAT16:  # the upper half of a float32
        return (np.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4")
    if dtype not in {known for _, _, known in _TYPES}:
        raise ValueError("a storage is of an unknown type")
    return np.frombuffer(data, dtype)
