"""Fixtures: tiny text models, and texts for them to learn."""

import json
import shutil

import numpy as np
import pytest

from tests.support import ROOT

REFERENCES = ROOT / "tests/modeling/text/references"


@pytest.fixture(scope="session")
def references():
    return REFERENCES


@pytest.fixture
def copied(tmp_path):
    """Copies a reference model, with changes to its JSON files."""

    def copy(name, **changes):
        folder = shutil.copytree(REFERENCES / name, tmp_path / name)
        for stem, values in changes.items():
            path = folder / f"{stem}.json"
            path.write_text(json.dumps(json.loads(path.read_text("utf-8")) | values), "utf-8")
        return folder

    return copy


@pytest.fixture(scope="session")
def reviews(tmp_path_factory):
    """Texts whose class is told by one reserved token, which only stays visible if it stays whole."""
    folder, rng = tmp_path_factory.mktemp("reviews"), np.random.default_rng(0)
    for name, count in (("train", 96), ("dev", 24)):
        lines = ["text\tlabel"]
        for index in range(count):
            words = rng.choice(["the", "film", "is", "very", "a"], rng.integers(1, 8)).tolist()
            token, label = (("[unused3]", "好"), ("<Cut>", "坏"))[index % 2]
            lines.append(f"{' '.join(words)}{token}.\t{label}")
        (folder / f"{name}.tsv").write_text("\n".join(lines), "utf-8")
    return folder
