"""`ppcore.label`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

from ppcore.api.request import require_choice, verb
from ppcore.config import Config
from ppcore.config.overrides import Overrides, partition
from ppcore.errors import UserError
from ppcore.experiment.compose import Paths, as_paths
from ppcore.experiment.request import Request
from ppcore.experiment.settings import DEVICE_KEYS
from ppcore.processors.options import SHARES, Threshold, thresholds_by_class
from ppcore.report.review import LabelResult
from ppcore.tasks.detection.prompted import parse_prompts
from ppcore.workflows.label.corrections import written_set
from ppcore.workflows.label.outline_run import SetOutlining
from ppcore.workflows.label.run import Labelling

BoxFormat = Literal["coco", "voc", "yolo", "labelme"]

DEFAULT_CONFIG = "owlvit_b32"
DEFAULT_FOLDER = Path("output/labelled")


@verb
def label(
    photos: str | Path,
    prompt: str | Sequence[str] | None = None,
    *,
    examples: Paths | None = None,
    masks: bool = False,
    output_dir: str | Path = DEFAULT_FOLDER,
    format: BoxFormat | None = None,
    threshold: Threshold | None = None,
    ask: int = 30,
    frame_gap: float = 1.0,
    weights: str | Path | None = None,
    mask_weights: str | Path | None = None,
    config: Config | str | Path | None = None,
    overrides: Overrides | None = None,
    plugin: Paths = (),
) -> LabelResult:
    """Have a model draw boxes on photos or outline their objects, and write a set that `train` takes.

    The keywords that are not listed here are those of `train`.

    Args:
        photos: A folder of images, with its subfolders, or a video. With `masks` alone, a labelled set.
        prompt: The classes, each as `NAME` or `NAME=a description`. Those of `examples` are added.
        examples: Labelled images. They teach the labeller, test it, and join the set as they are.
        masks: Give each box an outline: those that are drawn, or with no `prompt`, those of the set.
        output_dir: The set's folder. The corrections of an earlier set there are kept.
        format: The labels' format; by default that of the earlier set, or else `coco`.
        threshold: The least score of a label: one number, or one for each class that is named.
        ask: How many photos to propose for labelling by hand.
        frame_gap: Within this many seconds of a video's last kept frame, only a great change is kept.
        weights: A trained detector or a bundle to label with, in place of OWL-ViT.
        mask_weights: A SAM 2 checkpoint of `transformers` to outline with, in place of SAM 2.1 tiny.
        config: The labeller's config; OWL-ViT's by default.
    """
    if not (isinstance(ask, int) and ask >= 0 and frame_gap >= 0):
        raise UserError("--ask takes a whole number and --frame_gap a number of seconds, both from 0.")
    source, folder, thresholds = (
        Path(photos).expanduser(),
        Path(output_dir).expanduser(),
        _by_class(threshold),
    )
    format = format or (earlier.format if (earlier := written_set(folder)) else "coco")
    require_choice("format", format, get_args(BoxFormat))
    described = parse_prompts(prompt or ())
    if mask_weights and not masks:
        raise UserError("--mask_weights has no effect without --masks. Add that.")
    if masks and format == "voc":
        raise UserError("Pascal VOC cannot hold outlines. Use --format coco, yolo or labelme.")
    device, for_boxes = partition(overrides, DEVICE_KEYS)
    if not (described or examples or weights or config):
        if masks and (thresholds or for_boxes):
            raise UserError(
                "--threshold and -o, but for device, are for drawing boxes. Leave them out, or add --prompt."
            )
        if masks:
            return SetOutlining(source, folder, format, ask).run(mask_weights, device)
        raise UserError('Name what to find, as in --prompt cone "cube=a purple cube", or pass --examples.')
    request = Request(
        config or (None if weights else DEFAULT_CONFIG), weights, None, overrides, plugin=plugin
    )
    known = as_paths(examples or ())
    job = Labelling(source, folder, format, thresholds, ask, frame_gap, known, masks, mask_weights, device)
    return job.run(request, described)


def _by_class(threshold: object) -> dict[str | None, float]:
    """The thresholds by name, with that for all the other classes under None."""
    thresholds = thresholds_by_class(threshold)
    if not all(SHARES.include(value) and 0 < value < 1 for value in thresholds.values()):
        raise UserError(f"--threshold takes a number between 0 and 1, or NAME=that number, not {threshold}.")
    return thresholds
