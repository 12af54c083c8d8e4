"""Which image each label file is about, for the formats with one file an image."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ppcore.data.checking.problems import Cause
from ppcore.data.detection.read.annotations import Entry
from ppcore.data.files.disk import Disk, portable
from ppcore.data.files.naming import MASK_SUFFIX, closeness, fold, without_roles
from ppcore.errors import UserError
from ppcore.media.folders import is_image


class LabelFiles:
    """The label files of one format, each read at most once."""

    def __init__(
        self, disk: Disk, suffix: str, files: Sequence[Path] | None, read: Callable[[Path], Entry]
    ) -> None:
        self.disk, self.suffix, self._files, self._read = disk, suffix, files, read
        self._entries: dict[Path, Entry] = {}

    @cached_property
    def files(self) -> Sequence[Path]:
        """Those given, or else all with the suffix. A list of pairs never needs them."""
        if self._files is not None:
            return self._files
        return [file for file in self.disk.files if file.suffix.lower() == self.suffix]

    def entry(self, label: Path, image: Path | None) -> Entry:
        if label not in self._entries:
            try:
                self._entries[label] = self._read(label)
            except UserError as error:
                self.disk.problems.add(Cause.BAD_ANNOTATION, str(error))
                self._entries[label] = Entry(label)
        return replace(self._entries[label], image=image)

    def label_of(self, image: Path) -> Path | None:
        if image.is_relative_to(self.disk.root):
            return self._labels.get(image)
        twin = re.sub(r"(.*)/(?:images|JPEGImages)(/|$)", r"\1/labels\2", image.parent.as_posix())
        found = (self.disk.resolve(folder, image.stem + self.suffix) for folder in (Path(twin), image.parent))
        return next(filter(None, found), None)

    @cached_property
    def _labels(self) -> dict[Path, Path]:
        return {image: label for label, image in self.images.items()}

    @cached_property
    def images(self) -> dict[Path, Path]:
        """Each label's image: by stem in its twin folder, by stem elsewhere, by the name it states, then
        by the name that it had before a tool rewrote it.
        """
        free = {file for file in self.disk.files if is_image(file)}
        twins = defaultdict(list)
        for image in sorted(free):
            twins[without_roles(image.parent), fold(image.stem)].append(image)
        image_places = {place for place, _ in twins}
        label_places = {without_roles(label.parent) for label in self.files}

        def in_twin_folder(label: Path) -> list[Path]:
            return twins.get((without_roles(label.parent), _stem(label)), [])

        def may_pair(label: Path, image: Path) -> bool:
            splits = {self.disk.split_of(label.parent), self.disk.split_of(image.parent)} - {""}
            ours, theirs = without_roles(label.parent), without_roles(image.parent)
            both_have_twins = ours in image_places and theirs in label_places
            return image in free and len(splits) < 2 and (ours == theirs or not both_have_twins)

        def elsewhere(label: Path) -> list[Path]:
            return [image for image in self.disk.by_stem.get(_stem(label), []) if may_pair(label, image)]

        def by_stated_name(label: Path) -> list[Path]:
            stated = self.entry(label, None).stated_name
            if not stated:
                return []
            written = self.disk.resolve(label.parent, stated)
            if (
                written
                and is_image(written)
                and (written in free or not written.is_relative_to(self.disk.root))
            ):
                return [written]
            return [image for image in self.disk.namesakes(stated) if may_pair(label, image)]

        def by_rewritten_name(label: Path) -> list[Path]:
            return [image for image in self.disk.renamed(_stem(label)) if may_pair(label, image)]

        pairs: dict[Path, Path] = {}
        owners: dict[Path, Path] = {}
        for candidates in (in_twin_folder, elsewhere, by_stated_name, by_rewritten_name):
            chosen = {
                label: self._nearest(label, candidates(label)) for label in self.files if label not in pairs
            }
            for label, match in chosen.items():
                if not match:
                    continue
                if owners.setdefault(match, label) != label:
                    place = f"{label} and {owners[match]} are both about {match.name}"
                    self.disk.problems.add(Cause.AMBIGUOUS_IMAGE, place)
                if candidates is by_rewritten_name:
                    self.disk.problems.add(Cause.REWRITTEN_NAME, f"{label} is taken to be about {match}")
                pairs[label] = match
                free.discard(match)
        return pairs

    def _nearest(self, label: Path, candidates: list[Path]) -> Path | None:
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        stated = fold(Path(portable(self.entry(label, None).stated_name)).name)

        def rank(image: Path) -> tuple[object, ...]:
            is_named = fold(image.name) in (stated, fold(label.stem))
            return closeness(label.parent, image.parent), is_named, image.stem == label.stem

        best, second, *_ = sorted(candidates, key=rank, reverse=True)
        if rank(best) == rank(second):
            self.disk.problems.add(Cause.AMBIGUOUS_IMAGE, f"{label} fits both {best} and {second}")
        return best


def _stem(label: Path) -> str:
    """`a` for `a.xml`, `a.jpg.xml` and `a_mask.png`."""
    if is_image(label):
        label = label.with_name(MASK_SUFFIX.sub("", label.stem) + ".png")
    inner = Path(label.stem)
    return fold(inner.stem if is_image(inner) else label.stem)
