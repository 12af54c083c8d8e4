"""`ppcore serve`."""

import argparse
from dataclasses import fields

from ppcore.api.serve import serve
from ppcore.cli.options import (
    add_prediction_arguments,
    add_runtime_arguments,
    keywords,
)
from ppcore.config.reflect import help_of
from ppcore.runtime.server.limits import Limits


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="a folder that `ppcore export` wrote")
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on; %(default)s by default"
    )
    parser.add_argument("--port", type=int, default=8000, help="%(default)s by default; 0 takes a free one")
    parser.add_argument(
        "--api_key",
        metavar="KEY",
        help="ask every client for this key; PPCORE_API_KEY keeps it off the command line",
    )
    parser.add_argument(
        "--plugin", action="append", default=[], metavar="FILE", help="registers the bundle's own parts"
    )
    add_prediction_arguments(parser)
    add_runtime_arguments(parser)
    group, (_, helps) = parser.add_argument_group("limits"), help_of(Limits)
    for field in fields(Limits):
        text = f"{helps[field.name]} Default: {field.default}."
        group.add_argument(f"--{field.name}", type=field.type, default=field.default, metavar="N", help=text)


def run(args: argparse.Namespace) -> None:
    serve(**keywords(args))
