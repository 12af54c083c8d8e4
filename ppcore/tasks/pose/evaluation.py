"""A top-down model's scores and report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.media.image import read_image
from ppcore.metrics.shapes import shape_results, shape_scores
from ppcore.processors.top_down import TopDownAffine, Window
from ppcore.report.gallery import data_address
from ppcore.structures import Array, Detections
from ppcore.structures.draw import draw_detections
from ppcore.tasks.detection.evaluation import write_results
from ppcore.tasks.evaluation import Evaluator
from ppcore.tasks.reported import ReportedEvaluation
from ppcore.templates import Markup, render

_SHOWN, _PICTURE = 24, TopDownAffine((160, 160))


@dataclass(frozen=True, kw_only=True)
class PoseEvaluation(ReportedEvaluation):
    dataset: LabelledImages
    found: Sequence[Detections]

    def write_results(self, folder: Path) -> None:
        super().write_results(folder)
        write_results(folder, shape_results(self.dataset, self.found, "keypoints"), "keypoint")


class PoseEvaluator(Evaluator):
    """COCO's keypoint scores, and each point's mean error as a share of its box's long side."""

    dataset: LabelledImages

    def __init__(self, dataset: LabelledImages) -> None:
        super().__init__(dataset)
        self.found: list[Detections] = []

    def update(self, index: int, prediction: Detections) -> None:
        self.found.append(prediction)

    def result(self) -> PoseEvaluation:
        dataset, found = self.dataset, self.found
        assert dataset.keypoints is not None
        errors = np.ma.stack(list(map(_errors, dataset.images, found)))
        by_point = zip(dataset.keypoints.names, errors.mean(axis=0).tolist(), strict=True)
        by_name = {name: error for name, error in by_point if error is not None}
        scores = {key: each for key, each in shape_scores(dataset, found, "keypoints").items() if each >= 0}
        scores |= {"keypoint_error": float(errors.mean())}
        return PoseEvaluation(
            scores | {f"keypoint_error/{name}": error for name, error in by_name.items()},
            title="Keypoints",
            note=f"{len(dataset)} objects, each in its labelled box",
            sections=partial(_sections, dataset, found, errors.mean(axis=1), by_name),
            dataset=dataset,
            found=found,
        )


def _errors(image: LabelledImage, found: Detections) -> Array:
    """[K], masked where a point has no label."""
    (truth,), (points,) = image.objects.columns["keypoints"], found.columns["keypoints"]
    side = max(*(image.boxes[0, 2:] - image.boxes[0, :2]), 1)
    return np.ma.masked_array(np.hypot(*(points - truth)[:, :2].T) / side, truth[:, 2] == 0)


def _sections(
    dataset: LabelledImages, found: Sequence[Detections], errors: Array, by_name: dict[str, float]
) -> list[Markup]:
    rows = []
    for index in np.argsort(-errors)[:_SHOWN].tolist():
        image = dataset.images[index]
        pictures = _pictures(image, image.objects, found[index])
        rows.append([*pictures, f"{errors[index]:.1%}", image.path.name])
    note = f"The {len(rows)} objects of {len(dataset)} whose points are farthest off."
    return [
        render("keypoints.html", rows=[[name, f"{error:.1%}"] for name, error in by_name.items()]),
        render("mistakes.html", note=note, header=["label", "answer", "mean error", "photo"], rows=rows),
    ]


def _pictures(image: LabelledImage, *objects: Detections) -> list[Markup]:
    view = _PICTURE.view(Window.around(image.boxes[0]))
    crop = cv2.warpAffine(read_image(image.path, stretch="auto"), view.matrix, _PICTURE.trainsize)
    named = (replace(each.transformed(view), class_names=("",)) for each in objects)
    addresses = (data_address(draw_detections(crop, each), 80) for each in named)
    return [render("image.html", address=address, name=image.path.name) for address in addresses]
