"""The settings that come with PaddleOCR's published networks, in an `inference.yml`, as processors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ppcore.errors import UserError
from ppcore.files import read_text
from ppcore.processors.detection import DetectionProcessor
from ppcore.processors.ocr import LineProcessor, RecResizeImg
from ppcore.processors.text_detection import DBPostProcess, ResizeForText, ReverseChannels
from ppcore.processors.transforms import Decode, NormalizeImage, PadBatch, Permute

TEXT_CLASS = "text"
_LONGEST_SIDE = 2000
_LINE_HEIGHT, _LINE_WIDTH = 48, 320


@dataclass(frozen=True)
class InferenceSettings:
    """Every value is text, as a dictionary holds such characters as `=` and `~`. With no file it is empty."""

    path: Path | None = None
    steps: Mapping[str, Any] = field(default_factory=dict)  # of preprocessing, by name
    post: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "InferenceSettings":
        try:
            document = yaml.load(read_text(path), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
            listed = document.get("PreProcess", {}).get("transform_ops", ())
            steps = {name: own for step in listed for name, own in step.items() if isinstance(own, dict)}
            return cls(path, steps, dict(document["PostProcess"]))
        except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
            raise UserError(
                f"{path}: is not PaddleOCR's, with a PreProcess and a PostProcess. Download it again."
            ) from None

    @property
    def characters(self) -> list[str]:
        return list(self.post.get("character_dict", ()))

    def detector(self) -> DetectionProcessor:
        """Files that come alone are those that RapidOCR passes on, so they get its settings."""
        self._require_post_process("DBPostProcess")
        post, resize, norm = (
            self.post,
            self.steps.get("DetResizeForTest", {}),
            self.steps.get("NormalizeImage", {}),
        )
        longest = resize.get("resize_long") or (
            resize.get("limit_type") == "max" and resize.get("limit_side_len")
        )
        try:
            mean, std = ([float(each) for each in norm.get(key, [0.5] * 3)][::-1] for key in ("mean", "std"))
            least = int(resize.get("limit_side_len", ResizeForText.least_side))
            steps = (
                Decode(),
                ResizeForText(int(longest or _LONGEST_SIDE), least_side=least),
                NormalizeImage(mean, std),
                Permute(),
            )
            find_lines = DBPostProcess(
                float(post.get("thresh", DBPostProcess.thresh)),
                float(post.get("unclip_ratio", DBPostProcess.unclip_ratio)),
                str(post.get("use_dilation", self.path is None)).lower() == "true",
                int(post.get("max_candidates", DBPostProcess.max_candidates)),
            )
            threshold = float(post.get("box_thresh", 0.5))
        except (TypeError, ValueError) as error:
            raise UserError(
                f"{self.path}: has a setting that cannot be used ({error}). Correct it."
            ) from None
        return DetectionProcessor(
            [*steps, ReverseChannels()], [PadBatch()], find_lines, [TEXT_CLASS], threshold
        )

    def recogniser(self, characters: Sequence[str], height: int | None, width: int | None) -> LineProcessor:
        """`height` and `width` are those that the graph demands, if it does."""
        self._require_post_process("CTCLabelDecode")
        stated = self.steps.get("RecResizeImg", {}).get("image_shape", [3, _LINE_HEIGHT, _LINE_WIDTH])
        try:
            shape = [3, height or int(stated[1]), width or int(stated[2])]
            resize = RecResizeImg(shape, max_width=width or 10 * shape[2], bgr=True)
        except (IndexError, TypeError, ValueError):
            raise UserError(f"{self.path}: image_shape is {stated}. Give [3, height, width].") from None
        return LineProcessor([Decode(), resize], [], characters)

    def _require_post_process(self, wanted: str) -> None:
        if (name := self.post.get("name", wanted)) != wanted:
            raise UserError(f"{self.path}: its PostProcess is {name}. Choose a model that has {wanted}.")
