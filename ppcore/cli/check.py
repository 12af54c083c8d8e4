"""`ppcore check`."""

import argparse
import json
import sys
from pathlib import Path

from ppcore.api.check import check
from ppcore.cli.options import (
    add_config_arguments,
    keywords,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="labelled folders, as for --data")
    add_config_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--to-coco", "--to_coco", type=Path, metavar="FILE", help="write all splits as COCO")
    parser.add_argument("--preview", type=Path, metavar="DIR", help="draw augmented training batches")


def run(args: argparse.Namespace) -> int:
    result = check(*args.paths, **keywords(args, "paths", "json"))
    text = json.dumps(result.to_dict(), indent=2, ensure_ascii=False) if args.json else str(result)
    print(
        text.encode(errors="replace").decode(), file=sys.stdout if result.usable or args.json else sys.stderr
    )
    return 0 if result.usable else 2
