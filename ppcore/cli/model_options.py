"""Opening the model that a command line names, be it a checkpoint or a bundle."""

import argparse
from typing import Any

from ppcore.cli.options import add_config_arguments, open_experiment
from ppcore.config.plugins import load_plugins
from ppcore.errors import UserError
from ppcore.experiment.loaded_model import BundleModel, CheckpointModel
from ppcore.runtime.backends import BACKENDS, Runtime
from ppcore.runtime.bundle import is_bundle, require_paddle_for


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `open_model` reads."""
    add_config_arguments(parser, weights=False)
    parser.add_argument("--weights", metavar="PATH", help="a checkpoint or a bundle; -c is then optional")
    add_runtime_arguments(parser)


def add_runtime_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `chosen_runtime` reads."""
    group = parser.add_argument_group("running a bundle")
    group.add_argument("--backend", choices=BACKENDS, help="the engine; onnxruntime by default")
    group.add_argument(
        "--provider",
        action="append",
        metavar="NAME",
        help="an ONNX Runtime provider, such as cuda or tensorrt; repeat it for fallbacks",
    )
    group.add_argument("--threads", type=int, metavar="N", help="CPU threads; all cores by default")


def add_benchmark_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--benchmark", action="store_true", help="print each stage's latency, and write nothing"
    )


def chosen_runtime(args: argparse.Namespace) -> Runtime:
    return Runtime(args.backend or Runtime.backend, tuple(args.provider or ()), args.threads)


def named_bundle(args: argparse.Namespace) -> str | None:
    """The bundle given as --weights or, as PaddleDetection's users write it, as -o weights=."""
    given = [args.weights, *(option.partition("=")[2] for option in args.opt if _names_weights(option))]
    return given[-1] if is_bundle(given[-1]) else None


def open_model(args: argparse.Namespace, **flags: Any) -> BundleModel | CheckpointModel:
    """The model, with its weights loaded. `flags` are top-level settings, or None."""
    runtime = chosen_runtime(args) if "backend" in args else Runtime()
    if path := named_bundle(args):
        if args.advanced_config:
            raise UserError("--advanced_config has no effect on a bundle. Leave it out.")
        load_plugins(args.plugin)
        options = [option for option in args.opt if not _names_weights(option)]
        return BundleModel(path, runtime, config=args.config, data=args.data, options=options, flags=flags)
    if args.weights:
        require_paddle_for(args.weights)
    if any(getattr(args, flag, None) is not None for flag in ("backend", "provider", "threads")):
        raise UserError("--backend, --provider and --threads are for bundles. Make one with `ppcore export`.")
    return CheckpointModel(open_experiment(args, **flags))


def _names_weights(option: str) -> bool:
    return option.partition("=")[0].strip() == "weights"
