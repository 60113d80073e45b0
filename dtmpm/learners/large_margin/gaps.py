"""The default start: look for several gaps among the unlabelled rows, and let the labels choose one.

The objective cannot choose. It is lowest where g is constant, and next lowest where g cuts off a few
outliers. So g's mean is held during the search, and a lopsided gap needs more support from the labels.
"""

from dataclasses import replace

import numpy as np

from dtmpm.core.arrays import Floats
from dtmpm.core.dc import WIDTHS, descend
from dtmpm.core.losses import Hinge
from dtmpm.learners.large_margin.problem import Coordinates, Design, Formulation
from dtmpm.learners.tmpm.search import settle_heavily

TRIAL_ROWS = 600

_MILD_C2 = 20.0  # A fifth of the usual: g can still turn, where a full C2 would pin it to its start.
_LABELS_WEIGHT = 20.0  # The most that all labels together weigh. More, and they would no longer be a test.
_ROUNDS, _TOL = 8, 1e-2
_LEAST_VARIANCE = 2.0  # Of all columns together. Below it these costs could not pay for any margin.
_SLOPE, _SUREST = 2.0, 1.2  # Log-odds for each unit of g, and the g beyond which they stop growing.
_BALANCE_WEIGHT = 3.0  # These two weigh a gap's own merits, in nats, against the labels' likelihood.
_CLARITY_WEIGHT = 3.0


def search_gaps(design: Design, signs: Floats) -> Floats:
    """Return a function for each row of `signs`, in which both classes appear. A sign of 0 hides a label."""
    coordinates, centered = _centered(design)
    formulation = Formulation(coordinates, Hinge(), None)
    cuts = np.array([_cuts(centered, row) for row in signs])
    trial, n_cuts = centered.with_unlabeled(TRIAL_ROWS), cuts.shape[1]
    repeated = np.repeat(signs, n_cuts, axis=0)
    found = _settled(formulation, trial, repeated, cuts.reshape(len(repeated), -1))
    best = _doubt(trial, repeated, found).reshape(-1, n_cuts).argmin(axis=1)
    if trial is centered:
        found = found[np.arange(len(signs)) * n_cuts + best]
    else:  # A gap remembers the rows that it was found on, so it is found again on all.
        found = _settled(formulation, centered, signs, cuts[np.arange(len(signs)), best])
    return np.array([np.append(*coordinates.g(function)) for function in found])


def _centered(design: Design) -> tuple[Coordinates, Design]:
    """Move the origin to the unlabelled rows' mean, and make up for units that are far too small or large."""
    labeled, unlabeled = design.plain_labeled[:, :-1], design.unlabeled[:, :-1]
    width, variance = unlabeled.shape[1], unlabeled.var(axis=0).sum() or 1.0
    scale = np.sqrt(np.clip(variance, _LEAST_VARIANCE, _LEAST_VARIANCE * width) / variance)
    coordinates = Coordinates(unlabeled.mean(axis=0), np.full(width, scale), None, np.eye(width + 1))
    coordinates = coordinates.spanning(labeled)
    return coordinates, replace(
        design,
        labeled=coordinates.with_offset_columns(coordinates.of_parts([labeled])),
        unlabeled=coordinates.of_parts([unlabeled]),
    )


def _cuts(design: Design, signs: Floats) -> Floats:
    """Cut across the line between the labelled classes, and across TMPM's directions, at several shares."""
    X, weights = design.unlabeled[:, :-1], design.labeled_weights
    labeled = design.labeled[:, : X.shape[1]]
    positive, negative = weights * (signs > 0), weights * (signs < 0)
    between = (positive / positive.sum() - negative / negative.sum()) @ labeled
    share = (positive.sum() + 1) / (positive.sum() + negative.sum() + 2)
    rarer = share / 2 if share < 0.5 else (1 + share) / 2
    counts = [int(np.clip(round(each * len(X)), 1, len(X))) for each in (0.5, share)]
    directions = np.vstack([np.tile(between, (3, 1)), settle_heavily(X, np.tile(between, (2, 1)), counts)])
    scores = directions @ X.T
    shares = (None, share, rarer, None, share)
    cuts = [
        0.0 if each is None else np.quantile(row, 1 - each) for row, each in zip(scores, shares, strict=True)
    ]
    spreads = scores.std(axis=1, keepdims=True)
    return np.column_stack([directions, np.negative(cuts)]) / np.where(spreads > 0, spreads, 1.0)


def _settled(formulation: Formulation, design: Design, signs: Floats, functions: Floats) -> Floats:
    C1 = min(1.0, _LABELS_WEIGHT / design.labeled_weights.sum())
    objective = formulation.objective(design, np.tile([C1, _MILD_C2, 1.0], (len(signs), 1)), signs)
    free = np.arange(len(objective.free)) != formulation.coordinates.intercept_position
    descent = descend(
        replace(objective, free=free),
        formulation.points(functions),
        tol=_TOL,
        max_iter=_ROUNDS,
        widths=WIDTHS[:1],
    )
    return descent.points[:, : functions.shape[1]]


def _doubt(design: Design, signs: Floats, functions: Floats) -> Floats:
    """Return, in nats, how much speaks against each gap."""
    margins = signs * (functions @ design.plain_labeled.T).clip(-_SUREST, _SUREST)
    misfit = np.logaddexp(0, -_SLOPE * margins) @ design.labeled_weights
    scores = functions @ design.unlabeled.T
    shares = (scores > 0).mean(axis=1).clip(0.01, 0.99)
    between = (scores.clip(0).mean(axis=1) / shares - scores.clip(None, 0).mean(axis=1) / (1 - shares)) ** 2
    explained = (between * shares * (1 - shares) / (scores.var(axis=1) + 1e-3)).clip(0, 0.99)
    return (
        misfit - _BALANCE_WEIGHT * np.log(4 * shares * (1 - shares)) + _CLARITY_WEIGHT * np.log1p(-explained)
    )
