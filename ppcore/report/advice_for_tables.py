"""What is most likely to lower a regression model's error. A gain is a share of that error."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ppcore.data.tabular.source import TableSplit
from ppcore.report.advice import Advice, TrainingRecord, most_promising, still_improving
from ppcore.structures import Array

_FEW_ROWS, _MOST_OF_THE_ERROR = 0.02, 0.5
_WORSE = 1.05  # than its best, for an error that has turned up again


def advise_regressor(
    dataset: TableSplit, errors: Array, categories: Mapping[str, Sequence[str]], record: TrainingRecord
) -> list[Advice]:
    """The most promising first. `errors` has each row's squared error, and `categories` the values learnt."""
    return most_promising(
        [
            *still_improving(record, is_error=True),
            *_learnt_by_heart(record),
            *_names_of_rows(dataset, categories, record),
            *_outliers(dataset, errors, record),
        ]
    )


def _learnt_by_heart(record: TrainingRecord) -> Iterator[Advice]:
    if not record.scores:
        return
    (epoch, best), (_, last) = min(record.scores, key=lambda point: point[1]), record.scores[-1]
    if last > _WORSE * best:
        yield Advice(
            f"Add rows, or train for {epoch} epochs",
            f"{record.score} was {best:.4g} after epoch {epoch}, and rose to {last:.4g}: the model learns "
            "its rows by heart. In a shorter run, the learning rate has fallen by then.",
            record.retraining("shorter", {"epoch": epoch}, ["minutes", "max_iters"]),
            (1 - best / last) / 2,
        )


def _names_of_rows(
    dataset: TableSplit, categories: Mapping[str, Sequence[str]], record: TrainingRecord
) -> Iterator[Advice]:
    for name, values in categories.items():
        known = {*values, None}
        if 2 * (new := sum(row.get(name) not in known for row in dataset.rows)) > len(dataset):
            ignored = [*record.config.get("ignore_columns", ()), name]
            yield Advice(
                f"Leave out the column {name}",
                f"{new} of {len(dataset)} rows have a value there that training never saw, as with an id.",
                record.retraining("fewer_columns", {"ignore_columns": ignored}, ["num_features"]),
                0.1 * new / len(dataset),
            )


def _outliers(dataset: TableSplit, errors: Array, record: TrainingRecord) -> Iterator[Advice]:
    worst = np.argsort(-errors, kind="stable")[: int(_FEW_ROWS * len(errors))]
    if (share := errors[worst].sum() / (errors.sum() or 1)) > _MOST_OF_THE_ERROR:
        places = ", ".join(Path(dataset.places[row]).name for row in worst[:3])
        yield Advice(
            "Check the rows with the largest errors",
            f"{len(worst)} of {len(errors)} rows make {share:.0%} of the squared error, such as {places}. "
            "Look for slips and other units. The command writes the predictions beside a table's rows.",
            record.answering("TABLE.csv"),
            float(1 - np.sqrt(1 - share)),
        )
