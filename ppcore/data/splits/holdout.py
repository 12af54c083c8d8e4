"""Which examples are for training and which for evaluation, where the data does not say."""

import filecmp
import logging
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

from ppcore.data.several import one_or_list
from ppcore.errors import UserError
from ppcore.files import read_bytes

log = logging.getLogger(__name__)

Split: TypeAlias = Literal["train", "val", "test", "trainval", "all", "unseen"]
SplitBy: TypeAlias = Literal["auto", "given", "image", "group", "folder"]
Item = TypeVar("Item")

_WORDS = {
    "train": {"train", "training"},
    "val": {"dev", "val", "valid", "validation", "eval"},
    "test": {"test", "testing"},
}


def hold_out(groups: Sequence[Mapping[int, int]], share: float, optional: int | None = None) -> set[int]:
    """The indices of the groups that make up a share of each class, rarest class first.

    Every class stays in train. Earlier groups are preferred, so their order decides the split: each task has
    its own, which must never change, or a stored model would be scored on examples that it learnt.

    Args:
        groups: Examples that must stay together, as how many of them have each class.
        optional: A class that may have none held out. The others get at least one, if they can spare it.
    """
    totals: Counter[int] = Counter()
    holders = defaultdict(list)
    for index, group in enumerate(groups):
        for kind, count in group.items():
            totals[kind] += count
            holders[kind].append(index)

    spare = {kind: total - 1 for kind, total in totals.items()}
    wanted = {kind: max(int(kind != optional), round(total * share)) for kind, total in totals.items()}
    held: Counter[int] = Counter()
    chosen: set[int] = set()
    for kind in sorted(totals, key=lambda kind: (totals[kind], kind)):
        for ceiling in (wanted, spare):  # first without overshoot
            for index in holders[kind]:
                if held[kind] >= wanted[kind]:
                    break
                fits = all(held[k] + n <= min(ceiling[k], spare[k]) for k, n in groups[index].items())
                if fits and index not in chosen:
                    chosen.add(index)
                    held.update(groups[index])
    return chosen


def first_share(ordered: Sequence[Item], share: float) -> set[Item]:
    """What is held out of examples that have no classes to balance."""
    return {ordered[index] for index in hold_out([{0: 1}] * len(ordered), share)}


def split_named_by(path: Path) -> str | None:
    """The split that a name such as `dev.tsv` or `rec_gt_train.txt` stands for."""
    words = set(re.split(r"[^a-z]+", path.stem.lower()))
    return next((split for split, names in _WORDS.items() if words & names), None)


def sources_for(
    name: str, path_key: str, found: Sequence[Mapping[str, tuple[Path, Split]]]
) -> dict[str, dict[str, Any] | None]:
    """`TrainDataset` and `EvalDataset` as the class `name`, from what `assign_files` found in each place."""

    def source(key: str) -> dict[str, Any] | None:
        splits = dict(each[key] for each in found if key in each)
        values: dict[str, Any] = {
            path_key: one_or_list(list(splits)),
            "split": one_or_list(list(splits.values())),
        }
        return {"name": name, **values} if splits else None

    return {key: source(key) for key in ("TrainDataset", "EvalDataset")}


def assign_files(place: Path, files: Sequence[Path], wanted: str) -> dict[str, tuple[Path, Split]]:
    """The file and the part of it for `TrainDataset` and for `EvalDataset`, where there is one.

    A test file is used only if there is nothing to train on, so that it never picks a checkpoint.
    """
    by_split = {split: [file for file in files if split_named_by(file) == split] for split in _WORDS}
    if not any(by_split.values()):
        by_split["train"] = list(files)
    train, val = by_split["train"], by_split["val"] or ([] if by_split["train"] else by_split["test"])
    if not (train or val):
        raise UserError(f"{place}: holds no {wanted}.")
    for found in (train, val):
        if len(found) > 1:
            names = " and ".join(file.name for file in found)
            raise UserError(f"{place}: {names} could each be the same split. Keep one, or name the file.")
    if train and (not val or filecmp.cmp(train[0], val[0], shallow=False)):  # a copy of train is no split
        return {"TrainDataset": (train[0], "train"), "EvalDataset": (train[0], "unseen")}
    sets: dict[str, tuple[Path, Split]] = {"TrainDataset": (train[0], "all")} if train else {}
    return sets | {"EvalDataset": (val[0], "unseen")}


def identity_of(path: Path) -> dict[str, Any]:
    """What a model remembers of the file that it learnt from, so as to know it again if edited or renamed."""
    return {"name": path.name, "checksum": zlib.crc32(read_bytes(path))}


def learnt_from(paths: Iterable[Path], earlier: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The fact that `resolve_unseen` reads, with the files that a model's `earlier` facts name."""
    known = (earlier or {}).get("learnt_from", [])
    fresh = [identity for identity in map(identity_of, dict.fromkeys(paths)) if identity not in known]
    return {"learnt_from": [*known, *fresh]}


def resolve_unseen(
    split: Split | Sequence[Split], paths: Sequence[Path], facts: Mapping[str, Any] | None
) -> Split | list[Split]:
    """For a model that knows only its files, `unseen` is their held-out side, and all of any other.

    Files with one split between them are one set, which is known by its first.
    """
    if not isinstance(split, str):
        return [_resolve_unseen(own, path, facts) for own, path in zip(split, paths, strict=True)]
    return _resolve_unseen(split, paths[0], facts)


def _resolve_unseen(split: Split, path: Path, facts: Mapping[str, Any] | None) -> Split:
    if split != "unseen":
        return split
    if facts is None:
        return "all" if split_named_by(path) in ("val", "test") else "val"
    known = facts.get("learnt_from", [])
    is_known = any(file.items() & identity_of(path).items() for file in known)
    return "val" if is_known else "all"


def split_as_trained(source: Any, facts: Mapping[str, Any] | None) -> Any:
    """The source, split as it was for the model that has these facts."""
    if facts and "split_by" in facts and getattr(source, "split_by", None) == "auto":
        return replace(source, split_by=facts["split_by"])
    return source


def split_of_each(split: Split | Sequence[Split], count: int) -> list[Split]:
    splits = [split] * count if isinstance(split, str) else list(split)
    if not count or len(splits) != count:
        raise ValueError(
            f"split has {len(splits)} entries for {count} files. Give one, or one for each file."
        )
    return splits


def side_of(
    items: Sequence[Item], key: Callable[[Item], str], split: Split, share: float, place: Path
) -> list[Item]:
    """One side of a split that is the same in every run. Items with the same key stay together."""
    if split == "test":
        raise UserError(f"{place}: has no split column that marks test rows. Choose val or all.")
    if split in ("all", "trainval"):
        return list(items)
    keys = sorted(set(map(key, items)), key=lambda text: (zlib.crc32(text.encode()), text))
    if len(keys) < 2:
        raise UserError(f"{place}: has too few examples to hold any out for evaluation. Add more.")
    held_out = first_share(keys, share)
    side = [item for item in items if (key(item) in held_out) == (split != "train")]
    if split != "train":
        note_held_out(len(side), len(items), place)
    return side


def note_held_out(count: int, total: int, place: Path) -> None:
    log.info("Evaluating on the %d of %d examples of %s that training leaves out.", count, total, place)


def check_share(share: float) -> None:
    if not 0 < share < 1:
        raise ValueError(f"val_fraction is {share}, but must lie between 0 and 1.")
