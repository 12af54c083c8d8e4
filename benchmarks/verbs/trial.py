"""One task's verbs on one input, each beside the least that it could cost."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ppcore
from benchmarks.verbs import costs
from benchmarks.verbs.costs import Cost
from benchmarks.verbs.inputs import Inputs, clip
from ppcore.media.image import read_image
from ppcore.media.video import VideoReader
from ppcore.runtime.predictor import Predictor
from ppcore.workflows.slim.quantize import CALIBRATION_SAMPLES


class Timing(NamedTuple):
    verb: str
    cost: Cost
    floor: float  # seconds


class Trial:
    def __init__(self, config: str, inputs: Inputs, work: Path) -> None:
        self.config, self.inputs, self.work = config, inputs, work
        self.weights = work / "output/run/model_final.pdparams"
        self.bundle = work / "output_inference/run"
        self.paddle_import = self._import("paddle")
        self.runtime_import = self._import("cv2, onnxruntime")

    def core_verbs(self, is_fitted: bool) -> Iterator[Timing]:
        """`is_fitted` is for a model that has no epochs."""
        data, items = self.inputs.data, self.inputs.items
        decoding = costs.of_call(lambda: [read_image(each).size for each in items if isinstance(each, Path)])
        told = () if data.is_dir() else ("-c", self.config)  # a file alone does not say what it is for
        yield self._command(self.runtime_import + decoding.seconds, "check", data, *told)

        length = () if is_fitted else ("-o", "epoch=1")
        training = self._command(0, "train", "-c", self.config, "--data", data, "--name", "run", *length)
        export = self._command(self.paddle_import, "export", "--weights", self.weights)
        model = ppcore.load(self.bundle, threads=1)
        one_pass = decoding.seconds + _network_seconds(model, items)
        yield training._replace(floor=self.paddle_import + one_pass)
        yield export

        flag, source = self.inputs.to_infer
        inferring = ("--weights", self.bundle, f"--{flag}", source, "--output_dir", "drawn", "--threads", 1)
        yield self._command(self.runtime_import + one_pass, "infer", *inferring)
        yield Timing("predict", costs.of_call(lambda: model.predict(list(items))), one_pass)
        yield Timing("serve", costs.of_serving(self.bundle, items), one_pass)
        if not is_fitted:  # it would have nothing bad to find
            held_out = self.paddle_import + one_pass / 5
            yield self._command(held_out, "eval", "--weights", self.weights, "--output_eval", "scores")
        calibration = self.paddle_import + one_pass * min(CALIBRATION_SAMPLES / len(items), 1)
        quantizing = ("--weights", self.weights, "--output_dir", "int8", "--max_drop", 0.99, "--threads", 1)
        yield self._command(calibration, "quantize", *quantizing)

    def video_verbs(self) -> Iterator[Timing]:
        """Their floor is `predict` on the same frames, from memory."""
        video = clip(self.work / "clip.mp4", len(self.inputs.items))
        model = ppcore.load(self.bundle, threads=1)
        frames = list(VideoReader(video))
        model.predict(frames[0])
        floor = costs.of_call(lambda: model.predict(frames)).seconds
        yield Timing("stream", costs.of_call(lambda: deque(model.stream(video), 0)), floor)
        tracking = (
            "--weights",
            self.bundle,
            "--infer_video",
            video,
            "--output_dir",
            "tracks",
            "--threads",
            1,
        )
        yield self._command(self.runtime_import + floor, "track", *tracking)

    def _command(self, floor: float, verb: str, *flags: object) -> Timing:
        return Timing(
            verb, costs.of_python("-m", "ppcore", verb, *flags, log=self.work / f"{verb}.log"), floor
        )

    def _import(self, modules: str) -> float:
        return costs.of_python("-c", f"import {modules}", log=self.work / "import.log").seconds


def _network_seconds(model: Predictor, items: Sequence[Any]) -> float:
    """For all the items, in the batches that `predict` would make."""
    model.predict(items[0])
    samples, size, seconds = list(map(model.processor.sample, items)), model.batch_size, 0.0
    for start in range(0, len(samples), size):
        batch = model.processor.preprocess(samples[start : start + size])
        seconds += costs.of_call(partial(model.backend, batch)).seconds
    return seconds
