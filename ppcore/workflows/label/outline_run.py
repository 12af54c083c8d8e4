"""One run of `ppcore label LABELLED --masks`: the same set, with an outline for each box."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from ppcore.config.overrides import Overrides
from ppcore.console import show_progress
from ppcore.data.checking.checked import CheckedSet
from ppcore.data.dataset import LabelledImage
from ppcore.data.detection.model_labels import record_of, write_record
from ppcore.data.detection.pre_labels import LabelFormat, PreLabels
from ppcore.errors import UserError
from ppcore.report.outlines import OutlineResult, outlines_page
from ppcore.report.review import REVIEW
from ppcore.workflows.label.corrections import (
    add_coco_records,
    copy_added_files,
    corrections_in,
    note_copies,
    put_correction,
    written_set,
)
from ppcore.workflows.label.deleted import deleted_photos, note_photos
from ppcore.workflows.label.examples import read_labelled, require_fitting_format
from ppcore.workflows.label.outlining import Outlining, bare_boxes, require_room_for_points
from ppcore.workflows.label.photos import Photo
from ppcore.workflows.label.staging import IMAGES, require_room, staged, write_next


@dataclass(frozen=True)
class SetOutlining:
    """Which set is outlined, and how the new one is written."""

    source: Path
    folder: Path
    label_format: LabelFormat
    ask: int

    def run(self, weights: str | Path | None, device: Overrides) -> OutlineResult:
        """`device` has the settings that choose one."""
        checked = self._read()
        whole, splits = checked.split("all"), _own_splits(checked)
        outlining, folder = Outlining(weights, self.label_format, device), self.folder
        photos = [each for split, images in splits.items() for each in _named(images, IMAGES / split)]
        done = [
            (photo, outlining.add_to(photo, image)) for photo, image in show_progress(photos, "outlining")
        ]

        earlier, digests = written_set(folder), {photo.digest for photo, _ in photos}
        corrections = corrections_in(earlier) if earlier else []  # only now, as a person may have gone on
        kept = [each for each in corrections if not (each.is_copy and each.photo.digest in digests)]
        deleted = deleted_photos(earlier, [photo for photo, _ in photos])
        taken = {*deleted, *(each.photo.digest for each in kept)}
        added = (name for each in kept for name in each.source.names_in(each.photo.path))
        names = tuple(dict.fromkeys([*whole.class_names, *added]))
        with staged(folder) as stage:
            writer = PreLabels(stage.parent, self.label_format, names, name=stage.name)
            writer.layout, writer.splits = whole.keypoints, [split for split in splits if split]
            carried = [(each, put_correction(each, writer)) for each in kept]
            written = [
                (writer.put(photo.name, image), replace(new, class_names=names))
                for photo, (image, new) in done
                if photo.digest not in taken
            ]
            writer.close()
            if self.label_format == "coco":
                add_coco_records(stage, carried)
            unchanged = [image.path for image, _ in written if not image.is_model_labelled]
            note_copies(stage, [*unchanged, *(path for each, path in carried if each.is_copy)])
            write_record(stage, [record_of(image, names) for image, _ in written if image.is_model_labelled])
            note_photos(stage, deleted)
            outlined = sorted((each for each in written if each[1]), key=lambda each: each[1].scores.min())
            asked = write_next(stage, [image.path for image, _ in outlined[: self.ask]])
            count = sum(len(new) for _, new in outlined)
            boxes = sum(len(bare_boxes(image)) for photo, image in photos if photo.digest not in taken)
            own, next_images = len(carried) + len(written) - len(outlined), [folder / each for each in asked]
            result = OutlineResult(folder, len(outlined), own, {}, next_images, count, boxes - count)
            (stage / REVIEW).write_text(outlines_page(result, outlined), encoding="utf-8", errors="replace")
            if earlier:
                copy_added_files(earlier, stage)
        return result

    def _read(self) -> CheckedSet:
        require_room(self.folder, self.source)
        try:
            checked = read_labelled([self.source], split_by="given")
        except UserError as error:
            raise UserError(
                f"{error}\nIf the photos have no boxes yet, name the classes with --prompt."
            ) from None
        require_room(self.folder, checked.root)
        if self.folder.resolve().is_relative_to(checked.root.resolve()):
            raise UserError(
                f"{self.folder}: is inside the set, which it would join. Choose another --output_dir."
            )
        whole = checked.split("all")
        require_fitting_format(whole, self.label_format)
        require_room_for_points(whole, self.label_format)
        if not any(len(bare_boxes(image)) for image in whole.images):
            raise UserError(
                f"{checked.place}: every object has an outline or a rotated box already, and those are "
                "never replaced. Train on it with -c quick_seg."
            )
        return checked


def _own_splits(checked: CheckedSet) -> dict[str, list[LabelledImage]]:
    """Without the validation split that ppcore held out. A set with no splits has the one name ""."""
    splits = {name: list(split.images) for name, split in checked.splits.items()}
    if checked.is_unsplit:
        splits["train"] += splits.pop("val", [])
    return splits if len(splits) > 1 else {"": next(iter(splits.values()))}


def _named(images: list[LabelledImage], folder: Path) -> list[tuple[Photo, LabelledImage]]:
    home = os.path.commonpath([image.path.parent for image in images])
    return [(Photo.of(folder / image.path.relative_to(home), image.path), image) for image in images]
