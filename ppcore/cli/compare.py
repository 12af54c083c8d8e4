"""`ppcore compare`."""

import argparse
from pathlib import Path

from ppcore.api.compare import compare
from ppcore.cli.options import keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run's folder, or its name under output/")
    parser.add_argument(
        "--data", action="append", type=Path, metavar="PATH", help="score every run's best weights on this"
    )
    parser.add_argument(
        "-o",
        "--opt",
        dest="overrides",
        nargs="+",
        action="extend",
        metavar="KEY=VALUE",
        help="settings for that scoring",
    )
    parser.add_argument(
        "--plugin", action="append", default=[], metavar="FILE", help="a Python file that registers modules"
    )
    parser.add_argument(
        "--output_dir",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="where compare.html goes; here by default",
    )


def run(args: argparse.Namespace) -> None:
    print(str(compare(*args.runs, **keywords(args, "runs"))).encode(errors="replace").decode())
