"""Each folder here is what the release of that commit stored. Those files are never written again.

A failure is a broken promise: mend it in `ppcore/config/upgrading.py`. A new release adds a folder.
"""

import shutil

import pytest

from tests.support.stored import STORED, STORED_QUICK


@pytest.fixture
def in_5bbd2aa(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "project"))
    shutil.copytree("shapes/v1", "bundles/shapes")


@pytest.fixture
def in_123bae8(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED_QUICK, tmp_path / "project"))
