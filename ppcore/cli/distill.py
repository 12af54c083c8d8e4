"""`ppcore distill`."""

import argparse
from pathlib import Path

from ppcore.cli.options import add_config_arguments, add_switch, open_experiment
from ppcore.cli.slim_options import add_run_arguments, given
from ppcore.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser, weights=False)
    parser.add_argument("--teacher", "--teacher_pretrained", metavar="PATH", help="a checkpoint or a bundle")
    parser.add_argument("-t", "--teacher_config", metavar="CONFIG", help="for weights that hold no config")
    parser.add_argument(
        "--unlabeled", type=Path, metavar="PATH", help="more examples, for the teacher to label"
    )
    parser.add_argument(
        "--layers", type=int, nargs="+", metavar="N", help="start from these of the teacher's layers, from 0"
    )
    add_switch(parser, "--mutual", "the teacher learns too")
    add_run_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if args.config is None:
        raise UserError("Name the student with -c, as in: ppcore distill -c STUDENT --teacher CHECKPOINT")
    config = open_experiment(args).config

    from ppcore.experiment.slim.finetune import renamed_if_overwriting, report_distillation
    from ppcore.experiment.training import train

    flags = {
        key: getattr(args, key) for key in ("teacher", "teacher_config", "unlabeled", "layers", "mutual")
    }
    config = config.override(given("Distill", flags), "the command line")
    section = config.get("Distill") or {}
    if not any(map(section.get, ("teacher", "teacher_config", "mutual"))):
        raise UserError("Name the teacher: --teacher CHECKPOINT, or -t CONFIG --teacher_pretrained WEIGHTS.")
    student = renamed_if_overwriting(config, section.get("teacher"), "distilled")
    report_distillation(student, train(student, evaluate=args.eval, resume=args.resume))
