"""A table's own column that says which split each row is in."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from ppcore.data.files.naming import SPLIT_WORDS, words
from ppcore.data.splits.holdout import Split
from ppcore.errors import UserError

Item = TypeVar("Item")

SPLIT_COLUMNS = ("split", "subset", "set", "data set", "partition", "phase", "usage", "is valid")
IS_VALID = {"true": "val", "1": "val", "false": "train", "0": "train"}


def split_column(path: Path, columns: Mapping[str, Sequence[str]]) -> tuple[str | None, list[str]]:
    """Its name, and `train`, `val` or `test` for each row. A row that it leaves blank is for training."""
    for name, cells in columns.items():
        if (title := " ".join(words(name))) not in (*SPLIT_COLUMNS, "dataset"):
            continue
        known = IS_VALID if title == "is valid" else SPLIT_WORDS
        used = {cell.lower() for cell in cells} - {""}
        if used and used <= known.keys():
            return name, [known.get(cell.lower(), "train").replace("trainval", "train") for cell in cells]
        if title == "split" and "train" in used:
            raise UserError(
                f"{path}: its column {name} has '{min(used - known.keys())}', which is no split. "
                "Write train, val or test."
            )
    return None, []


def stated_side(
    items: Sequence[Item], stated: Sequence[str], split: Split, hold_out: Callable[[list[Item]], list[Item]]
) -> list[Item]:
    """One side of the items. `hold_out` gives it where no row is marked for validation.

    Test rows are left out of every other side, so that they never pick a checkpoint.
    """
    if split == "all" or set(stated) in (set(), {"test"}, {"val"}):
        return list(items) if stated and split in stated else hold_out(list(items))
    wanted = {"trainval": ("train", "val"), "unseen": ("val",)}.get(split, (split,))
    if "val" in stated or split == "test":
        return [item for item, own in zip(items, stated, strict=True) if own in wanted]
    return hold_out([item for item, own in zip(items, stated, strict=True) if own == "train"])
