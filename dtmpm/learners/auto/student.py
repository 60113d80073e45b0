"""Label many texts cheaply: a linear student learns the ensemble's answers for the pool, and leaves to the
ensemble only the rows that it doubts. Those alone are embedded, or looked up in a graph.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.core.spans import TABLE_SPAN, WORDS_SPAN
from dtmpm.data.embedding.job import FEW_ROWS
from dtmpm.engine.source import Source
from dtmpm.features.linear import AffineMap, LinearMap, SpanMap
from dtmpm.features.smoothing import SmoothingMap
from dtmpm.learners.auto.candidate import as_scores
from dtmpm.learners.auto.cascade import least_margin
from dtmpm.learners.auto.logistic import solve_logistic
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.preparation import BASELINE
from dtmpm.learners.auto.view import AXES, View
from dtmpm.learners.base import Fit
from dtmpm.learners.model import Model, Term, margins
from dtmpm.learners.scoring import embed_needed

# The accuracy that may be lost, as the ensemble's probabilities reckon it.
_LOSS_TO_SPARE_EMBEDDING, _LOSS_TO_SPARE_A_GRAPH = 0.012, 0.003
_GRAPH_ROWS = 200_000  # A graph takes about 15 seconds for this many.
_CHECKED_SHARE = 0.2
_PENALTY = 0.02


def with_student(fit: Fit, pool: Pool) -> Fit:
    """Return the fit as it is, unless the rows are many and its model is slow."""
    model = fit.model
    spares_vectors = pool.n_rows > FEW_ROWS and any(span.optional for span in pool.spans)
    has_graph = any(isinstance(step, SmoothingMap) for term in model.terms for step in term.maps)
    is_embedded = any(span.embedded for span in pool.spans)  # Beside that, a graph costs nothing.
    if not spares_vectors and (is_embedded or not has_graph or pool.n_rows <= _GRAPH_ROWS):
        return fit
    teacher, X = _all_in_terms(model), pool.X[pool.order]
    answers = teacher.probabilities(teacher.scores(X))
    views, checked = (
        [view for view in pool.views if not view.span.embedded],
        int(_CHECKED_SHARE * len(answers)),
    )
    # What a student that has not seen the checked rows may be trusted with, one that has seen all may too.
    trial = replace(teacher, terms=_learn(teacher, views, X[checked:], answers[checked:])).scores(X[:checked])
    losses = answers[:checked].max(axis=1) - answers[np.arange(checked), teacher.classes(trial)]
    margin = least_margin(
        margins(trial), losses, _LOSS_TO_SPARE_EMBEDDING if spares_vectors else _LOSS_TO_SPARE_A_GRAPH
    )
    student = _learn(teacher, views, X, answers)
    model = replace(teacher, rough_terms=student, safe_margin=margin, spares_vectors=spares_vectors)
    trusted = margins(trial) >= margin
    loss, (low, high) = float(np.mean(losses * trusted)), fit.details["error_interval"]
    note = (
        f"A quicker model, taught on {len(answers):,} rows, labels the {trusted.mean():.0%} that it is sure "
        f"of. That may add {100 * loss:.1f} points to the error; the summary's interval allows for it."
    )
    changed = {
        "error_estimate": min(fit.details["error_estimate"] + loss, 1.0),
        "error_interval": [low, min(high + loss, 1.0)],
        "explanation": [*fit.details["explanation"], note],
    }
    return replace(fit, model=model, details=fit.details | changed)


def with_embedding(fit: Fit, source: Source, pooled: Ints) -> Fit:
    """Embed the rows that the last pass will need, and say how many have been; or say that one could."""
    details = dict(fit.details)
    if any(span.embedded for span in source.spans):
        details["embedded_rows"] = count = embed_needed(source, fit.model, pooled)
        note = f"Embedded {count:,} of the {source.n_rows:,} rows."
        note += " To embed them all, pass --embed-all (embed_all=True)." * (count < source.n_rows)
    elif {span.kind for span in source.spans if span.name} == {WORDS_SPAN}:
        note = "Only words were counted. A pretrained model often does better: see --embed (embed=)."
    else:
        return fit
    return replace(fit, details=details | {"explanation": [*details["explanation"], note]})


def _all_in_terms(model: Model) -> Model:
    """The linear part of a model is worked out for every row, so it must not read a vector."""
    linear = Term(1.0, (*model.maps, LinearMap(model.weights.reshape(len(model.weights), -1))))
    nothing = (SpanMap(TABLE_SPAN, 0, 0),)
    return Model(nothing, model.weights[:0], model.intercept, model.sharpness, (linear, *model.terms))


def _learn(teacher: Model, views: Sequence[View], X: Matrix, answers: Floats) -> tuple[Term, ...]:
    """Return terms that can stand for the teacher's."""
    features = []
    for number, view in enumerate(views):
        bases = view.bases(X) if view.span.kind == WORDS_SPAN else view.plain_bases(X)
        for name in (name for name in (BASELINE, AXES) if name in bases):
            basis = bases[name].astype(np.float32)
            # Rows get about unit length; a topic's share falls with its rank, as in the priors.
            scales = np.arange(1, basis.shape[1] + 1, dtype=np.float32) ** (-0.5 * (name == AXES))
            scales /= np.sqrt(np.mean((basis * basis) @ scales**2)) or 1.0
            basis = basis @ sparse.diags_array(scales) if sparse.issparse(basis) else basis * scales
            features.append((number, name, scales, basis))
    # Probabilities tell a student far more than the likeliest classes do.
    inputs = [basis for *_, basis in features]
    solution = solve_logistic(inputs, answers, _PENALTY)
    *weights, (intercept,) = np.split(solution, np.cumsum([basis.shape[1] for basis in inputs]))
    by_view: list[dict[str, Floats]] = [{} for _ in views]
    for (number, name, scales, _), own in zip(features, weights, strict=True):
        by_view[number][name] = as_scores(own) * scales[:, None] / teacher.sharpness
    offset = as_scores(intercept[None])[0] / teacher.sharpness - teacher.intercept
    linear = [view.model(own, offset / len(views)) for view, own in zip(views, by_view, strict=True)]
    return tuple(Term(1.0, (*each.maps, AffineMap(each.weights, each.intercept))) for each in linear)
