"""The characters that a line recogniser can write."""

import logging
from collections import Counter
from pathlib import Path

from ppcore.data.files.delimited import compose_accents
from ppcore.errors import UserError
from ppcore.files import read_text

log = logging.getLogger(__name__)


def read_dictionary(path: Path, encoding: str | None = None) -> list[str]:
    """One character a line. As in PaddleOCR every line is a class, even an empty or a repeated one."""
    entries = read_text(path.expanduser(), encoding).removesuffix("\n").split("\n")
    entries = [entry.strip(" \t") or entry[:1] for entry in entries]
    entries = [compose_accents(entry) if len(entry) > 1 else entry for entry in entries]
    if 2 * sum(len(entry) == 1 for entry in entries) <= len(entries):
        raise UserError(f"{path}: is not a dictionary. Write one character on each line.")
    seen: Counter[str] = Counter()
    idle = []
    for number, entry in enumerate(entries, 1):
        seen[entry] += 1
        if len(entry) != 1 or seen[entry] > 1:
            idle.append(number)
    if idle:
        log.warning(
            "%s:%d: lines that are empty, repeated or longer than a character are classes that are never "
            "learnt; there are %d.",
            *(path, idle[0], len(idle)),
        )
    return entries
