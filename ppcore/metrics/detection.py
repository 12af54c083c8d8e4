"""All the scores of a detector on one split, as the flat table of `metrics.json`."""

from collections.abc import Mapping, Sequence

import numpy as np

from ppcore.data.dataset import LabelledImages
from ppcore.metrics.coco import coco_scores
from ppcore.metrics.voc import MapType, rank_detections
from ppcore.structures import Detections

DEFAULT_THRESHOLD = 0.5
CLASS_COLUMNS = ("mAP", "AP", "precision", "recall", "F1")


def score_detections(
    dataset: LabelledImages, found: Sequence[Detections], *, map_type: MapType = "11point"
) -> dict[str, float]:
    """VOC's `mAP`, COCO's twelve numbers, and `precision`, `recall` and `F1` at `best_threshold`.

    Each class that has boxes adds `mAP/<name>`, `AP/<name>`, `precision/<name>`, `recall/<name>` and
    `F1/<name>`. With no correct detection at all, there is no `best_threshold`.
    """
    ranking = rank_detections(dataset, found)
    coco, coco_by_class = coco_scores(dataset, found)
    scores = {"mAP": ranking.mean_average_precision(map_type), **coco}

    threshold = ranking.best_threshold()
    is_kept = ranking.scores >= (DEFAULT_THRESHOLD if threshold is None else threshold)
    kept = np.bincount(ranking.class_ids[is_kept], minlength=len(ranking.wanted))
    hits = np.bincount(ranking.class_ids[is_kept & ranking.is_hit], minlength=len(ranking.wanted))
    scores |= _rates(hits.sum(), kept.sum(), ranking.wanted.sum())
    if threshold is not None:
        scores["best_threshold"] = threshold
    for index, voc_ap in ranking.average_precisions(map_type).items():
        row = {
            "mAP": voc_ap,
            "AP": coco_by_class[index],
            **_rates(hits[index], kept[index], ranking.wanted[index]),
        }
        scores |= {f"{column}/{dataset.class_names[index]}": value for column, value in row.items()}
    return scores


def class_scores(scores: Mapping[str, float]) -> dict[str, list[float]]:
    """The `CLASS_COLUMNS` of each class, by name, out of the flat table."""
    names = [key.removeprefix("F1/") for key in scores if key.startswith("F1/")]
    return {name: [scores[f"{column}/{name}"] for column in CLASS_COLUMNS] for name in names}


def _rates(hits: int, kept: int, wanted: int) -> dict[str, float]:
    return {
        "precision": float(hits / max(kept, 1)),
        "recall": float(hits / max(wanted, 1)),
        "F1": float(2 * hits / max(kept + wanted, 1)),
    }
