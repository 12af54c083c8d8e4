import json

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ppcore.data.detection.labelled import COCODataSet, LabelledFolder
from ppcore.errors import UserError
from ppcore.metrics.coco import COCO_KEYS, coco_results, read_results
from ppcore.metrics.detection import score_detections
from tests.support.datasets import detections, labelled_set, noisy_detections


def test_coco_eval_case_gives_its_published_numbers_without_images(shared):
    folder = shared / "data/coco-eval-case"
    expected = json.loads((folder / "expected_bbox_stats.json").read_text())
    by_config = COCODataSet(dataset_dir=str(folder), anno_path="instances_val2014_100.json")
    for source in (by_config, LabelledFolder(str(folder), "val")):
        dataset = source.load(needs_images=False)
        found = read_results(folder / "instances_val2014_fakebbox100_results.json", dataset)
        scores = score_detections(dataset, found)
        assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-9)


def test_written_results_score_the_same_in_pycocotools(shared):
    folder = shared / "data/coco-val-mini"
    dataset = LabelledFolder(str(folder), "val").load()
    found = noisy_detections(dataset, seed=1)
    truth = COCO(folder / "annotations/instances_val2017.json")
    peer = COCOeval(truth, truth.loadRes(coco_results(dataset, found)), "bbox")
    peer.evaluate(), peer.accumulate(), peer.summarize()
    scores = score_detections(dataset, found)
    assert [scores[key] for key in COCO_KEYS] == pytest.approx(list(peer.stats), abs=1e-6)
    assert scores["AP/person"] == pytest.approx(peer.eval["precision"][:, :, 0, 0, -1].mean(), abs=1e-6)


@pytest.mark.parametrize(
    ("map_type", "recorded"), [("11point", 0.3766414926041311), ("integral", 0.3428643607717657)]
)
def test_voc_map_equals_paddledetections(shared, map_type, recorded):
    """Recorded from PaddleDetection 2.6's DetectionMAP on the same boxes, a fifth of them difficult."""
    dataset = LabelledFolder(str(shared / "data/bccd"), "val").load()
    for image in dataset.images:
        image.difficult[::5] = True
    scores = score_detections(dataset, noisy_detections(dataset, seed=2), map_type=map_type)
    assert scores["mAP"] == pytest.approx(recorded, abs=1e-9)


def test_rates_and_threshold_by_hand():
    a, b, c, far = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10], [60, 60, 70, 70]
    dataset = labelled_set([[(a, 0), (b, 0), (c, 1)]])
    found = [detections((a, 0, 0.9), (far, 0, 0.8), (b, 0, 0.7), (far, 1, 0.3), (a, 0, 0.2))]
    scores = score_detections(dataset, found, map_type="integral")
    assert scores["best_threshold"] == pytest.approx(0.5)
    assert scores["mAP/cat"] == pytest.approx((1 + 2 / 3) / 2)
    assert [scores[f"{key}/cat"] for key in ("precision", "recall", "F1")] == pytest.approx([2 / 3, 1, 0.8])
    assert (scores["F1/dog"], scores["F1"]) == pytest.approx((0, 2 / 3))


def test_no_detections_score_zero_and_offer_no_threshold():
    scores = score_detections(labelled_set([[([0, 0, 10, 10], 0)], []]), [detections(), detections()])
    assert (scores["mAP"], scores["AP"], scores["F1"]) == (0, 0, 0)
    assert "best_threshold" not in scores


def test_a_set_with_no_boxes_can_be_scored():
    assert score_detections(labelled_set([[]]), [detections(([0, 0, 5, 5], 0, 0.9))])["mAP"] == 0


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"image_id": 9, "category_id": 0, "bbox": [0, 0, 1, 1], "score": 1}, "image_id 9"),
        ({"image_id": 0, "category_id": 7, "bbox": [0, 0, 1, 1], "score": 1}, "category_id 7"),
        ({"image_id": 0, "category_id": 0, "bbox": [0, 0, 1], "score": 1}, "bbox as"),
    ],
)
def test_results_for_other_data_are_refused(tmp_path, row, words):
    (tmp_path / "bbox.json").write_text(json.dumps([row]))
    with pytest.raises(UserError, match=f"bbox.json: result 1 .*{words}"):
        read_results(tmp_path / "bbox.json", labelled_set([[]]))
