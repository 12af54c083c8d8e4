"""A pipeline's bundle: a bundle for each stage, in a folder of its name, and the list of those stages."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.exporter.compare import Findings, Mismatch, compare_predictions
from ppcore.exporter.parity import SAMPLES, Trial, nudged, run_trials
from ppcore.exporter.staging import files_in
from ppcore.processors.transforms import image_of
from ppcore.runtime.bundle import DESCRIPTION, FORMAT_VERSION, STAGES, write_description
from ppcore.runtime.inputs import ImageInput
from ppcore.runtime.pipeline import Photo, Pipeline, with_answers
from ppcore.structures import Detections, Sample

_OBJECTS_CHECKED = 4  # in each photo


def describe_pipeline(folder: Path, name: str, stages: Sequence[Mapping[str, Any]], check: str) -> None:
    """Write the description, once the stages' folders are there. `check` says how the whole was checked."""
    values = {
        "format_version": FORMAT_VERSION,
        "name": name,
        STAGES: stages,
        "files": [file for file in files_in(folder) if file != DESCRIPTION],
        "checks": {STAGES: check},
        "written_by": f"ppcore {version('ppcore')}",
    }
    write_description(folder, values)


def check_pipeline(model: Any, exported: Any, real: Sequence[Sample]) -> str:
    """Both pipelines' later stages get the same objects, as a box that rounds another way is another crop."""
    assert isinstance(model, Pipeline) and isinstance(exported, Pipeline)
    rng = np.random.default_rng(0)
    images = [image_of(each, model.processor.stretch) for each in real] or [
        ImageInput().made_up(rng) for _ in range(SAMPLES)
    ]
    counts = {}

    def compare(trial: Trial, attempt: int) -> Findings:
        image = nudged(images[trial.samples[0]], attempt)
        found = next(model.first.run([{"image": image}]))[:_OBJECTS_CHECKED]
        photo = Photo(image, found, np.ones(len(found), bool))
        counts[trial] = _compare_answers(
            *(with_answers(each.stages, [photo])[0] for each in (model, exported))
        )
        return Findings()

    run_trials("The pipeline", [Trial((index,)) for index in range(len(images))], compare)
    total = sum(counts.values())
    return f"{total} answers in {len(images)} images the same" if total else "it found nothing to check on"


def _compare_answers(expected: Detections, actual: Detections) -> int:
    """Return how many there were."""
    count = 0
    for name, column in expected.data.items():
        for wanted, given in zip(column, actual.data[name], strict=True):
            if (wanted is None) != (given is None):
                raise Mismatch(f"the stage {name} runs on other objects")
            if wanted is not None:
                compare_predictions(wanted, given)
                count += 1
    return count
