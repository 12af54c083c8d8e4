"""HTML built from values, so that text is escaped unless it is already markup."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from html import escape
from importlib.resources import files

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Markup(str):
    """Text that is safe to place in a page as it is."""


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """An element. In attribute names a trailing `_` is dropped and any other becomes `-`."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(v))}"' for key, v in attributes.items()
    )
    inner = "".join(child if isinstance(child, Markup) else escape(str(child)) for child in children)
    return Markup(f"<{name}{pairs}>{inner}</{name}>")


def section(title: str, note: str, *children: object, id_: str) -> Markup:
    return tag("section", tag("h2", title), tag("p", note, class_="note"), *children, id=id_)


def table(header: list[str], rows: Iterable[Sequence[object]]) -> Markup:
    """A table whose first column names each row."""
    head = tag("tr", *(tag("th", title) for title in header))
    body = (tag("tr", tag("th", row[0]), *(tag("td", cell) for cell in row[1:])) for row in rows)
    return tag("div", tag("table", tag("thead", head), tag("tbody", *body)), class_="scroll")


def definitions(terms: Mapping[str, object]) -> Markup:
    return tag("dl", *(each for term, text in terms.items() for each in (tag("dt", term), tag("dd", text))))


def provenance(about: Mapping[str, str]) -> Markup:
    """What a page is about, and when it was written."""
    return definitions({**about, "Date": f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}"})


def page(title: str, *body: Markup) -> str:
    """A whole document, which runs no script and loads nothing."""
    style = Markup(files("ppcore.report").joinpath("style.css").read_text(encoding="utf-8"))
    metadata = Markup(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
    )
    head = tag("head", metadata, tag("title", title), tag("style", style))
    return "<!DOCTYPE html>\n" + tag("html", head, tag("body", tag("h1", title), *body), lang="en")
