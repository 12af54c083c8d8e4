"""A config file and its `_BASE_` chain to a `Config`."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ppcore.config.merge import merge
from ppcore.config.node import Node, Origin
from ppcore.config.parse import parse_yaml
from ppcore.config.upgrading import upgrade_config
from ppcore.config.value import Config
from ppcore.errors import UserError, did_you_mean

BASE = "_BASE_"
MAX_FILES = 200


def read_config(name: str | Path) -> Config:
    """Read a YAML file, or the shipped config of that name, with all its bases."""
    path = find_config(name)
    root = Node.of({}, Origin(str(path)))
    for layer in _layers(path, (), itertools.count()):
        root = merge(root, layer)
    return Config(replace(upgrade_config(root), origin=Origin(str(path))), path.stem)


def shipped_configs() -> dict[str, Path]:
    """The configs that come with ppcore, by stem. Bases that are not whole configs are left out."""
    package = Path(__file__).parents[1]
    folder = package / "configs"  # where the wheel has them
    if not folder.is_dir():
        folder = package.parent / "configs"
    partial = {"_base_", "datasets", "runtime.yml"}
    paths = sorted(folder.rglob("*.yml"))
    return {path.stem: path for path in paths if not partial & set(path.relative_to(folder).parts)}


def find_config(name: str | Path, relative_to: Path = Path()) -> Path:
    """The file that `-c NAME`, or an entry of `_BASE_`, stands for."""
    written = Path(str(name).replace("\\", "/")).expanduser()
    path = relative_to / written
    if path.is_file():
        # Shorten `a/../b` for messages, unless a link makes that another file.
        short = Path(os.path.normpath(path))
        return short if short.resolve() == path.resolve() else path
    shipped = shipped_configs()
    if str(name) in shipped:
        return shipped[str(name)]
    neighbours = [str(written.parent / file.name) for file in path.parent.glob("*.y*ml")]
    hint = did_you_mean(str(written), neighbours) or did_you_mean(written.stem, shipped)
    raise UserError(f"{path}: there is no such config.{hint or ' Shipped ones: ' + ', '.join(shipped)}")


def _layers(path: Path, chain: tuple[Path, ...], numbers: Iterator[int]) -> Iterator[Node]:
    """Each file's own keys: depth first, left to right, and the naming file last."""
    own = parse_yaml(path)
    if not own.is_mapping and own.value is not None:
        raise UserError(f"{path}:1: a config is a mapping of `key: value` lines.")
    chain = (*chain, path.resolve())
    bases = own.entries.get(BASE, Node((), own.origin))
    for entry in bases.value if bases.is_list else [bases]:
        if not isinstance(entry.value, str):
            raise UserError(f"{entry.origin}: {BASE} takes a path or a list of paths.")
        try:
            base = find_config(entry.value, path.parent)
        except UserError as error:
            raise UserError(f"{entry.origin}: {BASE}: {error}") from None
        if base.resolve() in chain:
            cycle = " -> ".join(file.name for file in (*chain[chain.index(base.resolve()) :], base))
            raise UserError(f"{entry.origin}: {BASE} forms a cycle: {cycle}. Remove one of its links.")
        yield from _layers(base, chain, numbers)

    number = next(numbers)
    if number >= MAX_FILES:
        raise UserError(f"{chain[0]}: {BASE} reaches more than {MAX_FILES} files. List each base once.")
    yield own.with_entries({key: node for key, node in own.entries.items() if key != BASE}).raised(number)
