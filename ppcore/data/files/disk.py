"""Finding files by the paths that people write, and remembering what a reading depended on."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.files.naming import fold, is_plain_split, original_stem, plain_stem, split_of
from ppcore.encoding import as_guessed, decode_text, shared_encoding
from ppcore.files import read_bytes
from ppcore.media.folders import (
    Listing,
    all_files,
    is_image,
    list_folder,
    walk,
)

ABSENT = -1
_LABEL_SUFFIXES = (".xml", ".json", ".txt", ".csv", ".yaml", ".yml", ".names")
_MOST_SAMPLED = 5000  # files, for one guess at a set's encoding


def stamp_of(path: Path | str) -> int:
    """A number that changes when the file does, or when a folder gains or loses an entry."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a cached check does this for every file, on strings)
    except (OSError, ValueError):
        return ABSENT
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def portable(written: str) -> str:
    """A written path without its quotes and backslashes."""
    return written.strip().strip("\"'\u201c\u201d").replace("\\", "/")


class Disk:
    """The files under one root. Every look is stamped, so that the cache knows what to watch."""

    def __init__(self, root: Path, problems: Problems, encoding: str | None = None) -> None:
        self.root = root
        self.encoding = encoding  # of the files that are not Unicode; guessed if None
        self.problems = problems
        self.stamps: dict[str, int] = {}
        self._has_guessed = False
        self._listings: dict[Path, Listing] = {}
        self._by_folded_name: dict[Path, dict[str, str | None]] = {}  # None where names differ only in case
        self._folders: dict[tuple[Path, str], Path | None] = {}

    def stamp(self, path: Path) -> int:
        return self.stamps.setdefault(str(path), stamp_of(path))

    def read(self, path: Path) -> bytes:
        self.stamp(path)
        return read_bytes(path)

    def text(self, path: Path, declared_encoding: str | None = None) -> str:
        raw = self.read(path)
        text, guess = decode_text(raw, str(path), self.encoding or declared_encoding)
        if guess:
            self._has_guessed, guess = True, self._shared_guess or guess
            text, _ = decode_text(raw, str(path), guess)
            self.problems.add(Cause.LEGACY_ENCODING, f"{path}: {as_guessed(text, guess)}")
        return text

    @property
    def is_gbk(self) -> bool:
        """Whether the set is stated or guessed to be in simplified Chinese's own encoding."""
        guess = self._shared_guess if self._has_guessed else None
        return (self.encoding or guess or "").lower().startswith(("gb", "cp936"))

    @cached_property
    def _shared_guess(self) -> str | None:
        texts = (file for file in self.files if file.suffix.lower() in _LABEL_SUFFIXES)
        labels = (file for file in texts if not file.name.lower().startswith(("readme", "license")))
        return shared_encoding(map(self.read, islice(labels, _MOST_SAMPLED)))

    @cached_property
    def files(self) -> list[Path]:
        """Every file under the root but litter, in a fixed order."""
        return all_files(self.root, self._listing)

    def leave_out(self, files: Iterable[Path]) -> None:
        """Have masks no longer count as images."""
        if unwanted := set(files):
            self.files = [file for file in self.files if file not in unwanted]
            for index in ("by_stem", "_by_rewritten_stem", "_wrappers"):
                vars(self).pop(index, None)

    def walk(self, folder: Path) -> Iterator[Path]:
        return walk(folder, self._listing)

    def files_in(self, folder: Path) -> list[Path]:
        return self._children(folder, are_folders=False)

    def folders_in(self, folder: Path) -> list[Path]:
        return self._children(folder, are_folders=True)

    def _children(self, folder: Path, *, are_folders: bool) -> list[Path]:
        is_folder, passed_over = self._listing(folder)
        return [
            folder / name for name in sorted(is_folder.keys() - passed_over) if is_folder[name] == are_folders
        ]

    @cached_property
    def by_stem(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for file in self.files:
            index[fold(file.stem)].append(file)
        return dict(index)

    def split_of(self, folder: Path, *name: str) -> str:
        """The split that a path names below the root."""
        parts = folder.parts[len(self.root.parts) :]
        return split_of(*(part for part in parts if part not in self._wrappers), *name)

    @cached_property
    def _wrappers(self) -> set[str]:
        """Folders around all the images, whose names, such as `my test photos`, do not mean a split."""
        folders = {file.parent for file in self.files if is_image(file)} or {self.root}
        around = Path(os.path.commonpath(list(folders))).parts[len(self.root.parts) :]
        return {name for name in around if not is_plain_split(name)}

    def resolve(self, base: Path, written: str) -> Path | None:
        """The file or folder at `written` from `base`, whatever its slashes and letter case."""
        head, slash, name = portable(written).rstrip("/").rpartition("/")
        key = base, head + slash
        if key not in self._folders:
            folder: Path | None = Path(base.anchor) if key[1].startswith("/") else base
            for part in head.split("/"):
                folder = folder and self._step(folder, part)
            self._folders[key] = folder
        parent = self._folders[key]
        return parent and self._step(parent, name)

    def resolve_tail(self, bases: Sequence[Path], written: str) -> Path | None:
        """Resolve the longest end of a path that was written in another folder or on another machine."""
        parts = portable(written).rstrip("/").split("/")
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((found for tail in tails for base in bases if (found := self.resolve(base, tail))), None)

    def locate(self, bases: Sequence[Path], written: str, origin: str, split: str) -> Path:
        """The file that `origin` means by `written`, or else the first path that was tried."""
        for base in bases:
            if found := self.resolve(base, written):
                return found
        tail = self.resolve_tail(bases, written)
        if tail and self._keeps_folder(written, tail):
            matches = [tail]
        else:
            namesakes = (file for file in self.namesakes(written) if self._keeps_folder(written, file))
            matches = [file for file in namesakes if self.split_of(file.parent) in ("", split)]
        if len(matches) != 1:
            return bases[0] / portable(written)
        self.problems.add(Cause.RELOCATED, f"{origin}: {written} is taken to be {matches[0]}")
        return matches[0]

    def namesakes(self, written: str) -> list[Path]:
        """Files anywhere with this name, or else images that differ from it only in their suffix."""
        for wanted in (Path(portable(written)), Path(unquote(portable(written)))):
            same_stem = self.by_stem.get(fold(wanted.stem), [])
            matches = [file for file in same_stem if file.suffix.lower() == wanted.suffix.lower()]
            if not matches and is_image(wanted):
                matches = list(filter(is_image, same_stem))
            if matches := matches or list(filter(is_image, self.by_stem.get(fold(wanted.name), []))):
                return matches
        return self.renamed(Path(portable(written)).stem) if is_image(Path(portable(written))) else []

    def renamed(self, stem: str) -> list[Path]:
        """The images whose name a labelling tool would turn into this stem, or this stem into theirs."""
        plain, original = self._by_rewritten_stem
        return (
            plain.get(plain_stem(stem))
            or plain.get(original_stem(stem))
            or original.get(plain_stem(stem), [])
        )

    @cached_property
    def _by_rewritten_stem(self) -> tuple[dict[str, list[Path]], dict[str, list[Path]]]:
        plain, original = defaultdict(list), defaultdict(list)
        for image in filter(is_image, self.files):
            plain[plain_stem(image.stem)].append(image)
            original[original_stem(image.stem)].append(image)
        return plain, original

    def _keeps_folder(self, written: str, file: Path) -> bool:
        """If the written folder is here and lacks the file, then a namesake elsewhere is another file."""
        folder = fold(Path(portable(written)).parent.name)
        return folder in map(fold, file.parent.parts) or folder not in self._folder_names

    @cached_property
    def _folder_names(self) -> set[str]:
        return {fold(folder.name) for folder in {file.parent for file in self.files}}

    def _step(self, folder: Path, name: str) -> Path | None:
        if name in ("", ".", ".."):
            return folder.parent if name == ".." else folder
        if name.endswith(":") and os.name == "nt":
            return Path(f"{name}/")
        listing = self._listing(folder)
        actual = name if name in listing.is_folder else self._by_folded_name[folder].get(fold(name))
        if actual is None and not listing.is_folder and self.stamp(folder / name) != ABSENT:
            actual = name  # a folder that may be entered but not listed
        return folder / actual if actual else None

    def _listing(self, folder: Path) -> Listing:
        if folder not in self._listings:
            self.stamp(folder)
            self._listings[folder] = list_folder(folder, must_be_readable=folder.is_relative_to(self.root))
            folded: dict[str, str | None] = {}
            for name in self._listings[folder].is_folder:
                folded[fold(name)] = None if fold(name) in folded else name
            self._by_folded_name[folder] = folded
        return self._listings[folder]
