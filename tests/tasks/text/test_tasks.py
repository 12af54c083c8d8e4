import csv
import json

import numpy as np
import pytest
from starlette.testclient import TestClient
from tokenizers import Tokenizer

import ppcore
from ppcore.cli.main import main
from ppcore.experiment.resolving import resolve
from ppcore.metrics.classification import confusion_counts, score_classes
from ppcore.runtime.bundle import Bundle
from ppcore.runtime.server.app import Limits, create_app
from tests.support import assert_same_tensors, metric_lines, tensors

pytestmark = pytest.mark.long

QUICKLY = {"LearningRate.base_lr": 0.02, "log_iter": 6, "TextEncoder.dropout": 0.02, "keep_checkpoints": 9}


def command(*arguments):
    assert not main(list(map(str, arguments)))


def scores(weights, data, folder):
    command("eval", "--weights", weights, "--data", data, "--output_eval", folder)
    return json.loads((folder / "metrics.json").read_text("utf-8"))


@pytest.fixture(scope="module")
def settings(references, tmp_path_factory):
    start = {
        "pretrain_weights": str(references / "BertForMaskedLM"),
        "save_dir": tmp_path_factory.mktemp("runs"),
    }
    return {**QUICKLY, **start, "epoch": 12, "snapshot_epoch": 6, "reserved_tokens": ["<Cut>"]}


@pytest.fixture(scope="module")
def run(reviews, settings):
    return ppcore.train("bert_finetune", reviews, settings)


@pytest.fixture(scope="module")
def bundle(run):
    command("export", "--weights", run.final, "--output_dir", run.folder)
    return run.folder / "bert_finetune"


def test_a_classifier_learns_from_reserved_tokens(run):
    assert run.metrics["accuracy"] == run.metrics["macro_F1"] == 1
    assert "Confusion" in (run.folder / "report.html").read_text("utf-8")
    assert tensors(run.final)["encoder.word_embeddings.weight"].shape == (100, 8)


def test_the_bundle_scores_and_tokenises_as_the_checkpoint(run, bundle, reviews, tmp_path):
    lines = (reviews / "dev.tsv").read_text("utf-8") + "\n" + "\n".join(f"film {n}\t好" for n in "abcdefgh")
    (tmp_path / "dev.tsv").write_text(lines + "\n<Cut>\t好", "utf-8")
    from_checkpoint = scores(run.final, tmp_path / "dev.tsv", tmp_path)
    assert 0.5 < from_checkpoint["accuracy"] < 1
    assert scores(bundle, tmp_path / "dev.tsv", tmp_path) == from_checkpoint

    text = "hello bert[unused17],<Cut>"
    ids = ppcore.load(bundle).processor.tokenizer.encode(text).ids.tolist()
    assert ids == Tokenizer.from_file(str(bundle / "tokenizer.json")).encode(text).ids
    assert (ids[3], ids[5]) == (18, 25)


def test_the_server_keeps_reserved_tokens(bundle):
    description, model = Bundle.open(bundle).description, ppcore.load(bundle)
    texts = ["the film[unused3].", "the film<Cut>.", {"text": "a", "text_pair": "film[unused3]."}]
    with TestClient(create_app(description, model, Limits()), "http://127.0.0.1") as client:
        answers = client.post("/predict", json={"inputs": texts}).json()["predictions"]
    assert [answer["label"] for answer in answers[:2]] == ["好", "坏"]
    assert [answer["score"] for answer in answers] == pytest.approx(
        [found.score for found in model.predict(texts)]
    )


def test_infer_answers_in_the_files_order(run, tmp_path, capsys):
    command("infer", "--weights", run.final, "--infer_text", "the film[unused3].")
    assert capsys.readouterr().out.startswith("好\t")
    (tmp_path / "new.txt").write_text("the film is very very<Cut>.\na[unused3].\nis a<Cut>.\n")
    command("infer", "--weights", run.final, "--infer_file", tmp_path / "new.txt", "--output_dir", tmp_path)
    with (tmp_path / "new_predictions.csv").open(encoding="utf-8-sig") as file:
        assert [row["prediction"] for row in csv.DictReader(file)] == ["坏", "好", "坏"]


def test_the_answers_so_far_are_on_disk_while_infer_runs(run, tmp_path, monkeypatch):
    def cells(self, prediction):
        on_disk.append(table.is_file() and "answered" in table.read_text("utf-8"))
        return ["answered", "1"]

    on_disk, table = [], tmp_path / "new_predictions.csv"
    monkeypatch.setattr("ppcore.tasks.text.classification.TextClassificationTask.cells", cells)
    (tmp_path / "new.txt").write_text("a film\nthe film\n")
    ppcore.infer(run.final, infer_file=tmp_path / "new.txt", output_dir=tmp_path)
    assert on_disk == [False, True]


def test_resuming_changes_nothing(run, reviews, settings, tmp_path):
    checkpoint = min(run.folder.glob("[0-9]*.pdparams"), key=lambda path: int(path.stem))
    resumed = ppcore.train("bert_finetune", reviews, settings | {"save_dir": tmp_path}, resume=checkpoint)
    assert_same_tensors(resumed.final, run.final)


def test_a_checkpoint_can_be_fine_tuned_again_with_frozen_layers(run, reviews, tmp_path, capsys):
    changes = {"pretrain_weights": str(run.final), "save_dir": tmp_path, "max_iters": 2}
    again = ppcore.train("distilbert_finetune", reviews, changes)
    before, after = tensors(run.final), tensors(again.final)
    assert [name for name in before if "emb" in name and (before[name] == after[name]).all()] == [
        "encoder.word_embeddings.weight"
    ]
    assert again.metrics["accuracy"] == 1
    assert "train.tsv:2 has a reserved token, but the token embeddings are frozen" in capsys.readouterr().err


def test_a_masked_model_learns_and_scores_the_same_in_its_bundle(references, tmp_path):
    for name in ("train.txt", "dev.txt"):
        (tmp_path / name).write_text("".join("good " * (n % 7 + 2) + "film\n" for n in range(48)))
    start = {"pretrain_weights": str(references / "DistilBertForMaskedLM"), "save_dir": tmp_path}
    by_heart = {"TrainDataset.split": "all", "EvalDataset.split": "all", "epoch": 8, "snapshot_epoch": 8}
    run = ppcore.train("bert_mlm", tmp_path, {**QUICKLY, **start, **by_heart})
    losses = [line["loss"] for line in metric_lines(run.folder) if "loss" in line]
    assert losses[-1] < losses[0] / 2
    assert run.metrics["accuracy"] > 0.5
    command("export", "--weights", run.final, "--output_dir", run.folder)
    assert (
        ppcore.evaluate(run.folder / "bert_mlm", tmp_path, ["EvalDataset.split=all"]).metrics == run.metrics
    )


def test_macro_f1_by_hand():
    counts = confusion_counts([0, 0, 0, 1, 1, 2], [0, 0, 1, 1, 1, 1], 4)
    found = score_classes(counts, "abcd")
    assert found["accuracy"] == pytest.approx(4 / 6)
    assert found["macro_F1"] == pytest.approx(np.mean([0.8, 2 / 3, 0]))
    assert (found["precision/b"], found["recall/b"]) == (0.5, 1)


@pytest.mark.parametrize("verb", ["prune", "quantize"])
def test_slimming_on_a_new_file_is_scored_on_rows_that_it_leaves_out(
    run, reviews, tmp_path, monkeypatch, verb
):
    rows = (reviews / "train.tsv").read_text("utf-8").splitlines()
    (tmp_path / "new.tsv").write_text(
        "\n".join([rows[0], *(f"{n} {row}" for n, row in enumerate(rows[1:]))]), "utf-8"
    )

    def stop(checked, facts, **_):
        experiment = resolve(checked, facts)
        raise LookupError(
            *({row.text for row in experiment.dataset(key).rows} for key in ("TrainDataset", "EvalDataset"))
        )

    for module in ("finetune", "quantize"):
        monkeypatch.setattr(f"ppcore.workflows.slim.{module}.train", stop)
    with pytest.raises(LookupError) as stopped:
        getattr(ppcore, verb)(
            run.final, tmp_path / "new.tsv", **({"ratio": 0.2} if verb == "prune" else {"qat": True})
        )
    learnt, scored = stopped.value.args
    assert scored and not learnt & scored
