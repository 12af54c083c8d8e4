"""Running a frozen backbone once for each image, and not once in each epoch."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from paddle import Tensor

from ppcore.console import show_progress
from ppcore.data.dataset import Dataset, LabelledImage
from ppcore.engine.trainer import Callback, Trainer
from ppcore.experiment.core import Experiment
from ppcore.files import cache_dir, write_atomically
from ppcore.kernels import to_device
from ppcore.modeling.model import Model
from ppcore.slim.distillation import evaluating
from ppcore.slim.settings import SECTIONS
from ppcore.structures import Array

log = logging.getLogger(__name__)


def has_fixed_features(experiment: Experiment, model: Model) -> bool:
    """Whether the model's `feature_layer` would give the same for an image all through the run."""
    parts = experiment.parts
    if model.feature_layer is None or parts.keys() & SECTIONS.keys():
        return False
    training, evaluation = (
        [*parts[key].sample_transforms, *parts[key].batch_transforms] for key in ("TrainReader", "EvalReader")
    )
    backbone = set(_backbone_of(model))
    is_frozen = experiment.settings.unfreeze_epoch is None and backbone <= set(experiment.frozen_names(model))
    return is_frozen and training == evaluation


def _backbone_of(model: Model) -> dict[str, Tensor]:
    return {
        name: tensor
        for name, tensor in model.state_dict().items()
        if name.startswith(f"{model.feature_layer}.")
    }


class FeatureCache(Callback):
    """Fills in the features before the first step, when the weights are those of any resumed run.

    They are kept on the disk too, by the weights, the transforms and the image's bytes.
    """

    def __init__(self, experiment: Experiment, model: Model) -> None:
        self.experiment, self.model = experiment, model
        self._images: dict[Path, LabelledImage] = {}
        self._features: dict[Path, Array] = {}

    def stand_in(self, dataset: Any) -> Dataset:
        """The set with features for its samples. It can be read once the run has begun."""
        self._images |= {image.path: image for image in dataset.images}
        return replace(dataset, features=self._features)

    def before_run(self, trainer: Trainer) -> None:
        ranks, images = trainer.ranks, list(self._images.values())
        with ranks.no_timeout():
            own = self._features_of(images[ranks.rank :: ranks.size], shows_progress=ranks.is_main)
        for part in ranks.gather(own):
            self._features |= part

    def _features_of(self, images: Sequence[LabelledImage], shows_progress: bool) -> dict[Path, Array]:
        predictor = self.experiment.predictor(self.model, "EvalReader")
        folder = cache_dir() / "features" / self._fingerprint(predictor.processor)
        files = {image.path: folder / f"{image.image_id}.npy" for image in images}
        found = {}
        for path, file in files.items():
            with suppress(OSError, ValueError, EOFError):  # the cache is only ever a shortcut
                found[path] = np.load(file)
        if missing := [path for path in files if path not in found]:
            log.info("The backbone is frozen, so it sees each of %d new images once.", len(missing))
        size = predictor.batch_size
        with evaluating(self.model):
            for start in show_progress(range(0, len(missing), size), "features", is_shown=shows_progress):
                paths = missing[start : start + size]
                batch = to_device(predictor.processor.preprocess([{"im_file": path} for path in paths]))
                for path, row in zip(paths, self.model.features(batch["image"]).numpy(), strict=True):
                    found[path] = row
                    with suppress(OSError), write_atomically(files[path]) as cached:
                        np.save(cached, row)
        return found

    def _fingerprint(self, processor: Any) -> str:
        backbone = self.experiment.plans["architecture"].arguments[str(self.model.feature_layer)]
        shape = [(plan.cls.__name__, sorted(plan.arguments.items())) for plan in backbone.walk()]
        settings = version("ppcore"), shape, processor.sample_transforms, processor.batch_transforms
        digest = hashlib.sha256(ascii(settings).encode())
        for tensor in _backbone_of(self.model).values():
            digest.update(np.ascontiguousarray(tensor.numpy()).data)
        return digest.hexdigest()[:32]
