"""The model that labels. It looks at each photo once, and what it saw is kept in the cache."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ppcore.console import show_progress
from ppcore.data.dataset import LabelledImages
from ppcore.errors import UserError, is_too_many
from ppcore.experiment.loaded_model import CheckpointModel, LoadedModel
from ppcore.media.image import read_image
from ppcore.metrics.detection import DEFAULT_THRESHOLD
from ppcore.runtime.bundle import as_plain
from ppcore.structures import Array
from ppcore.tasks.unseen import which_are_learnt
from ppcore.workflows.label.feature_cache import FeatureCache
from ppcore.workflows.label.objects import logit
from ppcore.workflows.label.photos import Photo

log = logging.getLogger(__name__)


class Proposals(NamedTuple):
    """What a model saw in one photo."""

    size: Array  # the photo's height and width
    boxes: Array  # [N, 4] xyxy in the photo's pixels
    features: Array  # [N, D], from which each box's scores follow
    summary: Array  # a vector that is alike for photos that are


class Labeller(ABC):
    """A detector behind a cache. `identity` is whatever else than the photo decides what it sees."""

    learns: bool
    """Whether examples can teach it classes, by a probe on its features."""

    def __init__(self, model: LoadedModel, *identity: object) -> None:
        self.predictor = model.predictor()
        self.class_names = self.predictor.class_names
        own = self.predictor.processor.threshold
        self.threshold = DEFAULT_THRESHOLD if own is None else own
        self.files, self._task, self._facts = model.files, model.task, model.facts
        self.cache = FeatureCache(self.files, type(self).__name__, *identity)

    @staticmethod
    def of(model: LoadedModel) -> "Labeller":
        if model.task.shape is None:
            raise UserError(
                f"label draws boxes, and this is a model of {type(model.task).__name__}. Name a detector."
            )
        if isinstance(model, CheckpointModel) and model.task.takes_prompts:
            return PromptedLabeller(model)
        return TrainedLabeller(model)

    @abstractmethod
    def look(self, image: Array) -> Proposals: ...

    @abstractmethod
    def logits(self, proposals: Proposals) -> Array:
        """[N, C], for each of `class_names`."""

    def learnt_among(self, examples: LabelledImages) -> set[Path]:
        """Those that the model was trained on."""
        is_learnt = which_are_learnt(self._task, examples, self._facts)
        return {examples.images[row].path for row in np.flatnonzero(is_learnt)}

    def look_at_all(self, photos: Sequence[Photo]) -> list[Photo]:
        """Fill the cache, and return the photos that can be read."""
        new = {photo.digest: photo for photo in photos if photo.digest not in self.cache}
        log.info("Looking at %d photos; %d more are known already.", len(new), len(photos) - len(new))
        faults: dict[str, str] = {}
        for photo in show_progress(new.values(), "looking"):
            try:
                image = read_image(photo.path)
            except UserError as error:
                faults[photo.digest] = str(error)
                log.warning("Skipped %s", error)
            else:
                self._remember(photo, image)
        if is_too_many(len(faults), len(photos)):
            raise UserError("\n".join(faults.values()))
        return [photo for photo in photos if photo.digest not in faults]

    def proposals(self, photo: Photo) -> Proposals:
        """From the cache. An entry that is lost or damaged is made again."""
        return self.cache.get(photo.digest, Proposals) or self._remember(photo, read_image(photo.path))

    def _remember(self, photo: Photo, image: Array) -> Proposals:
        proposals = self.look(image)
        self.cache.put(photo.digest, proposals)
        return proposals


class PromptedLabeller(Labeller):
    """OWL-ViT. Its tokens do not depend on the prompts, so they serve every later run."""

    learns = True

    def __init__(self, model: CheckpointModel) -> None:
        predictor = model.predictor()
        if predictor.slicing:
            raise UserError("A model that takes prompts labels whole photos. Leave tiles out.")
        steps = as_plain(predictor.processor)
        backbone = model.experiment.config.get("ViT")
        super().__init__(model, steps["sample_transforms"], steps["batch_transforms"], backbone)
        self.network, self.fast = model.network, model.settings.fast_kernels

    def look(self, image: Array) -> Proposals:
        import paddle

        from ppcore.kernels import fast_kernels, to_device

        batch = self.predictor.processor.preprocess([{"image": image}])
        with paddle.no_grad(), fast_kernels(self.network, self.fast):
            found = self.network(to_device(batch))
        tokens, boxes = found.tokens.numpy()[0], found.boxes.numpy()[0]
        boxes = boxes / np.tile(batch["scale_factor"][0, ::-1], 2)
        return Proposals(np.array(image.shape[:2]), boxes, tokens.astype(np.float16), tokens.mean(axis=0))

    def logits(self, proposals: Proposals) -> Array:
        import paddle

        with paddle.no_grad():
            return self.network.class_head(paddle.to_tensor(proposals.features.astype(np.float32))).numpy()


class TrainedLabeller(Labeller):
    """Any other detector, or a bundle. Its features are its scores."""

    learns = False

    def __init__(self, model: LoadedModel) -> None:
        super().__init__(model, as_plain(model.predictor().processor))

    def look(self, image: Array) -> Proposals:
        (found,) = self.predictor.run([self.predictor.processor.sample(image)])
        scores = np.zeros((len(found), len(self.class_names)), np.float32)
        scores[np.arange(len(found)), found.class_ids] = found.scores
        thumbnail = cv2.resize(image, (8, 8), interpolation=cv2.INTER_AREA)
        return Proposals(np.array(image.shape[:2]), found.boxes, scores, thumbnail.ravel())

    def logits(self, proposals: Proposals) -> Array:
        return logit(proposals.features)
