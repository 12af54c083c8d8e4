"""Training end to end on real photos. tests/sweeps/learn_handful.py does the same for every family."""

from tests.sweeps.learn_handful import GOAL, learn

ADAM = {"OptimizerBuilder": {"optimizer": {"type": "Adam"}, "regularizer": None}}


def test_yolov3_with_mobilenet_learns_a_handful_of_photos(shared, tmp_path):
    roadsign = shared / "data/roadsign"
    score = learn("yolov3_mobilenet_v1_roadsign", roadsign, tmp_path, 60, 1e-3, ADAM, photos=4, size=64)
    assert score > GOAL
