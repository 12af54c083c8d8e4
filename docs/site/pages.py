"""MkDocs' hook for the pages that are not in docs/: the READMEs, and a reference made from the code."""

import argparse
import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from markupsafe import escape
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

import ppcore
from ppcore.cli.main import build_parser
from ppcore.cli.verbs import VERBS
from ppcore.config.reflect import REQUIRED, WIRED, Argument, arguments_of, documented_arguments, help_of
from ppcore.config.registry import registered
from ppcore.experiment.checked_config import register_all
from ppcore.experiment.settings import Settings
from ppcore.runtime.predictor import Predictor

DOCS = Path(__file__).resolve().parents[1]
# Each of these files, by the page that it becomes.
BORROWED = {
    "index.md": DOCS.parent / "README.md",
    "README_cn.md": DOCS.parent / "README_cn.md",
    "CHANGELOG.md": DOCS.parent / "CHANGELOG.md",
    "cpp.md": DOCS.parent / "deploy/cpp/README.md",
}
_LINK = re.compile(r"\[(?P<text>[^]]*)\]\((?!\w+:)(?P<file>[^)#\s]+)(?P<anchor>#[^)]*|)\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = {name: path.read_text(encoding="utf-8") for name, path in BORROWED.items()}
    for write in (commands, functions, settings):
        pages[f"reference/{write.__name__}.md"] = "\n\n".join(write())
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """The links are written for the repository, where the borrowed pages lie elsewhere."""
    folder = BORROWED.get(page.file.src_uri, DOCS / page.file.src_uri).parent
    names = {path: name for name, path in BORROWED.items()}

    def relocate(link: re.Match[str]) -> str:
        target = (folder / link["file"]).resolve()
        if target not in names and not target.is_relative_to(DOCS):  # source code is not on the site
            return link["text"] if target.exists() else link[0]
        return f"[{link['text']}]({names.get(target) or target.relative_to(DOCS).as_posix()}{link['anchor']})"

    return _LINK.sub(relocate, markdown)


def commands() -> Iterator[str]:
    yield "# Commands"
    yield "`ppcore VERB --help` prints the same. The status is 0, 2 for a fault in the input, or 1."
    for name in VERBS:
        [verbs] = (
            each for each in build_parser(name)._actions if isinstance(each, argparse._SubParsersAction)
        )
        yield f"## ppcore {name}"
        yield f"```text\n{verbs.choices[name].format_help()}```"


def functions() -> Iterator[str]:
    yield "# Functions and classes"
    for name in sorted(ppcore.__all__, key=lambda name: (name[0].isupper(), name)):
        member = getattr(ppcore, name)
        describe = _describe_class if inspect.isclass(member) else _describe_function
        yield from describe(f"## ppcore.{name}", member)
    yield from _describe_class("## What ppcore.load returns", Predictor, only=("predict", "stream"))


def settings() -> Iterator[str]:
    yield "# Config keys"
    yield "`ppcore inspect --modules NAME` prints the same, for plugins too."
    yield "## Top level"
    yield _settings_table(Settings)
    register_all()
    classes = sorted(registered.values(), key=lambda cls: (_family(cls), cls.__name__))
    for family, members in groupby(classes, _family):
        yield f"## {family}"
        for cls in members:
            yield from (f"### {cls.__name__}", _as_text(help_of(cls)[0]), _settings_table(cls))


def _family(cls: type) -> str:
    return ": ".join(cls.__module__.split(".")[1:-1][:2]).capitalize()


def _settings_table(cls: type) -> str:
    helps = help_of(cls)[1]
    rows = [
        [f"`{name}`", f"`{argument.type_name}`", _default(cls, argument), _as_text(helps.get(name, ""))]
        for name, argument in arguments_of(cls).items()
        if name != WIRED
    ]
    return _table(["Key", "Type", "Default", "Meaning"], rows) if rows else ""


def _default(cls: type, argument: Argument) -> str:
    own = "required" if argument.default is REQUIRED else f"`{json.dumps(argument.default, default=str)}`"
    return f"the top level's, or {own}" if argument.shared and cls is not Settings else own


def _describe_class(title: str, cls: type, only: Iterable[str] = ()) -> Iterator[str]:
    yield from (title, _as_text(inspect.getdoc(cls) or ""))
    for name in only or vars(cls):
        member = getattr(cls, name, None)
        if name.startswith("_") or not getattr(member, "__doc__", None):
            continue
        if isinstance(member, property):
            yield from (f"### {name}", _as_text(inspect.getdoc(member) or ""))
        elif inspect.isroutine(member):
            yield from _describe_function(f"### {name}", member)


def _describe_function(title: str, function: Callable[..., Any]) -> Iterator[str]:
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    signature = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    yield from (title, f"`{function.__name__}{signature}`")
    yield _as_text((inspect.getdoc(function) or "").partition("\nArgs:")[0])
    if helps := documented_arguments(function):
        yield _table(["Keyword", "Meaning"], [[f"`{name}`", _as_text(text)] for name, text in helps.items()])


def _as_text(docstring: str) -> str:
    """Outside its backticks, nothing in a docstring is markup."""
    parts = docstring.split("`")
    parts[::2] = (re.sub(r"([|\[*])", r"\\\1", escape(part)) for part in parts[::2])
    return "`".join(parts)


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
