"""The rules for where code lives that `lint-imports` cannot hold."""

import ast
from collections import Counter

from tests.support import ROOT

MOST_MODULES = 25


def imports_in(folder):
    """Each file below a folder, with each dotted name that it imports."""
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = (getattr(node, "module", None) or "").split(".")
                for alias in node.names:
                    yield file.relative_to(ROOT), [*filter(None, package), *alias.name.split(".")]


def test_no_folder_of_the_package_is_crowded():
    counts = Counter(file.parent for file in (ROOT / "ppcore").rglob("*.py"))
    assert counts[ROOT / "ppcore/api"] > 1
    assert {folder: count for folder, count in counts.items() if count > MOST_MODULES} == {}


def test_no_test_module_or_conftest_is_imported():
    ours = [(file, name) for file, name in imports_in("tests") if name[0] == "tests"]
    assert ours
    assert [found for found in ours if any(part.startswith(("test_", "conftest")) for part in found[1])] == []


def test_tests_and_benchmarks_do_not_import_each_other():
    for folder, other in (("tests", "benchmarks"), ("benchmarks", "tests")):
        assert [file for file, name in imports_in(folder) if name[0] == other] == []
