"""Each detector, built from PaddleDetection's own file, against what PaddleDetection computes."""

import pytest

from tests.support.parity import MODELS, check_recorded_results


@pytest.mark.parametrize("name", MODELS)
def test_tensors_features_detections_and_losses_match(shared, name):
    check_recorded_results(shared, name)
