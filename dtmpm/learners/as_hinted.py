"""The method that takes hints as they are."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logit

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.engine.source import Block, Source
from dtmpm.learners.auto.candidate import as_scores
from dtmpm.learners.base import NO_HOOKS, Fit, Hooks, Sink
from dtmpm.learners.checks import require_count
from dtmpm.learners.hint_rule import HintRule
from dtmpm.learners.hints import SourceHints, in_words
from dtmpm.learners.model import Model

_USUAL_PROBABILITY = 0.9  # Of a hint that comes without one.


@dataclass(frozen=True, kw_only=True)
class HintSettings:
    random_state: int = 0

    def __post_init__(self) -> None:
        require_count("random_state", self.random_state, least=0)


def fit_hints(source: Source, settings: HintSettings, hooks: Hooks = NO_HOOKS) -> Fit:
    """Give each row its hint. No feature is read."""
    hints, n_classes = hooks.hints, len(source.class_counts)
    assert hints is not None
    # The hinted class stays the likeliest, however low its probability.
    lead = float(logit(_USUAL_PROBABILITY) + np.log(n_classes - 1))
    slopes = as_scores(1.0 * (hints.meant[:, None] == np.arange(n_classes)))
    rule = HintRule(hints.names, lead * slopes, slopes, float(logit(_USUAL_PROBABILITY)), 0.01 - lead, True)
    shape = () if n_classes == 2 else (n_classes,)
    model = replace(Model.constant(np.zeros(shape)), hint_rule=rule)
    counts, n_without = np.zeros((n_classes, len(hints.names)), np.int64), 0
    step = partial(_take_block, model, hints, hooks.sink, n_classes)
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


def _take_block(
    model: Model, hints: SourceHints, sink: Sink | None, n_classes: int, block: Block
) -> tuple[Ints, int]:
    if sink:
        sink(block, model, np.zeros((block.size, *model.intercept.shape)))
    codes, y = hints.in_block(block).codes, block.labels()
    is_without = (np.append(hints.meant, UNLABELED)[codes] == UNLABELED) & (y == UNLABELED)
    return hints.counts(codes, y, n_classes), int(is_without.sum())
