"""A set keeps its split. The stored `splits.json` is what `held_out` gave with release 0.1.0."""

import json
import random
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from ppcore.data.detection.labelled import check_folder
from ppcore.data.ocr.source import SimpleDataSet
from ppcore.data.splits.holdout import hold_out
from ppcore.data.tabular.source import CSVDataSet
from ppcore.data.text.source import TextDataSet
from tests.support.datasets import picture, write_files, write_set
from tests.support.stored import STORED

NAMES = ("common", "usual", "rare", "unique")


def held_out(root):
    found = {}
    for size, share in ((2, 0.1), (3, 0.9), (15, 0.1), (25, 0.5), (70, 0.2)):
        draw, folder = random.Random(size).random, root / str(size)
        images = {
            f"{n // 2}_jpg.rf.{n}.png" if n % 7 < 2 else f"{n}.png": [
                (name, 4, 4, 30, 30)
                for name, odds in zip(NAMES, (0.6, 0.3, 0.08, n == 1), strict=True)
                if draw() < odds
            ]
            for n in range(size)
        }
        copies = {name: picture(n % 60) for n, name in enumerate(images)}
        splits = check_folder(write_set(folder / "photos", "yolo", images, NAMES, pictures=copies)).splits
        found[f"photos {size}"] = (
            [image.path.name for image in splits["val"].images] if "val" in splits else []
        )

        files = {
            "table.csv": "x,y\n" + "".join(f"{n},{'' if n % 9 == 8 else n}\n" for n in range(size)),
            "texts.tsv": "text\tlabel\n" + "".join(f"文 {n % 60}\t{n % 2}\n" for n in range(size)),
            "lines.txt": "".join(f"photos/{name}\t{n}\n" for n, name in enumerate(images)),
        }
        write_files(folder, files)
        if size != 3:  # that left no row to train on
            found[f"table {size}"] = list(
                CSVDataSet(folder / "table.csv", "val", val_fraction=share).load().line_numbers
            )
        texts = TextDataSet(folder / "texts.tsv", "val", share).load(labelled=True)
        found[f"texts {size}"] = [row.line for row in texts.rows]
        lines = SimpleDataSet(str(folder / "lines.txt"), split="val", val_fraction=share).load()
        found[f"lines {size}"] = [line.text for line in lines.lines]
    return found


def test_every_task_holds_out_what_the_release_did(tmp_path):
    assert held_out(tmp_path) == json.loads((STORED / "splits.json").read_text())


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=3), max_size=30), st.floats(0.01, 0.99))
def test_every_class_stays_in_train(groups, share):
    chosen = hold_out(list(map(Counter, groups)), share)
    kept = {kind for index, group in enumerate(groups) if index not in chosen for kind in group}
    assert kept == {kind for group in groups for kind in group}
