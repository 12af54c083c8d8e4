"""`ppcore VERB ...`: parse the flags, call the verb's function in `ppcore.api`, and print."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from ppcore.cli.flags import add_flags, call_with
from ppcore.cli.unsupported_flags import without_unsupported_flags
from ppcore.cli.verbs import VERBS
from ppcore.console import escape_unprintable
from ppcore.errors import RunError, UserError, explaining_os_errors


def main(argv: Sequence[str] | None = None) -> int:
    """Run a verb, and return the exit status: 0, 2 for a fault in the input, or 1."""
    argv = sys.argv[1:] if argv is None else argv
    escape_unprintable()
    parser = build_parser(*argv[:1])
    if argv and argv[0] in VERBS and VERBS[argv[0]].traces:  # Paddle's tracer remarks on its own internals
        os.environ.setdefault("GLOG_minloglevel", "2")
    warnings.filterwarnings("ignore", module="paddle")  # about its own build and internals
    warnings.filterwarnings("ignore", module=r"PIL\.")  # about sizes and metadata that ppcore handles
    try:
        keywords = vars(parser.parse_args(without_unsupported_flags(argv)))
        verb = VERBS[keywords.pop("verb")]
        switches = {name: keywords.pop(name) for name in verb.switches}
        with explaining_os_errors():
            return verb.show(call_with(verb.function, keywords), **switches) or 0
    except UserError as error:
        return _fail(error, 2)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        sys.stdout = None
        return 0
    except RunError as error:
        return _fail(error, 1)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 1)


def build_parser(chosen: str | None = None) -> argparse.ArgumentParser:
    """It lists every verb, and has the flags of the chosen one."""
    parser = argparse.ArgumentParser(prog="ppcore", description="Train small, fast models from YAML.")
    parser.add_argument("--version", action="version", version=f"ppcore {version('ppcore')}")
    commands = parser.add_subparsers(required=True, metavar="VERB", dest="verb")
    for name, verb in VERBS.items():
        summary = verb.summary
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == chosen:
            add_flags(command, verb.function)
            for switch, text in verb.switches.items():
                command.add_argument(f"--{switch}", action="store_true", help=text)
    return parser


def _fail(message: object, status: int) -> int:
    print(message, file=sys.stderr)
    return status
