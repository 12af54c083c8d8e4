"""What ONNX Runtime's providers for NVIDIA's cards need beyond their names."""

import hashlib
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from ppcore.files import cache_dir
from ppcore.runtime.bundle import TensorSpec
from ppcore.structures import Array

CUDA, TENSORRT = "CUDAExecutionProvider", "TensorrtExecutionProvider"
INSTALL_FOR_CARDS = "pip install --force-reinstall --no-deps onnxruntime-gpu"

_LEAST_TOP_BATCH = 8
_SPAN = 8  # how many times shorter than its longest an engine's inputs may be

Profile: TypeAlias = dict[str, list[tuple[int, int, int]]]
"""By input, each axis's least length, the one that the engine is tuned for, and its greatest."""


def short_name(provider: str) -> str:
    return provider.lower().removesuffix("executionprovider")


class TensorRTSessions:
    """An engine takes a fixed range of shapes, and minutes to build. So ranges are wide, and it is kept.

    Args:
        open_session: Gives a session from TensorRT's options.
    """

    def __init__(
        self, model: Path, inputs: Mapping[str, TensorSpec], open_session: Callable[[dict[str, Any]], Any]
    ) -> None:
        self._inputs, self._open_session = inputs, open_session
        with model.open("rb") as file:  # ONNX Runtime's own key leaves out the weights
            self._cache = cache_dir() / "tensorrt" / hashlib.file_digest(file, "sha256").hexdigest()[:32]
        # This shows that the provider starts. For a graph of one shape, it also builds the only engine.
        first = open_session(self._options({}))
        is_static = not any(isinstance(length, str) for spec in inputs.values() for length in spec["shape"])
        self._sessions: list[tuple[Profile, Any]] = [({}, first)] if is_static else []
        self._lock = threading.Lock()

    def run(self, outputs: Sequence[str], feed: dict[str, Array]) -> Sequence[Array]:
        with self._lock:
            session = next((each for profile, each in self._sessions if _covers(profile, feed)), None)
            if session is None:
                profile = {name: _ranges(spec, feed[name].shape) for name, spec in self._inputs.items()}
                self._sessions.append((profile, session := self._open_session(self._options(profile))))
        return session.run(outputs, feed)

    def _options(self, profile: Profile) -> dict[str, Any]:
        shapes = {
            f"trt_profile_{bound}_shapes": ",".join(
                f"{name}:{'x'.join(str(axis[place]) for axis in axes)}" for name, axes in profile.items()
            )
            for place, bound in enumerate(("min", "opt", "max"))
            if profile
        }
        folder = self._cache / hashlib.sha256(str(shapes).encode()).hexdigest()[:16]
        folder.mkdir(parents=True, exist_ok=True)
        return shapes | {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(folder)}


def _ranges(spec: TensorSpec, shape: Sequence[int]) -> list[tuple[int, int, int]]:
    """Bounds are powers of two, so that photos of most proportions share one engine, also across runs."""
    free = [
        length for length, stated in zip(shape[1:], spec["shape"][1:], strict=True) if isinstance(stated, str)
    ]
    most = _power_of_two(max(free, default=1))
    least = min(max(most // _SPAN, 1), _power_of_two(min(free, default=1) + 1) // 2)
    widest = [(1, 1, max(_power_of_two(shape[0]), _LEAST_TOP_BATCH))] + [(least, most, most)] * len(shape[1:])
    return [
        bounds if isinstance(stated, str) else (stated, stated, stated)
        for bounds, stated in zip(widest, spec["shape"], strict=True)
    ]


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _covers(profile: Profile, feed: Mapping[str, Array]) -> bool:
    return all(
        least <= length <= most
        for name, axes in profile.items()
        for (least, _, most), length in zip(axes, feed[name].shape, strict=True)
    )
