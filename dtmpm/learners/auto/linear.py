"""The linear candidate: fit each of a view's priors, and average them by how they predict held-out labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.special import softmax

from dtmpm.core.arrays import Floats, Matrix, dense
from dtmpm.learners.auto.candidate import Component, Finalists, Predictor, Task, rows_to_score
from dtmpm.learners.auto.preparation import BASELINE
from dtmpm.learners.auto.priors import ONE_COLUMN_PRIOR, Prior, build_priors
from dtmpm.learners.auto.trials import PriorTrial, Setting, run_trials, single_column_trial
from dtmpm.learners.auto.view import WIDE_BASIS, is_wide, orthonormalising

REGS = (1 / 2, 3.0, 1 / 12, 1 / 72)  # The noise's variance over the scores': usual, blurred, crisp, crisper.
MOST_LABELS = 10_000
SPANNING_ROWS = 1_000

_OFFSETS = (0.02, 0.5)  # The intercept's variance over the scores': even classes, or uneven.
_TRUST = 0.6  # Held-out predictions share their training labels, so they overstate the evidence.
_SCREENING_LABELS = 200
_SCREENING_PER_CLASS = 5
_FINALISTS = 2  # Four gain nothing with 2,000 labels.
_HOPELESS = 25.0  # In nats behind the best.
# The graph makes labelling many times slower, so it must earn its place, the more so on many rows.
_LEAST_GRAPH_SHARE, _LEAST_GRAPH_SHARE_IF_LARGE = 0.1, 0.8
_LARGE_ROWS = 2_000_000

Fitted = Sequence[tuple[Prior, PriorTrial]]


@dataclass(frozen=True)
class _Basis:
    """The labelled rows' centred `values`. A wide basis is narrowed to the span of some of those rows."""

    values: Floats
    variances: Floats
    mean: Floats
    spanning: Matrix | None = None
    mixing: Floats | None = None

    @classmethod
    def of(cls, labeled: Matrix, sample: Matrix) -> "_Basis":
        spanning = mixing = None
        if is_wide(labeled):
            spanning = labeled[:SPANNING_ROWS].astype(np.float64)
            mixing = orthonormalising(dense(spanning @ spanning.T))
            labeled, sample = (dense(rows @ spanning.T) @ mixing for rows in (labeled, sample))
        mean = sample.mean(axis=0, dtype=np.float64)
        return cls(labeled - mean, sample.var(axis=0, dtype=np.float64), mean, spanning, mixing)

    def widened(self, weights: Floats) -> Floats:
        return weights if self.spanning is None else self.spanning.T @ (self.mixing @ weights)


def fit_priors(task: Task) -> Predictor:
    view, examples = task.view, task.examples
    y, sample = examples.y[:MOST_LABELS], view.bases(view.sample)
    bases = {
        name: _Basis.of(rows, sample[name]) for name, rows in view.bases(examples.X[:MOST_LABELS]).items()
    }
    priors = build_priors(view, {name: basis.variances for name, basis in bases.items()})

    def attempt(prior: Prior, count: int, settings: Sequence[Setting], n_predicted: int) -> Fitted:
        parts = [bases[name].values[:count, columns] * scales for name, columns, scales in prior.loadings]
        trials = run_trials(np.hstack(parts), y[:count], examples.n_classes, settings, n_predicted)
        return [(prior, trial) for trial in trials]

    has_columns = view.preparation.has_own_columns and len(view.center) <= WIDE_BASIS
    few = max(_SCREENING_LABELS, _SCREENING_PER_CLASS * examples.n_classes)
    grid = [Setting(*setting) for setting in product(task.regs, _OFFSETS)]
    finalists = None
    if len(y) > few:
        n_predicted = rows_to_score(examples.n_scores)
        finalists = task.finalists or _finalists(
            [pair for each in priors for pair in attempt(each, few, grid, n_predicted)]
        )
        chosen = [(prior, Setting(*finalists[prior.name])) for prior in priors if prior.name in finalists]
        fitted = [
            pair for prior, setting in chosen for pair in attempt(prior, len(y), [setting], examples.n_judged)
        ]
    else:
        fitted = [pair for prior in priors for pair in attempt(prior, few, grid, examples.n_judged)]
        if examples.n_classes == 2 and has_columns and task.regs == REGS:
            fitted.append((ONE_COLUMN_PRIOR, single_column_trial(bases[BASELINE].values, y, REGS[0])))
    plain = [(prior, trial) for prior, trial in fitted if prior.loadings and prior.is_plain]
    average = _average(task, bases, _worth_their_cost(fitted, task.n_rows))
    return replace(average, baseline=_average(task, bases, plain), finalists=finalists)


def _finalists(fitted: Fitted) -> Finalists:
    """Return the priors that did best on a few labels, and the baseline, each at its best setting."""
    best: dict[str, PriorTrial] = {}
    for prior, trial in sorted(fitted, key=lambda pair: -pair[1].evidence.sum()):
        best.setdefault(prior.name, trial)
    bar = max(trial.evidence.sum() for trial in best.values()) - _HOPELESS
    return {
        name: trial.setting
        for rank, (name, trial) in enumerate(best.items())
        if name == BASELINE or (rank < _FINALISTS and trial.evidence.sum() > bar)
    }


def _worth_their_cost(fitted: Fitted, n_rows: int) -> Fitted:
    least = _LEAST_GRAPH_SHARE_IF_LARGE if n_rows > _LARGE_ROWS else _LEAST_GRAPH_SHARE
    if softmax(_log_odds(fitted)) @ [prior.uses_graph for prior, _ in fitted] >= least:
        return fitted
    return [(prior, trial) for prior, trial in fitted if not prior.uses_graph]


def _log_odds(fitted: Fitted) -> Floats:
    return np.array([_TRUST * trial.evidence.sum() + np.log(prior.odds) for prior, trial in fitted])


def _average(task: Task, bases: dict[str, _Basis], fitted: Fitted) -> Predictor:
    totals, judged = _log_odds(fitted), task.examples.n_judged
    shares = softmax(totals)
    # A row must not vouch for the priors that go on to score it.
    without_row = softmax(
        totals[:, None] - _TRUST * np.array([trial.evidence for _, trial in fitted]), axis=0
    )
    loo_scores = np.zeros((judged, task.examples.n_scores))
    intercept = np.zeros(task.examples.n_scores)
    weights = {name: np.zeros((len(basis.mean), len(intercept))) for name, basis in bases.items()}
    parts: dict[str, Component] = {}
    for (prior, trial), share, row_shares in zip(fitted, shares, without_row, strict=True):
        loo_scores += row_shares[:judged, None] * trial.loo_scores[:judged]
        intercept += share * trial.intercept
        start = 0
        for name, columns, scales in prior.loadings:
            weights[name][columns] += share * scales[:, None] * trial.weights[start : start + len(scales)]
            start += len(scales)
        if not prior.loadings:
            weights[BASELINE] += share * trial.weights
        part = parts.get(prior.name, Component(prior.name, prior.meaning, 0.0, np.inf))
        loss = min(part.loss, -float(trial.evidence.mean()))
        parts[prior.name] = part._replace(share=part.share + float(share), loss=loss)
    intercept -= sum(basis.mean @ weights[name] for name, basis in bases.items())
    weights = {name: basis.widened(weights[name]) for name, basis in bases.items()}
    reg = float(np.exp(shares @ np.log([trial.setting.reg for _, trial in fitted])))
    return Predictor(task.view, list(parts.values()), loo_scores, intercept, weights, reg=reg)
