"""The hints that a learner is given, and the method that takes them as they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import logit

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.core.row_hints import RowHints
from dtmpm.data.labels.hints import Hints
from dtmpm.engine.source import Block, Source
from dtmpm.learners.auto.candidate import as_scores
from dtmpm.learners.base import NO_HOOKS, Fit, Hooks
from dtmpm.learners.checks import require_count
from dtmpm.learners.hint_rule import HintRule
from dtmpm.learners.model import Model

_USUAL_PROBABILITY = 0.9  # Of a hint that comes without one.


@dataclass(frozen=True, eq=False)
class SourceHints:
    """The hints of a source. `meant` holds the class of each of the `names`, or UNLABELED."""

    stored: Hints
    names: list[str]
    meant: Ints

    def in_block(self, block: Block) -> RowHints:
        return self.stored.in_block(block, self.names)

    def at(self, source: Source, rows: Ints) -> RowHints:
        """Look up a few rows, in any order."""
        distinct, places = np.unique(rows, return_inverse=True)
        holders = set(np.searchsorted(np.cumsum(source.sizes), distinct, "right").tolist())
        ids = list(source.scan(partial(_ids_in, distinct), None, reads_features=False, only=holders))
        found = self.stored.of(pa.concat_arrays(ids) if ids else pa.array([], pa.int64()), self.names)
        return found.at(places)

    def counts(self, codes: Ints, y: Ints, n_classes: int) -> Ints:
        """Count the rows that have both, by their label and their hint."""
        both, width = (codes != UNLABELED) & (y != UNLABELED), len(self.names)
        return np.bincount(y[both] * width + codes[both], minlength=n_classes * width).reshape(-1, width)

    def checks(self, counts: Ints, classes: Sequence[str]) -> list[dict[str, Any]]:
        """Say, for each class, how its labelled rows were hinted. These are JSON values."""
        found = []
        for number, (name, own) in enumerate(zip(classes, counts, strict=True)):
            wrong = own * (self.meant != number)
            mostly = self.names[int(wrong.argmax())] if wrong.any() else None
            sizes = {"checked": int(own.sum()), "wrong": int(wrong.sum()), "mostly_rows": int(wrong.max())}
            found.append({"class": name, **sizes, "mostly": mostly})
        return found


def in_words(checks: Sequence[dict[str, Any]]) -> list[str]:
    if not (n_checked := sum(each["checked"] for each in checks)):
        return []
    worst, n_wrong = max(checks, key=lambda each: each["wrong"]), sum(each["wrong"] for each in checks)
    line = f"The hints are wrong for {n_wrong:,} of the {n_checked:,} labelled rows that have one"
    return [f"{line}, most often for {worst['class']!r}." if n_wrong else f"{line}."]


def _ids_in(rows: Ints, block: Block) -> pa.Array:
    inside = rows[slice(*np.searchsorted(rows, [block.start, block.start + block.size]))]
    return block.part.ids().take(inside - block.start)  # type: ignore[attr-defined]


@dataclass(frozen=True, kw_only=True)
class HintSettings:
    random_state: int = 0

    def __post_init__(self) -> None:
        require_count("random_state", self.random_state, least=0)


def fit_hints(source: Source, settings: HintSettings, hooks: Hooks = NO_HOOKS) -> Fit:
    """Give each row its hint. No feature is read."""
    hints, n_classes = hooks.hints, len(source.class_counts)
    # The hinted class stays the likeliest, however low its probability.
    lead = float(logit(_USUAL_PROBABILITY) + np.log(n_classes - 1))
    slopes = as_scores(1.0 * (hints.meant[:, None] == np.arange(n_classes)))
    rule = HintRule(hints.names, lead * slopes, slopes, float(logit(_USUAL_PROBABILITY)), 0.01 - lead, True)
    shape = () if n_classes == 2 else (n_classes,)
    model = replace(Model.constant(np.zeros(shape)), hint_rule=rule)
    counts, n_without = np.zeros((n_classes, len(hints.names)), np.int64), 0
    step = partial(_take_block, model, hooks, n_classes)
    for own, n_own in source.scan(step, "Labelling", reads_features=False):
        counts, n_without = counts + own, n_without + n_own
    checks = hints.checks(counts, source.names.of_classes(n_classes))
    lines = ["The hints are taken as they are. `dtmpm audit` shows how good they are.", *in_words(checks)]
    without = f"{n_without:,} rows have no hint of a class. Their labels mean nothing, and stay for review."
    return Fit(
        model,
        1,
        True,
        [],
        {"hints": checks, "unpredicted": n_without, "explanation": lines},
        [without] * bool(n_without),
    )


def _take_block(model: Model, hooks: Hooks, n_classes: int, block: Block) -> tuple[Ints, int]:
    if hooks.sink:
        hooks.sink(block, model, np.zeros((block.size, *model.intercept.shape)))
    codes, y = hooks.hints.in_block(block).codes, block.labels()
    is_without = (np.append(hooks.hints.meant, UNLABELED)[codes] == UNLABELED) & (y == UNLABELED)
    return hooks.hints.counts(codes, y, n_classes), int(is_without.sum())
