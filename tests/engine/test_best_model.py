"""Which weights are called best, and what the run says of them."""

import json

import pytest

from ppcore.experiment.opening import with_own_weights
from ppcore.experiment.request import Request
from ppcore.tasks.detection.evaluation import DetectionEvaluator
from ppcore.weights.files import read_description


@pytest.fixture
def scripted(monkeypatch):
    """Makes the evaluations give these (mAP, AP) in turn."""

    def script(*scores):
        remaining, evaluate = iter(scores), DetectionEvaluator.result

        def with_next_scores(*arguments):
            evaluation = evaluate(*arguments)
            evaluation.metrics.update(zip(("mAP", "AP"), next(remaining), strict=True))
            return evaluation

        monkeypatch.setattr(DetectionEvaluator, "result", with_next_scores)

    return script


def test_ap_picks_the_best_and_the_report_is_of_that(detect, scripted):
    scripted((0.99, 0.66), (0.991, 0.64), (0.99, 0.66))
    run = detect({"epoch": 2})
    assert read_description(run.best)["epoch"] == 0
    assert run.metrics["AP"] == json.loads((run.folder / "metrics.json").read_text())["AP"] == 0.66
    last = json.loads((run.folder / "metrics.jsonl").read_text().splitlines()[-1])
    assert run.final_metrics["AP"] == last["AP"] == 0.64
    page = (run.folder / "report.html").read_text()
    assert "This is best_model.pdparams, from epoch 1" in page
    assert "best_model.pdparams</dd>" in page and "(val split)</dd>" in page
    assert "<b>0.660</b>" in page


def test_a_metric_that_the_user_names_picks_it(detect, scripted):
    scripted((0.99, 0.66), (0.991, 0.64))
    assert read_description(detect({"epoch": 2, "metric": "VOC"}).best)["epoch"] == 1


@pytest.mark.parametrize(("after", "warns"), [(0.4, True), (0.6, False)])
def test_fine_tuning_says_if_it_ends_below_its_start(detect, scripted, caplog, after, warns):
    start = detect({"max_iters": 1}, "start", evaluate=False).final
    scripted((0.9, 0.5), (0.9, after))
    detect({"max_iters": 1, "pretrain_weights": str(start)})
    assert ("they score AP 0.5000, and its best is" in caplog.text) == warns


def test_a_trained_config_uses_its_runs_weights_and_not_the_published(tmp_path):
    def weights(**named):
        request = Request("detr_r50_coco", overrides={"save_dir": tmp_path}, **named)
        return with_own_weights(request.check()).settings.weights

    assert (published := weights()).startswith("hf://")
    (tmp_path / "detr_r50_coco").mkdir()
    for name in ("model_final", "best_model"):
        (file := tmp_path / f"detr_r50_coco/{name}.pdparams").touch()
        assert weights() == str(file)
    assert weights(weights=published) == published
