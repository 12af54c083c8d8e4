"""What all the pages share."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from ppcore.files import write_atomically
from ppcore.templates import render


def write_page(path: Path, template: str, /, **values: object) -> None:
    with write_atomically(path) as file:
        file.write(render(template, **values).encode(errors="replace"))


def dated(about: Mapping[str, str]) -> dict[str, str]:
    """What a page is about, and when it was written."""
    return {**about, "Date": f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}"}
