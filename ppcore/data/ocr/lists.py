"""PaddleOCR's label lists, as its tools, spreadsheets and people write them."""

import json
import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from ppcore.data.checking.problems import Problems
from ppcore.data.files.delimited import compose_accents, read_delimited
from ppcore.data.files.disk import Disk, portable
from ppcore.errors import UserError
from ppcore.media.image import IMAGE_SUFFIXES

log = logging.getLogger(__name__)

_SUFFIX = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))
_NAMES_IMAGE = re.compile(rf"""(?:{_SUFFIX})["'\]]*\s*$""", re.IGNORECASE)
_LOOSE_LINE = re.compile(rf"""(.*?(?:{_SUFFIX})["']?)( *\\t *| *[,;|] *| +)(.*)""", re.IGNORECASE)
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
# A spreadsheet's cell with a tab inside, or that ends on a next line which has no tab and names no image.
_SPLIT_CELL = re.compile(
    rf'\t"[^"\t\n]*[\t\n](?![^\n]*(?:{_SUFFIX}))[^"\t\n]*"$', re.IGNORECASE | re.MULTILINE
)
_NO_TEXT = re.compile(rf"^$|(?:{_SUFFIX}|\.xml|\.json|\.txt)$|,\S[^,]*,\S|\d( [\d.]+){{4}}", re.IGNORECASE)
_BOXES = '[{"transcription"'


class ListedLine(NamedTuple):
    name: str  # the image's path, as it is written
    text: str
    place: str  # the list and the line in it


def label_lists_in(folder: Path) -> list[Path]:
    """The files that name images. PPOCRLabel's boxes and bookkeeping count only if there is nothing else."""
    heads = {file: _head(file) for file in sorted(folder.glob("*.[tc][xs][tv]")) if file.is_file()}
    start = re.compile(rf"""(?:{_SUFFIX})["'\]]*[\t ,;|\\]|\t.*(?:{_SUFFIX})\s""", re.IGNORECASE)
    lists = [file for file, head in heads.items() if start.search(head) and file.name != "fileState.txt"]
    of_lines = [file for file in lists if _BOXES not in heads[file]]
    return [file for file in of_lines if file.suffix != ".csv"] or of_lines or lists


def lists_of_lines(path: Path) -> list[Path]:
    """The lists at a path, if they give texts. Classes repeat, and boxes and label files are no texts."""
    files = [path] if path.suffix.lower() in (".txt", ".tsv", ".csv") else label_lists_in(path)
    try:
        texts = [entry.text for file in files for entry in read_entries(file, "\t")]
    except UserError:
        return []
    is_telling = len(texts) >= 20 or all("\t" in _head(file) for file in files)
    are_texts = 2 * sum(not _NO_TEXT.search(text) for text in texts) > len(texts)
    return files if is_telling and are_texts and len(set(texts)) > max(len(texts) / 2, 3) else []


def _head(file: Path) -> str:
    with file.open("rb") as opened:
        return opened.read(4096).replace(b"\0", b"").decode(errors="replace")


def read_entries(path: Path, delimiter: str, encoding: str | None = None) -> Iterator[ListedLine]:
    """An entry for each image. Its text is empty if the line has none."""
    whole = read_delimited(path, encoding)
    if split := _SPLIT_CELL.search(whole):
        number = whole.count("\n", 0, split.start()) + 1
        raise UserError(
            f"{path}:{number}: a quoted text has a tab or a line break. Make it one line of text."
        )
    lines = enumerate(whole.split("\n"), 1)
    written = [_entry(line, delimiter, f"{path}:{number}") for number, line in lines if line.strip("\t ,;")]
    for entry in _unquoted(_without_titles(written)):
        if entry.text.startswith(_BOXES):
            raise UserError(
                f"{entry.place}: has boxes, for text detection. Cut out the lines with: ppcore crop"
            )
        text = re.sub(
            "[\xa0\u202f]", " ", compose_accents(entry.text)
        )  # no picture shows a space not breaking
        yield from (ListedLine(name, text, entry.place) for name in _names(entry.name))


def _entry(line: str, delimiter: str, place: str) -> ListedLine:
    name, found, text = line.partition(delimiter)
    if not found and (loose := _LOOSE_LINE.fullmatch(line)):
        name, separator, text = loose.groups()
        if "\\t" in separator:
            log.warning("%s: a typed-out \\t is taken for the tab after each path.", place.rpartition(":")[0])
    name, text = name.strip(), text.partition("\t")[0].strip()
    is_swapped = _NAMES_IMAGE.search(text) and not _NAMES_IMAGE.search(name) and "/" not in name
    return ListedLine(text, name, place) if is_swapped else ListedLine(name, text, place)


def _without_titles(entries: list[ListedLine]) -> list[ListedLine]:
    """Less the lines above the first that names an image, such as a header."""
    first = next((index for index, entry in enumerate(entries[:10]) if _NAMES_IMAGE.search(entry.name)), 0)
    for title in entries[:first]:
        log.warning("%s names no image, and was left out.", title.place)
    return entries[first:]


def _unquoted(entries: list[ListedLine]) -> list[ListedLine]:
    """Without a spreadsheet's quoting. A text may have quotes of its own, so the whole list has to agree."""
    with_quotes = [entry for entry in entries if '"' in entry.text]
    broken = [entry for entry in with_quotes if not _QUOTED.fullmatch(entry.text)]
    for entry in broken:
        if entry.name.startswith('"') and entry.text.startswith('"'):
            raise UserError(
                f"{entry.place}: a quote is never closed. Close it, and double the quotes inside."
            )
    had_to = (re.search('[",;|]', entry.text[1:-1]) for entry in with_quotes)
    if broken or not with_quotes or not (len(with_quotes) == len(entries) or all(had_to)):
        return entries
    log.warning(
        "%s: the quotes around texts are taken for a spreadsheet's, and removed.", with_quotes[0].place
    )
    return [e._replace(text=e.text[1:-1].replace('""', '"').strip()) if '"' in e.text else e for e in entries]


def _names(written: str) -> list[str]:
    """Several images of one text may be given as a JSON list."""
    try:
        return list(map(str, json.loads(written))) if written.startswith("[") else [written]
    except (ValueError, RecursionError):
        return [written]


class ImageFinder:
    """Finds a list's images, whatever their paths' case, slashes and quotes, and from any machine."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = folders
        self._disk = Disk(folders[0].absolute(), Problems())
        self._has_told = False

    def find(self, entry: ListedLine) -> Path:
        """The image, or else the first path that was tried."""
        plain = [folder / entry.name.replace("\\", "/") for folder in self.folders]
        if found := next(filter(os.path.isfile, plain), None):
            return found
        bases = [folder.absolute() for folder in self.folders]
        if found := next(filter(None, (self._disk.resolve(base, entry.name) for base in bases)), None):
            return found
        found = self._disk.resolve_tail(bases, entry.name)
        if not (found and _may_have_moved(entry.name, found, bases)):
            return plain[0]
        if not self._has_told:
            log.warning("%s: %s is taken to be %s, and so on below.", entry.place, entry.name, found)
            self._has_told = True
        return found


def _may_have_moved(written: str, found: Path, bases: Sequence[Path]) -> bool:
    """If the folder that is written is here and lacks the file, a namesake outside it is another image."""
    folder = PureWindowsPath(portable(written)).parent.name
    return found.parent.name.casefold() == folder.casefold() or not any((b / folder).is_dir() for b in bases)
