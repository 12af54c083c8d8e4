"""`ppcore.edit`."""

from pathlib import Path
from typing import get_args

from ppcore.api.request import require_choice, verb
from ppcore.data.classification.source import holds_classes
from ppcore.data.dataset import ShapeKind
from ppcore.data.detection.labelled import check_folder
from ppcore.data.edits.store import last_task, store_folders
from ppcore.errors import UserError
from ppcore.files import absolute
from ppcore.workflows.edit.editor import LabelEditor
from ppcore.workflows.edit.reading import Kind


@verb
def edit(folder: str | Path, kind: Kind | None = None, *, encoding: str | None = None) -> LabelEditor:
    """Open a folder of photos, with or without labels, to change its labels.

    The edits go to a store of ppcore's in that folder. Every verb reads them on top of the label files.

    Args:
        folder: Any that `check` reads, or one of photos alone.
        kind: What to label: `box`, `mask`, `rotated`, `keypoints`, or `class` for one class a photo.
            By default, it is what was labelled last.
        encoding: That of the label files which are not Unicode; guessed if unset.
    """
    require_choice("kind", kind, (*get_args(ShapeKind), "class"))
    if not (root := absolute(folder)).is_dir():
        fix = "Name the set's folder, and unpack an archive first." if root.exists() else "Check the path."
        raise UserError(f"{root}: is not a folder. {fix}")
    home = next(reversed(store_folders(root)), root)
    task = last_task(home)
    if kind:
        by_class = kind == "class"
    elif task:
        by_class = task == "classes"
    else:
        by_class = check_folder(root, encoding=encoding).problems.has_errors and holds_classes([root])
    editor = LabelEditor(root, home, by_class, encoding)
    if kind and (kind != editor.kind or task != ("classes" if by_class else "objects")):
        editor.set_kind(kind)
    return editor
