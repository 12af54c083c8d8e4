"""Left and right in the names of classes and keypoints, which decide whether an image may be mirrored."""

import re
from collections.abc import Sequence

_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_SIDE_WORD = re.compile(r"(?<![a-z])(left|right)(?![a-z])|左|右")
_OTHER_SIDE = {"left": "right", "左": "右", "l": "r"}
_LEFT = re.compile(r"left|左|(?<![a-z])l(?![a-z])")
_LEFT_LETTERS = (re.compile(r"l(?![a-z])"), re.compile(r"(?<![a-z])l"))  # as in tl and lwrist


def mirror_pairs(names: Sequence[str], *, abbreviated: bool = False) -> list[tuple[str, str]]:
    """The names that differ only in their side, such as `turn_left` and `turn_right`, or `LEye` and `REye`.

    With `abbreviated`, a word's first or last letter may be the side, which would pair `load` with `road`.
    """
    folded = {_as_words(name): name for name in names}
    patterns = (_LEFT, *_LEFT_LETTERS) if abbreviated else (_LEFT,)
    pairs = []
    for key, name in folded.items():
        mirrored = (pattern.sub(lambda side: _OTHER_SIDE[side[0]], key) for pattern in patterns)
        pairs += [(name, folded[other]) for other in mirrored if other != key and other in folded][:1]
    return pairs


def sided_names(names: Sequence[str]) -> list[str]:
    """Those that a mirror would make untrue."""
    paired = {name for pair in mirror_pairs(names) for name in pair}
    return [name for name in names if name in paired or _SIDE_WORD.search(_as_words(name))]


def _as_words(name: str) -> str:
    return _WORD_START.sub(" ", name).casefold()
