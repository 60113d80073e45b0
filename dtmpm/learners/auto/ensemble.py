"""Weigh the candidates' predictions by how well, together, they predict held-out labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.features.linear import LinearMap
from dtmpm.learners.auto.candidate import Candidate, Component, Predictor, Task, by_class, has_company
from dtmpm.learners.auto.relatives import Relatives
from dtmpm.learners.model import Model, Term

_WEIGHT_DEVIATION = 0.25  # How far a weight may stray from its usual value before labels have spoken.
_LEAST_WEIGHT = 0.04  # A candidate with less is not worth its time in the pass.
_MOST_SCORES = 200_000
# Newton's method is written out here, since importing SciPy's optimisers takes a quarter of a small fit.
_NEWTON_STEPS, _SWEEPS = 30, 30
_LONGEST_STEP, _WEIGHT_TOLERANCE = 0.2, 1e-3


@dataclass(frozen=True)
class Ensemble:
    """Its scores are the mean of the members' log-odds under `weights`, which sum to 1.

    Labels that have `relatives` are scored under weights that their sets had no say in.
    """

    members: Sequence[tuple[Candidate, Task, Predictor]]
    weights: Floats
    relatives: Relatives | None = None

    @classmethod
    def of(
        cls, members: Sequence[tuple[Candidate, Task, Predictor]], relatives: Relatives | None = None
    ) -> "Ensemble":
        return cls(members, _weights(members, relatives), relatives)

    @property
    def predictors(self) -> list[Predictor]:
        return [predictor for _, _, predictor in self.members]

    @property
    def used(self) -> list[tuple[Predictor, float]]:
        return [pair for pair in zip(self.predictors, self.weights.tolist(), strict=True) if pair[1]]

    @cached_property
    def loo_scores(self) -> Floats:
        each = np.stack([predictor.loo_scores for predictor in self.predictors])
        scores = np.tensordot(self.weights, each, 1)
        for _, rows in self.relatives.folds(self.members[0][1].examples.y) if self.relatives else ():
            scores[rows] = np.tensordot(_weights(self.members, self.relatives, rows), each[:, rows], 1)
        return scores

    @property
    def parts(self) -> list[Component]:
        """Every model that was tried, with its share of the whole, largest first."""
        n_views = len({predictor.view.span for predictor in self.predictors})
        parts = [
            part._replace(
                name=f"{span.name} {span.kind}: {part.name}".strip() if n_views > 1 else part.name,
                share=float(weight * part.share),
            )
            for weight, predictor in zip(self.weights, self.predictors, strict=True)
            for span in [predictor.view.span]
            for part in predictor.parts
        ]
        return sorted(parts, key=lambda part: -part.share)

    @cached_property
    def model(self) -> Model:
        return combined(self.used)

    @cached_property
    def baseline(self) -> "Ensemble":
        """The same from the labels alone, by linear models."""
        return Ensemble.of(
            [(*member[:2], member[2].baseline) for member in self.members if member[2].baseline]
        )


def _weights(
    members: Sequence[tuple[Candidate, Task, Predictor]],
    relatives: Relatives | None,
    left_out: Ints | None = None,
) -> Floats:
    examples = members[0][1].examples
    usual = np.array([candidate.odds(len(examples)) for candidate, _, _ in members])
    loo_scores = [predictor.loo_scores for _, _, predictor in members]
    y = examples.y[: examples.n_judged]
    # Held out, a class's only label shows what becomes of the classes that only a guide knows.
    counted = has_company(y) | any(candidate.is_guide for candidate, _, _ in members)
    if left_out is not None:
        counted[left_out] = False
    # A set of relatives has the say of one label.
    deviation = _WEIGHT_DEVIATION * (np.sqrt(relatives.independent.mean()) if relatives else 1.0)
    weights = stack(loo_scores, y, usual / usual.sum(), counted, deviation)
    kept = np.flatnonzero(weights >= min(_LEAST_WEIGHT, weights.max()))
    return np.bincount(kept, weights[kept] / weights[kept].sum(), len(members))


def combined(used: Sequence[tuple[Predictor, float]]) -> Model:
    """Fold the linear predictors of each view into one. The first view's is the model's linear part.

    The terms begin with one for each curved predictor.
    """
    intercept = sum(weight * predictor.intercept for predictor, weight in used)
    views = {predictor.view.span: predictor.view for predictor, _ in used}
    linear, terms = [], [Term(float(weight), predictor.maps) for predictor, weight in used if predictor.maps]
    for span, view in views.items():
        totals: dict[str, Floats] = {}
        for predictor, weight in used:
            for name, values in predictor.weights.items() if predictor.view.span == span else ():
                totals[name] = totals.get(name, 0) + weight * values
        linear.append(view.model(totals, np.zeros(len(used[0][0].intercept))))
        intercept = intercept + linear[-1].intercept
    first, *others = linear
    terms += [Term(1.0, (*model.maps, LinearMap(model.weights))) for model in others]
    model = Model(first.maps, first.weights, np.asarray(intercept), terms=tuple(terms))
    if len(model.intercept) > 1:
        return model
    return replace(model, weights=model.weights[:, 0], intercept=np.asarray(model.intercept[0]))


def stack(
    loo_scores: Sequence[Floats], y: Ints, usual: Floats, counted: Mask, deviation: float = _WEIGHT_DEVIATION
) -> Floats:
    """Return the likeliest weights, none negative, under a Gaussian prior about the `usual` ones."""
    rows = np.flatnonzero(counted)[: _MOST_SCORES // loo_scores[0].shape[1]]
    if len(loo_scores) == 1 or not len(rows):
        return usual
    scores = np.stack([by_class(each[rows]) for each in loo_scores], axis=-1)
    scores -= scores[np.arange(len(rows)), y[rows], None]

    weights = usual
    for _ in range(_NEWTON_STEPS):
        chances = softmax(scores @ weights, axis=1)[..., None]
        means, flat = (chances.mT @ scores)[:, 0], (np.sqrt(chances) * scores).reshape(-1, len(usual))
        slope = means.sum(axis=0) + (weights - usual) / deviation**2
        curvature = flat.T @ flat - means.T @ means + np.eye(len(usual)) / deviation**2
        step = _feasible_step(weights, slope, curvature)
        weights = weights + step * min(1, _LONGEST_STEP / (length := np.abs(step).max() + 1e-12))
        if length < _WEIGHT_TOLERANCE:
            break
    return weights / weights.sum() if weights.any() else usual


def _feasible_step(weights: Floats, slope: Floats, curvature: Floats) -> Floats:
    """Minimise the quadratic one coordinate at a time, leaving no weight below zero."""
    step = np.zeros(len(weights))
    for _ in range(_SWEEPS):
        for own, row in enumerate(curvature):
            step[own] = max(step[own] - (slope[own] + row @ step) / row[own], -weights[own])
    return step
