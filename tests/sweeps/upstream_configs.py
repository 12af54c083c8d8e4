"""Put every model config of PaddleDetection through ppcore, and write the table in docs/paddledetection.md.

    python -m tests.sweeps.upstream_configs "$PPCORE_TEST_DATA/upstream-configs" [--build]

Each is checked against the constructors. With --build its network is also constructed, which takes minutes.
The exit status is 1 if a config neither builds nor is refused in at most three lines.
"""

import argparse
import logging
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

import paddle

import ppcore
from ppcore.compat.families import LackingFamilyError
from ppcore.compat.slim import with_slim_config
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.workflows.train.teacher import teacher_config
from tests.modeling.paddledet import cases, families, pyramids, top_down
from tests.modeling.paddledet.slim_files import MODEL_OF, PRUNING
from tests.support import ROOT
from tests.support.parity import MODELS

Outcomes: TypeAlias = Mapping[Path, ppcore.UserError | None]
"""By path under `configs/`: why a file is refused, or None if it builds."""

PAGE = ROOT / "docs/paddledetection.md"
START, END = "<!-- tests/sweeps/upstream_configs.py writes this table. -->\n", "<!-- End of the table. -->\n"
MOST_LINES = 3


def model_configs(root: Path) -> Iterator[Path]:
    """The files in the families' folders that have an architecture or a base."""
    for path in sorted(root.glob("*/**/*.yml")):
        text = path.read_text(encoding="utf-8")
        is_part = {"_base_", "datasets", "slim"} & set(path.relative_to(root).parts)
        if not is_part and ("_BASE_" in text or "architecture" in text):
            yield path


def outcomes(root: Path, build: bool = False) -> Outcomes:
    def outcome(path: Path) -> ppcore.UserError | None:
        try:
            checked = CheckedConfig.of(ppcore.load_config(path))
            if build:
                with paddle.LazyGuard():  # every layer, but no weights
                    checked.build_model()
        except ppcore.UserError as error:
            return error
        return None

    return {path.relative_to(root): outcome(path) for path in model_configs(root)}


def slim_outcomes(root: Path) -> Outcomes:
    """Each slim file is checked over the config that it is for, and so is any teacher."""

    def outcome(path: Path) -> ppcore.UserError | None:
        try:
            model = ppcore.load_config(root / MODEL_OF[path.stem])
            checked = CheckedConfig.of(with_slim_config(model, path, trains=path.parent.name != "post_quant"))
            if "Distill" in checked.parts:
                teacher_config(checked.parts["Distill"])
        except ppcore.UserError as error:
            return error
        return None

    return {path.relative_to(root): outcome(path) for path in sorted(root.glob("slim/*/*.yml"))}


def wordy(found: Outcomes) -> dict[Path, str]:
    """The refusals that take too many lines."""
    return {path: str(error) for path, error in found.items() if len(str(error).splitlines()) > MOST_LINES}


def _recorded() -> set[str]:
    """The stems of the files whose outputs or losses a test holds to PaddleDetection's."""
    paths = [case[0] for case in (*cases.CASES.values(), *families.CASES.values(), *pyramids.CASES.values())]
    paths += [path for path, _ in top_down.CASES.values()]
    return {*MODELS, *PRUNING, *(Path(path).stem for path in paths)}


def _folder(path: Path) -> str:
    return "/".join(path.parts[: 2 if path.parts[0] in ("rotate", "slim") else 1])


def table(found: Outcomes) -> str:
    """A row for each folder, those with files that build first. The slim files are not among "All"."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    lacks: defaultdict[str, dict[str, None]] = defaultdict(dict)
    recorded = _recorded()
    for path, error in found.items():
        is_recorded = error is None and path.stem in recorded
        recorded -= {path.stem} if is_recorded else set()  # some folders hold a namesake of another's file
        for folder in (f"`{_folder(path)}`", "All slim files" if path.parts[0] == "slim" else "All"):
            counts[folder].update(files=1, built=int(error is None), recorded=int(is_recorded))
        if isinstance(error, LackingFamilyError):
            lacks[f"`{_folder(path)}`"][f"{error.lack.family} (`{error.lack.nearest}`)"] = None
        elif error and (method := re.search(r"has no slim.method (\w+)", str(error))):
            lacks[f"`{_folder(path)}`"][f"the method {method[1]}"] = None
        elif error:
            need = "(a file for `--slim_config`)" if "--slim_config" in str(error) else "a setting"
            lacks[f"`{_folder(path)}`"][need] = None
    rows = [
        "| Folder under `configs/` | Files | Build | Recorded | What the rest need (nearest config) |",
        "|---|--:|--:|--:|---|",
    ]
    for folder in sorted(
        counts, key=lambda name: ("slim" in name, name.startswith("All"), not counts[name]["built"], name)
    ):
        figures = " | ".join(str(counts[folder][key]) for key in ("files", "built", "recorded"))
        rows.append(f"| {folder} | {figures} | {'; '.join(lacks[folder])} |")
    return "\n".join(rows) + "\n"


def split_page() -> tuple[str, str, str]:
    """What stands before the table, the table, and what follows it."""
    before, rest = PAGE.read_text(encoding="utf-8").split(START)
    written, after = rest.split(END)
    return before + START + "\n", written.strip() + "\n", "\n" + END + after


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", type=Path)
    parser.add_argument("--build", action="store_true")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    models = outcomes(args.configs, args.build)
    found = {**models, **slim_outcomes(args.configs)}
    before, _, after = split_page()
    PAGE.write_text(before + table(found) + after, encoding="utf-8")
    for error in found.values():
        if error and not isinstance(error, LackingFamilyError):
            print(error, end="\n\n")
    print(f"{sum(error is None for error in models.values())} of {len(models)} build.")
    return int(bool(wordy(found)))


if __name__ == "__main__":
    sys.exit(main())
