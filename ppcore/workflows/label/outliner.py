"""Outlines from boxes and clicks. SAM looks at each photo once, and what it saw is kept in the cache."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ppcore.config.overrides import Overrides
from ppcore.data.checking.checked import log_once
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.loaded_model import CheckpointModel
from ppcore.experiment.opening import open_checkpoint
from ppcore.experiment.request import Request
from ppcore.files import read_bytes
from ppcore.media.image import as_image
from ppcore.processors.outlines import mask_of, network_input, prompts_of, tidied
from ppcore.structures import Array, Detections, Masks
from ppcore.workflows.label.feature_cache import FeatureCache
from ppcore.workflows.label.photos import short_hash

CONFIG = "sam2_tiny"

_ON_DISK, _IN_MEMORY = 500, 4  # photos, at 8 MB each on the disk and twice that in memory


class _Seen(NamedTuple):
    size: Array  # the photo's height and width
    coarse: Array  # the three maps of `ImageFeatures`
    middle: Array
    fine: Array


class Outliner:
    """SAM behind a cache. Its methods may be called from several threads at once."""

    def __init__(self, model: CheckpointModel) -> None:
        import paddle

        from ppcore.modeling.layers import freeze

        self.files = model.files
        self._network, self._fast, self._device = (
            model.network,
            model.settings.fast_kernels,
            paddle.get_device(),
        )
        self._cache = FeatureCache(self.files, type(self).__name__, self._network.side)
        self._recent: dict[str, _Seen] = {}
        self._looking, self._answering = threading.Lock(), threading.Lock()
        freeze(self._network)  # `no_grad` would reach into other threads
        for block in self._network.backbone.blocks:
            for norm in (block.attention_norm, block.mlp_norm):
                norm.register_forward_pre_hook(self._give_way)
        with self._running():  # else the first click would wait seconds for the kernels to load
            self._network.warm_up()

    @classmethod
    def open(cls, weights: str | Path | None = None, overrides: Overrides | None = None) -> "Outliner":
        request = Request(CONFIG, overrides=overrides)
        with request.as_guest():
            config = request.compose().with_flags({"weights": weights})
            return cls(open_checkpoint(CheckedConfig.of(config)))

    def prepare(self, image: Any, *, bgr: bool = False) -> None:
        """Do the slow part for a photo now. A call of `outline` in another thread goes ahead of it."""
        self._seen(image, bgr)

    def outline(
        self,
        image: Any,
        boxes: Any = None,
        points: Any = None,
        point_labels: Any = None,
        *,
        tidy: bool = False,
        bgr: bool = False,
    ) -> Detections:
        """A mask for each box, in their order, or one for a set of clicks, in the upright photo's pixels.

        A row's box is that of its mask, and its score is the IoU that SAM expects the mask to have.

        Args:
            image: A path, a file's bytes, a Pillow image or an array.
            boxes: [N, 4], xyxy.
            points: [P, 2] clicks. With one box, they refine it.
            point_labels: For each click, 1 on the object, which is the default, or 0 off it.
            tidy: Remove specks and pinholes, and cut the mask to its box unless clicks refine that.
            bgr: An array is in OpenCV's channel order.
        """
        import paddle

        from ppcore.modeling.sam.decoder import ImageFeatures

        prompts = prompts_of(boxes, points, point_labels)
        sides, *maps = self._seen(image, bgr)
        size, patches, scores = (int(sides[0]), int(sides[1])), [], []
        with self._answering, self._running():
            features = ImageFeatures(*map(paddle.to_tensor, maps))
            for prompt in prompts:
                marked = map(paddle.to_tensor, prompt.as_points(size, self._network.side))
                logits, qualities = self._network.answer(features, *marked)
                chosen = prompt.choose(logits, qualities)
                patch = mask_of(logits[chosen], size)
                patches.append(tidied(patch, None if len(prompt.clicks) else prompt.box) if tidy else patch)
                scores.append(qualities[chosen])
        bounds = np.array([patch.box for patch in patches], np.float32).reshape(-1, 4)
        class_ids, masks = np.zeros(len(scores), np.int64), Masks(tuple(patches), size)
        return Detections(bounds, np.array(scores, np.float32), class_ids, ("object",), masks=masks)

    def _seen(self, source: Any, bgr: bool) -> _Seen:
        if isinstance(source, str | os.PathLike | bytes):  # a file is known without being decoded
            digest = short_hash(source if isinstance(source, bytes) else read_bytes(Path(source)))
        else:
            source, bgr = as_image(source, bgr, "auto"), False
            digest = short_hash(ascii(source.shape).encode() + source.tobytes())
        if (seen := self._recall(digest)) is None:
            with self._looking:  # another thread may be at this very photo
                seen = self._recall(digest) or self._look(as_image(source, bgr, "auto"), digest)
        others = [item for item in self._recent.items() if item[0] != digest]
        self._recent = dict([*others, (digest, seen)][-_IN_MEMORY:])  # replaced whole, so it needs no lock
        return seen

    def _recall(self, digest: str) -> _Seen | None:
        if seen := self._recent.get(digest):
            return seen
        stored = self._cache.get(digest, _Seen)
        return _as(np.float32, stored) if stored else None

    def _look(self, image: Array, digest: str) -> _Seen:
        import paddle

        from ppcore.kernels import tuned_for_batches

        pixels = network_input(image, self._network.side)
        with self._running(), tuned_for_batches():
            maps = [each.numpy() for each in self._network.look(paddle.to_tensor(pixels))]
        stored = _as(np.float16, _Seen(np.array(image.shape[:2]), *maps))
        try:
            self._cache.put(digest, stored)
            self._cache.keep_newest(_ON_DISK)
        except OSError as error:
            log_once(logging.WARNING, f"{self._cache.folder}: features are not kept ({error.strerror}).")
        return _as(np.float32, stored)  # rounded, so that an outline is the same with the cache and without

    @contextmanager
    def _running(self) -> Iterator[None]:
        from ppcore.engine.device import on_device
        from ppcore.kernels import fast_kernels

        with on_device(self._device), fast_kernels(self._network, self._fast):
            yield

    def _give_way(self, *_: object) -> None:
        """The encoder waits here while a prompt is answered, which thus has the cores to itself."""
        with self._answering:
            pass


def _as(dtype: type, seen: _Seen) -> _Seen:
    return _Seen(seen.size, *(each.astype(dtype) for each in seen[1:]))
