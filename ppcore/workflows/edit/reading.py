"""A set as it is read for editing: what its files say, and what training would make of it."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import filterfalse
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeAlias

from ppcore.data.checking.checked import NO_LABELS, CheckedSet
from ppcore.data.checking.places import PhotoFinder
from ppcore.data.checking.problems import Cause
from ppcore.data.classification.folders import write_folders
from ppcore.data.classification.source import check_classes
from ppcore.data.dataset import LabelledImage, LabelledImages, ShapeKind
from ppcore.data.detection.copying import write_copy
from ppcore.data.detection.edited import bare_image, conflicts, lacks_labels, with_store
from ppcore.data.detection.keypoints import in_name_order
from ppcore.data.detection.labelled import check_folder
from ppcore.data.detection.model_labels import with_examples_in_train
from ppcore.data.detection.objects import objects_of, verified_fields
from ppcore.data.detection.shapes import shape_counts
from ppcore.data.edits.merging import ClassHistory, is_in_conflict
from ppcore.data.edits.store import Edit, EditStore, Objects, Task
from ppcore.data.files.naming import MASK_SUFFIX, mask_role
from ppcore.data.splits.leaks import without_leaks
from ppcore.errors import UserError
from ppcore.files import read_bytes
from ppcore.media.folders import all_files, is_image
from ppcore.media.image import probe_image

Kind: TypeAlias = ShapeKind | Literal["class"]
"""What is labelled: a shape of each object, or the class of each photo."""

_NO_IMAGES = LabelledImages([], (), ())
_NOT_A_PHOTOS_FAULT = (Cause.UNUSABLE, Cause.UNUSED_IMAGE, Cause.UNUSED_LABELS, Cause.SIMILAR_CLASSES)


class Reading(ABC):
    """The state of a folder at one time. `filed` is without the edits of `store`, and `edited` with them."""

    task: ClassVar[Task]
    formats: ClassVar[Sequence[str]]

    def __init__(self, folder: Path, store_folder: Path, encoding: str | None) -> None:
        self.folder = folder
        self.filed, self.edited = self._check(EditStore(store_folder, self.task), encoding)
        self.split = next(iter(self.filed.splits.values()), _NO_IMAGES)  # for its classes and keypoints
        self.images = {image.path: image for split in self.filed.splits.values() for image in split.images}
        files = (file for file in all_files(folder) if is_image(file) and file not in self.images)
        paths = {str(path): path for path in [*self.images, *filterfalse(_is_mask, files)]}
        self.paths = [paths[name] for name in in_name_order(paths)]
        if not self.paths:
            raise UserError(
                f"{folder}: holds no images. Name a folder of JPEG, PNG, BMP, TIFF or WebP files."
            )
        self.trained = without_leaks(with_examples_in_train(self.edited))
        self.split_names = {path: name for name, split in self.trained.splits.items() for path in split.paths}
        self._sizes = {i.path: (i.width, i.height) for s in self.edited.splits.values() for i in s.images}
        self.problems: dict[Path | None, dict[str, None]] = defaultdict(dict)
        finder = PhotoFinder(self.paths)
        for problem in self.edited.problems:
            if problem.cause.severity != "note" and problem.cause not in _NOT_A_PHOTOS_FAULT:
                for place in problem.places:
                    self.problems[finder.photo_at(place)][problem.cause.summary] = None

    def image(self, path: Path) -> LabelledImage:
        """As its file labels it. A photo that none does is opened only now."""
        if path not in self.images and path not in self._sizes:
            facts = probe_image(read_bytes(path), str(path))
            self._sizes[path] = facts.width, facts.height
        return self.images.get(path) or bare_image(path, *self._sizes[path])

    def own_splits(self) -> dict[str, LabelledImages]:
        """Those of the edited set, without the one that ppcore holds out. One that is alone has no name."""
        self.edited.raise_errors()
        if not self.edited.is_unsplit:
            return self.edited.splits
        test = {name: split for name, split in self.edited.splits.items() if name == "test"}
        rest = self.edited.split("all").without({path for split in test.values() for path in split.paths})
        return {"train" if test else "": rest, **test}

    @abstractmethod
    def _check(self, store: EditStore, encoding: str | None) -> tuple[CheckedSet, CheckedSet]: ...

    @property
    @abstractmethod
    def kind(self) -> Kind | None:
        """What the labels so far are, if there are any."""

    @abstractmethod
    def objects(self, image: LabelledImage) -> Objects: ...

    @abstractmethod
    def verified(self, given: Mapping[str, Any], image: LabelledImage) -> dict[str, Any]:
        """All of an object but its label. Raises ValueError with the reason."""

    @abstractmethod
    def conflicts(self, edit: Edit, image: LabelledImage, classes: ClassHistory) -> bool: ...

    @abstractmethod
    def write(self, splits: Mapping[str, LabelledImages], folder: Path, label_format: Any) -> None: ...


class ObjectsReading(Reading):
    task = "objects"
    formats = ("coco", "voc", "yolo", "labelme", "dota")

    def _check(self, store: EditStore, encoding: str | None) -> tuple[CheckedSet, CheckedSet]:
        filed = check_folder(self.folder, encoding=encoding, before=store.folder)
        if not lacks_labels(filed):
            filed.raise_errors()
        return filed, with_store(filed, store, "auto", is_whole=True) if store else filed

    @property
    def kind(self) -> Kind | None:
        shapes = shape_counts(*self.edited.splits.values())
        if lacks_labels(self.edited):
            return None
        return "keypoints" if "keypoints" in shapes else next(iter(shapes), "box")

    def objects(self, image: LabelledImage) -> Objects:
        return objects_of(image, self.split)

    def verified(self, given: Mapping[str, Any], image: LabelledImage) -> dict[str, Any]:
        return verified_fields(given, (image.height, image.width))

    def conflicts(self, edit: Edit, image: LabelledImage, classes: ClassHistory) -> bool:
        return conflicts(edit, image, self.split, classes)

    def write(self, splits: Mapping[str, LabelledImages], folder: Path, label_format: Any) -> None:
        write_copy(splits, folder, label_format)


class ClassesReading(Reading):
    task = "classes"
    formats = ("folders",)

    def _check(self, store: EditStore, encoding: str | None) -> tuple[CheckedSet, CheckedSet]:
        filed = check_classes([self.folder], encoding, before=store.folder)
        if filed.format != NO_LABELS:
            filed.raise_errors()
        edited = check_classes([self.folder], encoding) if store else filed
        if len(filed.class_names) < 2 and store.folder == self.folder:  # a folder around all is no class
            filed = CheckedSet(self.folder, NO_LABELS, {}, filed.problems)
        return filed, edited if store else filed

    @property
    def kind(self) -> Kind:
        return "class"

    def objects(self, image: LabelledImage) -> Objects:
        return [{"label": self.split.class_names[number]} for number in image.class_ids]

    def verified(self, given: Mapping[str, Any], image: LabelledImage) -> dict[str, Any]:
        return {}

    def conflicts(self, edit: Edit, image: LabelledImage, classes: ClassHistory) -> bool:
        return is_in_conflict(edit, self.objects(image), classes)

    def write(self, splits: Mapping[str, LabelledImages], folder: Path, label_format: Any) -> None:
        write_folders(splits, folder)


def _is_mask(file: Path) -> bool:
    is_named_so = mask_role(file.parent.name) not in ("", "photos") or MASK_SUFFIX.search(file.stem)
    return file.suffix.lower() == ".png" and bool(is_named_so)
