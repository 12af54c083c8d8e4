"""What a release was asked when it stored its files, and what the tests ask again."""

import json
from pathlib import Path

import numpy as np

import ppcore

_FIELDS = ("boxes", "scores", "class_ids", "labels", "corners", "keypoints")
_FIELDS += ("label", "score", "class_id", "probabilities", "tokens", "text")
MORE_STEPS = 3


def as_plain(prediction):
    """The documented members of any task's prediction, with each mask as its area and its centre."""
    if isinstance(prediction, dict):
        return prediction
    members = {name: getattr(prediction, name, None) for name in _FIELDS}
    if getattr(prediction, "masks", None) is not None:
        pixels = [np.argwhere(np.asarray(mask)) for mask in prediction.masks]
        members["masks"] = [[len(each), *each.mean(axis=0)] for each in pixels]
    return {name: np.asarray(value).tolist() for name, value in members.items() if value is not None}


def resume(config, run, question, **options):
    """Take a few more steps. Their losses show the optimizer's state, and the prediction the average's."""
    log = Path(run) / "metrics.jsonl"
    last = json.loads(log.read_text().splitlines()[-1])["step"]
    overrides = {"max_iters": last + MORE_STEPS, "log_iter": 1, **options.pop("overrides", {})}
    final = ppcore.train(config, overrides=overrides, resume="auto", evaluate=False, **options).final
    losses = [line["loss"] for line in map(json.loads, log.read_text().splitlines()) if line["step"] > last]
    return {"losses": losses, **as_plain(ppcore.load(final).predict(question))}


def assert_alike(found, expected):
    """Every expected member is there: words exactly, and numbers but for rounding."""
    assert expected
    for name, value in expected.items():
        assert np.size(value), name
        if np.asarray(value).dtype.kind == "f":
            np.testing.assert_allclose(found[name], value, rtol=1e-3, atol=1e-4, err_msg=name)
        else:
            assert found[name] == value, name
