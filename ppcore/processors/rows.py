"""A regression model's work on either side of the network: table rows to numbers, and back."""

import logging
import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ppcore.config import register
from ppcore.errors import UserError, did_you_mean
from ppcore.processors.base import Processor
from ppcore.processors.collate import collate
from ppcore.structures import Array, Batch, Sample

log = logging.getLogger(__name__)

Row = Mapping[str, float | str | None]
"""Values by column name. None is a missing one."""

MAX_CATEGORIES = 100
_SHOWN = 40  # characters of a value in a message
_COMPARED = 1000  # characters, where a value is not a known one as it stands
_MOST_REMARKS = 5  # on one column of a table


@register
@dataclass(frozen=True)
class RowProcessor(Processor):
    """Standardises numbers and one-hot encodes text, by statistics of the training rows.

    Args:
        numbers: The [mean, deviation] of each numeric column. A missing value counts as the mean.
        gaps: Numeric columns that had missing values, each of which gets a "was missing" feature.
        categories: The known values of each text column, which match in any case and spacing. Any other
            counts as none of them.
        targets: The [mean, deviation] of each column to predict.
    """

    numbers: Mapping[str, Sequence[float]]
    gaps: Sequence[str]
    categories: Mapping[str, Sequence[str]]
    targets: Mapping[str, Sequence[float]]

    @classmethod
    def fit(cls, rows: Sequence[Row], features: Sequence[str], targets: Sequence[str]) -> "RowProcessor":
        present = {
            name: [row[name] for row in rows if row[name] is not None] for name in (*features, *targets)
        }
        text = [name for name in features if any(isinstance(value, str) for value in present[name])]
        numeric = [name for name in features if name not in text]
        return cls(
            numbers={name: _mean_and_deviation(present[name]) for name in numeric},
            gaps=[name for name in numeric if len(present[name]) < len(rows)],
            categories={name: _commonest(present[name]) for name in text},
            targets={name: _mean_and_deviation(present[name]) for name in targets},
        )

    @property
    def num_features(self) -> int:
        return len(self.numbers) + len(self.gaps) + sum(map(len, self.categories.values()))

    def features(self, row: Row) -> Array:
        """[F] float32."""
        for name in (*self.numbers, *self.categories):
            if name not in row:
                raise UserError(f"The model needs a column {name}.{did_you_mean(name, map(str, row))}")
        values = {name: _number(row[name], name) for name in self.numbers}
        scaled = [(values[name] - mean) / deviation for name, (mean, deviation) in self.numbers.items()]
        missing = [math.isnan(values[name]) for name in self.gaps]
        matched = {name: self._category(name, row[name]) for name in self.categories}
        one_hot = [matched[name] == value for name, known in self.categories.items() for value in known]
        return np.nan_to_num(np.array([*scaled, *missing, *one_hot], np.float32))

    def remarks(self, row: Row) -> Iterator[str]:
        """A sentence for each text that is not a known one as it stands."""
        for name in (name for name in self.categories if name in row):
            value, match = row[name], self._category(name, row[name])
            if match is None and not _is_blank(value):
                yield (
                    f"{name} is {_shown(value)}, which the model does not know, so the prediction may be "
                    f"far off. It knows {_some(self.categories[name])}."
                )
            elif match is not None and isinstance(value, str) and _composed(match) != _composed(value):
                yield f"{name} is {_shown(value)}, which is taken for {_shown(match)}."

    def log_remarks(self, rows: Iterable[Row], places: Iterable[str]) -> None:
        """The commonest remarks on each column, with their first places."""
        found: dict[str, dict[str, list[str]]] = {name: {} for name in self.categories}
        for row, place in zip(rows, places, strict=True):
            for name in found:
                for remark in self.remarks({name: row.get(name)}):
                    found[name].setdefault(remark, []).append(place)
        for name, by_remark in found.items():
            ranked = sorted(by_remark.items(), key=lambda item: -len(item[1]))
            for remark, own in ranked[:_MOST_REMARKS]:
                log.warning("%s: %s (Rows with this value: %d.)", own[0], remark, len(own))
            if others := ranked[_MOST_REMARKS:]:
                log.warning("%s has %d more values that are unknown or spelt otherwise.", name, len(others))

    def _category(self, name: str, value: Any) -> str | None:
        if _is_blank(value):
            return None
        spellings = self._spellings[name]
        return spellings.get(str(value)) or spellings.get(folded(value))

    @cached_property
    def _spellings(self) -> dict[str, dict[str, str]]:
        return {
            name: {**{folded(value): value for value in known}, **{value: value for value in known}}
            for name, known in self.categories.items()
        }

    def scaled_targets(self, row: Row) -> Array:
        """[T] float32."""
        scaled = [(_number(row[name], name) - mean) / size for name, (mean, size) in self.targets.items()]
        return np.array(scaled, np.float32)

    def sample(self, source: Any) -> Sample:
        if not isinstance(source, Mapping):
            raise UserError(f"A row is a mapping from column name to value, not {type(source).__name__}.")
        for remark in self.remarks(source):
            log.warning("%s", remark)
        return {"row": source}

    def preprocess(self, samples: Sequence[Sample]) -> Batch:
        return collate([{"features": self.features(sample["row"])} for sample in samples])

    def postprocess(self, decoded: dict[str, Array], batch: Batch) -> list[dict[str, float]]:
        means, deviations = np.transpose(list(self.targets.values()))
        values = decoded["values"] * deviations + means
        return [dict(zip(self.targets, row, strict=True)) for row in values.tolist()]


def _number(value: Any, column: str) -> float:
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError):
        raise UserError(f"The column {column} takes numbers, not {value!r}.") from None


def _mean_and_deviation(values: Sequence[Any]) -> list[float]:
    if len(set(values)) < 2:
        return [values[0] if values else 0.0, 1.0]
    return [float(np.mean(values)), float(np.std(values))]


def _commonest(values: Sequence[Any]) -> list[str]:
    counts = Counter(values)
    return sorted(sorted(counts, key=lambda value: (-counts[value], value))[:MAX_CATEGORIES])


def folded(value: Any) -> str:
    """A category without what people vary in typing it. A code may come as a number, such as 1204.0."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return " ".join(unicodedata.normalize("NFKC", text[:_COMPARED]).casefold().split())


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text[:_COMPARED])


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value)) or not str(value).strip()


def _shown(value: Any) -> str:
    return repr(str(value)[:_SHOWN])


def _some(known: Sequence[str]) -> str:
    return ", ".join(value[:_SHOWN] for value in known[:8]) + (" and others" if known[8:] else "")
