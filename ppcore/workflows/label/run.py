"""One run of `ppcore label`: from photos to a folder that `--data` takes."""

import logging
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ppcore.config.overrides import Overrides
from ppcore.console import show_progress
from ppcore.data.checking.checked import with_classes
from ppcore.data.classes import listed
from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.data.detection.model_labels import ModelLabels, record_of, write_record
from ppcore.data.detection.pre_labels import LabelFormat, PreLabels, as_written
from ppcore.data.detection.shapes import shapes_of
from ppcore.data.edits.store import store_folders
from ppcore.errors import UserError, did_you_mean
from ppcore.experiment.compose import takes_prompts
from ppcore.experiment.opening import open_model
from ppcore.experiment.request import Request
from ppcore.report.review import REVIEW, ClassLabels, LabelResult, review_page
from ppcore.structures import Array, Polygons
from ppcore.workflows.label.active_selection import most_useful
from ppcore.workflows.label.calibration import MIXES, Policy, Tally, calibrate, own_logits
from ppcore.workflows.label.corrections import (
    Correction,
    add_coco_records,
    copy_added_files,
    corrections_in,
    note_copies,
    put_correction,
    written_set,
)
from ppcore.workflows.label.deleted import DELETED, deleted_photos, note_photos
from ppcore.workflows.label.examples import read_examples, require_fitting_format
from ppcore.workflows.label.labeller import Labeller, Proposals
from ppcore.workflows.label.objects import sigmoid
from ppcore.workflows.label.outlining import Outlining, require_room_for_points
from ppcore.workflows.label.photos import Photo, photos_at
from ppcore.workflows.label.staging import IMAGES, require_room, staged, write_next

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelling:
    """Which photos are labelled, and how the set is written."""

    source: Path
    folder: Path
    label_format: LabelFormat
    thresholds: Mapping[str | None, float]  # the user's, by class; that of None is for all the others
    ask: int
    frame_gap: float
    examples: Sequence[Path]
    masks: bool = False
    mask_weights: str | Path | None = None
    mask_device: Overrides = ()  # the settings that choose it

    def run(self, request: Request, prompts: Mapping[str, str]) -> LabelResult:
        """`prompts` has each class's description by its name."""
        require_room(self.folder, self.source)
        known = read_examples(self.examples) if self.examples else None
        if known:
            sources = map(written_set, self.examples)
            if not all(source and source.format == self.label_format for source in sources):
                require_fitting_format(known, self.label_format)
            if self.masks:
                require_room_for_points(known, self.label_format)
            _refuse_near_names(prompts, known.class_names)
        photos = photos_at(self.source, self.frame_gap)
        with request.as_guest():
            if not request.bundle and takes_prompts(request.compose()):
                others = known.class_names if known else ()
                prompts = {name: prompts.get(name, "") for name in (*prompts, *others)}
            elif prompts:
                raise UserError("This model finds the classes that it was trained on. Leave --prompt out.")
            texts = [f"{name}={text}" if text else name for name, text in prompts.items()]
            return _label_photos(self, Labeller.of(open_model(request, prompt=texts or None)), photos, known)


def _label_photos(
    job: Labelling, labeller: Labeller, photos: Sequence[Photo], examples: LabelledImages | None
) -> LabelResult:
    folder = job.folder
    names = tuple(dict.fromkeys([*labeller.class_names, *(examples.class_names if examples else ())]))
    fixed = _by_class_id(job.thresholds, names)
    outlining = Outlining(job.mask_weights, job.label_format, job.mask_device) if job.masks else None
    known: dict[str, tuple[Photo, LabelledImage]] = {}
    for image in with_classes(examples, names, "the examples").images if examples else ():
        example = Photo.of(Path(image.path.name), image.path)
        known.setdefault(example.digest, (example, image))
    new = [photo for photo in photos if photo.digest not in known]
    readable = labeller.look_at_all([*(photo for photo, _ in known.values()), *new])
    seen = [(image, labeller.proposals(photo)) for photo, image in known.values()]
    trained_on = labeller.learnt_among(examples) if examples else set()
    policy, tally = calibrate(labeller, seen, len(names), fixed, trained_on)

    if outlining:  # into the cache, as this takes long
        for photo in show_progress(readable, "outlining"):
            draft, _ = _draft(labeller, policy, photo, labeller.proposals(photo), names, job.label_format)
            outlining.add_to(photo, known[photo.digest][1] if photo.digest in known else draft.image)

    kept = _gather_corrections(job, known)  # only now, since a person may have gone on correcting
    if deleted := deleted_photos(written_set(folder), photos):
        log.info("%d photo(s) that you deleted stay out. %s lists them.", len(deleted), folder / DELETED)
    kept = [each for each in kept if each.photo.digest not in deleted]
    taken = {*deleted, *(each.photo.digest for each in kept)}
    if outlining:
        _warn_of_bare_boxes(kept, folder)
    if not (unlabelled := [each for each in readable if not (each.digest in known or each.digest in taken)]):
        raise UserError(
            "Every photo is an example, corrected or deleted, so there is nothing to label. Name more."
        )
    with staged(folder) as stage:
        added = (name for each in kept for name in each.source.names_in(each.photo.path))
        layout = examples.keypoints if examples and job.label_format == "coco" else None
        all_names, points = tuple(dict.fromkeys([*names, *added])), layout.names if layout else ()
        writer = PreLabels(stage.parent, job.label_format, all_names, points, name=stage.name)
        carried = [(each, put_correction(each, writer)) for each in kept]
        own_names = {photo.digest: photo.name for photo in photos}
        copied = [
            writer.put(IMAGES / own_names.get(digest, photo.name), _finished(outlining, photo, image))
            for digest, (photo, image) in known.items()
            if digest not in taken
        ]
        labels, doubts, summaries = _write_labels(labeller, policy, unlabelled, writer, names, outlining)
        writer.close()
        if job.label_format == "coco":
            add_coco_records(stage, carried)
        unmarked = [image.path for image in copied if not image.is_model_labelled]
        note_copies(stage, [*unmarked, *(path for each, path in carried if each.is_copy)])
        write_record(
            stage, [*labels, *(record_of(image, names) for image in copied if image.is_model_labelled)]
        )
        note_photos(stage, deleted)
        familiar = np.reshape([proposals.summary for _, proposals in seen], (-1, summaries.shape[1]))
        asked = [labels[row] for row in most_useful(doubts, summaries, familiar, job.ask)]
        asked_names = write_next(stage, [each.image.path for each in asked])
        classes = _describe_classes(names, labeller, policy, tally, labels)
        own = len(carried) + len(copied)
        result = LabelResult(folder, len(labels), own, classes, [folder / name for name in asked_names])
        (stage / REVIEW).write_text(review_page(result, labels, asked), encoding="utf-8", errors="replace")
        if earlier := written_set(folder):
            copy_added_files(earlier, stage)
    return result


def _gather_corrections(job: Labelling, known: Mapping[str, tuple[Photo, LabelledImage]]) -> list[Correction]:
    """Those of the set that gives way, then those of the examples that can be copied just as they are."""

    def is_superseded(each: Correction) -> bool:
        example, _ = known.get(each.photo.digest, (each.photo, None))
        return each.is_copy and not example.path.resolve().is_relative_to(job.folder.resolve())

    earlier = written_set(job.folder)
    kept = [each for each in (corrections_in(earlier) if earlier else ()) if not is_superseded(each)]
    for source in map(written_set, job.examples):
        # The files of a set that has edits do not say all.
        if source and source.format == job.label_format and not store_folders(source.folder):
            taken = {each.photo.digest for each in kept}
            fresh = (each for each in corrections_in(source) if each.photo.digest not in taken)
            kept += [each._replace(is_copy=True) for each in fresh]
    return kept


def _warn_of_bare_boxes(kept: Sequence[Correction], folder: Path) -> None:
    files = [(each.source, each.photo.path) for each in kept]
    if count := sum(
        bool(source.names_in(path)) and not source.has_more_than_boxes(path) for source, path in files
    ):
        log.warning(
            "%d photos keep your own boxes as they are, with no outlines. To outline those too, run: "
            "ppcore label %s --masks --output_dir ANOTHER",
            *(count, shlex.quote(str(folder))),
        )


def _refuse_near_names(prompts: Mapping[str, str], names: Sequence[str]) -> None:
    """They would be two classes that compete for the same objects."""

    def bare(name: str) -> str:
        return "".join(filter(str.isalnum, name.casefold()))

    for name in prompts:
        if name not in names and (alike := [other for other in names if bare(other) == bare(name)]):
            raise UserError(
                f"--prompt spells {name} otherwise than the examples do.{did_you_mean(name, alike)}"
            )


def _draft(
    labeller: Labeller,
    policy: Policy,
    photo: Photo,
    proposals: Proposals,
    names: tuple[str, ...],
    label_format: LabelFormat,
) -> tuple[ModelLabels, float]:
    """A photo's boxes as they will be written, and its doubt."""
    *parts, doubt = policy.objects(proposals, own_logits(labeller, proposals, len(names)))
    sure, doubtful = (replace(as_written(part, label_format), class_names=names) for part in parts)
    height, width = proposals.size.tolist()
    image = LabelledImage.from_prediction(photo.path, 0, (height, width), sure)
    return ModelLabels(replace(image, is_model_labelled=True), sure, doubtful), doubt


def _finished(outlining: Outlining | None, photo: Photo, image: LabelledImage) -> LabelledImage:
    return outlining.add_to(photo, image).image if outlining else image


def _write_labels(
    labeller: Labeller,
    policy: Policy,
    photos: Sequence[Photo],
    writer: PreLabels,
    names: tuple[str, ...],
    outlining: Outlining | None,
) -> tuple[list[ModelLabels], Array, Array]:
    """Also returns each photo's doubt and summary."""
    labels, doubts, summaries = [], [], []
    for photo in show_progress(photos, "labelling"):
        proposals = labeller.proposals(photo)
        (image, sure, doubtful), doubt = _draft(
            labeller, policy, photo, proposals, names, writer.label_format
        )
        image = writer.put(IMAGES / photo.name, _finished(outlining, photo, image), sure.scores)
        if outlining:
            sure = replace(sure, polygons=Polygons.of(shape.rings for shape in shapes_of(image)))
        labels.append(ModelLabels(image, sure, doubtful))
        doubts.append(doubt)
        summaries.append(proposals.summary)
    return labels, np.array(doubts), np.array(summaries)


def _by_class_id(thresholds: Mapping[str | None, float], names: Sequence[str]) -> dict[int, float]:
    for name in thresholds:
        if name is not None and name not in names:
            hint = did_you_mean(name, names) or f" They are {listed(names)}."
            raise UserError(f"--threshold names {name}, which is none of the classes.{hint}")
    given = (thresholds.get(name, thresholds.get(None)) for name in names)
    return {class_id: value for class_id, value in enumerate(given) if value is not None}


def _describe_classes(
    names: Sequence[str],
    labeller: Labeller,
    policy: Policy,
    tally: Tally | None,
    labels: Sequence[ModelLabels],
) -> dict[str, ClassLabels]:
    sure = np.bincount(np.concatenate([each.sure.class_ids for each in labels]), minlength=len(names))
    doubtful = np.bincount(np.concatenate([each.doubtful.class_ids for each in labels]), minlength=len(names))
    classes = {}
    for row, name in enumerate(names):
        method = MIXES[policy.mixes[row]] if labeller.learns else "trained model"
        classes[name] = ClassLabels(
            method, float(sigmoid(policy.cuts[row])), int(sure[row]), int(doubtful[row])
        )
        if tally and (wanted := int(tally.wanted[row])):
            hits, drawn = int(tally.hits[row]), int(tally.drawn[row])
            precision, recall = hits / max(drawn, 1), hits / wanted
            classes[name] = replace(classes[name], tested=wanted, precision=precision, recall=recall)
    return classes
