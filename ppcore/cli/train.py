"""`ppcore train`."""

import argparse

from ppcore.api.train import train
from ppcore.cli.options import (
    add_config_arguments,
    add_run_arguments,
    add_switch,
    keywords,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser, weights=False)
    add_run_arguments(parser)
    add_switch(parser, "--amp", "use mixed precision on a GPU")
    add_switch(parser, "--fleet", "train across machines, under paddle.distributed.launch")
    add_switch(parser, "--use_vdl", "also log to VisualDL")
    parser.add_argument("--vdl_log_dir", metavar="DIR", help="where VisualDL's log goes")
    add_switch(parser, "--use_mlflow", "also log to MLflow")
    parser.add_argument("--profile", action="store_true", help="name the slowest transforms and layers")
    add_switch(parser, "--enable_ce", "the same as -o seed=0: every run is repeatable")


def run(args: argparse.Namespace) -> None:
    train(**keywords(args))
