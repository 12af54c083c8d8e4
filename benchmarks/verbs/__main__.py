"""Time each verb of each task on a small input and on one ten times as large, each beside its floor.

    python -m benchmarks.verbs                        # prints the table
    python -m benchmarks.verbs quick crnn             # for these configs alone
    python -m benchmarks.verbs --page docs/figures.md # and puts it in the manual

Everything runs on one thread and is measured in processor time, which other work hardly changes.
"""

import argparse
import logging
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.verbs import inputs
from benchmarks.verbs.trial import Timing, Trial

_GROWTH = 10
_HEADER = ["Config", "Verb", "Small, s", "Over its floor", "Large, s", "Over its floor", "Peak MB"]
_TABLE_ON_PAGE = re.compile(r"^\| Config \| Verb \|.*\n(\|.*\n)*", re.MULTILINE)


class Job(NamedTuple):
    write_inputs: Callable[[Path, int], inputs.Inputs]
    small: int = 20
    has_video: bool = False
    is_fitted: bool = False


JOBS = {
    "quick": Job(inputs.objects, has_video=True),
    "quick_seg": Job(inputs.objects),
    "quick_obb": Job(inputs.objects),
    "quick_pose": Job(inputs.objects),
    "quick_cls": Job(inputs.class_folders),
    "quick_anomaly": Job(inputs.good_parts, is_fitted=True),
    "crnn": Job(inputs.lines, 100),
    "distilbert_finetune": Job(inputs.texts),
    "housing": Job(inputs.table, 500),
}


def time_verbs(config: str, count: int) -> list[Timing]:
    job = JOBS[config]
    with TemporaryDirectory() as work:
        os.environ["PPCORE_CACHE"] = f"{work}/cache"  # nothing is known of the data yet
        trial = Trial(config, job.write_inputs(Path(work, "data"), count), Path(work))
        return [*trial.core_verbs(job.is_fitted), *(trial.video_verbs() if job.has_video else ())]


def rows_of(config: str) -> Iterator[list[str]]:
    small, large = (time_verbs(config, JOBS[config].small * factor) for factor in (1, _GROWTH))
    for pair in zip(small, large, strict=True):
        times = [
            text
            for _, cost, floor in pair
            for text in (f"{cost.seconds:.1f}", f"{cost.seconds / floor:.1f}x")
        ]
        peak = pair[1].cost.megabytes
        yield [f"`{config}`", f"`{pair[1].verb}`", *times, f"{peak:.0f}" if peak else ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("configs", nargs="*", default=list(JOBS), metavar="CONFIG", help=", ".join(JOBS))
    parser.add_argument("--page", type=Path, help="a page whose table of verbs is to be replaced")
    args = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed ppcore is compiled
    logging.getLogger("ppcore").setLevel(logging.ERROR)
    lines = [f"| {' | '.join(_HEADER)} |", "|---|---|" + "--:|" * (len(_HEADER) - 2)]
    print(*lines, sep="\n")
    for config in args.configs:
        for row in rows_of(config):
            lines.append(f"| {' | '.join(row)} |")
            print(lines[-1], flush=True)
    if args.page:
        args.page.write_text(
            _TABLE_ON_PAGE.sub("\n".join(lines) + "\n", args.page.read_text("utf-8")), "utf-8"
        )


if __name__ == "__main__":
    main()
