"""What an audit's answers say of the whole run: its error, its classes and their confusions.

A blank answer could be anything, so each end of an interval takes it for whatever moves that end outwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask, slabs
from dtmpm.trust.ranking import Ranked
from dtmpm.trust.survey import Survey

# The sampled rows that a predicted class needs for strata of its own. Bands of doubt tell more about the
# error than classes do, and classes more about the classes.
_CLASS_ROWS_FOR_ERROR = 100
_CLASS_ROWS_FOR_CLASSES = 4


@dataclass(frozen=True)
class AuditedRows:
    """The rows that an auditor reached. `truth` holds class numbers, or UNLABELED for a blank."""

    rows: Ranked
    truth: Ints
    chances: Floats
    population: Ints
    confidence: float

    @cached_property
    def _error_survey(self) -> Survey:
        return self._survey(_CLASS_ROWS_FOR_ERROR)

    @cached_property
    def _class_survey(self) -> Survey:
        return self._survey(_CLASS_ROWS_FOR_CLASSES)

    def _survey(self, least_class: int) -> Survey:
        return Survey.of(self.population, self.rows.bands, self.rows.labels, self.chances, least_class)

    @property
    def _tail(self) -> float:
        return (1 - self.confidence) / 2

    def errors(self, cuts: Ints) -> list[dict[str, Any]]:
        """Estimate the error of the rows before each cut. The estimate itself counts a blank as wrong."""
        survey, among = self._error_survey, self.rows.places[:, None] < cuts
        suspect = among & (self.truth != self.rows.labels)[:, None]
        wrong = suspect & (self.truth != UNLABELED)[:, None]
        ends = survey.lower(wrong, among, self._tail, among), survey.upper(suspect, among, self._tail, among)
        return _entries(error=(survey.share(suspect, among), *ends))

    def classes(self, names: Sequence[str]) -> list[dict[str, Any]]:
        """Describe each class. `names` are the run's classes, and then any that only the auditor knows."""
        numbers = np.arange(len(names))
        figures = [
            entry for some in slabs(len(names), len(self.truth)) for entry in self._figures(numbers[some])
        ]
        predicted = np.pad(self.population.sum(axis=0), (0, len(names) - self.population.shape[1]))
        return [
            {"name": name, "predicted": count, **entry}
            for name, count, entry in zip(names, predicted.tolist(), figures, strict=True)
        ]

    def _figures(self, numbers: Ints) -> list[dict[str, Any]]:
        survey, tail = self._class_survey, self._tail
        called, true = self.rows.labels[:, None] == numbers, self.truth[:, None] == numbers
        maybe = true | (self.truth == UNLABELED)[:, None]
        found, maybe_found, everyone = called & true, called & maybe, np.ones_like(true)
        is_predicted = np.isin(numbers, np.flatnonzero(self.population.sum(axis=0)))
        most_recall = survey.upper(maybe_found, maybe_found | true, tail, called)
        return _entries(
            precision=(
                survey.share(found, called),
                survey.lower(found, called, tail, called),
                survey.upper(maybe_found, called, tail, called),
            ),
            recall=(
                survey.share(found, true),
                survey.lower(found, found | (maybe & ~called), tail),
                np.where(is_predicted, most_recall, 0),
            ),
            share=(
                survey.share(true, everyone),
                survey.lower(true, everyone, tail),
                survey.upper(maybe, everyone, tail),
            ),
        )

    def confusion(self, names: Sequence[str]) -> list[dict[str, Any]]:
        """List each pair of predicted and true class that was met, with the rows that it stands for."""
        answered: Mask = self.truth != UNLABELED
        pairs, pair_of = np.unique(
            (self.rows.labels * len(names) + self.truth)[answered], return_inverse=True
        )
        counts, rows = np.bincount(pair_of), np.bincount(pair_of, self._class_survey.weights[answered])
        return [
            {
                "predicted": names[pair // len(names)],
                "true": names[pair % len(names)],
                "audited": n,
                "rows": round(w),
            }
            for pair, n, w in zip(pairs.tolist(), counts.tolist(), rows.tolist(), strict=True)
        ]


def _entries(**figures: tuple[Floats, Floats, Floats]) -> list[dict[str, Any]]:
    """Turn columns of estimates, lower ends and upper ends into one entry a row."""
    columns: dict[str, list[Any]] = {}
    for name, (estimate, lower, upper) in figures.items():
        columns[name] = [
            None if np.isnan(value) else value for value in estimate.clip(0, 1).round(8).tolist()
        ]
        ends = np.floor(1e8 * np.fmin(lower, estimate)), np.ceil(1e8 * np.fmax(upper, estimate))
        columns[f"{name}_interval"] = (np.column_stack(ends) / 1e8).clip(0, 1).tolist()
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
