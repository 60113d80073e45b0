"""Label many texts cheaply, by distillation: a linear student learns the ensemble's answers for the pool.

The student becomes the model's shortcut. Only the rows that it leaves in doubt go to the ensemble, its
teacher, so those alone are embedded or looked up in a graph.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.core.spans import WORDS_SPAN
from dtmpm.data.embedding.job import FEW_ROWS
from dtmpm.engine.source import Source
from dtmpm.features.linear import AffineMap, LinearMap
from dtmpm.features.smoothing import SmoothingMap
from dtmpm.learners.auto.candidate import as_scores
from dtmpm.learners.auto.cascade import least_margin
from dtmpm.learners.auto.logistic import solve_logistic
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.preparation import BASELINE
from dtmpm.learners.auto.view import AXES, View
from dtmpm.learners.base import Fit
from dtmpm.learners.model import Model, Shortcut, Term, margins
from dtmpm.learners.scoring import embed_needed, plan_pass

# The accuracy that may be lost, as the ensemble's probabilities reckon it.
_LOSS_TO_SPARE_EMBEDDING, _LOSS_TO_SPARE_A_GRAPH = 0.012, 0.003
_GRAPH_ROWS = 200_000  # A graph takes about 15 seconds for this many.
_CHECKED_SHARE = 0.2  # Of the pool: the rows that are kept from a trial student, to test it.
_PENALTY = 0.02  # On the student's squared weights, for rows of about unit length.


class _Input(NamedTuple):
    """One basis of one view, as the student reads it: `values` is the basis times `scales`."""

    view: View
    name: str
    scales: Floats
    values: Matrix


def with_student(fit: Fit, pool: Pool) -> Fit:
    """Return the fit as it is, unless the rows are many and its model is slow."""
    spares_vectors = pool.n_rows > FEW_ROWS and any(span.optional for span in pool.spans)
    if not spares_vectors and not _is_slowed_by_a_graph(fit.model, pool):
        return fit
    teacher, X = all_in_terms(fit.model), pool.X[pool.order]
    answers = teacher.probabilities(teacher.scores(X))
    views = [view for view in pool.views if not view.span.embedded]

    # A trial student sets the margin. The final one sees more rows, so it can be trusted as far.
    trial_margins, losses = _try_student(teacher, views, X, answers)
    tolerated = _LOSS_TO_SPARE_EMBEDDING if spares_vectors else _LOSS_TO_SPARE_A_GRAPH
    margin = least_margin(trial_margins, losses, tolerated)
    shortcut = Shortcut(_learn(teacher, views, X, answers), margin, spares_vectors)

    is_sure = trial_margins >= margin
    loss = float(np.mean(losses * is_sure))
    note = (
        f"A quicker model, taught on {len(answers):,} rows, labels the {is_sure.mean():.0%} that it is sure "
        f"of. That may add {100 * loss:.1f} points to the error; the summary's interval allows for it."
    )
    low, high = fit.details["error_interval"]
    error = fit.details["error_estimate"]
    changed = {
        "error_estimate": None if error is None else min(error + loss, 1.0),
        "error_interval": [low, min(high + loss, 1.0)],
        "explanation": [*fit.details["explanation"], note],
    }
    return replace(fit, model=replace(teacher, shortcut=shortcut), details=fit.details | changed)


def with_embedding(fit: Fit, source: Source, pooled: Ints) -> Fit:
    """Embed the rows that the last pass will need, and say how many have been; or say that one could."""
    details = dict(fit.details)
    if source.is_embedded:
        details["embedded_rows"] = count = embed_needed(source, plan_pass(fit.model, source), pooled)
        note = f"Embedded {count:,} of the {source.n_rows:,} rows."
    elif {span.kind for span in source.spans if span.name} == {WORDS_SPAN}:
        note = "Only words were counted. A pretrained model often does better: see --embed (embed=)."
    else:
        return fit
    return replace(fit, details=details | {"explanation": [*details["explanation"], note]})


def _is_slowed_by_a_graph(model: Model, pool: Pool) -> bool:
    if any(span.embedded for span in pool.spans):  # Beside embedding every row, a graph costs nothing.
        return False
    has_graph = any(isinstance(step, SmoothingMap) for term in model.terms for step in term.maps)
    return has_graph and pool.n_rows > _GRAPH_ROWS


def all_in_terms(model: Model) -> Model:
    """Return the same model with its linear part made a term.

    The linear part is worked out for every row, so it must not read a vector.
    """
    linear = Term(1.0, (*model.maps, LinearMap(model.weights.reshape(len(model.weights), -1))))
    empty = Model.constant(model.intercept)
    return replace(model, maps=empty.maps, weights=empty.weights, terms=(linear, *model.terms))


def _try_student(teacher: Model, views: Sequence[View], X: Matrix, answers: Floats) -> tuple[Floats, Floats]:
    """Teach a student all but the first rows, and return its margin and its loss in each of those.

    The loss is how much less likely the teacher finds the student's class than its own.
    """
    n_checked = int(_CHECKED_SHARE * len(answers))
    student = replace(teacher, terms=_learn(teacher, views, X[n_checked:], answers[n_checked:]))
    scores, checked = student.scores(X[:n_checked]), answers[:n_checked]
    return margins(scores), checked.max(axis=1) - checked[np.arange(n_checked), student.classes(scores)]


def _learn(teacher: Model, views: Sequence[View], X: Matrix, answers: Floats) -> tuple[Term, ...]:
    """Return a linear term for each view. Together they can stand for the teacher's terms.

    `answers`, (rows, classes), are probabilities, which teach far more than the likeliest classes do.
    """
    inputs = [each for view in views for each in _inputs(view, X)]
    solution = solve_logistic([each.values for each in inputs], answers, _PENALTY)
    *weights, intercept = np.split(solution, np.cumsum([len(each.scales) for each in inputs]))

    # The solution gives log-odds. Terms give scores, to which the teacher's intercept is still added.
    offset = as_scores(intercept)[0] / teacher.logit_scale - teacher.intercept
    terms = []
    for view in views:
        by_basis = {
            each.name: as_scores(own) * each.scales[:, None] / teacher.logit_scale
            for each, own in zip(inputs, weights, strict=True)
            if each.view is view
        }
        linear = view.model(by_basis, offset / len(views))
        terms.append(Term(1.0, (*linear.maps, AffineMap(linear.weights, linear.intercept))))
    return tuple(terms)


def _inputs(view: View, X: Matrix) -> list[_Input]:
    """The student reads a view's own columns and, if they are words, their topics too."""
    if view.span.kind != WORDS_SPAN:
        return [_scaled(view, BASELINE, view.plain_bases(X)[BASELINE])]
    bases = view.bases(X)
    return [_scaled(view, name, bases[name]) for name in (BASELINE, AXES)]


def _scaled(view: View, name: str, basis: Matrix) -> _Input:
    """Give the rows about unit length, so that one penalty suits every basis."""
    basis = basis.astype(np.float32)
    scales = np.ones(basis.shape[1], np.float32)
    if name == AXES:  # A topic's share falls with its rank, as in the priors.
        scales = np.arange(1, len(scales) + 1, dtype=np.float32) ** -0.5
    scales /= np.sqrt(np.mean((basis * basis) @ scales**2)) or 1.0
    values = basis @ sparse.diags_array(scales) if sparse.issparse(basis) else basis * scales
    return _Input(view, name, scales, values)
