"""`ppcore.infer`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, Unpack

from ppcore.api.request import chosen_runtime, verb
from ppcore.config import Config
from ppcore.config.overrides import Overrides
from ppcore.data.detection.image_folder import ImageFolder, images_listed
from ppcore.errors import UserError
from ppcore.experiment.compose import Paths
from ppcore.experiment.loaded_model import LoadedModel
from ppcore.experiment.opening import open_model
from ppcore.experiment.request import Request
from ppcore.files import absolute
from ppcore.media.address import Address
from ppcore.media.folders import images_in
from ppcore.media.frames import FrameOptions, open_video
from ppcore.media.video import VIDEO_SUFFIXES
from ppcore.outputs import is_drawing, replacing
from ppcore.processors.options import Options, Threshold, check_options, takes_options
from ppcore.runtime.benchmark import benchmark as time_stages
from ppcore.tasks.base import InputKind, Task
from ppcore.tasks.image_output import OutputOptions

log = logging.getLogger(__name__)

_BENCHMARK_FRAMES = 20
_FLAGS: dict[InputKind, Sequence[str]] = {
    "images": ("infer_img", "infer_dir", "infer_list"),
    "video": ("infer_video",),
    "file": ("infer_file",),
    "text": ("infer_text",),
}


@verb
@takes_options
def infer(
    weights: str | Path | None = None,
    data: Paths | None = None,
    overrides: Overrides | None = None,
    *,
    config: Config | str | Path | None = None,
    prompt: str | Sequence[str] | None = None,
    infer_img: str | Path | None = None,
    infer_dir: str | Path | None = None,
    infer_list: str | Path | None = None,
    infer_video: str | Path | int | None = None,
    infer_file: str | Path | None = None,
    infer_text: str | Sequence[str] | None = None,
    output_dir: str | Path = "output",
    visualize: bool | None = None,
    draw_threshold: Threshold | None = None,
    save_results: bool | None = None,
    save_labels: str | None = None,
    save_table: str | Path | None = None,
    save_threshold: Threshold | None = None,
    benchmark: bool = False,
    stride: int = 1,
    fps: float | None = None,
    duration: float | None = None,
    reconnects: int = FrameOptions.reconnects,
    backend: str | None = None,
    providers: Sequence[str] = (),
    threads: int | None = None,
    advanced_config: str | Path | None = None,
    slim_config: str | Path | None = None,
    plugin: Paths = (),
    **options: Unpack[Options],
) -> Path | str:
    """Predict, and write the results to files. To have them as objects, use `load(...).predict`.

    It returns the folder or file written or, for `infer_text` and `benchmark`, the answer as text.
    The keywords that are not listed here are those of `train` and of `load`.

    Args:
        weights: A checkpoint or a bundle; `config` is then optional.
        prompt: For a model that takes prompts, the classes, each as `NAME` or `NAME=a description`.
        infer_img: An image.
        infer_dir: A folder of images, with its subfolders.
        infer_list: A list of images, from `infer_dir` if that is given.
        infer_video: A video file, a folder of frames, a camera's number, or an RTSP or HTTP address.
        infer_file: A table or lines of text, for those models.
        infer_text: A text, or a pair, for a text model.
        output_dir: Where the output goes.
        visualize: Draw the answers; on unless it is False.
        draw_threshold: The least score drawn; by default `threshold`.
        save_results: Also write the answers as JSON; a detector's as `bbox.json`.
        save_labels: Also write a model-labelled data set, as `voc`, `coco`, `yolo`, `labelme` or
            `dota`; a classifier's as `folders`.
        save_table: Also write this CSV file, with a row for each object and for each photo that has none.
        save_threshold: The least score saved; by default the least drawn.
        benchmark: Time each stage, and write nothing.
        stride: Take every nth frame of the video.
        fps: The frame rate of a source that states none; 30 by default for a folder of frames.
        duration: Stop after this many seconds of the video.
        reconnects: Tries at a camera or a stream that is cut off, before giving up.
    """
    options = check_options(options)
    threshold = options.pop("threshold", None)
    folder = Path(output_dir).expanduser()
    inputs = _Inputs.of(infer_img, infer_dir, infer_list, infer_video, infer_file, infer_text)
    lists = [inputs.infer_list] if inputs.infer_list else []
    table = None if save_table is None else Path(save_table).expanduser()
    wanted = OutputOptions(
        folder, visualize, draw_threshold, save_results, save_threshold, save_labels, lists, table
    )
    reading, is_video = FrameOptions(stride, fps, duration, reconnects), inputs.infer_video is not None
    if reading != FrameOptions() and not is_video:
        raise UserError("--stride, --fps, --duration and --reconnects go with --infer_video. Leave them out.")
    request = Request(config, weights, data, overrides, advanced_config, slim_config, plugin)
    runtime = chosen_runtime(backend, providers, threads)
    model = open_model(
        request,
        request.sharing_cores(runtime) if is_video and not benchmark else runtime,
        options,
        prompt=prompt,
    )
    task, predictor = model.task, model.predictor()
    given = [flag for flag, value in vars(inputs).items() if value is not None]
    takes_pictures = not {"images", "video"}.isdisjoint(task.infer_inputs)
    for flag in given if takes_pictures else [*given, *wanted.given]:
        if flag not in _flags_of(task):
            raise _no_input(task, f"--{flag} is not for a model of {type(task).__name__}. ")
    if not takes_pictures:
        predictor = predictor.with_options(threshold)
    elif draw_threshold is None:  # a writer applies it, as it can even for a model that has no threshold
        wanted = replace(wanted, draw_threshold=threshold)

    if benchmark:
        return time_stages(predictor, inputs.for_benchmark(model, folder))
    if inputs.infer_text:
        return task.infer_text(predictor, inputs.infer_text)
    if inputs.infer_file:
        with replacing(folder, [f"{inputs.infer_file.stem}_predictions.csv"], inputs=[inputs.infer_file]):
            written = task.infer_file(predictor, inputs.infer_file, folder)
        log.info("Wrote %s", written)
        return written
    if not takes_pictures:
        raise _no_input(task)
    writer = task.output_writer(predictor, model.facts, wanted)
    if inputs.infer_video is not None:
        reading = replace(reading, stretch=predictor.processor.stretch)
        return writer.for_video(open_video(inputs.infer_video, reading))
    top = None if inputs.infer_img or inputs.infer_list else inputs.infer_dir
    return writer.for_images(inputs.images(model, folder), top)


@dataclass(frozen=True)
class _Inputs:
    """What to predict on, under the names of the flags."""

    infer_img: Path | None
    infer_dir: Path | None
    infer_list: Path | None
    infer_video: str | Path | int | None = field(repr=False)  # an address may hold a password
    infer_file: Path | None
    infer_text: Sequence[str] | None

    @classmethod
    def of(cls, image: Any, folder: Any, listed: Any, video: Any, file: Any, text: Any) -> "_Inputs":
        paths = image, folder, listed, file
        if address := next(filter(None, map(Address.of, paths)), None):
            raise UserError(f"{address}: is an address. Only --infer_video takes one, of a video.")
        image, folder, listed, file = (None if path is None else Path(path).expanduser() for path in paths)
        if image and video is None and image.suffix.lower() in VIDEO_SUFFIXES:
            image, video = None, image
        inputs = cls(image, folder, listed, video, file, [text] if isinstance(text, str) else text)
        named = [flag for flag, value in vars(inputs).items() if value is not None and flag != "infer_dir"]
        if len(named) > 1:
            raise UserError(f"--{named[0]} and --{named[1]} both name the input. Give one of them.")
        if folder and (image or video is not None):
            log.warning("--infer_dir is not used, as one file is named too.")
        return inputs

    def images(self, model: LoadedModel, output_dir: Path) -> list[Path]:
        if self.infer_img:
            return [self.infer_img]
        if self.infer_list:
            return images_listed(self.infer_list, self.infer_dir)
        if self.infer_dir:
            return _less_earlier_output(self.infer_dir, absolute(output_dir))
        if isinstance(folder := model.find_source("TestDataset"), ImageFolder) and folder.image_dir:
            return folder.images()
        raise _no_input(model.task)

    def for_benchmark(self, model: LoadedModel, output_dir: Path) -> Sequence[Any]:
        if self.infer_video is not None:
            return [frame.image for frame in islice(open_video(self.infer_video).frames, _BENCHMARK_FRAMES)]
        if "images" in model.task.infer_inputs:
            return self.images(model, output_dir)
        if self.infer_text:
            return [" ".join(self.infer_text)]
        if self.infer_file:
            return model.task.inputs_in(self.infer_file)
        return [model.task.example_input(model.facts)]


def _flags_of(task: Task) -> list[str]:
    return [flag for kind in task.infer_inputs for flag in _FLAGS[kind]]


def _no_input(task: Task, fault: str = "") -> UserError:
    return UserError(f"{fault}Name the input with {' or '.join(f'--{flag}' for flag in _flags_of(task))}.")


def _less_earlier_output(folder: Path, output: Path) -> list[Path]:
    images, is_inside = images_in(folder), absolute(folder) in output.parents
    kept = [image for image in images if not (is_inside and output in image.parents)] or images
    if photos := sorted(image for image in set(images) - set(kept) if not is_drawing(image)):
        log.warning(
            "%d image(s) are left out, as they are in --output_dir. One is %s", len(photos), photos[0]
        )
    return kept
