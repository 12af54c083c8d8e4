import numpy as np
import pytest

from tests.support import TINY_DETECTOR, write_table
from tests.support.slim import SMALL_MLP, TINY_BERT, fit


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("table") / "table.csv", rows=120)


@pytest.fixture(scope="session")
def mlp(table, tmp_path_factory):
    return fit("housing", table, tmp_path_factory.mktemp("mlp"), SMALL_MLP | {"epoch": 15}).final


@pytest.fixture(scope="session")
def detector(shapes, made_once):
    """Briefly trained: enough for its norms to have statistics and its scores to differ."""
    settings = {"epoch": 4, "snapshot_epoch": 4, "ResNet.num_stages": 1, "ResNet.return_idx": [0]}
    folder = made_once("slim_detector", lambda folder: fit(TINY_DETECTOR, shapes, folder, settings))
    return folder / "tiny_detector/model_final.pdparams"


@pytest.fixture(scope="session")
def texts(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("texts"), np.random.default_rng(0)
    for name, count in (("train", 32), ("dev", 8)):
        rows = [" ".join(rng.choice(["the", "film", "is", "a"], 6)) for _ in range(count)]
        lines = [f"{row}{' very' * (n % 2)}\t{('no', 'yes')[n % 2]}" for n, row in enumerate(rows)]
        (folder / f"{name}.tsv").write_text("\n".join(["text\tlabel", *lines]))
    return folder


@pytest.fixture(scope="session")
def bert(texts, tmp_path_factory):
    settings = {"pretrain_weights": str(TINY_BERT), "epoch": 1, "LearningRate.base_lr": 0.01}
    return fit("bert_finetune", texts, tmp_path_factory.mktemp("bert"), settings).final
