"""The routes of drafts, outlines, training, review and export."""

import base64
import math
import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Body, Query, Response

import ppcore
from ppcore import Detections
from ppcore.ui.models import Model
from ppcore.ui.processes import Process, command_line
from ppcore.ui.project import Project
from ppcore.ui.responses import Json, Opened, picture
from ppcore.ui.runs import Run
from ppcore.ui.working import stamp_of

router = APIRouter()

Ids = Annotated[list[str], Body(embed=True)]
Rows = Annotated[list[list[float]] | None, Body()]

_MOST_LISTED = 300  # photos in a review
_TRIED_SIDE = 1600  # pixels


@router.post("/photos/{photo_id}/draft")
def draft(
    project: Opened,
    photo_id: str,
    following: Ids,
    model: Annotated[str | None, Body()] = None,
    descriptions: Annotated[list[tuple[str, str]] | None, Body()] = None,
) -> Json:
    """By a trained `model`, or else from the classes' `descriptions`. The `following` photos come next."""
    if model:
        drafter = project.models.trained(project.weights_of(model), project.editor.kind)
    else:
        drafter = project.models.prompted(project.options.prompt_config, dict(descriptions or ()))
    photos = [project.photo(each) for each in (photo_id, *following)]
    return Json(_prediction(project, drafter, project.models.draft(drafter, photos)))


@router.post("/prepare")
def prepare_outlines(project: Opened, ids: Ids) -> None:
    project.outlines.prepare([project.photo(each).path for each in ids])


@router.post("/photos/{photo_id}/outline")
def outline(project: Opened, photo_id: str, boxes: Rows = None, clicks: Rows = None) -> Json:
    """An object for each box, or one for the clicks. A click is x, y, and 1 on the object or 0 off it."""
    points, labels = [click[:2] for click in clicks or ()], [int(click[-1]) for click in clicks or ()]
    found = project.outlines.outline(project.photo(photo_id).path, boxes, points or None, labels or None)
    return Json(project.editor.as_objects(found))


@router.get("/runs")
def list_runs(project: Opened) -> Json:
    runs = [run.describe() for run in project.runs.all()]
    return Json({"runs": runs, "configs": project.runs.configs(project.editor.kind)})


@router.get("/command")
def show_command(project: Opened, config: str, minutes: Annotated[float, Query(gt=0)]) -> Json:
    return Json(command_line(project.runs.arguments(project.runs.next_name(), config, minutes)))


@router.post("/runs")
def start_run(
    project: Opened, config: Annotated[str, Body()], minutes: Annotated[float, Body(gt=0, lt=1e6)]
) -> Json:
    return Json(project.runs.start(project.editor.kind, config, minutes).name)


@router.post("/runs/{name}/stop")
def stop_run(project: Opened, name: str) -> None:
    project.runs.named(name).process.stop()


@router.post("/runs/{name}/resume")
def resume_run(project: Opened, name: str) -> None:
    project.runs.resume(name)


@router.get("/runs/{name}/report")
def send_report(project: Opened, name: str) -> Response:
    page = (project.runs.named(name).folder / "report.html").read_bytes()
    return Response(page, media_type="text/html", headers={"Content-Security-Policy": "sandbox"})


@router.get("/models/{name}/review")
def review(project: Opened, name: str) -> Json:
    """The photos on which the model and the labels differ, the likeliest mistakes first."""
    work, editor = project.review_by(name), project.editor
    done, total = work.progress()
    firsts: dict[str, Any] = {}
    for each in work.disagreements():
        firsts.setdefault(each.photo, each)
    weights = Path(project.weights_of(name))
    trained = weights.stat().st_mtime if weights.exists() else math.inf

    def row(each: Any) -> dict[str, Any]:
        history, found = editor.history(each.photo), work.predictions[each.photo]
        if isinstance(found, Detections):
            found = found[[] if each.found_row is None else [each.found_row]]
        return {
            "id": project.ids[each.photo],
            "name": each.photo,
            "kind": each.kind,
            "label": dict(enumerate(editor.read(each.photo).objects)).get(each.label_row),
            "found": next(iter(editor.as_objects(found, work.model.keypoint_names)), None),
            "is_settled": bool(history) and datetime.fromisoformat(history[0].time).timestamp() > trained,
        }

    rows = list(map(row, list(firsts.values())[:_MOST_LISTED]))
    return Json({"done": done, "total": total, "count": len(firsts), "rows": rows})


@router.post("/models/{name}/compare")
def compare(project: Opened, name: str, other: Annotated[str, Body(embed=True)]) -> Json:
    """Both are scored anew, since the labels have probably changed between them."""
    folders = [project.runs.named(each).folder for each in (other, name)]
    comparison = ppcore.compare(*folders, data=project.editor.folder)
    scores = {
        key: [v if v is not None and math.isfinite(v) else None for v in row]
        for key, row in comparison.scores.items()
    }
    return Json({"scores": scores, "notes": comparison.notes})


@router.post("/models/{name}/try")
def try_photo(
    project: Opened, name: str, file: Annotated[bytes, Body(media_type="application/octet-stream")]
) -> Json:
    model = project.models.trained(project.weights_of(name), project.editor.kind)
    prediction = _prediction(project, model, model.predict(file))
    nothing = Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, np.int64))
    width, height = (upright := nothing.draw(file)).size
    upright.thumbnail((_TRIED_SIDE, _TRIED_SIDE))
    source = f"data:image/jpeg;base64,{base64.b64encode(picture(np.asarray(upright)).body).decode()}"
    return Json({**prediction, "source": source, "width": width, "height": height})


@router.get("/models/{name}/export")
def describe_export(project: Opened, name: str) -> Json:
    process, arguments = _export(project, name)
    log = "" if process.is_running else process.last_words()
    written = re.search(r"^Wrote (.+)\Z", log, re.MULTILINE)
    is_current = process.record.get("stamp") == stamp_of(project.weights_of(name))
    state = (
        "running" if process.is_running else "new" if not is_current else "finished" if written else "failed"
    )
    bundle = {"bundle": written[1], "serve": command_line(["serve", written[1]])} if written else {}
    return Json({"state": state, "command": command_line(arguments), "log": log, **bundle})


@router.post("/models/{name}/export")
def start_export(project: Opened, name: str) -> Json:
    process, arguments = _export(project, name)
    if not process.is_running:
        process.start(arguments, stamp=stamp_of(project.weights_of(name)))
    return describe_export(project, name)


def _export(project: Project, name: str) -> tuple[Process, list[str]]:
    arguments = ["export", "--weights", str(project.weights_of(name))]
    return Run(name, project.runs.home).export, arguments


def _prediction(project: Project, model: Model, found: Any) -> dict[str, Any]:
    return {"objects": project.editor.as_objects(found, model.keypoint_names), "threshold": model.threshold}
