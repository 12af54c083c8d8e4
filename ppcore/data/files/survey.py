"""Sorting a folder's files into the kinds that make up a data set, by name and by content."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from ppcore.data.files.class_list import is_class_list
from ppcore.data.files.disk import Disk
from ppcore.data.files.lists import list_lines
from ppcore.data.files.mask_files import MaskFiles
from ppcore.data.files.naming import SPLIT_WORDS, UNSPLIT, fold, icdar_stem, split_of, words
from ppcore.errors import UserError
from ppcore.media.folders import is_image
from ppcore.media.image import IMAGE_SUFFIXES

CHECKED_COPY = "written by ppcore check"
"""The mark on a `--to-coco` file, which must not be taken for the set that it was made from."""

PADDLEOCR, ICDAR = "PaddleOCR", "ICDAR"

_PATH = re.compile("|".join(re.escape(suffix) + r"\b" for suffix in (*IMAGE_SUFFIXES, ".xml")), re.IGNORECASE)
_YOLO_ROW = re.compile(rb"\W*\d+(\.0*)?([\s,;]+[-+]?[\d.][\d.eE+-]*){4}")
_ROW_ANYWHERE = re.compile(rb"^\S+([ \t,;]+[-+]?[\d.][\d.eE+-]*){4,}\s*$", re.MULTILINE)
_DOTA_ROW = re.compile(rb"^(-?[\d.]+ ){8}\S+ [012]\s*$", re.MULTILINE)
_TEXT_BOXES = re.compile(rb'\[\s*\{\s*"+(transcription|points)"+\s*:')
_ICDAR_ROW = re.compile(rb'(?m)^[^\w\n]{0,4}(?:(?:-?[\d.]+ ?[,;\t ] ?){7}-?[\d.]+|(?:\d+[, ] ?){4}")')
_WORD_ROW = re.compile(rb"^[^\w\n]{0,4}(?:-?\d+,){8}(.*?)\r?$", re.MULTILINE)
_LOOKS = {
    ".xml": re.compile(rb"<(\w+:)?(annotation|bndbox)\b", re.IGNORECASE),
    ".json": re.compile(rb'"shapes"'),
    ".txt": re.compile(rb"\d([\s,;]+[-+]?[\d.][\d.eE+-]*){3}"),
}


@dataclass
class Survey:
    labels: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))  # by suffix
    coco: list[Path] = field(default_factory=list)
    checked_copies: list[Path] = field(default_factory=list)
    lists: list[Path] = field(default_factory=list)
    descriptions: list[Path] = field(default_factory=list)  # data.yaml, or Darknet's .data
    of_tools: dict[str, list[Path]] = field(default_factory=dict)  # files that label many images, by format
    masks: MaskFiles | None = None  # if they are the only labels


def survey_folder(disk: Disk) -> Survey:
    found = Survey()
    image_names = {fold(name) for file in disk.files if is_image(file) for name in (file.stem, file.name)}
    for file in disk.files:
        if sort := _SORTERS.get(file.suffix.lower()):
            sort(file, fold(file.stem) in image_names, found, disk)
    _settle_icdar(found, disk)
    # Captions and camera metadata share an image's name too. A kind counts if any of it looks the part.
    real = {
        suffix: files
        for suffix, files in found.labels.items()
        if any(_LOOKS[suffix].search(_plain_bytes(file, disk)) for file in files)
    }
    has_labels = real or found.coco or found.of_tools
    found.labels = real if has_labels else dict(found.labels)
    if not has_labels and (masks := MaskFiles(disk)).are_labels():
        found.masks, found.labels = masks, {".png": masks.files}
        disk.leave_out(masks.all)
    if not found.coco and not found.labels and not found.of_tools:
        found.coco = found.checked_copies
    found.lists = _split_lists(found.lists)
    return found


def is_coco(file: Path, disk: Disk) -> bool:
    return file.suffix.lower() == ".json" and _has_coco_keys(_plain_bytes(file, disk))


def _has_coco_keys(content: bytes) -> bool:
    return b'"images"' in content and bool(re.search(rb'"(categories|annotations|file_name)"', content))


def _sort_xml(file: Path, has_image: bool, found: Survey, disk: Disk) -> None:
    content = b"" if has_image else _plain_bytes(file, disk)
    if b"<annotations" in content and (b"<image " in content or b"<track " in content):
        found.of_tools.setdefault("CVAT", []).append(file)
    elif has_image or _LOOKS[".xml"].search(content):
        found.labels[".xml"].append(file)


def _sort_json(file: Path, has_image: bool, found: Survey, disk: Disk) -> None:
    content = _plain_bytes(file, disk)
    if _has_coco_keys(content):
        (found.checked_copies if CHECKED_COPY.encode() in content[:200] else found.coco).append(file)
    elif b'"shape_attributes"' in content:
        found.of_tools.setdefault("VIA", []).append(file)
    elif has_image or _LOOKS[".json"].search(content):
        found.labels[".json"].append(file)
    elif not content.rstrip().endswith((b"}", b"]")) and (
        split_of(file.stem) or "annotation" in fold(file.name)
    ):
        found.coco.append(file)  # cut short before its keys: reading it will say so


def _sort_text(file: Path, has_image: bool, found: Survey, disk: Disk) -> None:
    if is_class_list(file):
        return
    if _TEXT_BOXES.search(content := _plain_bytes(file, disk)):
        found.of_tools.setdefault(PADDLEOCR, []).append(file)
    elif icdar_stem(file.stem) != file.stem and not has_image and _is_icdar(content):
        found.of_tools.setdefault(ICDAR, []).append(file)
    elif _is_list(file, disk, has_image):
        found.lists.append(file)
    elif has_image or _has_rows(content, "labels" in words(file.parent.name)):
        found.labels[".txt"].append(file)


def _is_icdar(content: bytes) -> bool:
    """An image with no text has an empty file."""
    return bool(_ICDAR_ROW.search(content[:500])) or not re.search(rb"\w", content)


def _settle_icdar(found: Survey, disk: Disk) -> None:
    """Under their images' own names, they differ from DOTA's bare rows in that texts seldom repeat."""
    if not any(_ICDAR_ROW.search(_plain_bytes(file, disk)[:500]) for file in found.of_tools.get(ICDAR, ())):
        found.of_tools.pop(ICDAR, None)
    if found.descriptions or not (files := found.labels.get(".txt")):
        return
    texts = [text for file in files[:20] for text in _WORD_ROW.findall(_plain_bytes(file, disk))]
    has_difficulties = all(text.rstrip().endswith((b",0", b",1", b",2")) for text in texts)
    if not has_difficulties and (b"###" in texts or len(set(texts)) > max(len(texts) / 2, 10)):
        found.of_tools.setdefault(ICDAR, []).extend(found.labels.pop(".txt"))


def _has_rows(content: bytes, is_among_labels: bool) -> bool:
    """For a file that no image is named after. Among the labels, only prose is taken for a note."""
    if is_among_labels and (
        not re.search(rb"[A-Za-z\x80-\xff]{4}", content) or _ROW_ANYWHERE.search(content)
    ):
        return True
    return bool(_YOLO_ROW.match(content) or _DOTA_ROW.search(content[:500]))


def _sort_description(file: Path, has_image: bool, found: Survey, disk: Disk) -> None:
    if file.name.lower() == "data.yaml" or re.search(rb"\bnames\W*[:=]", _plain_bytes(file, disk)):
        found.descriptions.append(file)


_SORTERS = {
    ".xml": _sort_xml,
    ".json": _sort_json,
    ".txt": _sort_text,
    **dict.fromkeys((".yaml", ".yml", ".data"), _sort_description),
}


def split_of_list(file: Path, disk: Disk) -> str:
    return disk.split_of(file.parent, file.stem)


def _plain_bytes(file: Path, disk: Disk) -> bytes:
    """The file, with its ASCII readable even if it is UTF-16."""
    return disk.read(file).replace(b"\0", b"")


def _in_image_sets(file: Path) -> bool:
    return "imagesets" in (file.parent.name.lower(), file.parent.parent.name.lower())


def _is_list(file: Path, disk: Disk, has_image: bool) -> bool:
    if _in_image_sets(file):
        return file.parent.name.lower() in ("main", "imagesets")
    if split_of(file.stem) == UNSPLIT or (has_image and file.stem.lower() not in SPLIT_WORDS):
        return False
    try:
        _, first = next(list_lines(file, disk), (0, ""))
    except UserError:
        if file.stem.lower() in SPLIT_WORDS:
            raise
        return False
    is_row = _YOLO_ROW.match(first.encode())
    is_named_so = file.stem.lower() in SPLIT_WORDS and not has_image
    return not is_row and bool(is_named_so or _PATH.search(first) or fold(first) in disk.by_stem)


def _split_lists(files: list[Path]) -> list[Path]:
    """Leave out lists that restate others.

    Those are VOC's `car_train.txt`, a `train_old.txt` beside `train.txt`, and `ImageSets` under other lists.
    """

    def group(file: Path) -> tuple[Path, str]:
        return file.parent, "" if _in_image_sets(file) else split_of(file.stem)

    plain = {group(file) for file in files if file.stem.lower() in SPLIT_WORDS}
    files = [file for file in files if group(file) not in plain or file.stem.lower() in SPLIT_WORDS]
    return [file for file in files if not _in_image_sets(file)] or files
