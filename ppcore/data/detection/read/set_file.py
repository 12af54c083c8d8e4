"""One file that labels many images, and where those images are."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ppcore.data.detection.read.annotations import Entry
from ppcore.data.files.disk import Disk, portable
from ppcore.data.files.naming import UNSPLIT, closeness, fold
from ppcore.errors import UserError

_VOTERS = 200


@dataclass
class SetFile:
    path: Path
    entries: list[Entry]
    category_ids: dict[str, int] = field(default_factory=dict)  # by name, in the file's order
    placeholders: set[str] = field(default_factory=set)  # categories that a tool added and no box uses
    split: str = UNSPLIT  # if the file itself says so


def find_images(labels: SetFile, disk: Disk, split: str, folder: Path | None = None) -> None:
    """Point each entry at its image, under `folder` or else where most of the file's images are."""
    bases = [folder] if folder else _image_folders(labels, disk, split)
    origin = str(labels.path)
    for entry in labels.entries:
        entry.image = disk.locate(bases, entry.stated_name, origin, split)


def _image_folders(labels: SetFile, disk: Disk, split: str) -> list[Path]:
    votes: Counter[Path] = Counter()
    for entry in labels.entries[:: len(labels.entries) // _VOTERS + 1]:
        written = [fold(part) for part in portable(entry.stated_name).split("/")[:-1] if part != "."]
        for file in disk.namesakes(entry.stated_name):
            base = file.parent
            for part in reversed(written):
                if fold(base.name) != part:
                    break
                base = base.parent
            votes[base] += 1
    if not votes:
        return [labels.path.parent]

    def rank(base: Path) -> tuple[object, ...]:
        is_plausible = 2 * votes[base] >= max(votes.values())
        named = disk.split_of(base)
        is_exact = sum(bool(disk.resolve(base, entry.stated_name)) for entry in labels.entries[:20]) > 0
        nearness = closeness(labels.path.with_suffix(""), base)
        return is_plausible, named == split, not named, is_exact, nearness, votes[base]

    best, *others = sorted(votes, key=rank, reverse=True)
    if others and rank(others[0]) == rank(best):
        raise UserError(
            f"{labels.path}: its images could be those in {best} or in {others[0]}. Move one away."
        )
    return [best]
