"""`ppcore serve`."""

import argparse
import importlib.util
import os
from dataclasses import fields, replace

from ppcore.cli.model_options import add_runtime_arguments, chosen_runtime
from ppcore.config.plugins import load_plugins
from ppcore.config.reflect import help_of
from ppcore.errors import UserError, missing_extra
from ppcore.runtime.bundle import Bundle
from ppcore.runtime.server.limits import Limits

_NEEDED = ("fastapi", "uvicorn", "python_multipart", "prometheus_client")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="a folder that `ppcore export` wrote")
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on; %(default)s by default"
    )
    parser.add_argument("--port", type=int, default=8000, help="%(default)s by default; 0 takes a free one")
    parser.add_argument(
        "--api_key",
        default=os.environ.get("PPCORE_API_KEY"),
        metavar="KEY",
        help="ask every client for this key; PPCORE_API_KEY keeps it off the command line",
    )
    parser.add_argument(
        "--plugin", action="append", default=[], metavar="FILE", help="registers the bundle's own parts"
    )
    add_runtime_arguments(parser)
    group, (_, helps) = parser.add_argument_group("limits"), help_of(Limits)
    for field in fields(Limits):
        text = f"{helps[field.name]} Default: {field.default}."
        group.add_argument(f"--{field.name}", type=field.type, default=field.default, metavar="N", help=text)


def run(args: argparse.Namespace) -> None:
    if missing := [name for name in _NEEDED if importlib.util.find_spec(name) is None]:
        raise missing_extra(missing[0], "serve")
    from ppcore.runtime.server.app import create_app
    from ppcore.runtime.server.running import listen, serve

    if args.api_key is not None and not args.api_key.strip():
        raise UserError("The API key is empty. Give one, or unset PPCORE_API_KEY to serve without.")
    key = args.api_key and args.api_key.strip()
    limits = Limits(**{field.name: getattr(args, field.name) for field in fields(Limits)})
    load_plugins(args.plugin)
    bundle = Bundle.open(args.bundle)
    predictor = replace(chosen_runtime(args), shares_cores=True).predictor(bundle)
    app = create_app(bundle.description, predictor, limits, key)
    with listen(args.host, args.port) as listener:
        serve(app, listener, has_key=key is not None)
