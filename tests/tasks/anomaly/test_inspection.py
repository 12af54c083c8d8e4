import base64
import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import ppcore
from ppcore import UserError
from ppcore.tasks.anomaly import fitter
from ppcore.weights.files import read_weights
from ppcore.workflows.slim.benchmark import BundleEvaluator
from tests.support.parts import SPOT, TINY, fit_tiny, part, write_parts
from tests.support.serving import serving


@pytest.fixture(scope="module")
def bundle(inspector):
    return inspector / "bundle/quick_anomaly_n"


def test_a_run_has_its_scores_and_its_report(inspector):
    metrics = json.loads((inspector / "metrics.json").read_text())
    wanted = {"AUROC": 1, "AUROC/spot": 1, "threshold": 0.5, "image_recall": 1, "false_reject_rate": 0}
    assert {name: metrics[name] for name in wanted} == wanted
    assert metrics["pixel_AUROC"] > 0.95
    report = (inspector / "report.html").read_text()
    assert "from 20 good photos" in report
    assert "at most 13.9%" in report  # 1 - 0.05 ** (1 / 20)
    assert (report.count(", caught<"), report.count(", passed<")) == (4, 6)


@pytest.mark.parametrize("size", [(48, 96), (51, 83)])
def test_a_defect_is_found_where_it_is(bundle, size):
    model = ppcore.load(bundle)
    found = model.predict(part(99, SPOT, size))
    assert found.is_anomalous is True
    assert type(found.score) is float
    assert (found.heat_map.shape, found.heat_map.dtype) == (size, np.float32)
    np.testing.assert_allclose(found.regions.boxes[0], SPOT, atol=14)
    assert found.regions.masks[0][16:32, 56:72].mean() > 0.3
    assert found.regions.areas.sum() == (found.heat_map >= 0.5).sum()
    lenient = model.predict(part(99, SPOT, size), threshold=1)
    assert (lenient.score, lenient.is_anomalous, len(lenient.regions)) == (found.score, False, 0)


def test_an_answer_in_a_pipeline_is_plain_and_short(bundle):
    answer = ppcore.load(bundle).predict(part(99, SPOT))
    assert answer.heat_map.size
    found = ppcore.Detections(np.zeros((1, 4)), np.ones(1), np.zeros(1, int), data={"look": [answer]})
    plain = json.loads(json.dumps(found.to_dicts()))[0]["look"]
    assert list(plain) == ["score", "is_anomalous", "threshold", "regions"]
    assert plain["regions"][0]["area"] == answer.regions.areas[0]


def test_a_bundle_gives_the_checkpoints_answers_without_paddle(inspector, bundle, parts, tmp_path):
    photos = [str(path) for path in sorted(parts.glob("test/*/*.png"))]
    program = (
        "import json, sys; sys.modules['paddle'] = sys.modules['scipy'] = None; import ppcore\n"
        f"scores = ppcore.evaluate({str(bundle)!r}, {str(parts)!r}, output_eval={str(tmp_path)!r}).metrics\n"
        f"found = ppcore.load({str(bundle)!r}).predict({photos})\n"
        "print(json.dumps([scores['AUROC'], *(each.score for each in found)]))"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    expected = [found.score for found in ppcore.load(inspector / "best_model.pdparams").predict(photos)]
    np.testing.assert_allclose(json.loads(printed.stdout), [1, *expected], atol=2e-3)


def test_infer_writes_every_photos_verdict(bundle, parts, tmp_path):
    ppcore.infer(bundle, infer_dir=parts / "test", output_dir=tmp_path, save_table=tmp_path / "parts.csv")
    rows = list(csv.DictReader((tmp_path / "parts.csv").read_text("utf-8-sig").splitlines()))
    assert len({row["image"] for row in rows}) == 10
    assert all(
        (row["is_anomalous"] == "True") == ("spot" in row["image"]) == bool(row["area"]) for row in rows
    )
    assert Image.open(tmp_path / "spot/000.png").size == (96, 48)


def test_a_video_gets_a_verdict_for_each_frame(bundle, parts, tmp_path):
    frames = ppcore.load(bundle).stream([part(50), part(51, SPOT), part(52)])
    assert [frame.prediction.is_anomalous for frame in frames] == [False, True, False]
    ppcore.infer(bundle, infer_video=parts / "test/spot", output_dir=tmp_path)
    assert (tmp_path / "spot.mp4").stat().st_size
    assert (tmp_path / "predictions.csv").read_text().count("True") == 4


def test_the_server_sends_the_verdict_the_regions_and_the_heat(bundle, parts):
    photos = [parts / "test/good/000.png", parts / "test/spot/000.png"]
    expected = ppcore.load(bundle).predict(photos[1])
    with serving(bundle) as client:
        files = [("file", photo.read_bytes()) for photo in photos]
        good, bad = client.post("/predict", files=files).json()["predictions"]
        assert client.get("/v2/models/quick_anomaly_n").is_success
    assert (good["is_anomalous"], good["boxes"], bad["is_anomalous"]) == (False, [], True)
    assert bad["areas"] == pytest.approx(expected.regions.areas, abs=3)
    heat = Image.open(io.BytesIO(base64.b64decode(bad["heat_map"].partition(",")[2]))).convert("L")
    np.testing.assert_allclose(np.asarray(heat) / 255, expected.patch_scores, atol=0.01)


def test_bad_photos_choose_the_threshold_only_when_asked(inspector, parts, tmp_path):
    weights = shutil.copy(inspector / "best_model.pdparams", tmp_path)
    chosen = ppcore.evaluate(weights, parts, max_false_rejects=0, store_threshold=True).metrics["threshold"]
    assert chosen != 0.5
    assert ppcore.load(weights).predict(part(99)).threshold == chosen
    alone = fit_tiny(parts / "train/good", tmp_path, {"max_false_rejects": 0.001})
    assert ppcore.load(alone.best).predict(part(99)).score == pytest.approx(
        ppcore.load(weights).predict(part(99)).score, abs=1e-3
    )


def test_the_threshold_rejects_the_share_of_new_good_photos_that_was_asked(tmp_path):
    run = fit_tiny(write_parts(tmp_path / "photos", range(99)), tmp_path, {"max_false_rejects": 0.3})
    assert run.metrics["false_reject_rate"] == pytest.approx(0.3, abs=0.02)
    assert "99 good photos, each judged by a memory of others" in (run.folder / "report.html").read_text()
    found = ppcore.load(run.best).predict([part(seed) for seed in range(1000, 1100)])
    assert 8 <= sum(each.is_anomalous for each in found) <= 55
    assert read_weights(run.best).tensors["memory"].shape[1] == TINY["PatchMemory.memory_size"]


def test_photos_that_are_not_kept_between_the_passes_give_the_same_model(
    inspector, parts, tmp_path, monkeypatch
):
    monkeypatch.setattr(fitter, "_KEPT_BYTES", 100_000)
    again, first = (
        fit_tiny(parts, tmp_path, {"max_false_rejects": 0.001}).best,
        inspector / "best_model.pdparams",
    )
    limits = (read_weights(path).description["facts"]["distance_limit"] for path in (again, first))
    assert next(limits) == pytest.approx(next(limits), rel=0.01)


def test_check_names_a_bad_part_among_the_good(parts, tmp_path):
    folder = shutil.copytree(parts / "train/good", tmp_path / "good")
    Image.fromarray(part(77, SPOT)).save(folder / "slipped in.png")
    result = ppcore.check(folder, config="quick_anomaly_n", overrides=TINY)
    (problem,) = result.to_dict()["problems"]
    assert result.usable
    assert problem["cause"] == "unusual_photo"
    assert "slipped in.png" in problem["places"][0]


def test_tiles_find_a_tiny_defect_in_a_large_photo(tmp_path):
    size, speck = (150, 200), (150, 100, 156, 106)
    run = fit_tiny(write_parts(tmp_path / "good", range(6), size=size), tmp_path, {"slice_size": 64})
    model = ppcore.load(ppcore.export(run.best, output_dir=tmp_path / "bundle"))
    found = model.predict(part(9, speck, size))
    assert found.is_anomalous
    assert found.heat_map.shape == size
    np.testing.assert_allclose(found.regions.boxes[0], speck, atol=10)
    with pytest.raises(UserError, match="fit it again"):
        model.predict(part(9), slice_size=32)
    for change in ({"slice_size": 32}, {"image_size": 96}):
        with pytest.raises(UserError, match="fit it again"):
            ppcore.infer(run.best, None, TINY | change, config="quick_anomaly_n", infer_img="unread.png")


@pytest.mark.parametrize(("data", "split"), [(".", "validation"), ("train/good", "training")])
def test_int8_keeps_the_verdicts(bundle, parts, tmp_path, data, split):
    folder = ppcore.quantize(bundle, parts / data, output_dir=tmp_path, max_drop=0.2)
    assert json.loads((folder / "slim_report.json").read_text())["split"] == split
    model = ppcore.load(folder)
    assert [model.predict(part(60, spot)).is_anomalous for spot in (None, SPOT)] == [False, True]


def test_int8_that_raises_the_scores_is_refused_though_the_auroc_holds(bundle, parts, tmp_path, monkeypatch):
    def scores(self, scored, dataset):
        return [1, 0.7 if scored.folder == bundle else 0.6]

    monkeypatch.setattr(BundleEvaluator, "scores", scores)
    with pytest.raises(UserError, match=r"loses 0\.1000 .* deploy the float bundle"):
        ppcore.quantize(bundle, parts, output_dir=tmp_path, calibration_samples=1)
    assert not list(tmp_path.rglob("*.onnx"))


def test_what_cannot_be_fitted_is_refused_and_nothing_is_written(parts, tmp_path):
    with pytest.raises(UserError, match="at least 3"):
        fit_tiny(write_parts(tmp_path / "two", range(2)), tmp_path)
    with pytest.raises(UserError, match="must not be learnt"):
        fit_tiny(parts, tmp_path, {"TrainDataset.split": "all"})
    with pytest.raises(UserError, match="nothing to resume"):
        fit_tiny(parts, tmp_path, resume="earlier")
    with pytest.raises(UserError, match="takes no Prune"):
        fit_tiny(parts, tmp_path, {"Prune": {"ratio": 0.5}})
    assert not list(tmp_path.rglob("*.pdparams"))


def test_a_time_limit_takes_fewer_photos(parts, tmp_path):
    run = fit_tiny(parts / "train/good", tmp_path, minutes=1e-6)
    assert read_weights(run.best).description["facts"]["calibration"]["photos"] == 10
