"""A set with edits in the first version of their store is read as it was then."""

import shutil
from pathlib import Path

import ppcore


def test_the_edits_are_read_and_can_be_added_to(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("edits_1"), tmp_path / "set")
    editor = ppcore.edit(folder, "keypoints")
    assert editor.classes == {"猫": 3, "bird": 1}
    assert editor.read("a.png").objects == [
        {"label": "猫", "box": [10, 10, 60, 50], "polygons": [[[10, 10], [60, 14], [40, 50]]]},
        {"label": "bird", "box": [5, 5, 30, 30], "keypoints": {"beak": [9, 9, 2]}, "difficult": True},
    ]
    assert [len(revision.objects) for revision in editor.history("a.png")] == [2, 0]
    assert [photo.status for photo in editor.photos] == ["reviewed", "labelled", "reviewed"]
    editor.undo_merge("dog")
    assert ppcore.check(folder).classes == ["猫", "dog", "bird"]
    assert ppcore.edit(folder, "class").photo("b.png").labels == ("indoors",)
