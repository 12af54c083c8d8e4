"""Every model config of PaddleDetection, unmodified."""

from functools import cache

import pytest

from ppcore.config import loader
from tests.sweeps.upstream_configs import outcomes, slim_outcomes, split_page, table, wordy

CLAIMED = ("yolov3", "ppyolo", "ppyoloe", "picodet", "rtdetr", "rtdetrv2", "smalldet", "ppvehicle")
WITH_SHAPES = ("ppyoloe_seg", "rotate/ppyoloe_r")


@pytest.fixture(scope="module")
def found(shared):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loader, "parse_yaml", cache(loader.parse_yaml))  # most files share their bases
        return {**outcomes(shared / "upstream-configs"), **slim_outcomes(shared / "upstream-configs")}


def test_the_claimed_families_are_nearly_whole(found):
    errors = [error for path, error in found.items() if any(map(path.is_relative_to, CLAIMED + WITH_SHAPES))]
    assert len(errors) == 151
    assert errors.count(None) >= 141


def test_the_rest_are_refused_in_a_few_lines(found):
    assert wordy(found) == {}
    refusal = str(next(error for path, error in found.items() if path.stem == "solov2_r50_fpn_1x_coco"))
    assert refusal.endswith("ppcore lacks SOLOv2. The nearest that it has is -c quick_seg.")


def test_the_manual_has_todays_table(found):
    assert split_page()[1] == table(found)
