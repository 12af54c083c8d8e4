"""`ppcore VERB ...`. Each verb is a module here, with `add_arguments(parser)` and `run(args)`.

A verb only parses its flags, calls its function in `ppcore.api`, and prints.
"""

import argparse
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from ppcore.cli.retired_flags import without_retired_flags
from ppcore.errors import RunError, UserError, explaining_os_errors

VERBS = {
    "train": "train a model",
    "eval": "score a model on labelled data",
    "infer": "predict with a model",
    "track": "follow and count the objects of a video",
    "label": "have a model label photos, from class names or a few examples",
    "check": "check a data set, or a config against its data",
    "compare": "show runs side by side",
    "convert": "import PyTorch weights, or rewrite a PaddleDetection 0.x config",
    "export": "write a checked bundle for deployment",
    "serve": "serve a bundle over HTTP",
    "distill": "train a model with another as its teacher",
    "prune": "cut channels out of a model, and fine-tune it",
    "quantize": "write an INT8 bundle",
    "compress": "find the fastest model within an accuracy budget",
    "inspect": "show a config, its model, or the registered modules",
}
_VERBS_THAT_TRACE = ("export", "distill", "prune", "quantize", "compress")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a verb, and return the exit status: 0, 2 for a fault in the input, or 1."""
    argv = sys.argv[1:] if argv is None else argv
    if argv and argv[0] in _VERBS_THAT_TRACE:  # before Paddle loads: its tracer remarks on its own internals
        os.environ.setdefault("GLOG_minloglevel", "2")
    parser = argparse.ArgumentParser(prog="ppcore", description="Train small, fast models from YAML.")
    parser.add_argument("--version", action="version", version=f"ppcore {version('ppcore')}")
    verbs = parser.add_subparsers(required=True, metavar="VERB")
    for name, summary in VERBS.items():
        verb = verbs.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name in argv[:1]:
            module = importlib.import_module(f"ppcore.cli.{name}")
            module.add_arguments(verb)
            verb.set_defaults(run=module.run)

    warnings.filterwarnings("ignore", module="paddle")  # about its own build and internals
    warnings.filterwarnings("ignore", module=r"PIL\.")  # about sizes and metadata that ppcore handles
    try:
        args = parser.parse_args(without_retired_flags(argv))
        with explaining_os_errors():
            return args.run(args) or 0
    except UserError as error:
        return _fail(error, 2)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        sys.stdout = None
        return 0
    except RunError as error:
        return _fail(error, 1)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 1)


def _fail(message: object, status: int) -> int:
    print(message, file=sys.stderr)
    return status
