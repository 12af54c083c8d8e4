import logging
import os
import shutil
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from dataset.shapes.generate import generate
from tests.support import lacking

pytest_plugins = [
    f"tests.support.{name}"
    for name in ("classes", "converting", "exports", "lines", "parts", "pipelines", "stand_in", "texts")
]


def pytest_collection_modifyitems(items):
    """Long files go first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: item.get_closest_marker("long") is None)


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """`made_once(name, fill)` gives a folder that `fill` has filled, in whichever worker asked first."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def made_once(name, fill):
        with FileLock(root / f"{name}.lock"):
            if not (done := root / f"{name}.done").exists():
                (root / name).mkdir(exist_ok=True)
                fill(root / name)
                done.touch()
        return root / name

    return made_once


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and recorded references."""
    folder = os.environ.get("PPCORE_TEST_DATA")
    if not folder:
        pytest.skip("PPCORE_TEST_DATA does not name the folder of test data")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PPCORE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def plain_logging():
    """Undo what an earlier command did to the logger, so that `caplog` sees its messages."""
    logger = logging.getLogger("ppcore")
    logger.handlers, logger.propagate = [], True


@pytest.fixture(autouse=True)
def seeded_paddle():
    """So that a test draws the same numbers whichever tests ran before it."""
    if paddle := sys.modules.get("paddle"):
        paddle.seed(0)


@pytest.fixture(scope="session")
def chromium():
    """The browser's program."""
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    return program or lacking("Chromium")


@pytest.fixture(scope="session")
def shapes(made_once):
    """A VOC folder of 16 training and 21 validation images."""
    return made_once("shapes", lambda folder: generate(folder, train=16, valid=21, size=64))
