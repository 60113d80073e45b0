"""The default method: fit several candidates on a pool, and average them as far as the labels trust each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dtmpm.core.arrays import Floats, Matrix
from dtmpm.engine.source import NO_NAMES, Names, Source
from dtmpm.errors import InputError, Remedy, SettingError
from dtmpm.learners.auto.assessment import Assessment
from dtmpm.learners.auto.candidate import Candidate, Task
from dtmpm.learners.auto.candidates import CANDIDATES
from dtmpm.learners.auto.curve import learning_curve
from dtmpm.learners.auto.ensemble import Ensemble
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.linear import REGS
from dtmpm.learners.auto.pool import Pool, draw_pool_and_examples
from dtmpm.learners.auto.review import doubts, explain, ratio_doubts
from dtmpm.learners.auto.sampling import Sampling
from dtmpm.learners.auto.student import with_embedding, with_student
from dtmpm.learners.base import NO_HOOKS, Fit, HeldOut, Hooks, write_scores
from dtmpm.learners.checks import require_choice, require_count, require_number
from dtmpm.learners.one_vs_rest import require_two_classes

GOALS = ("accuracy", "balanced")

_ASSESSED_ROWS = 3_000


@dataclass(frozen=True, kw_only=True)
class AutoSettings:
    reg: float | str = "auto"
    class_ratio: float | str = "auto"
    goal: str = "accuracy"
    curved: bool = True
    random_state: int = 0

    def __post_init__(self) -> None:
        require_number("reg", self.reg, words=["auto"])
        if not isinstance(self.reg, str) and not 1e-6 <= self.reg <= 1e6:
            raise SettingError("reg", f"must lie between 1e-6 and 1e6 for the auto method, not {self.reg!r}.")
        require_number("class_ratio", self.class_ratio, below=1, words=["labels", "auto"])
        require_choice("goal", self.goal, GOALS)
        if self.goal != "accuracy" and self.class_ratio != "auto":
            raise SettingError("goal", "and a class ratio both place the cut. Leave one out.")
        if not isinstance(self.curved, bool | np.bool_):
            raise SettingError("curved", f"must be true or false, not {self.curved!r}.")
        require_count("random_state", self.random_state, least=0)


def fit_auto(source: Source, settings: AutoSettings, hooks: Hooks = NO_HOOKS) -> Fit:
    """Decide everything on a pool, drawn in one pass, and label every row in a second."""
    require_two_classes(source.class_counts)
    pool, examples = draw_pool_and_examples(source, settings.random_state)
    fit = fit_on_pool(pool, examples, settings, source.names, n_labeled=source.n_labeled)
    fit = with_embedding(fit, source, np.union1d(pool.row_numbers, examples.row_numbers))
    write_scores(source, fit.model, hooks.sink)
    return fit


def fit_on_pool(
    pool: Pool, examples: Examples, settings: AutoSettings, names: Names = NO_NAMES, *, n_labeled: int = 0
) -> Fit:
    """Fit without a pass. Give `n_labeled` if the examples are only a sample of the labels."""
    require_two_classes(examples.class_counts)
    if examples.n_classes > 2 and settings.class_ratio != "auto":
        raise InputError(
            f"A class ratio can be given only for two classes, and there are {examples.n_classes}. "
            "Leave it out, or",
            Remedy("positive", when="to set one class against the rest"),
        )
    n_labeled, examples = n_labeled or len(examples), examples.shuffled(pool.seed)
    # Whoever sets the noise level is tuning the linear models, and would not see it among the others.
    is_free = isinstance(settings.reg, str)
    candidates = [each for each in CANDIDATES if not each.is_curved or (settings.curved and is_free)]
    ensemble = fit_ensemble(pool, examples, candidates, REGS if is_free else [float(settings.reg)])
    # A given ratio is kept on the whole pool; an estimate needs fewer rows.
    unlabeled = pool.X[pool.unlabeled(examples)[: _ASSESSED_ROWS if settings.class_ratio == "auto" else None]]
    result = assess(ensemble, pool, examples, unlabeled)
    baseline = result.with_scores(_scores(ensemble.baseline, unlabeled), ensemble.baseline.held)
    curve = learning_curve(ensemble, result)
    ratio, warnings = float(result.shares.values[1]), []
    if (given := settings.class_ratio) != "auto":
        ratio = float(examples.y.mean() if isinstance(given, str) else given)
        result, warnings = result.cut_at(ratio), ratio_doubts(ratio, result.shares.intervals[1])
    elif settings.goal == "balanced":
        result, baseline = result.balanced(), baseline.balanced()
    if len(examples) < n_labeled:
        warnings.append(f"Only {len(examples):,} of the {n_labeled:,} labels, drawn at random, were fitted.")
    warnings += doubts(result, baseline, examples.class_counts, names.of_classes(examples.n_classes))
    model = ensemble.model
    intercept = np.asarray(model.intercept - result.cuts.reshape(model.intercept.shape))
    model = replace(model, intercept=intercept, sharpness=result.sharpness)
    details = _details(ensemble, result, baseline, len(examples)) | {"learning_curve": curve}
    details |= {} if is_free else {"reg": float(settings.reg)}
    details |= {"class_ratio": ratio} if examples.n_classes == 2 else {}
    order = np.argsort(examples.row_numbers[: examples.n_judged])
    held_out = HeldOut(examples.row_numbers[order], examples.y[order], result.held_probabilities[order])
    return with_student(Fit(model, 1, True, [], details, warnings, held_out), pool)


def fit_ensemble(
    pool: Pool, examples: Examples, candidates: Sequence[Candidate], regs: Sequence[float] = REGS
) -> Ensemble:
    """The examples must be in random order."""
    tasks = [Task(view, examples, regs, pool.n_rows, pool.seed, pool) for view in pool.views]
    return Ensemble.of(
        [
            (candidate, task, predictor)
            for task in tasks
            for candidate in candidates
            if task.view.span.kind in candidate.kinds and (predictor := candidate.fit(task))
        ]
    )


def assess(ensemble: Ensemble, pool: Pool, examples: Examples, unlabeled: Matrix) -> Assessment:
    y = examples.y[: examples.n_judged]
    return Assessment.of(_scores(ensemble, unlabeled), ensemble.held, y, Sampling.of(pool, examples))


def _scores(ensemble: Ensemble, X: Matrix) -> Floats:
    return ensemble.model.scores(X).reshape(X.shape[0], ensemble.held.shape[1])


def _details(ensemble: Ensemble, result: Assessment, baseline: Assessment, n_labels: int) -> dict[str, Any]:
    shares, parts = result.shares, ensemble.parts
    columns = [predictor.view.preparation.description for predictor in ensemble.predictors]
    return {
        "reg": ensemble.predictors[0].reg,
        "class_ratio": shares.values.tolist(),
        "ratio_interval": (shares.intervals[1] if len(shares.values) == 2 else shares.intervals).tolist(),
        "class_shares": shares.values.tolist(),
        "error_estimate": result.error.value,
        "error_interval": list(result.error.interval),
        "baseline_error": baseline.error.value,
        "baseline_interval": list(baseline.error.interval),
        "chosen": parts[0].name,
        "candidates": [
            {"name": part.name, "weight": round(part.share, 4), "held_out_loss": round(part.loss, 4)}
            for part in parts
        ],
        "explanation": [*dict.fromkeys(columns), *explain(parts, result, baseline, n_labels)],
    }
