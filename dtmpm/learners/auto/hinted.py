"""Add to a model of the labels a model of the hints, and each row's own hint, as far as the labels agree.

The model of the hints gives a row a law of hints. A class scores by how near that lies to the law of the
class's own hints, which undoes both random errors and those that go with a class.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import entr, expit, softmax

from dtmpm.core.arrays import UNLABELED, Floats, Ints
from dtmpm.core.row_hints import RowHints
from dtmpm.features.linear import LinearMap
from dtmpm.learners.auto.absent_classes import evening
from dtmpm.learners.auto.candidate import Component, as_scores, by_class, log_likelihoods
from dtmpm.learners.auto.confusion import Confusion, agreement_evidence, probability_worth
from dtmpm.learners.auto.ensemble import Ensemble, stack
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.hint_sample import HintSample
from dtmpm.learners.auto.student import all_in_terms
from dtmpm.learners.hint_rule import HintRule, sureness
from dtmpm.learners.model import Model, Term

_HINT_WORTH = 0.3  # In labels, if it is always right.
_SHARPENING, _LEAST_SKILL = 1.4, 0.45
_LEAST_TRUST = 0.1
_WEIGHT_DEVIATION = 0.045  # Times the cube root of the labels. Many can show errors that follow the features.


class Taught(NamedTuple):
    """A `model` of the labels whose scores are log-odds, and its `loo_scores` for the judged ones."""

    model: Model
    loo_scores: Floats

    @classmethod
    def of(cls, model: Model, loo_scores: Floats, cuts: Floats, logit_scale: float) -> "Taught":
        model = _mapped(model, logit_scale * np.eye(len(cuts)), -logit_scale * cuts)
        return cls(model, logit_scale * (loo_scores - cuts))


class Hinted(NamedTuple):
    """The whole `model`, the hints' `parts` in it, if any, and the `counts` of labels by class and hint."""

    model: Model
    loo_scores: Floats
    parts: list[Component]
    counts: Ints

    def among(self, others: list[Component]) -> list[Component]:
        """Return these parts and those of the model of the labels, largest first."""
        rest = 1 - sum(part.share for part in self.parts)
        others = [part._replace(share=rest * part.share) for part in others]
        return sorted([*self.parts, *others], key=lambda part: -part.share)


def with_hints(
    sample: HintSample,
    examples: Examples,
    taught: Taught | None,
    fit: Callable[[Examples], Ensemble],
    seed: int,
) -> Hinted:
    """`fit` fits an ensemble to some examples. Unless the labels have `taught` a model, hints stand alone."""
    hints, n_classes = sample.hints, examples.n_classes
    given, sizes = sample.at(examples.row_numbers), np.bincount(sample.own.codes, minlength=len(hints.names))
    counts = hints.counts(given.codes, examples.y, n_classes)
    confusion = Confusion.of(counts, hints.meant, (sizes + 0.5) / np.sum(sizes + 0.5))
    judged = examples.at(np.arange(examples.n_judged))
    given, y = given.at(np.arange(len(judged))), judged.y

    trust, of_labels = 1.0, np.zeros((len(sample.row_numbers), n_classes))
    labels_model, labels_loo, labels_share = None, np.zeros((len(y), examples.n_scores)), 0.0
    if taught:
        evened = evening(examples.class_counts > 0)
        labels_model, labels_loo = _mapped(taught.model, evened), taught.loo_scores @ evened
        of_labels = by_class(labels_model.columns(sample.X))
        is_open = ~np.isin(sample.row_numbers, examples.row_numbers)
        beliefs = softmax(of_labels[is_open], axis=1)
        trust = expit(
            confusion.evidence + agreement_evidence(beliefs, hints.meant[sample.own.codes[is_open]])
        )
        labels_share = 1 / (1 + confusion.skill * np.sqrt(_HINT_WORTH * sizes.sum() / len(examples)))
        if trust < _LEAST_TRUST:
            return Hinted(taught.model, taught.loo_scores, [], counts)

    chances, unseen = confusion.chances, confusion.without(y, given.codes)
    pattern_model, pattern_loo, of_pattern = None, np.zeros_like(labels_loo), np.zeros_like(of_labels)
    if teacher := sample.teacher(fit, seed):
        scale = _SHARPENING / max(confusion.skill, _LEAST_SKILL) ** 2
        laws, own_laws = (_among(each, teacher.codes) for each in (chances, unseen))
        mixing = scale * as_scores(by_class(np.eye(teacher.offsets.shape[1])) @ laws.T)
        spreads = entr(laws).sum(axis=1)
        pattern_model = _mapped(teacher.model, mixing, scale * as_scores(spreads[None])[0])
        of_pattern = scale * (teacher.logs(sample.X, sample.row_numbers) @ laws.T + spreads)
        if len(y):
            logs = teacher.logs(judged.X, judged.row_numbers)
            nearness = logs @ laws.T + spreads
            nearness[np.arange(len(y)), y] = np.sum(logs * own_laws + entr(own_laws), axis=1)
            pattern_loo = scale * as_scores(nearness)
    else:
        labels_share = 1.0

    beliefs = softmax(labels_share * of_labels + (1 - labels_share) * of_pattern, axis=1)
    rule = _own_rule(sample, chances, beliefs, given, y)
    own_loo = rule.own(given) + _forgetting(chances, unseen, y, given.codes)

    usual = np.array([1 - trust * (1 - labels_share), trust * (1 - labels_share), trust])
    members = [labels_loo, pattern_loo, own_loo]
    weights = usual
    if taught:
        total = usual.sum()
        scaled, deviation = [total * each for each in members], _WEIGHT_DEVIATION * np.cbrt(len(y))
        weights = total * stack(scaled, y, usual / total, np.ones(len(y), bool), deviation)
    rule = replace(rule, scores=weights[2] * rule.scores, slopes=weights[2] * rule.slopes)
    if teacher:
        rule = replace(rule, rows=teacher.rows, offsets=weights[1] * teacher.offsets @ mixing)
    models = [(model, w) for model, w in zip([labels_model, pattern_model], weights, strict=False) if model]
    parts = [
        Component(name, meaning, float(weight / weights.sum()), _loss(scores, y))
        for (name, meaning), weight, scores in zip(_PARTS, weights[1:], members[1:], strict=True)
    ]
    model = replace(_summed(models, examples.n_scores), hint_rule=rule)
    return Hinted(model, np.tensordot(weights, members, 1), parts, counts)


_PARTS = (
    ("model of the hints", "rows that are alike have the class that most of their hints point to"),
    ("own hint", "a row's hint is as often right as those of the labelled rows"),
)


def _own_rule(sample: HintSample, chances: Floats, beliefs: Floats, given: RowHints, y: Ints) -> HintRule:
    meant, own, n_classes = sample.hints.meant, sample.own, len(chances)
    stated = own.probabilities[~np.isnan(own.probabilities)]
    usual = float(sureness(stated, 0).mean()) if len(stated) else 0.0
    points = 1.0 * (meant[:, None] == np.arange(n_classes))
    right = np.clip(beliefs.mean(axis=0) @ np.sum(chances * points.T, axis=1), 0.05, 0.95)
    has = given.codes != UNLABELED
    worth = probability_worth(
        sureness(np.concatenate([own.probabilities, given.probabilities[has]]), usual),
        np.concatenate([np.sum(beliefs * points[own.codes], axis=1), meant[given.codes[has]] == y[has]]),
        np.arange(len(own.codes) + has.sum()) >= len(own.codes),
        right,
        n_classes,
    )
    logs = np.log(chances.T)
    scores = as_scores(logs - logs.mean(axis=1, keepdims=True))
    return HintRule(sample.hints.names, scores, worth * as_scores(points), usual)


def _forgetting(chances: Floats, unseen: Floats, y: Ints, codes: Ints) -> Floats:
    """Return what takes each label's own say out of the worth of its hint."""
    rows, change = np.flatnonzero(codes != UNLABELED), np.zeros((len(y), len(chances)))
    change[rows, y[rows]] = np.log(unseen[rows, codes[rows]] / chances[y[rows], codes[rows]])
    return as_scores(change)


def _among(chances: Floats, codes: Ints) -> Floats:
    return chances[:, codes] / chances[:, codes].sum(axis=1, keepdims=True)


def _loss(scores: Floats, y: Ints) -> float:
    return -float(log_likelihoods(scores, y).mean()) if len(y) else np.nan


def _mapped(model: Model, mixing: Floats, shift: Floats | float = 0.0) -> Model:
    """Return the model whose columns of scores are this one's times `mixing`, plus `shift`."""
    weights = model.weights.reshape(len(model.weights), -1) @ mixing
    terms = tuple(Term(weight, (*maps, LinearMap(mixing))) for weight, maps in model.terms)
    return Model(model.maps, weights, model.intercept.reshape(-1) @ mixing + shift, terms=terms)


def _summed(models: list[tuple[Model, float]], n_scores: int) -> Model:
    shape = () if n_scores == 1 else (n_scores,)
    terms = tuple(
        Term(float(weight * own), maps)
        for model, weight in models
        for own, maps in all_in_terms(model).terms
        if weight
    )
    intercept = sum((weight * model.intercept for model, weight in models), np.zeros(n_scores))
    return replace(Model.constant(intercept.reshape(shape)), terms=terms)
