"""`ppcore compress`."""

import argparse
import signal

from ppcore.cli.options import add_config_arguments
from ppcore.cli.slim_options import add_bundle_arguments, open_trained
from ppcore.errors import UserError
from ppcore.runtime.backends import Runtime


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_bundle_arguments(parser, max_drop=0.02)
    parser.add_argument("--minutes", type=float, default=55, help="the time budget; 55 by default")


def run(args: argparse.Namespace) -> None:
    runtime = Runtime(threads=args.threads)
    if not args.minutes >= 0:
        raise UserError(f"--minutes is {args.minutes}. Give 0, which leaves out pruning, or more.")
    source = open_trained(args)
    if source.ranks.size > 1:
        raise UserError("compress times models on one machine. Start it without paddle.distributed.launch.")
    if source.plan.rounded:
        raise UserError(
            f"{source.weights_file}: was trained for INT8. Pass the float model that it came from."
        )

    from ppcore.experiment.slim.compress import compress

    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)  # Paddle's own prints a crash dump
    try:
        compress(source, args.output_dir, args.max_drop, args.minutes, runtime)
    finally:
        signal.signal(signal.SIGTERM, earlier or signal.SIG_DFL)
    print(f"Wrote {args.output_dir / source.config.name}")
