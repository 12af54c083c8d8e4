import os
import signal

import paddle
import pytest

import ppcore
from ppcore.engine.time_limit import TimeLimit
from ppcore.errors import UserError
from ppcore.experiment.compose import compose_config
from ppcore.workflows.slim import compress as compressing
from ppcore.workflows.slim.benchmark import BundleEvaluator
from ppcore.workflows.slim.search_state import SearchState
from tests.support.slim import command, report_in

pytestmark = pytest.mark.long


def test_an_interrupted_search_continues_and_chooses_without_the_validation_set(
    detector, shapes, tmp_path, monkeypatch, capsys
):
    scored, trained_on, score, train = [], set(), BundleEvaluator.score, compressing.train

    def watched_score(evaluator, bundle, dataset):
        scored.append({image.path for image in dataset.images})
        return score(evaluator, bundle, dataset)

    def watched_train(checked, **options):
        trained_on.update(image.path for image in options["examples"].images)
        return train(checked, **options)

    monkeypatch.setattr(BundleEvaluator, "score", watched_score)
    monkeypatch.setattr(compressing, "train", watched_train)
    monkeypatch.setattr(compressing, "_PRUNING_ROUNDS", 1)
    arguments = ["--weights", detector, "--max_drop", 0.5, "--output_dir", "out", "--threads", 1]
    with monkeypatch.context() as patch:
        patch.setattr(TimeLimit, "after_step", lambda *_: os.kill(os.getpid(), signal.SIGTERM))
        assert command("compress", *arguments, "-o", "max_iters=4") == 1
    assert "The same command continues" in capsys.readouterr().err
    held_out, before = scored[0], len(scored)
    assert command("compress", *arguments, "-o", "max_iters=4") == 0
    output = "".join(capsys.readouterr())
    assert "Resuming from" in output

    report = report_in(bundle := tmp_path / "out/tiny_detector")
    tried = {row["name"]: row for row in report["tried"]}
    assert {"original", "original, INT8", "pruned 50%", "pruned 50%, INT8"} < tried.keys()
    assert any(name.endswith("32 px") for name in tried)
    chosen = tried[report["result"]["name"]]
    assert chosen["passes"]
    assert chosen["latency_ms"] <= 1.1 * min(row["latency_ms"] for row in tried.values() if row["passes"])
    assert report["result"]["size_bytes"] == (bundle / "model.onnx").stat().st_size
    size = ppcore.load(bundle).processor.sample_transforms[1].target_size
    assert size == report["result"]["details"].get("input_size", 64)
    assert (bundle / "slim_report.html").read_text().count("<circle") == 2 * len(tried)

    *choosing, original, result = scored
    assert len(choosing) == 2 * before + 4  # four to measure memory; the original's are not repeated
    assert len(original) == len(result) == 21
    assert not original & trained_on.union(*choosing)
    assert held_out and not held_out & trained_on and len(held_out | trained_on) == 16


def search_with_scores(detector, tmp_path, monkeypatch, pruned, *options):
    """The report of a search in which each model has a score on held-out and one on learnt examples."""

    def score(evaluator, bundle, dataset):
        known = {"original/float": (0.97, 0.97), "control/float": (0.94, 0.96)}
        on_held_out, on_learnt = known.get("/".join(bundle.folder.parts[-3:-1]), pruned)
        return on_held_out if len(dataset) == 4 else on_learnt

    monkeypatch.setattr(BundleEvaluator, "score", score)
    monkeypatch.setattr(compressing, "_PRUNING_ROUNDS", 1)
    arguments = ["--weights", detector, "--output_dir", "out", "--threads", 1, "-o", "max_iters=1", *options]
    assert command("compress", *arguments) == 0
    report = report_in(tmp_path / "out/tiny_detector")
    return report, {row["name"]: row["passes"] for row in report["tried"]}


@pytest.mark.parametrize(("on_learnt", "is_forgiven"), [(0.97, True), (0.94, False)])
def test_a_pruned_model_is_forgiven_lost_memory_but_not_damage(
    detector, tmp_path, monkeypatch, on_learnt, is_forgiven
):
    report, passes = search_with_scores(detector, tmp_path, monkeypatch, (0.935, on_learnt))
    assert report["baseline"]["details"]["memory"] == pytest.approx(0.03 - 0.01)
    assert passes["pruned 50%, INT8"] == is_forgiven
    assert not passes["original, INT8"]

    control = compose_config(None, weights=tmp_path / "out/tiny_detector_search/control/run/model_final")
    assert control.get("pretrain_weights") == compose_config(None, weights=detector).get("pretrain_weights")
    assert "Distill" not in control


def test_a_winner_that_is_over_the_budget_on_the_validation_set_gives_way(detector, tmp_path, monkeypatch):
    monkeypatch.setattr(compressing, "_LEAST_TRAINING_SECONDS", 10**9)
    monkeypatch.setattr(
        BundleEvaluator, "latencies", lambda _, bundles, __: [9.0] + [1.0] * (len(bundles) - 1)
    )
    report, passes = search_with_scores(detector, tmp_path, monkeypatch, (0.97, 0.5))
    assert report["drop"] <= report["max_drop"] and not passes["original, INT8"]
    assert "original, INT8 was turned down, as it loses 0.4700 on the validation set." in report["notes"]


def test_a_search_goes_on_strictly_when_the_first_weights_are_gone(detector, tmp_path, monkeypatch):
    gone = "pretrain_weights=gone.pdparams"
    report, passes = search_with_scores(detector, tmp_path, monkeypatch, (0.935, 0.97), gone)
    assert any("no control" in note and "gone.pdparams" in note for note in report["notes"])
    assert not passes["pruned 50%, INT8"]


def test_of_models_about_equally_fast_the_smallest_is_chosen(detector, tmp_path, monkeypatch):
    def chosen(original, original_int8, pruned_int8):
        times = {"original/float": original, "original/int8": original_int8, "pruned_50/int8": pruned_int8}

        def latencies(evaluator, bundles, dataset):
            folders = [bundle.folder.as_posix() for bundle in bundles]
            return [next((ms for part, ms in times.items() if part in path), 99.0) for path in folders]

        monkeypatch.setattr(BundleEvaluator, "latencies", latencies)
        report, _ = search_with_scores(detector, tmp_path, monkeypatch, (0.97, 0.97))
        return report["result"]["name"]

    assert chosen(20, 10, 10.5) == "pruned 50%, INT8"
    assert chosen(20, 10, 11.5) == "original, INT8"
    assert chosen(10, 10.5, 10.5) == "original"


@pytest.mark.parametrize(("options", "multiple"), [([], 16), (["--advanced_config", "own.yml"], 5)])
def test_pruned_widths_suit_vector_units_unless_the_user_says_otherwise(
    detector, tmp_path, monkeypatch, options, multiple
):
    (tmp_path / "own.yml").write_text("Prune: {round_to: 5}")
    search_with_scores(detector, tmp_path, monkeypatch, (0.97, 0.97), *options)
    pruned = tmp_path / "out/tiny_detector_search/pruned_50/run/model_final.pdparams"
    before, after = (paddle.load(str(file)) for file in (detector, pruned))
    widths = {
        len(after[name])
        for name in before
        if name.endswith(".weight") and len(after[name]) < len(before[name])
    }
    assert widths and all(width % multiple == 0 for width in widths)


def test_a_search_for_something_else_starts_afresh_and_a_strangers_folder_is_kept(tmp_path):
    SearchState(tmp_path / "search", {"weights": 1}, 60).once("step", lambda: 1)
    assert SearchState(tmp_path / "search", {"weights": 1}, 90).once("step", lambda: 2) == 1
    assert SearchState(tmp_path / "search", {"weights": 2}, 60).once("step", lambda: 3) == 3
    assert '"step": 1' in (tmp_path / "search/earlier/1/search.json").read_text()
    (tmp_path / "search/search.json").write_text('{"mine": 1}')
    with pytest.raises(UserError, match="is not a search"):
        SearchState(tmp_path / "search", {}, 60)
