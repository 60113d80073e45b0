"""The data and the ways of choosing labels on which `auto` is measured."""

from pathlib import Path

import numpy as np

from dtmpm.core.arrays import Ints
from pipelines import datasets
from pipelines.datasets import Dataset

BENCHMARK = tuple(name for name in datasets.NAMES if name not in ("coil20", "uspst"))
MISLEADING = ("uspst", "coil20", "gap-faint", "gap-hidden")
RARE = ("spambase-2%", "mushroom-2%", "adult-2%", "kddcup-2%")
DIGITS = ("uspst-10",)

MAX_ROWS, MAX_ROWS_IF_RARE = 40_000, 8_000
RARE_SHARE = 0.02


def load(name: str, folder: Path) -> Dataset:
    if name.startswith("gap-"):
        return misleading_gap(class_shift=1.4 if name == "gap-faint" else 0.0)
    if name in DIGITS:
        with np.load(folder / "uspst.npz") as arrays:
            return arrays["X"], arrays["y"].ravel().astype(np.int32)
    X, y = datasets.subsample(*datasets.load(name.removesuffix("-2%"), folder), MAX_ROWS)
    return datasets.subsample(*with_rare_class(X, y), MAX_ROWS_IF_RARE) if name in RARE else (X, y)


def misleading_gap(class_shift: float, n_rows: int = 2_000, width: int = 20, seed: int = 0) -> Dataset:
    """Two clusters 8 deviations apart, each holding both classes, turned so that no column shows either.

    The classes' means are 2 * `class_shift` apart. With no shift they are the two halves of a Gaussian,
    and leave no trace in the unlabelled rows.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, width))
    X[:, 0] += rng.choice([-4, 4], n_rows)
    y = rng.integers(2, size=n_rows) if class_shift else X[:, 1] > 0
    X[:, 1] += class_shift * (2 * y - 1)
    return X @ np.linalg.qr(rng.normal(size=(width, width)))[0], y.astype(np.int32)


def with_rare_class(X: np.ndarray, y: Ints) -> Dataset:
    """Thin the smaller class at random until it holds 2% of the rows, and make it the positive one."""
    rare = y == np.bincount(y).argmin()
    count = round(np.count_nonzero(~rare) * RARE_SHARE / (1 - RARE_SHARE))
    kept = ~rare
    kept[np.random.default_rng(0).choice(np.flatnonzero(rare), count, replace=False)] = True
    return X[kept], rare[kept].astype(np.int32)


def draw_random(y: Ints, size: int, rng: np.random.Generator) -> Ints:
    """Return `size` random row numbers, drawn again until every class is among them."""
    while True:
        rows = datasets.draw_labeled(y, size, rng)
        if len(np.unique(y[rows])) == y.max() + 1:
            return rows


def draw_per_class(y: Ints, size: int, rng: np.random.Generator) -> Ints:
    return np.concatenate([rng.choice(np.flatnonzero(y == k), size, replace=False) for k in np.unique(y)])
