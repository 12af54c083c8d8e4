"""Fixtures: exported models."""

import shutil

import pytest

import ppcore
from ppcore.cli.main import main
from tests.support import write_table
from tests.support.bundles import CHECKPOINT, FIXTURE


@pytest.fixture(scope="session")
def exported(made_once, shapes):
    """The trained detector, freshly exported in every format."""
    flags = ["--weights", str(CHECKPOINT), "--data", str(shapes), "--with_nms", "--format", "mnn", "triton"]

    def export(folder):
        assert main(["export", *flags, "--output_dir", str(folder)]) == 0

    return made_once("exported", export) / "shapes"


@pytest.fixture(scope="session")
def regression(made_once):
    """A regression model's checkpoint, its bundle and its table, which has a text column."""
    folder = made_once("regression", _train_and_export_regression)
    return folder / "housing/best_model.pdparams", folder / "bundles/housing", folder / "table.csv"


def _train_and_export_regression(folder):
    header, *rows = write_table(folder / "table.csv").read_text().splitlines()
    lines = [f"name,{header}", *(f"{('north', 'südlich')[n % 2]},{row}" for n, row in enumerate(rows))]
    (folder / "table.csv").write_text("\n".join(lines), encoding="utf-8")
    run = ppcore.train("housing", folder / "table.csv", {"max_iters": 20, "save_dir": str(folder)})
    assert main(["export", "--weights", str(run.best), "--output_dir", str(folder / "bundles")]) == 0


@pytest.fixture
def bundle(tmp_path):
    """A copy of the version 1 bundle, which a test may change."""
    return shutil.copytree(FIXTURE, tmp_path / "shapes")


@pytest.fixture(scope="session")
def photos(shared):
    """Twenty photos of many sizes."""
    return [shared / f"data/roadsign/images/road{number}.jpg" for number in range(0, 400, 20)]
