"""A config-driven training framework on PaddlePaddle."""

from ppcore.api.check import check
from ppcore.api.compare import compare
from ppcore.api.compress import compress
from ppcore.api.convert import convert
from ppcore.api.crop import crop
from ppcore.api.distill import distill
from ppcore.api.doctor import doctor
from ppcore.api.edit import LabelEditor, edit
from ppcore.api.evaluate import evaluate
from ppcore.api.export import export
from ppcore.api.infer import infer
from ppcore.api.inspect import inspect
from ppcore.api.label import label
from ppcore.api.load import build_model, load, load_config
from ppcore.api.outliner import outliner
from ppcore.api.prune import prune
from ppcore.api.quantize import quantize
from ppcore.api.serve import serve
from ppcore.api.track import track
from ppcore.api.train import train
from ppcore.config import register
from ppcore.errors import ConflictError, RunError, UserError
from ppcore.structures import Detections, ShapeSpec
from ppcore.ui import ui

__all__ = [
    "ConflictError",
    "Detections",
    "LabelEditor",
    "RunError",
    "ShapeSpec",
    "UserError",
    "build_model",
    "check",
    "compare",
    "compress",
    "convert",
    "crop",
    "distill",
    "doctor",
    "edit",
    "evaluate",
    "export",
    "infer",
    "inspect",
    "label",
    "load",
    "load_config",
    "outliner",
    "prune",
    "quantize",
    "register",
    "serve",
    "track",
    "train",
    "ui",
]
