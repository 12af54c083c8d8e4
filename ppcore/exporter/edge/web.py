"""A folder with a page that runs the model in the browser, on ONNX Runtime Web.

A page that is opened from the disk may load scripts but no other file, so the binary ones are scripts too.
"""

import base64
import json
import os
import shutil
import tarfile
from pathlib import Path
from typing import Any

from ppcore.errors import UserError
from ppcore.files import cache_dir
from ppcore.runtime.bundle import ONNX, WEB, Description, as_plain
from ppcore.weights.fetch import DownloadError, download

RUNTIME = "onnxruntime-web-1.30.0.tgz"
_RUNTIME_MD5 = "7677e2cac4b2d0a14154aef901cdab13"
_PAGE = Path(__file__).with_name("page")

# The classes that page/model.js has too.
_PROCESSORS = ("DetectionProcessor", "ImageClassProcessor")
_TRANSFORMS = ("Decode", "Resize", "ResizeToFit", "NormalizeImage", "Permute", "Pad", "PadBatch", "PadToSize")
_POST_PROCESSES = (
    "DensePostProcess",
    "BBoxPostProcess",
    "DETRPostProcess",
    "MaskPostProcess",
    "MultiClassNMS",
)
_LANCZOS = 4


def require_web_form(processor: Any) -> None:
    """Refuse, before any work, a model whose processing the page lacks."""
    steps = [*processor.sample_transforms, *processor.batch_transforms]
    find_boxes = getattr(processor, "find_boxes", None)
    parts = [processor, *steps, *filter(None, [find_boxes, getattr(find_boxes, "nms", None)])]
    known = (*_PROCESSORS, *_TRANSFORMS, *_POST_PROCESSES)
    lacking = [name for part in parts if (name := type(part).__name__) not in known]
    lacking += [name for name in ("slicing", "stretch") if getattr(processor, name)]
    lacking += ["Lanczos resizing" for step in steps if getattr(step, "interp", None) == _LANCZOS]
    if lacking:
        raise UserError(
            f"The page of --format {WEB} shows boxes, masks and image classes, and has no {lacking[0]}. "
            "Put the model behind a page with: ppcore serve"
        )


def write_web(folder: Path, description: Description) -> None:
    """Add the folder to a bundle."""
    shutil.rmtree(site := folder / WEB, ignore_errors=True)
    site.mkdir()
    for file in _PAGE.iterdir():
        shutil.copyfile(file, site / file.name)
    with tarfile.open(runtime_package()) as package:

        def read(name: str) -> bytes:
            file = package.extractfile(f"package/dist/{name}")
            assert file
            return file.read()

        binaries = {kind: _text(read(f"ort-wasm-simd-threaded.{kind}")) for kind in ("wasm", "mjs")}
        script = read("ort.wasm.min.js").decode()
    _write_script(site / "runtime.js", "RUNTIME", binaries, script)
    bundle = {key: as_plain(getattr(description, key)) for key in ("name", "processor", "inputs")}
    _write_script(site / "bundle.js", "BUNDLE", bundle | {"onnx": _text((folder / ONNX).read_bytes())})


def runtime_package() -> Path:
    """ONNX Runtime Web, as Microsoft publishes it for npm. It is downloaded once."""
    if (path := cache_dir() / "web" / RUNTIME).is_file():
        return path
    registry = os.environ.get("npm_config_registry", "https://registry.npmjs.org")  # noqa: SIM112
    try:
        return download(f"{registry.rstrip('/')}/onnxruntime-web/-/{RUNTIME}", path, _RUNTIME_MD5)
    except DownloadError as error:
        raise UserError(
            f"{error} Name a mirror in npm_config_registry, or save the file as {path}."
        ) from None


def _text(contents: bytes) -> str:
    return base64.b64encode(contents).decode()


def _write_script(path: Path, name: str, value: object, before: str = "") -> None:
    path.write_text(f"{before}\nconst {name} = {json.dumps(value)};\n", encoding="utf-8")
