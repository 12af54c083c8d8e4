"""Images of single lines and their texts, as a data set."""

import hashlib
import logging
import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ppcore.config import register
from ppcore.console import show_progress
from ppcore.data.ocr.lists import ImageFinder, ListedLine, read_entries
from ppcore.data.splits.holdout import Split, check_share, side_of, split_of_each
from ppcore.errors import UserError
from ppcore.files import read_bytes
from ppcore.media.image import probe_image
from ppcore.structures import Sample

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class LabelledLine:
    image: Path
    text: str
    place: str  # the list and the line in it
    aspect: float  # width over height
    owner: Path | None = None  # the list that stands for its set
    digest: bytes = b""  # of the image's file
    thumbnail: bytes = b""


@dataclass(frozen=True)
class LabelledLines:
    """One split, narrowest first, so that a batch is seldom padded to a long line's width."""

    lines: Sequence[LabelledLine]
    path: Path  # the first list

    @property
    def owners(self) -> list[Path]:
        """A list for each of the sets that were joined."""
        return list(dict.fromkeys([self.path, *sorted({line.owner for line in self.lines if line.owner})]))

    def spelt_with(self, characters: Iterable[str]) -> "LabelledLines":
        """With a letter and its accent taken apart where the dictionary has them only so."""
        known = set(characters)
        used = {character for line in self.lines for character in line.text}
        apart = {ord(character): unicodedata.normalize("NFD", character) for character in used - known}
        table = {code: parts for code, parts in apart.items() if known.issuperset(parts)}
        if not table:
            return self
        return replace(self, lines=[replace(line, text=line.text.translate(table)) for line in self.lines])

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, index: int) -> Sample:
        return {"im_file": self.lines[index].image}


class Omissions:
    """Counts what is left out of a set, by cause, to report each cause once with its first place."""

    def __init__(self) -> None:
        self._places: dict[str, list[str]] = {}

    def add(self, cause: str, place: str) -> None:
        self._places.setdefault(cause, []).append(place)

    def report(self, kept: int) -> None:
        """Log the causes, or raise them if they cost more lines than were kept."""
        lost = sum(map(len, self._places.values()))
        lines = [
            f"{places[0]}: {cause} ({len(places)} of {kept + lost} lines)"
            for cause, places in self._places.items()
        ]
        if lost > kept:
            raise UserError("\n".join([*lines, "Most of the set is unusable, so nothing was run."]))
        for line in lines:
            log.warning("%s; left out.", line)


@register
@dataclass(frozen=True)
class SimpleDataSet:
    """Images of single lines of text, in PaddleOCR's label lists.

    Args:
        label_file_list: The list, or several.
        data_dir: Where the images' paths start; each list's own folder if unset.
        delimiter: What stands between a path and its text.
        ratio_list: The share of each list that is used. The choice is the same in every epoch.
        split: All the lines, or one side of a split that is the same in every run. `unseen` is all that
            the model was not trained on. With one for each list, the lists are
            separate sets, and each brings its own dictionary.
        val_fraction: The share of lines that the split holds out.
        encoding: That of a list which is not Unicode; guessed if unset.
    """

    __shared__ = ("val_fraction", "encoding")

    label_file_list: str | Sequence[str]
    data_dir: Path | None = None
    delimiter: str = "\t"
    ratio_list: float | Sequence[float] = 1.0
    split: Split | Sequence[Split] = "all"
    val_fraction: float = 0.1
    encoding: str | None = None

    def __post_init__(self) -> None:
        check_share(self.val_fraction)
        if not self.lists or not self.delimiter:
            raise ValueError("label_file_list and delimiter cannot be empty.")
        split_of_each(self.split, len(self.lists))
        if len(self.ratios) != len(self.lists) or not all(0 < ratio <= 1 for ratio in self.ratios):
            raise ValueError("ratio_list needs a share above 0 and at most 1 for each of label_file_list.")

    @property
    def lists(self) -> list[Path]:
        names = [self.label_file_list] if isinstance(self.label_file_list, str) else self.label_file_list
        return [Path(name).expanduser() for name in names]

    @property
    def ratios(self) -> Sequence[float]:
        return (
            self.ratio_list if isinstance(self.ratio_list, Sequence) else [self.ratio_list] * len(self.lists)
        )

    def load(self) -> LabelledLines:
        """Read the lists and try every image now, so that no run meets a bad line later."""
        omissions, lines = Omissions(), []
        splits = split_of_each(self.split, len(self.lists))
        for path, ratio, split in zip(self.lists, self.ratios, splits, strict=True):
            owner = self.lists[0] if isinstance(self.split, str) else path
            entries = side_of(list(self._entries(path, omissions)), _name, split, self.val_fraction, path)
            entries = [
                entry for i, entry in enumerate(entries) if int(i * ratio) != int((i - 1) * ratio) or not i
            ]
            finder = ImageFinder(
                [self.data_dir.expanduser()] if self.data_dir else [path.parent, path.parent.parent]
            )
            for entry in show_progress(entries, f"checking {path.name}"):
                image = finder.find(entry)
                try:
                    size = probe_image(raw := read_bytes(image), str(image))
                except UserError as error:
                    omissions.add(_cause(image, error), f"{entry.place}: {image}")
                else:
                    lines.append(
                        LabelledLine(
                            image,
                            entry.text,
                            entry.place,
                            size.width / size.height,
                            owner,
                            hashlib.sha256(raw).digest(),
                            size.thumbnail,
                        )
                    )
        omissions.report(len(lines))
        if not lines:
            raise UserError(
                f"{self.lists[0]}: lists no image. Write a path, a tab and the text on each line."
            )
        return LabelledLines(sorted(lines, key=lambda line: line.aspect), self.lists[0])

    def _entries(self, path: Path, omissions: Omissions) -> Iterator[ListedLine]:
        for entry in read_entries(path, self.delimiter, self.encoding):
            if entry.text:
                yield entry
            else:
                omissions.add("there is no text after the path and a tab", entry.place)


def _name(entry: ListedLine) -> str:
    return entry.name


def _cause(image: Path, error: UserError) -> str:
    if not os.path.isfile(image):  # noqa: PTH113 (a name may be too long for a path)
        return "the image is missing. Check data_dir"
    return f"the image cannot be decoded: it {str(error).removeprefix(f'{image}: ').rstrip('.')}"
