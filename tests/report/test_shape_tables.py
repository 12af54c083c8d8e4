"""A model of shapes is shown class by class with those shapes' scores."""

import pytest

import ppcore
from ppcore.report.comparison import Comparison, RunSummary
from tests.support import ROOT

STORED = ROOT / "tests/stored_formats/123bae8"


@pytest.mark.parametrize(("run", "score"), [("quick_seg", "mask_AP"), ("quick_pose", "keypoint_AP")])
def test_on_the_console_and_in_a_comparison(run, score, tmp_path):
    result = ppcore.evaluate(STORED / "runs" / run / "model_final", STORED / "data/bars")
    summary = RunSummary(run, tmp_path, {}, result.metrics, [], True, None, None, None)
    assert str(result).split()[1:4] == [*score.split("_"), "box"]
    for text in (str(result), str(Comparison([summary] * 2))):
        rows = [line.split()[:2] for line in text.splitlines()]
        assert all([name, f"{result.metrics[f'{score}/{name}']:.3f}"] in rows for name in ("red", "blue"))
