"""Each verb: its function in `ppcore.api`, and how its result is printed."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from json import dumps
from pathlib import Path
from typing import Any

import ppcore
from ppcore.api.check import CheckResult
from ppcore.api.doctor import Diagnosis
from ppcore.api.evaluate import EvaluationResult


def _print(result: object, *, is_fault: bool = False) -> None:
    """A file's name may not be valid Unicode."""
    if text := str(result):
        print(text.encode(errors="replace").decode(), file=sys.stderr if is_fault else sys.stdout)


def _print_nothing(result: object) -> None:
    """For a verb whose messages have said it all."""


def _print_text(result: object) -> None:
    _print(result if isinstance(result, str) else "")


def _print_path(result: Path) -> None:
    _print(f"Wrote {result}")


def _print_scores(result: EvaluationResult, classwise: bool) -> None:
    if result.folder is None:
        result.write(Path())
    _print(result)


def _print_check(result: CheckResult, json: bool) -> int:
    _print(
        dumps(result.to_dict(), indent=2, ensure_ascii=False) if json else result,
        is_fault=not (result.usable or json),
    )
    return 0 if result.usable else 2


def _print_diagnosis(result: Diagnosis) -> int:
    _print(result)
    return 0 if result.healthy else 1


@dataclass(frozen=True)
class Verb:
    function: Callable[..., Any]
    summary: str
    show: Callable[..., int | None] = _print  # it may return the exit status
    switches: Mapping[str, str] = field(default_factory=dict)  # flags for `show`, each with its help
    traces: bool = False  # it may turn a model into a graph


VERBS = {
    "train": Verb(ppcore.train, "train a model", _print_nothing),
    "eval": Verb(
        ppcore.evaluate,
        "score a model on labelled data",
        _print_scores,
        {"classwise": "Score each class, as is always done."},
    ),
    "infer": Verb(ppcore.infer, "predict with a model", _print_text),
    "track": Verb(ppcore.track, "follow and count the objects of a video"),
    "label": Verb(ppcore.label, "have a model label photos, from class names or a few examples"),
    "ui": Verb(ppcore.ui, "label photos, train and review in one page", _print_nothing),
    "check": Verb(
        ppcore.check,
        "check a data set, or a config against its data",
        _print_check,
        {"json": "Print the result as JSON."},
    ),
    "crop": Verb(ppcore.crop, "cut a labelled set into the crops that train a pipeline's next stage"),
    "compare": Verb(ppcore.compare, "show runs side by side"),
    "convert": Verb(
        ppcore.convert, "import PyTorch weights or PaddleOCR's ONNX files, or rewrite an old config"
    ),
    "export": Verb(ppcore.export, "write a checked bundle for deployment", _print_path, traces=True),
    "serve": Verb(ppcore.serve, "serve a bundle over HTTP", _print_nothing),
    "distill": Verb(ppcore.distill, "train a model with another as its teacher", _print_nothing, traces=True),
    "prune": Verb(ppcore.prune, "cut channels out of a model, and fine-tune it", _print_nothing, traces=True),
    "quantize": Verb(ppcore.quantize, "write an INT8 bundle", _print_path, traces=True),
    "compress": Verb(
        ppcore.compress, "find the fastest model within an accuracy budget", _print_path, traces=True
    ),
    "inspect": Verb(ppcore.inspect, "show a config, its model, or the registered modules"),
    "doctor": Verb(ppcore.doctor, "list what is installed and missing, and try the device", _print_diagnosis),
}
