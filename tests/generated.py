"""Small problems with known answers."""

import numpy as np

from dtmpm.engine.source import ArrayPart, Source


def two_gaussians(n_rows, n_features=5, *, ratio=0.3, gap=3.0, per_class=5, seed=0):
    """Returns X, the truth, and labels that are -1 for all but a few rows."""
    rng = np.random.default_rng(seed)
    truth = (rng.random(n_rows) < ratio).astype(np.int32)
    X = rng.normal(size=(n_rows, n_features)) * np.where(truth, 1.2, 0.9)[:, None]
    X += truth[:, None] * gap / np.sqrt(n_features)
    y = np.full(n_rows, -1, np.int32)
    for label in (0, 1):
        y[rng.choice(np.flatnonzero(truth == label), per_class, replace=False)] = label
    return X, truth, y


def in_blocks(X, y, edges):
    """A source cut at the given row numbers."""
    parts = [ArrayPart(*pair) for pair in zip(np.split(X, edges), np.split(y, edges), strict=True)]
    counts = tuple(np.bincount(y[y >= 0], minlength=2).tolist())
    return Source(parts, [len(part.y) for part in parts], X.shape[1], counts)
