"""Finding runs, and reading what they left in their folders. It needs no Paddle."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ppcore.config.loader import read_config
from ppcore.errors import UserError, did_you_mean
from ppcore.experiment.settings import Settings
from ppcore.files import read_text
from ppcore.report.comparison import RunSummary
from ppcore.report.history import read_history
from ppcore.weights.files import read_description, read_weights

_NORM_STATISTICS = ("._mean", "._variance")


def find_run(named: str | Path) -> Path:
    """The folder of a run that is named by it, by one of its files, or as `--name` named it."""
    path = Path(named).expanduser()
    for folder in (path.parent if path.is_file() else path, Settings.save_dir / path):
        if (folder / "config.yml").is_file():
            return folder
    nearby = [
        file.parent for top in (path, path.parent, Settings.save_dir) for file in top.glob("*/config.yml")
    ]
    hint = did_you_mean(str(path), map(str, nearby)) or did_you_mean(path.name, (run.name for run in nearby))
    hint = hint or " Name one, such as output/quick."
    raise UserError(f"{path}: is not a run, which is a folder with a config.yml.{hint}")


def distinct_names(folders: Sequence[Path]) -> list[str]:
    """As little of the end of each path as tells it from the others."""
    paths = [folder.resolve().parts for folder in folders]

    def name(own: tuple[str, ...]) -> str:
        others = [parts for parts in paths if parts != own]
        depth = next(n for n in range(1, len(own) + 1) if all(parts[-n:] != own[-n:] for parts in others))
        return Path(*own[-depth:]).as_posix()

    return list(map(name, paths))


def best_weights(folder: Path) -> Path | None:
    """The best by evaluation, or else the latest."""
    files = sorted(folder.glob("*.pdparams"), key=lambda file: read_description(file).get("step", -1))
    return max(reversed(files), key=lambda file: file.stem == "best_model", default=None)


def read_run(folder: Path, name: str) -> RunSummary:
    log_file = folder / "metrics.jsonl"
    history = read_history(log_file) if log_file.is_file() else []
    file = best_weights(folder)
    tensors = read_weights(file).tensors if file else {}
    learnt = [tensor for key, tensor in tensors.items() if not key.endswith(_NORM_STATISTICS)]
    last_step = history[-1]["step"] if history else 0
    is_finished = read_description(folder / "model_final.pdparams").get("step", -1) >= last_step
    scored_on = folder / "scored_on.txt"
    return RunSummary(
        name=name,
        folder=folder,
        config=dict(read_config(folder / "config.yml")),
        metrics=(is_finished and _written_scores(folder)) or _logged_scores(history, file),
        history=history,
        is_finished=is_finished,
        parameters=sum(tensor.size for tensor in learnt) if file else None,
        size_bytes=file.stat().st_size if file else None,
        seconds=history[-1].get("time") if history else None,
        fingerprint=read_text(scored_on).strip() if is_finished and scored_on.is_file() else None,
    )


def _written_scores(folder: Path) -> dict[str, float]:
    path = folder / "metrics.json"
    try:
        return {key: float(v) for key, v in json.loads(read_text(path)).items()} if path.is_file() else {}
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise UserError(f"{path}: is not a table of scores. Remove it, or evaluate the run again.") from None


def _logged_scores(history: Sequence[dict[str, Any]], weights: Path | None) -> dict[str, float]:
    """Those of these weights, or else the latest."""
    step = read_description(weights).get("step") if weights else None
    scores = [record for record in reversed(history) if "lr" not in record]
    last: dict[str, Any] = max(scores, key=lambda record: record["step"] == step, default={})
    return {key: value for key, value in last.items() if key not in ("step", "epoch", "time")}
