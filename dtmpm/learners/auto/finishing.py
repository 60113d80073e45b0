"""Make a whole fit of a draft: its summary, its warnings, and a model that is quick in a long pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dtmpm.core.spans import TABLE_SPAN
from dtmpm.engine.source import Names
from dtmpm.learners.auto.assessment import Assessment
from dtmpm.learners.auto.candidate import Component
from dtmpm.learners.auto.cascade import CASCADE_ROWS, anchors_apart, is_costly, with_cascade
from dtmpm.learners.auto.curve import learning_curve
from dtmpm.learners.auto.draft import Draft
from dtmpm.learners.auto.ensemble import Ensemble
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.hint_sample import HintSample
from dtmpm.learners.auto.hinted import Hinted
from dtmpm.learners.auto.members import fit_allowed
from dtmpm.learners.auto.one_class import with_other_class
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.review import explain, leak_warnings, ratio_warnings, result_warnings
from dtmpm.learners.auto.settings import AutoSettings
from dtmpm.learners.auto.student import with_student
from dtmpm.learners.auto.unjudged import fit_unjudged
from dtmpm.learners.base import Fit
from dtmpm.learners.model import Model


def finished(draft: Draft, settings: AutoSettings, names: Names, hints: HintSample | None = None) -> Fit:
    pool, examples, ensemble, unlabeled, found, result, ratio, hinted = draft
    baseline = found.with_scores(ensemble.baseline.model.columns(unlabeled), ensemble.baseline.loo_scores)
    details: dict[str, Any] = {"learning_curve": [] if hinted else learning_curve(ensemble, found)}
    warnings = list(leak_warnings(pool, examples, names))
    if ratio is not None:
        details["class_ratio"] = ratio
        warnings += ratio_warnings(ratio, found.shares.intervals[1])
    elif settings.goal == "balanced":
        baseline = baseline.balanced()
    if not isinstance(settings.reg, str):
        details["reg"] = float(settings.reg)
    warnings += result_warnings(result, baseline, examples.class_counts, names.of_classes(examples.n_classes))
    parts = hinted.among(ensemble.parts) if hinted else ensemble.parts
    details = _details(ensemble, parts, result, baseline, len(examples)) | details
    model = (
        _hinted_for_a_pass(draft.model, hints, pool) if hinted else _for_a_pass(draft.model, ensemble, pool)
    )
    return with_student(Fit(model, 1, True, [], details, warnings, draft.held_out), pool)


def fit_one_class(pool: Pool, examples: Examples, settings: AutoSettings, names: Names) -> Fit:
    given = None if isinstance(settings.class_ratio, str) else float(settings.class_ratio)
    completed, share = with_other_class(pool, examples, partial(fit_allowed, pool, settings), given)
    fit = finished(Draft.of(pool, completed.shuffled(pool.seed), settings), settings, names)
    name = names.of_classes(2)[1]
    assumption = (
        f"Only one class, {name!r}, has labels. The result assumes that they are typical of it, and that the "
        f"rows most like them are nearly all {name!r}; it then holds about {share:.0%} of the rows. The "
        "error cannot be checked until rows of another class are labelled; `dtmpm suggest` finds some."
    )
    unknown = {name: [0.0, 1.0] for name in ("ratio_interval", "error_interval", "baseline_interval")}
    details = fit.details | unknown | {"explanation": [assumption], "learning_curve": []}
    return replace(fit, details=details, warnings=[assumption], held_out=None)


def fit_guided(
    pool: Pool, guided: Ensemble | Hinted, settings: AutoSettings, hints: HintSample | None
) -> Fit:
    ratio = None if isinstance(settings.class_ratio, str) else float(settings.class_ratio)
    model, scores = guided.model, guided.model.scores(pool.X)
    if hints:
        scores = scores + hints.added(model, pool.row_numbers).reshape(scores.shape)
    fit = fit_unjudged(model, guided.parts, scores, ratio, settings.goal == "balanced")
    return with_student(replace(fit, model=_hinted_for_a_pass(fit.model, hints, pool)), pool)


def _hinted_for_a_pass(model: Model, hints: HintSample | None, pool: Pool) -> Model:
    """The cheap likeness must serve rows with their hints, and new ones without."""
    if not hints or pool.n_rows < CASCADE_ROWS or [view.span.kind for view in pool.views] != [TABLE_SPAN]:
        return model
    costly = [term for term in model.terms if is_costly(term)]
    if not costly:
        return model
    model = replace(model, terms=(*costly, *(term for term in model.terms if not is_costly(term))))
    rows = np.repeat(pool.order, 2)
    added = hints.added(model, pool.row_numbers[rows]) * (np.arange(len(rows)) % 2)[:, None]
    return with_cascade(model, len(costly), pool.views[0], pool.X[rows], pool.seed, added)


def _for_a_pass(model: Model, ensemble: Ensemble, pool: Pool) -> Model:
    if pool.n_rows < CASCADE_ROWS:
        return model
    views, apart = [predictor.view for predictor, _ in ensemble.used if predictor.maps], anchors_apart(model)
    if apart is not model:
        views.insert(0, ensemble.used[0][0].view)
    if {view.span.kind for view in views} != {TABLE_SPAN}:
        return model
    return with_cascade(apart, len(views), views[0], pool.X[pool.order], pool.seed)


def _details(
    ensemble: Ensemble, parts: Sequence[Component], result: Assessment, baseline: Assessment, n_labels: int
) -> dict[str, Any]:
    shares = result.shares
    columns = [predictor.view.preparation.description for predictor in ensemble.predictors]
    return {
        "reg": ensemble.predictors[0].reg,
        "class_ratio": shares.values[1].item() if len(shares.values) == 2 else shares.values.tolist(),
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
