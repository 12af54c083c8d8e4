"""`ppcore.evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from ppcore.api.request import chosen_runtime, verb
from ppcore.config import Config
from ppcore.config.overrides import Overrides
from ppcore.errors import UserError
from ppcore.experiment.compose import Paths
from ppcore.experiment.opening import open_model
from ppcore.experiment.request import Request
from ppcore.processors.options import Search, check_options, takes_options
from ppcore.workflows.evaluate import EvaluationResult, Target, evaluate_file, evaluate_model


@verb
@takes_options
def evaluate(
    weights: str | Path | None = None,
    data: Paths | None = None,
    overrides: Overrides | None = None,
    *,
    config: Config | str | Path | None = None,
    prompt: str | Sequence[str] | None = None,
    output_eval: str | Path | None = None,
    json_eval: str | Path | None = None,
    save_prediction_only: bool = False,
    target_recall: float | None = None,
    max_false_rejects: float | None = None,
    good_classes: str | Sequence[str] = (),
    store_threshold: bool = False,
    backend: str | None = None,
    providers: Sequence[str] = (),
    threads: int | None = None,
    advanced_config: str | Path | None = None,
    slim_config: str | Path | None = None,
    plugin: Paths = (),
    **search: Unpack[Search],
) -> EvaluationResult:
    """Score a model on labelled data. Nothing is written unless `output_eval` says where.

    The keywords that are not listed here are those of `train` and `load`.

    Args:
        weights: A checkpoint or a bundle.
        prompt: For a model that takes prompts, the classes, each as `NAME` or `NAME=a description`.
        data: A data set or several, whose validation splits are scored; by default the model's own.
        output_eval: The folder for `metrics.json`, `report.html` and the task's other results.
        json_eval: Score a COCO results file instead of a model: this one, or else `bbox.json` in
            `output_eval`. In Python, "" asks for the latter.
        save_prediction_only: Score nothing, and write only `bbox.json`.
        target_recall: Choose the threshold that catches this share of the bad photos, such as 0.95.
        max_false_rejects: Choose the threshold that rejects at most this share of the good photos.
        good_classes: The classes that do not count against a photo. A classifier's class with a name such as
            `good` or `ok` is one by default.
        store_threshold: Make the chosen threshold, or else the best on this data, the model's default. It
            changes the checkpoint or the bundle.
    """
    request = Request(config, weights, data, overrides, advanced_config, slim_config, plugin)
    options = check_options(search, Search)
    if store_threshold and (json_eval is not None or save_prediction_only):
        raise UserError("--store_threshold needs a model to be scored. Leave out the other flag.")
    good = [good_classes] if isinstance(good_classes, str) else list(map(str, good_classes))
    target = Target(target_recall, max_false_rejects, good)
    if target.is_set and (json_eval is not None or save_prediction_only):
        raise UserError("A verdict on each photo needs a model to be scored. Leave out the other flag.")
    if json_eval is not None:
        for flag, value in {"save_prediction_only": save_prediction_only, **options}.items():
            if value is not None and value is not False:
                raise UserError(f"--json_eval predicts nothing. Leave out --{flag}.")
        return evaluate_file(request, json_eval, output_eval)
    runtime = chosen_runtime(backend, providers, threads)
    model = open_model(request, runtime, options, output_eval=output_eval, prompt=prompt)
    return evaluate_model(model, target, only_predicts=save_prediction_only, stores_threshold=store_threshold)
