"""`ppcore.compare`."""

import logging
from dataclasses import replace
from pathlib import Path

from ppcore.api.request import verb
from ppcore.config.overrides import Overrides
from ppcore.errors import UserError
from ppcore.experiment.compose import Paths, as_paths
from ppcore.experiment.loaded_model import LoadedModel
from ppcore.experiment.opening import open_model
from ppcore.experiment.request import Request
from ppcore.experiment.runs import best_weights, distinct_names, find_run, read_run
from ppcore.files import shown_path
from ppcore.outputs import replacing
from ppcore.report.comparison import Comparison, RunSummary
from ppcore.workflows.evaluate import evaluate_alike

log = logging.getLogger(__name__)


@verb
def compare(
    *runs: Paths,
    data: Paths | None = None,
    overrides: Overrides | None = None,
    output_dir: str | Path | None = None,
    plugin: Paths = (),
) -> Comparison:
    """Show runs side by side: their `scores`, the `settings` that differ, and their size and time.

    Args:
        runs: Each is a run's folder, a file in it, or its name under `output/`.
        data: Score each run's best weights on the examples of this data that are new to them all.
        overrides: Changes to each run's config for that scoring, such as `EvalDataset.split`.
        output_dir: Write `compare.html` here, which also has the curves.
        plugin: As for `train`, for that scoring.
    """
    found = [find_run(run) for each in runs for run in as_paths(each)]
    folders = list({folder.resolve(): folder for folder in found}.values())
    if len(folders) < 2:
        raise UserError("Name two or more runs, as in: ppcore compare output/v1 output/v2")
    if overrides and not data:
        raise UserError(
            "-o changes how the runs are scored anew, so it needs --data. Add that, or leave it out."
        )
    comparison = Comparison(list(map(read_run, folders, distinct_names(folders))))
    if data:
        evaluations = evaluate_alike([_open_best(run, data, overrides, plugin) for run in comparison.runs])
        scored = [
            replace(run, metrics=evaluation.metrics, fingerprint=evaluation.fingerprint())
            for run, evaluation in zip(comparison.runs, evaluations, strict=True)
        ]
        comparison = Comparison(scored, " and ".join(map(shown_path, as_paths(data))))
    if output_dir is not None:
        with replacing(Path(output_dir).expanduser(), ["compare.html"]):
            log.info("The comparison is %s", comparison.write(output_dir))
    return comparison


def _open_best(run: RunSummary, data: Paths, overrides: Overrides | None, plugin: Paths) -> LoadedModel:
    if (weights := best_weights(run.folder)) is None:
        raise UserError(f"{run.folder}: holds no weights to score. Leave it out, or leave out --data.")
    return open_model(Request(None, weights, data, overrides, plugin=plugin))
