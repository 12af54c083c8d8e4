"""A user of release 0.1.0 (commit 5bbd2aa): their programs, and what that release stored for them.

A failure here is a broken promise. Mend the code, and leave the tests and `stored/` as they are.
"""

import shutil

import pytest

from tests.released.program import DEPLOYED, STORED


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The working folder, with `data/`, `runs/` and `bundles/` as the release left them."""
    folder = shutil.copytree(STORED, tmp_path / "project")
    shutil.copytree(DEPLOYED / "v1", folder / "bundles/shapes")
    monkeypatch.chdir(folder)
    return folder
