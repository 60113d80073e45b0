"""Two clean Gaussians, as in the demo: how far `auto` and TMPM end from the least possible error."""

import warnings
from collections.abc import Iterable

import numpy as np
from scipy.special import ndtr

from dtmpm import TMPM, AutoLabeler

COLUMNS, GAP, RATIO, LABELS = 30, 4.0, 0.3, 20


def points_over_least(seeds: Iterable[int], n_rows: int = 100_000) -> dict[str, list[float]]:
    """Both run at their defaults, on labels that are drawn again only if all are of one class."""
    cut = GAP / 2 + np.log((1 - RATIO) / RATIO) / GAP
    least = RATIO * ndtr(cut - GAP) + (1 - RATIO) * ndtr(-cut)
    found: dict[str, list[float]] = {"auto": [], "tmpm": []}
    for rng in map(np.random.default_rng, seeds):
        truth, direction = rng.random(n_rows) < RATIO, rng.normal(size=COLUMNS)
        X = rng.standard_normal((n_rows, COLUMNS), np.float32)
        X[truth] += GAP * direction / np.linalg.norm(direction)
        while len(set(truth[rows := rng.choice(n_rows, LABELS, replace=False)])) < 2:
            pass
        y = np.full(n_rows, -1)
        y[rows] = truth[rows]
        for name, model in zip(found, (AutoLabeler(), TMPM()), strict=True):
            with warnings.catch_warnings(action="ignore"):
                found[name].append(100 * float(np.mean(model.fit(X, y).transduction_ != truth) - least))
    return found
