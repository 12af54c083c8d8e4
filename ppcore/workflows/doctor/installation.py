"""What is installed and what is missing, each with the command that mends it. It needs no Paddle."""

import platform
import shutil
from collections.abc import Iterator, Sequence
from importlib.metadata import PackageNotFoundError, requires, version

from packaging.requirements import Requirement

from ppcore.runtime.backends import import_onnxruntime
from ppcore.runtime.providers import INSTALL_FOR_CARDS, short_name

_SHOWN = ("ppcore", "paddlepaddle", "paddlepaddle-gpu", "paddle2onnx", "onnxruntime", "onnxruntime-gpu")
_SHOWN_TOO = ("numpy", "numba", "opencv-python-headless")
_EXTRAS = {
    "train": "Training and exporting",
    "video": "Video",
    "text": "Text models",
    "serve": "The server",
    "heic": "HEIC photos",
    "ui": "The labelling page",
    "mobile": "MNN",
    "ncnn": "ncnn",
    "litert": "LiteRT",
    "web": "Pages for browsers",
    "openvino": "OpenVINO",
    "mlflow": "MLflow",
    "track": "Scoring tracks",
}
_PADDLE_GUIDE = "https://www.paddlepaddle.org.cn/en/install/quick"


def versions() -> str:
    found = (f"{name} {number}" for name in (*_SHOWN, *_SHOWN_TOO) if (number := _version(name)))
    return ", ".join(
        [f"Python {platform.python_version()} on {platform.system()} {platform.machine()}", *found]
    )


def providers() -> list[str]:
    return [short_name(name) for name in import_onnxruntime().get_available_providers()]


def missing(accelerators: Sequence[object] | None) -> Iterator[str]:
    """A line for each lack. `accelerators` are those that Paddle finds, or None without Paddle."""
    if accelerators is None:
        yield 'PaddlePaddle, without which only bundles run: pip install ".[cpu]"'
    if shutil.which("nvidia-smi"):
        if not accelerators and _version("paddlepaddle-gpu"):
            yield "A card that Paddle can see. Check CUDA_VISIBLE_DEVICES, and the driver with: nvidia-smi"
        elif not accelerators:
            yield (
                "Paddle's build for this machine's NVIDIA driver: pip uninstall paddlepaddle, "
                f"then install paddlepaddle-gpu 3.2.2 for your CUDA by {_PADDLE_GUIDE}"
            )
        if "cuda" not in providers():
            yield f"ONNX Runtime's build for this machine's NVIDIA driver: {INSTALL_FOR_CARDS}"
    for extra, purpose in _EXTRAS.items():
        if lacking := [str(need.name) + str(need.specifier) for need in _needs(extra) if not _is_met(need)]:
            yield f'{purpose} ({", ".join(lacking)}): pip install ".[{extra}]"'


def _needs(extra: str) -> list[Requirement]:
    needs = map(Requirement, requires("ppcore") or ())
    return [need for need in needs if need.marker and need.marker.evaluate({"extra": extra})]


def _is_met(need: Requirement) -> bool:
    found = _version(need.name)
    return found is not None and need.specifier.contains(found, prereleases=True)


def _version(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:
        return None
