"""A config-driven training framework on PaddlePaddle."""

from ppcore.api import (
    build_model,
    check,
    compare,
    compress,
    convert,
    distill,
    evaluate,
    export,
    infer,
    inspect,
    label,
    load,
    load_config,
    prune,
    quantize,
    serve,
    track,
    train,
)
from ppcore.config import register
from ppcore.errors import UserError
from ppcore.structures import Detections, ShapeSpec

__all__ = [
    "Detections",
    "ShapeSpec",
    "UserError",
    "build_model",
    "check",
    "compare",
    "compress",
    "convert",
    "distill",
    "evaluate",
    "export",
    "infer",
    "inspect",
    "label",
    "load",
    "load_config",
    "prune",
    "quantize",
    "register",
    "serve",
    "track",
    "train",
]
