"""Train the CRNN on rendered digits, then on rendered words, then on real crops. Score each final model.

    python -m benchmarks.ocr_crnn WORK_FOLDER --crops OCR_WORDS_FOLDER

The fonts and the word list are Debian's: see PACKAGES. A stage that WORK_FOLDER holds is not run again.
"""

import argparse
import json
import string
import sys
import time
from pathlib import Path
from typing import Any

import ppcore
from dataset.text_lines.generate import generate
from ppcore.data.ocr.dictionary import read_dictionary

PACKAGES = (
    "fonts-dejavu-core fonts-liberation fonts-lato fonts-freefont-ttf fonts-cantarell fonts-roboto-unhinted "
    "fonts-b612 fonts-jetbrains-mono fonts-karla fonts-comfortaa fonts-hack fonts-oxygen fonts-cabin "
    "fonts-open-sans fonts-crosextra-caladea fonts-inconsolata fonts-quicksand wamerican"
)
# Many families, because a form that none of them has, such as a 3 with a flat top, is misread.
SEEN = (
    *("DejaVuS", "Liberation", "Lato", "Free", "Cantarell", "Roboto", "B612"),
    *("JetBrainsMono", "Karla-", "Comfortaa", "Hack", "Oxygen", "Cabin"),
)
UNSEEN = ("OpenSans", "Caladea", "Inconsolata", "Quicksand")
TARGET = 0.97


def font_files(shares: list[Path], families: tuple[str, ...]) -> list[Path]:
    files = {file.name: file for share in shares for file in sorted((share / "fonts").rglob("*.[ot]tf"))}
    for family in families:
        if not any(name.startswith(family) for name in files):
            sys.exit(f"The font {family} is missing. Run: apt-get install {PACKAGES}")
    return [files[name] for name in sorted(files) if name.startswith(families)]


def stage(work: Path, name: str, data: Path, settings: dict[str, Any]) -> dict[str, Any]:
    result = work / f"{name}.json"
    if not result.exists():
        began = time.process_time()
        run = ppcore.train(
            "crnn", data, {"save_dir": work / name, "snapshot_epoch": settings["epoch"], **settings}
        )
        minutes = round((time.process_time() - began) / 60, 1)
        result.write_text(
            json.dumps({**run.final_metrics, "cpu_minutes": minutes, "weights": str(run.final)})
        )
    print(name, result.read_text(), flush=True)
    return json.loads(result.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument(
        "--crops", type=Path, help="label lists and dict.txt; without it, only digits are run"
    )
    parser.add_argument(
        "--share", type=Path, nargs="+", default=[Path("/usr/share")], help="has fonts/, dict/"
    )
    args = parser.parse_args()
    fonts, unseen = font_files(args.share, SEEN), font_files(args.share, UNSEEN)

    lines = args.work / "digit_lines"
    if not lines.exists():
        generate(lines, string.digits, fonts, val_fonts=unseen)
    digits = stage(args.work, "digits", lines, {"epoch": 5})
    if args.crops:
        lines = args.work / "word_lines"
        if not lines.exists():
            listed = next(file for share in args.share for file in share.glob("dict/american-english"))
            words = [word for word in listed.read_text("utf-8").split() if "'" not in word]
            characters = [*read_dictionary(args.crops / "dict.txt"), " "]
            generate(lines, characters, fonts, val_fonts=unseen, words=words, train=30_000, val=500)
        rendered = stage(args.work, "words", lines, {"epoch": 4, "pretrain_weights": digits["weights"]})
        tuning = {"epoch": 15, "pretrain_weights": rendered["weights"], "LearningRate.base_lr": 0.003}
        stage(args.work, "crops", args.crops, tuning)
    sys.exit(0 if digits["accuracy"] >= TARGET else 1)


if __name__ == "__main__":
    main()
