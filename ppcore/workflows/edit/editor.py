"""Reading and changing the labels of a set, photo by photo."""

import hashlib
import json
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Literal

from ppcore.data.checking.problems import Problem
from ppcore.data.dataset import KeypointLayout
from ppcore.data.detection.edited import layout_with
from ppcore.data.detection.objects import objects_found, with_outlines
from ppcore.data.edits.merging import ClassHistory
from ppcore.data.edits.store import EditStore, Objects
from ppcore.data.files.class_names import clean_name
from ppcore.errors import ConflictError, UserError, did_you_mean, explaining_os_errors
from ppcore.files import absolute
from ppcore.outputs import workplace
from ppcore.processors.classification import Classification
from ppcore.structures import Detections
from ppcore.workflows.edit.disagreements import Disagreement, among_classes, among_objects
from ppcore.workflows.edit.photos import Photo, PhotoLabels, Revision, Status
from ppcore.workflows.edit.reading import ClassesReading, Kind, ObjectsReading, Reading


class LabelEditor:
    """The labels of a folder, with their edits. Threads may share it, and other processes edit the same set.

    A change is on the disk when its method returns. No file of the set itself is ever written.
    """

    def __init__(self, folder: Path, store_folder: Path, by_class: bool, encoding: str | None = None) -> None:
        self.folder, self._encoding = folder, encoding
        self._read = ClassesReading if by_class else ObjectsReading
        self._store, self._lock = EditStore(store_folder, self._read.task), threading.RLock()
        self._classes = ClassHistory(self._store)
        self.refresh()

    def refresh(self) -> None:
        """Read the set's files again, and check them with the edits so far."""
        with explaining_os_errors():
            reading: Reading = self._read(self.folder, self._store.folder, self._encoding)
        inside = f"{self.folder}{os.sep}"
        names = (
            name[len(inside) :] if name.startswith(inside) else os.path.relpath(name, self.folder)
            for name in map(str, reading.paths)
        )
        paths = {name.replace(os.sep, "/"): path for name, path in zip(names, reading.paths, strict=True)}
        with self._lock:
            self._reading, self._paths = reading, paths
            self._briefs: dict[str, tuple[int, Photo]] = {}  # each with the revision of its edit

    @property
    def kind(self) -> Kind | None:
        """What is labelled: `box`, `mask`, `rotated`, `keypoints` or `class`. None if nothing says yet."""
        with self._current():
            chosen = [change["kind"] for change in self._store.changes.values() if "kind" in change]
            return chosen[-1] if chosen else self._reading.kind

    def set_kind(self, kind: Kind) -> None:
        if (kind == "class") != (self._read is ClassesReading):
            raise UserError(f"Photos' classes and objects are edited apart. Use ppcore.edit(kind={kind!r}).")
        with self._changing() as add:
            add(kind=kind)

    @property
    def formats(self) -> Sequence[str]:
        """Those that `write` takes."""
        return self._read.formats

    @property
    def problems(self) -> list[Problem]:
        """What `check` finds in the edited set, as of the last `refresh`."""
        return list(self._reading.edited.problems)

    # Photos

    @property
    def photos(self) -> list[Photo]:
        """All of them, with or without labels, by name."""
        with self._current():
            return list(map(self._brief, self._paths))

    def photo(self, name: str) -> Photo:
        with self._current():
            return self._brief(name)

    def read(self, name: str) -> PhotoLabels:
        """A photo's objects. One whose area is a `mask` also has the `polygons` around that."""
        with self._current():
            return self._labels(name)

    def save(
        self, name: str, objects: Sequence[Mapping[str, Any]], version: str | None = None
    ) -> PhotoLabels:
        """Make these the photo's labels, and mark it as reviewed. New classes and keypoints are added.

        Args:
            version: That of the labels which were edited. If they have changed since, nothing is saved,
                and `ConflictError` is raised.
        """
        with self._changing() as add:
            self._require_version(name, version)
            if self._brief(name).status == "conflict":
                raise ConflictError(f"{name}: has changed outside ppcore since its last edit. Settle that.")
            self._add_edit(add, name, objects)
        return self.read(name)

    def revert(self, name: str, version: str | None = None) -> PhotoLabels:
        """Give a photo back to its label file, or to having no labels. Its history stays."""
        with self._changing() as add:
            self._require_version(name, version)
            add(self._path(name), objects=None, base=[], size=[])
        return self.read(name)

    def settle(self, name: str, keep: Literal["edit", "file"], version: str | None = None) -> PhotoLabels:
        """End the conflict of a photo whose label file has changed since it was edited."""
        if keep not in ("edit", "file"):
            raise UserError(f"keep is {keep!r}. Choose from edit, file.")
        if keep == "file":
            return self.revert(name, version)
        with self._changing() as add:
            self._require_version(name, version)
            self._add_edit(add, name, self._objects(name))
        return self.read(name)

    def history(self, name: str) -> list[Revision]:
        """Every state in which the photo was saved, the newest first."""
        with self._current():
            return [
                Revision(number, time, objects and with_outlines(self._classes.objects_now(objects, number)))
                for number, time, objects, *_ in self._store.history(self._path(name))
            ]

    # Classes

    @property
    def classes(self) -> dict[str, int]:
        """The classes in order, each with the number of its objects."""
        with self._current():
            counts = Counter(label for name in self._paths for label in self._brief(name).labels)
            return {n: counts[n] for n in self._classes.classes_now(self._reading.split.class_names, counts)}

    @property
    def merges(self) -> dict[str, str]:
        """The class that each merged one has become."""
        with self._current():
            renames = self._classes.renames.values()
            return {change["rename"]: change["to"] for change in renames if change["merges"]}

    def add_class(self, name: str) -> None:
        with self._changing() as add:
            add(add=_valid_name(name))

    def rename_class(self, name: str, new_name: str) -> None:
        """In every photo. If there is a class of the new name, the two are merged."""
        with self._changing() as add:
            known, new_name = self._require_class(name), _valid_name(new_name)
            if new_name != name:
                add(rename=name, to=new_name, merges=new_name in known)

    def undo_merge(self, name: str) -> None:
        """Bring a merged class back, in all the photos that have not been saved since."""
        with self._changing() as add:
            if name not in self.merges:
                raise UserError(f"No class '{name}' has been merged.{did_you_mean(name, self.merges)}")
            add(undo=max(n for n, c in self._classes.renames.items() if c["rename"] == name and c["merges"]))

    def remove_class(self, name: str) -> None:
        """One that no object has."""
        with self._changing() as add:
            if count := self._require_class(name)[name]:
                raise UserError(f"The class '{name}' still has {count} objects. Merge it into another.")
            add(remove=name)

    @property
    def keypoints(self) -> KeypointLayout:
        """Their `names`, and the pairs of them in a `skeleton`."""
        with self._current():
            return self._layout()

    def add_keypoint(self, name: str) -> None:
        with self._changing() as add:
            add(keypoint=_valid_name(name))

    # Models

    def as_objects(self, found: Detections | Classification, keypoint_names: Sequence[str] = ()) -> Objects:
        """A prediction as objects that `save` takes, each with its `score`, in today's class names."""
        if isinstance(found, Detections):
            objects = objects_found(found, keypoint_names)
        else:
            objects = [{"label": found.label, "score": round(found.score, 3)}]
        with self._current():
            return [each | {"label": self._name_now(each["label"])} for each in objects]

    def disagreements(self, predictions: Mapping[str, Any], threshold: float = 0.5) -> list[Disagreement]:
        """Where predictions, by photo, differ from the labels. The likeliest faults of a label come first.

        Args:
            threshold: The score from which the detector is usually right. Pass it its fainter objects too.
        """
        with self._current():
            names = [n for n in predictions if n in self._paths and self._brief(n).status != "unlabelled"]
            labels = {name: self._objects(name) for name in names}
        if self._read is ClassesReading:
            return among_classes(labels, predictions, cache(self._name_now))
        return among_objects(labels, predictions, cache(self._name_now), threshold) if labels else []

    def write(self, folder: str | Path, format: str | None = None) -> Path:
        """Write the labelled photos, with their edits, as a new set in one of `formats`, or the first."""
        target, label_format = absolute(folder), format or self.formats[0]
        if label_format not in self.formats:
            raise UserError(f"The format is {label_format}. Choose from {', '.join(self.formats)}.")
        if target.resolve().is_relative_to(self.folder.resolve()):
            raise UserError(
                f"{target}: is in the set, and would be read as part of it. Choose another folder."
            )
        if target.exists() and (target.is_file() or any(target.iterdir())):
            raise UserError(f"{target}: is not empty. Choose a new folder.")
        self.refresh()
        splits = self._reading.own_splits()
        with explaining_os_errors(), workplace(target) as work:
            self._reading.write(splits, work / target.name, label_format)
            (work / target.name).replace(target)
        return target

    @contextmanager
    def _current(self) -> Iterator[None]:
        """With all that any process has saved, and no other thread."""
        with self._lock:
            self._store.update()
            self._follow_classes()
            yield

    @contextmanager
    def _changing(self) -> Iterator[Callable[..., None]]:
        with self._lock, self._store.writing() as add:
            self._follow_classes()
            yield add

    def _follow_classes(self) -> None:
        if (classes := ClassHistory(self._store)).renames != self._classes.renames:
            self._briefs = {}
        self._classes = classes

    def _path(self, name: str) -> Path:
        if name not in self._paths:
            raise UserError(f"{self.folder}: has no photo {name}. Name it by its path from that folder.")
        return self._paths[name]

    def _layout(self) -> KeypointLayout:
        return layout_with(self._reading.split.keypoints, self._classes.keypoints) or KeypointLayout(())

    def _brief(self, name: str) -> Photo:
        path, reading = self._path(name), self._reading
        edit, image = self._store.edits.get(path), reading.images.get(path)
        revision, photo = self._briefs.get(name, (None, None))
        if photo and revision == (edit.revision if edit else 0):
            return photo
        status: Status = "unlabelled"
        labels: list[str] = []
        if edit:
            status = "conflict" if self._conflicts(path) else "reviewed"
            labels = [self._classes.name_now(each["label"], edit.revision) for each in edit.objects or ()]
        elif image:
            status = "model-labelled" if image.is_model_labelled else "labelled"
            labels = [self._classes.name_now(reading.split.class_names[n]) for n in image.class_ids.tolist()]
        problems, split = tuple(reading.problems.get(path, ())), reading.split_names.get(path)
        fingerprint = hash((edit and edit.revision, image and image.boxes.tobytes(), *labels))
        photo = Photo(name, path, status, tuple(labels), split, problems, fingerprint)
        self._briefs[name] = edit.revision if edit else 0, photo
        return photo

    def _conflicts(self, path: Path) -> bool:
        try:
            return self._reading.conflicts(self._store.edits[path], self._reading.image(path), self._classes)
        except UserError:  # it can no longer be decoded, which is among its problems
            return False

    def _filed(self, name: str) -> Objects:
        return self._reading.objects(self._reading.image(self._path(name)))

    def _objects(self, name: str) -> Objects:
        if edit := self._store.edits.get(self._path(name)):
            return self._classes.objects_now(edit.objects or [], edit.revision)
        return self._classes.objects_now(self._filed(name))

    def _labels(self, name: str) -> PhotoLabels:
        image, objects = self._reading.image(self._path(name)), self._objects(name)
        status = self._brief(name).status
        filed = self._classes.objects_now(self._filed(name)) if status == "conflict" else None
        version = hashlib.sha256(
            json.dumps([objects, filed, status, image.width, image.height]).encode()
        ).hexdigest()
        filed = filed and with_outlines(filed)
        return PhotoLabels(with_outlines(objects), image.width, image.height, status, version[:16], filed)

    def _require_version(self, name: str, version: str | None) -> None:
        if version is not None and version != self._labels(name).version:
            raise ConflictError(f"{name}: its labels have changed since they were read. Read them again.")

    def _add_edit(self, add: Callable[..., None], name: str, given: Sequence[Mapping[str, Any]]) -> None:
        image, objects = self._reading.image(self._path(name)), []
        if self._read is ClassesReading and len(given) != 1:
            raise UserError(f"{name}: takes one class, as in [{{'label': 'cat'}}], not {len(given)}.")
        for number, each in enumerate(given, 1):
            try:
                objects.append({"label": _valid_name(each["label"])} | self._reading.verified(each, image))
            except (UserError, ValueError) as error:
                raise UserError(f"{name}: object {number} is not saved: {error}") from None
            except (KeyError, TypeError, AttributeError):
                raise UserError(f"{name}: object {number} is not a dict with a label and a box.") from None
        known = self._classes.classes_now(self._reading.split.class_names, ())
        for label in dict.fromkeys(each["label"] for each in objects if each["label"] not in known):
            add(add=label)
        for point in dict.fromkeys(point for each in objects for point in each.get("keypoints", ())):
            if point not in self._layout().names:
                add(keypoint=point)
        add(image.path, objects=objects, base=self._filed(name), size=[image.width, image.height])

    def _require_class(self, name: str) -> dict[str, int]:
        if name not in (known := self.classes):
            raise UserError(f"{self.folder}: has no class '{name}'.{did_you_mean(name, known)}")
        return known

    def _name_now(self, predicted: str) -> str:
        """A model may be older than a class's name."""
        is_current = predicted in self._classes.classes_now(self._reading.split.class_names, ())
        return predicted if is_current else self._classes.name_now(predicted)


def _valid_name(name: object) -> str:
    if not (cleaned := clean_name(name)):
        raise UserError("A name is empty. Write one.")
    return cleaned
