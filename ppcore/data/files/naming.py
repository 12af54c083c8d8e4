"""What the names of files and folders say about their contents."""

import os
import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

UNSPLIT = ""
"""The split of files whose path names none."""

MODEL_LABELLED = "model-labelled"
"""The mark that ppcore's own pre-labels carry."""

MARK_FILE = f"{MODEL_LABELLED}.md"
"""The mark on a set whose own files have no room for it."""

SPLIT_WORDS = {
    "trainval": "trainval",
    **dict.fromkeys(("train", "training", "trainset", "训练", "训练集"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "valset", "minival"), "val"),
    **dict.fromkeys(("eval", "evaluation", "dev", "验证", "验证集"), "val"),
    **dict.fromkeys(("test", "testing", "testset", "测试", "测试集"), "test"),
}
_IMAGE_WORDS = {"image", "images", "img", "imgs", "jpegimages", "photos", "pictures", "pics", "图片"}
_LABEL_WORDS = {"label", "labels", "annotation", "annotations", "ann", "anns", "annots", "labeltxt", "标注"}
_ROLE_WORDS = _IMAGE_WORDS | _LABEL_WORDS | {"xml", "xmls", "txt", "json", "jsons"}
_MASK_WORDS = {"mask", "masks", "seg", "segmentation", "segmentations", "gt"} | _LABEL_WORDS
_FILLER_WORDS = {*SPLIT_WORDS, *_IMAGE_WORDS, "photo", "part", "parts", "sample", "samples", "set"}
_GOOD = re.compile(r"good|ok(ay)?|normal|pass(ed)?|defect ?free|non? ?defect(s|ive)?|良品|合格|正常")
_BAD = re.compile(
    r"bad|ng|n ?ok|not (ok|good)|fail(ed)?|(reject|defect)(s|ed|ive)?|abnormal|anomal\w+|不良品?"
)
_TOOLS_AFFIX = re.compile(
    r"^(\d+-)?[\da-f]{8}(-|__)|(_(jpe?g|png|bmp|webp|tiff?))?\.rf\.[\da-z]+$", re.IGNORECASE
)

MASK_SUFFIX = re.compile(r"[_.-](masks?|inst|instances?|instance_?ids|labels?|seg|gt)$", re.IGNORECASE)
"""What a mask's stem has after its image's."""


def fold(name: str) -> str:
    """A name without what changes as it moves between systems: case, composition and kinds of space."""
    if not name.isascii():
        with suppress(UnicodeError):  # a zip from Chinese Windows, unpacked on Linux, leaves raw GBK
            is_raw = any("\udc80" <= character <= "\udcff" for character in name)
            name = os.fsencode(name).decode("gb18030") if is_raw else name
        name = unicodedata.normalize("NFC", name)
    return " ".join(name.casefold().split())


def plain_stem(stem: str) -> str:
    """A stem without the spaces and signs that uploading changes."""
    return re.sub(r"[\W_]+", "_", fold(unquote(stem))).strip("_")


def original_stem(stem: str) -> str:
    """The `plain_stem` of a file before Label Studio or Roboflow added a hash to it."""
    return plain_stem(_TOOLS_AFFIX.sub("", stem))


def icdar_stem(stem: str) -> str:
    """The stem of the image that a label file of ICDAR's is for."""
    return re.sub(r"(?i)^gt_|_gt$", "", stem, count=1)


def is_label_folder(name: str) -> bool:
    return fold(name) == "imagesets" or fold(name) in _ROLE_WORDS - _IMAGE_WORDS


def is_layout_folder(name: str) -> bool:
    """Whether a name says which part of a set a folder holds, as `labels` and `train_2024` do."""
    return any(word in SPLIT_WORDS or word in _ROLE_WORDS for word in words(name))


@lru_cache(maxsize=4096)
def mask_role(name: str) -> str:
    """What a folder's name says of its PNGs: masks of `objects`, of `classes` or of `either`, or `photos`."""
    own = set(words(name))
    if own & {"inst", "instance", "instances"} or own >= {"segmentation", "object"}:
        return "objects"
    if "semantic" in own or ("class" in own and own & _MASK_WORDS):
        return "classes"
    is_mask = own & _MASK_WORDS or "groundtruth" in "".join(words(name))
    return "either" if is_mask else "photos" if own & _IMAGE_WORDS else ""


def words(name: str) -> list[str]:
    """The runs of letters: `instances_train2017` and `myTrainSet` both hold `train`."""
    joined = re.sub(r"(?i)train[_ -]?val(id(ation)?)?(?![a-z])", "trainval", name)
    return re.findall(r"[^\W\d_]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", joined)))


def topic_of(name: str) -> str:
    """What a folder's name says of its photos, less numbers and words such as `train` and `images`."""
    return " ".join(word for word in words(name) if word not in _FILLER_WORDS)


def means_good(name: str) -> bool:
    """Whether a folder or a class of this name holds good parts."""
    return bool(_GOOD.fullmatch(topic_of(name)))


def means_bad(name: str) -> bool:
    """Whether it holds bad parts, of no one kind."""
    return bool(_BAD.fullmatch(topic_of(name)))


@lru_cache(maxsize=4096)
def split_of(*names: str) -> str:
    """The split that the last of these path components to name one stands for."""
    for name in reversed(names):
        named = {SPLIT_WORDS[word] for word in words(name.replace("test-dev", "test")) if word in SPLIT_WORDS}
        if len(named) == 1:
            return named.pop()
    return UNSPLIT


def is_plain_split(name: str) -> bool:
    """Whether a name says nothing but its split and role, as `val2017` and `train_images` do."""
    return all(word in SPLIT_WORDS or word in _ROLE_WORDS or word == "set" for word in words(name))


@lru_cache(maxsize=4096)
def without_roles(folder: Path) -> tuple[str, ...]:
    """A folder's path less words such as `images` and `labels`, so that twin folders are equal."""
    parts = (re.split(r"[_\- ]", fold(part)) for part in folder.parts)
    kept = (
        " ".join(SPLIT_WORDS.get(word, word) for word in part if word not in _ROLE_WORDS) for part in parts
    )
    return tuple(part for part in kept if part)


@lru_cache(maxsize=4096)
def closeness(folder: Path, other: Path) -> tuple[int, int, bool, bool]:
    """Orders the `other` folders by how likely their files are to go with those in `folder`."""
    ours, theirs = without_roles(folder), without_roles(other)
    shared = len(set(ours) & set(theirs))
    holds_images = any(word in _IMAGE_WORDS for word in re.split(r"[_\- ]", fold(other.name)))
    return shared, -len(theirs), folder == other, holds_images
