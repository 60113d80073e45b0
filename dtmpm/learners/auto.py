"""The default method: average a few priors shaped by the unlabelled rows, as far as the labels trust each."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dtmpm.core.arrays import Floats, Ints
from dtmpm.engine.memory import require_memory
from dtmpm.engine.sample import Sample, draw_sample
from dtmpm.engine.source import Source
from dtmpm.errors import InputError
from dtmpm.learners.auto_average import REGS, Average, Trial, labels_in_turn, run_trials
from dtmpm.learners.auto_columns import BASELINE, prepare
from dtmpm.learners.auto_priors import GRAPH_CANDIDATES, build_priors
from dtmpm.learners.auto_review import ErrorEstimate, doubts, estimate_error
from dtmpm.learners.base import NO_HOOKS, Fit, Hooks, write_scores
from dtmpm.learners.calibration import held_out_sharpness
from dtmpm.learners.checks import require_count, require_number
from dtmpm.learners.model import Model
from dtmpm.learners.one_vs_rest import require_two_classes
from dtmpm.learners.ratio import estimate_ratio

SAMPLE_ROWS = 10_000
MAX_LABELS = 10_000

_SAMPLE_VALUES = 2**24
_SAMPLE_COPIES = 5
_LEAST_GRAPH_SHARE = 0.1  # The graph makes labelling several times slower, and the model not linear.


@dataclass(frozen=True, kw_only=True)
class AutoSettings:
    reg: float | str = "auto"
    class_ratio: float | str = "auto"
    random_state: int = 0

    def __post_init__(self) -> None:
        require_number("reg", self.reg, words=["auto"])
        if not isinstance(self.reg, str) and not 1e-6 <= self.reg <= 1e6:
            raise InputError(f"reg must lie between 1e-6 and 1e6 for the auto method, not {self.reg!r}.")
        require_number("class_ratio", self.class_ratio, below=1, words=["labels", "auto"])
        require_count("random_state", self.random_state, least=0)


def fit_auto(source: Source, settings: AutoSettings, hooks: Hooks = NO_HOOKS) -> Fit:
    """Decide everything on a sample, drawn in one pass, and label every row in a second."""
    require_two_classes(source)
    if len(source.class_counts) > 2 and settings.class_ratio != "auto":
        raise InputError(
            f"A class ratio can be given only for two classes, and there are {len(source.class_counts)}. "
            "Leave it out, or set one class against the rest (--positive)."
        )
    fit = _fit_sample(draw_sample(source, _sample_rows(source), settings.random_state), settings)
    write_scores(source, fit.model, hooks.sink)
    return fit


def _sample_rows(source: Source) -> int:
    if source.is_sparse:
        return SAMPLE_ROWS
    rows = int(np.clip(_SAMPLE_VALUES // source.n_outputs, 1_000, SAMPLE_ROWS))
    held = min(rows, source.n_unlabeled) + sum(min(rows, count) for count in source.class_counts)
    what = f"A sample of {held:,} dense rows of {source.n_outputs:,} columns"
    fix = "Give the data as a sparse matrix or svmlight file."
    require_memory(_SAMPLE_COPIES * 8 * held * source.n_outputs, what, fix)
    return rows


def _fit_sample(sample: Sample, settings: AutoSettings) -> Fit:
    rows = labels_in_turn(sample.y, MAX_LABELS, settings.random_state)
    y = sample.y[rows]
    priors = build_priors(prepare(sample.X, rows, settings.random_state), settings.random_state)
    trials = run_trials(priors, rows, y, REGS if isinstance(settings.reg, str) else [float(settings.reg)])
    average = _average_worth_its_cost(trials)
    pool = (priors.features @ average.weights + average.intercept)[~sample.labeled]
    even = len(set(sample.class_counts)) == 1
    classes = [1] if len(sample.class_counts) == 2 else range(len(sample.class_counts))
    shares = [estimate_ratio(pool[:, c], average.held[:, c], y == k, even) for c, k in enumerate(classes)]
    warnings = []
    if settings.class_ratio != "auto":
        ratio = float(np.mean(y) if isinstance(settings.class_ratio, str) else settings.class_ratio)
        low, high = shares[0].interval
        if not low <= ratio <= high:
            warnings.append(
                f"The class ratio {ratio:.3g} is outside what the rows suggest, {low:.3g} to {high:.3g}. "
                "Check that it is the share of the positive class."
            )
        cut = _cut_for(ratio, pool[:, 0] if len(pool) else average.held[:, 0])
        shares = [replace(shares[0], ratio=ratio, cut=cut)]
    cuts = np.array([share.cut for share in shares])
    ratios = np.array([share.ratio for share in shares])
    ratios = ratios / ratios.sum() if len(ratios) > 1 else np.array([1 - ratios[0], ratios[0]])
    picked = float(np.mean([share.picked for share in shares]))
    row_weights = (1 - picked) + picked * (ratios / np.bincount(y) * len(y))[y]
    sharpness, error = _judge(average.held - cuts, pool - cuts, y, row_weights)
    alone = Average.of([trial for trial in trials if trial.name == BASELINE])
    alone_pool = (priors.features @ alone.weights + alone.intercept)[~sample.labeled]
    baseline = _judge(alone.held, alone_pool, y, row_weights)[1]
    model = replace(priors.model(average.weights, average.intercept - cuts, sample.X), sharpness=sharpness)
    two = len(shares) == 1
    details: dict[str, Any] = {
        "reg": average.reg if isinstance(settings.reg, str) else float(settings.reg),
        "class_ratio": shares[0].ratio if two else ratios.tolist(),
        "ratio_interval": list(shares[0].interval) if two else [list(share.interval) for share in shares],
        "error_estimate": error.value,
        "error_interval": list(error.interval),
        "baseline_error": baseline.value,
        "baseline_interval": list(baseline.interval),
        "chosen": next(iter(average.shares)),
        "explanation": [
            f"Columns: {priors.prepared.description}.",
            "Averaged: " + ", ".join(f"{k} {v:.0%}" for k, v in average.shares.items() if v >= 0.05) + ".",
            f"Estimated error: {error}; from the labels alone, {baseline}.",
        ],
    }
    return Fit(model, 1, True, [], details, warnings + doubts(error, baseline, sample.class_counts, ratios))


def _average_worth_its_cost(trials: list[Trial]) -> Average:
    average = Average.of(trials)
    if sum(average.shares.get(name, 0) for name in GRAPH_CANDIDATES) >= _LEAST_GRAPH_SHARE:
        return average
    return Average.of([trial for trial in trials if trial.name not in GRAPH_CANDIDATES])


def _cut_for(ratio: float, scores: Floats) -> float:
    """Return the cut between distinct scores that leaves the share above it nearest to `ratio`."""
    values, counts = np.unique(scores, return_counts=True)
    cuts = np.concatenate([[values[0] - 1e-6], (values[:-1] + values[1:]) / 2, [values[-1] + 1e-6]])
    above = 1 - np.concatenate([[0], np.cumsum(counts)]) / len(scores)
    return float(cuts[np.abs(above - ratio).argmin()])


def _judge(held: Floats, pool: Floats, y: Ints, row_weights: Floats) -> tuple[float, ErrorEstimate]:
    pool = pool if len(pool) else held
    if held.shape[1] == 1:
        held, pool = held[:, 0], pool[:, 0]
    sharpness = held_out_sharpness(held, y, row_weights)
    rule = Model((), np.zeros(0), np.zeros(0), sharpness)
    expected = float(1 - rule.probabilities(pool).max(axis=1).mean())
    return sharpness, estimate_error(rule.classes(held) != y, y, row_weights, expected)
