"""`ppcore.track`."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack, get_args

import numpy as np

from ppcore.api.request import chosen_runtime, require_choice, verb
from ppcore.compat.tracking import ASSEMBLY_KEYS, is_assembled, tracker_section
from ppcore.config import Config
from ppcore.config.loader import read_config
from ppcore.config.overrides import Overrides, partition
from ppcore.data.classes import class_ids_of
from ppcore.errors import UserError
from ppcore.experiment.compose import Paths
from ppcore.experiment.opening import open_model
from ppcore.experiment.request import Request
from ppcore.media.frames import Frame, FrameOptions, Video, open_video
from ppcore.processors.options import Options, check_options, takes_options, thresholds_by_class
from ppcore.tasks.detection.tracking_output import Tracking, TrackingOutput
from ppcore.tracking.base import USUAL_THRESHOLD, Tracker
from ppcore.tracking.counting import Anchor, Counts
from ppcore.tracking.mot_format import StoredDetections
from ppcore.tracking.running import KEY, TrackerChoice, build_tracker, is_tracker_file, tracked, tracker_names
from ppcore.tracking.scores import TrackScorer
from ppcore.tracking.zones import Places, lines_of, zones_of

log = logging.getLogger(__name__)

Source = str | Path | int


@verb
@takes_options
def track(
    weights: str | Path | None = None,
    infer_video: Source | None = None,
    overrides: Overrides | None = None,
    *,
    config: Config | str | Path | None = None,
    prompt: str | Sequence[str] | None = None,
    detections: str | Path | None = None,
    tracker: TrackerChoice | None = None,
    line: Places = (),
    zone: Places = (),
    anchor: Anchor = "center",
    truth: str | Path | None = None,
    output_dir: str | Path = "output",
    visualize: bool | None = None,
    stride: int = 1,
    fps: float | None = None,
    duration: float | None = None,
    reconnects: int = FrameOptions.reconnects,
    backend: str | None = None,
    providers: Sequence[str] = (),
    threads: int | None = None,
    data: Paths | None = None,
    advanced_config: str | Path | None = None,
    slim_config: str | Path | None = None,
    plugin: Paths = (),
    **options: Unpack[Options],
) -> Tracking:
    """Follow the objects of a video, count them, and write `tracks.txt`, `counts.json` and the drawn video.

    The keywords that are not listed here are those of `infer`.

    Args:
        detections: A file of boxes in MOTChallenge's format, in place of a model. It needs `fps`, or the
            `infer_video` to draw on.
        tracker: `QuickTracker` (the default), `JDETracker`, `OCSORTTracker`, `BOTSORTTracker`, or a YAML
            file that chooses one. In Python, also its settings with the class as `name`.
        threshold: The score above which the detector is usually right, which the tracker's thresholds
            follow. It is the model's own by default, and 0.5 for `detections`.
        line: Where crossings are counted: `[NAME=]x1,y1,x2,y2` in pixels. In Python, also two points, or
            several lines.
        zone: Where stays are counted: a polygon `[NAME=]x1,y1,x2,y2,x3,y3,...`, or a rectangle's two corners.
        anchor: The point of a box that is counted: its `center`, or the middle of its `bottom` edge.
        truth: The true tracks in MOTChallenge's format, to score against.
        visualize: Write the drawn video; on unless it is False.
    """
    options = check_options(options)
    threshold = options.pop("threshold", None)
    require_choice("anchor", anchor, get_args(Anchor))
    lines, zones, reading = lines_of(line), zones_of(zone), FrameOptions(stride, fps, duration, reconnects)
    request = Request(config, weights, data, overrides, advanced_config, slim_config, plugin)
    request, chosen = _split_off_tracker(request, tracker, has_model=detections is None)
    runtime = chosen_runtime(backend, providers, threads)
    scorer = None if truth is None else TrackScorer(Path(truth).expanduser())

    numbers: Sequence[int]
    if detections is not None:
        for_models = {"weights": weights, "backend, --provider or --threads": runtime}
        for flag, value in {**for_models, "data": data, "prompt": prompt, **options}.items():
            if value is not None:
                raise UserError(f"--{flag} is for a model, and --detections takes its place. Leave one out.")
        if infer_video is None and getattr(chosen, "camera_motion", False):
            name = type(chosen).__name__
            raise UserError(
                f"{name} takes the camera's movement from the frames. Add --infer_video, or "
                f"-o {name}.camera_motion=false."
            )
        stored = StoredDetections(Path(detections).expanduser())
        named, numbers = thresholds_by_class(threshold), stored.class_numbers
        threshold, by_class = named.pop(None, USUAL_THRESHOLD), {str(name): named[name] for name in named}
        class_ids_of(list(by_class), stored.class_names)
        video, found = _from_file(stored, infer_video, reading, scorer)
        frames = tracked(found, chosen, threshold, by_class)
    elif infer_video is None:
        raise UserError("Name a model and --infer_video, or a file of boxes as --detections.")
    else:
        predictor = open_model(request, request.sharing_cores(runtime), options, prompt=prompt).predictor()
        runner = predictor.with_options(threshold).tracking(chosen)
        threshold, numbers = runner.threshold, range(1, len(predictor.class_names) + 1)
        by_class = dict(runner.processor.class_thresholds or {})
        video = open_video(infer_video, replace(reading, stretch=predictor.processor.stretch))
        frames = runner.run_video(video)

    output = TrackingOutput(
        Path(output_dir).expanduser(),
        Counts(lines, zones, anchor, 2 * chosen.memory),  # a tracker may wait to report what it found again
        numbers,
        about={"source": video.name, "tracker": type(chosen).__name__, "threshold": threshold}
        | ({"class_thresholds": by_class} if by_class else {}),
        draws=infer_video is not None and visualize is not False,
        scorer=scorer,
        has_answers=detections is None and request.pipeline is not None,
    )
    inputs = [Path(file).expanduser() for file in (detections, truth) if file is not None]
    return output.write(video, frames, inputs)


def _split_off_tracker(
    request: Request, choice: TrackerChoice | None, *, has_model: bool
) -> tuple[Request, Tracker]:
    """The tracker takes its keys out of the config and the overrides, and the rest is the model's."""
    request.load_plugins()
    if is_tracker_file(choice):
        choice = tracker_section(read_config(choice), tracker_names())
    config = request.config
    whole = config if config is None or isinstance(config, Config) else read_config(config)
    keys = [KEY, *tracker_names()]
    own, others = partition(request.overrides, keys)
    if whole and is_assembled(whole):
        whole = tracker_section(whole.with_overrides(partition(others, ASSEMBLY_KEYS)[0]), tracker_names())
        if has_model:
            detector = None if request.bundle else config  # a bundle holds its own
            return replace(request, config=detector, overrides=others), build_tracker(choice, own, whole)
    if not has_model:
        return request, build_tracker(choice, request.overrides, whole)
    base = None
    if whole and any(key in whole for key in keys):
        rest = whole.without(*keys)
        base, config = whole.without(*rest), rest or None
    return replace(request, config=config, overrides=others), build_tracker(choice, own, base)


def _from_file(
    stored: StoredDetections, source: Source | None, reading: FrameOptions, scorer: TrackScorer | None
) -> tuple[Video, Iterator[Frame]]:
    """The video, and its frames with the file's boxes."""
    path, last = stored.file.path, int(stored.file.frames[-1])
    if reading.stride == 1 and stored.stride > 1:
        log.warning("%s has one frame in %d, so that is the stride.", path, stored.stride)
        reading = replace(reading, stride=stored.stride)
    if source is not None:
        video = open_video(source, reading)
    elif reading.fps:  # the true tracks may go on after the last detection
        length = 1 + (max(last, int(scorer.truth.frames[-1])) if scorer else last)
        video = _without_images(path, range(0, length, reading.stride), reading, reading.fps)
    else:
        raise UserError("--detections needs the frame rate as --fps, or the video as --infer_video.")

    def frames() -> Iterator[Frame]:
        index = 0
        for frame in video.frames:
            index = frame.index
            yield replace(frame, prediction=stored[index])
        if index + reading.stride <= last and not reading.duration:
            log.warning("%s goes on to frame %d, past the end of %s.", path, last + 1, video.name)

    return video, frames()


def _without_images(path: Path, indices: range, reading: FrameOptions, fps: float) -> Video:
    nothing = np.zeros((0, 0, 3), np.uint8)
    frames = reading.within_duration(Frame(index, index / fps, nothing) for index in indices)
    return Video(str(path), path.stem, frames, fps / reading.stride, len(indices))
