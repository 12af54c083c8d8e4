"""Fine-tune DistilBERT on SST-2 with its config unchanged, and score the final weights on its dev set.

python benchmarks/text_finetune.py SST2_FOLDER
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import ppcore

TARGET = 0.88


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with train.tsv and dev.tsv")
    parser.add_argument("--save_dir", type=Path, help="keep the run there")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        began = time.monotonic()
        run = ppcore.train("distilbert_finetune", args.data, {"save_dir": args.save_dir or scratch})
    accuracy = run.final_metrics["accuracy"]
    minutes, cpu_minutes = (time.monotonic() - began) / 60, time.process_time() / 60
    print(f"accuracy {accuracy:.4f} in {minutes:.1f} minutes ({cpu_minutes:.1f} of CPU time)")
    sys.exit(0 if accuracy >= TARGET else 1)


if __name__ == "__main__":
    main()
