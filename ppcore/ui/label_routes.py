"""The routes of the set, its photos and their labels."""

from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from itertools import count
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Response

from ppcore import UserError
from ppcore.ui.project import Project
from ppcore.ui.responses import Json, Opened, picture
from ppcore.ui.working import stamp_of

router = APIRouter()

Text = Annotated[str, Body(embed=True)]
Keep = Annotated[Literal["edit", "file"], Body(embed=True)]

_THUMBNAIL = 320  # pixels
_PLACES_SHOWN = 5


@router.get("/set")
def describe_set(project: Opened) -> Json:
    editor, photos = project.editor, project.editor.photos
    copies = (editor.folder.with_name(f"{editor.folder.name}_edited{f'_{n}' * (n > 1)}") for n in count(1))
    problems: list[Any] = [each.as_dict() for each in editor.problems if each.cause.severity != "note"]
    return Json(
        {
            "folder": str(editor.folder),
            "name": editor.folder.name,
            "kind": editor.kind,
            "classes": [{"name": name, "count": number} for name, number in editor.classes.items()],
            "merges": list(editor.merges.items()),
            "keypoints": editor.keypoints.names,
            "skeleton": editor.keypoints.skeleton,
            "counts": {name: sum(map(test, photos)) for name, test in project.filters().items()},
            "splits": Counter(photo.split for photo in photos if photo.split),
            "problems": [each | {"places": each["places"][:_PLACES_SHOWN]} for each in problems],
            "formats": editor.formats,
            "copy": str(next(folder for folder in copies if not folder.exists())),
            "models": list(project.weights()),
            "has_review": project.review is not None,
        }
    )


@router.post("/refresh")
def refresh(project: Opened) -> Json:
    project.refresh()
    return describe_set(project)


@router.post("/kind")
def choose_kind(project: Opened, kind: Text) -> Json:
    project.choose(kind)
    return describe_set(project)


@router.post("/classes/rename")
def rename_class(project: Opened, name: Text, to: Text) -> Json:
    project.editor.rename_class(name, to)
    return describe_set(project)


@router.post("/classes/{action}")
def change_classes(
    project: Opened, action: Literal["add", "remove", "unmerge", "keypoint"], name: Text
) -> Json:
    editor = project.editor
    actions = {"add": editor.add_class, "remove": editor.remove_class, "unmerge": editor.undo_merge}
    actions.get(action, editor.add_keypoint)(name)
    return describe_set(project)


@router.post("/write")
def write_set(project: Opened, folder: Text, format: Text) -> Json:
    return Json({"folder": str(project.editor.write(folder, format))})


@router.post("/settle")
def settle_all(project: Opened, keep: Keep) -> Json:
    for photo in filter(project.filters()["conflicts"], project.editor.photos):
        project.editor.settle(photo.name, keep)
    return refresh(project)


@router.get("/photos")
def list_photos(
    project: Opened, show: str = "all", label: str = "", split: str = "", search: str = ""
) -> Json:
    is_shown = project.filters().get(show, lambda photo: False)
    return Json(
        [
            project.ids[photo.name]
            for photo in filter(is_shown, project.editor.photos)
            if (not label or label in photo.labels)
            and split in ("", photo.split)
            and search.casefold() in photo.name.casefold()
            and photo.name in project.ids
        ]
    )


@router.get("/cards")
def describe_cards(project: Opened, ids: str) -> Json:
    """What the grid shows. A photo without labels is not opened for it."""
    cards = {}
    for photo_id in ids.split(","):
        with suppress(UserError):
            cards[photo_id] = _card(project, photo_id)
            if project.photo(photo_id).labels:
                cards[photo_id] = _whole(project, photo_id)
    return Json(cards)


@router.get("/photos/{photo_id}")
def read_labels(project: Opened, photo_id: str) -> Json:
    return Json(_whole(project, photo_id))


@router.put("/photos/{photo_id}")
def save_labels(
    project: Opened, photo_id: str, version: Text, objects: Annotated[list[dict[str, Any]], Body()]
) -> Json:
    return Json(_whole(project, photo_id, project.editor.save(project.name(photo_id), objects, version)))


@router.post("/photos/{photo_id}/revert")
def revert_labels(project: Opened, photo_id: str, version: Text) -> Json:
    return Json(_whole(project, photo_id, project.editor.revert(project.name(photo_id), version)))


@router.post("/photos/{photo_id}/settle")
def settle(project: Opened, photo_id: str, keep: Keep, version: Text) -> Json:
    return Json(_whole(project, photo_id, project.editor.settle(project.name(photo_id), keep, version)))


@router.get("/photos/{photo_id}/history")
def read_history(project: Opened, photo_id: str) -> Json:
    return Json(list(map(asdict, project.editor.history(project.name(photo_id)))))


@router.get("/photos/{photo_id}/image")
def send_image(project: Opened, photo_id: str) -> Response:
    return picture(project.photo(photo_id).pixels(), is_exact=True)


@router.get("/photos/{photo_id}/thumbnail")
def send_thumbnail(project: Opened, photo_id: str) -> Response:
    return picture(project.photo(photo_id).pixels(_THUMBNAIL))


def _card(project: Project, photo_id: str) -> dict[str, Any]:
    photo = project.photo(photo_id)
    fields = {key: getattr(photo, key) for key in ("name", "status", "split", "problems")}
    return {"id": photo_id, "stamp": stamp_of(photo.path), "objects": [], **fields}


def _whole(project: Project, photo_id: str, labels: Any = None) -> dict[str, Any]:
    return _card(project, photo_id) | vars(labels or project.editor.read(project.name(photo_id)))
