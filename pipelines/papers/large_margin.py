"""Reproduce the table of Wang and Shen (2007). docs/results-large-margin.md gives the protocol.

python -m pipelines.papers.large_margin DATA_FOLDER [--replications 20] [--cache FOLDER]
"""

import argparse
import json
import sys
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from dtmpm.core.arrays import UNLABELED, Floats, Ints
from dtmpm.core.dc import descend
from dtmpm.engine.source import Source, apply_maps
from dtmpm.learners.large_margin.fit import LargeMarginSettings, formulate, has_collapsed
from dtmpm.learners.large_margin.problem import Design
from dtmpm.learners.large_margin.starts import start_functions
from dtmpm.learners.large_margin.tuning import candidates, choose, estimate_errors
from dtmpm.learners.space import SpaceSettings, fit_space
from pipelines.datasets import Dataset, draw_labeled, load

SIZES = {  # Labelled rows, and all training rows. The rest are for testing.
    "Example 1": (10, 200),
    "Example 2": (10, 200),
    "WBC": (10, 200),
    "Mushroom": (10, 200),
    "Spam": (20, 600),
}
KERNELS = ("linear", "Gaussian")
KERNEL_COMPONENTS = 30

_TUNED = LargeMarginSettings(
    loss="hinge", C1="auto", C2="auto", C3="auto", standardize=False, reduction="none"
)
_SVM = replace(
    _TUNED, C1=(0.01, 0.1, 1, 10, 100), C2=1e-9, C3=1e6, start="svm"
)  # f = g, and no unlabelled loss.
METHODS = {
    "SVM": _SVM,
    "TSVM": replace(_TUNED, C3=1e6, class_ratio="labels", start="svm"),
    "SSVM": _TUNED,
    'SSVM, start="svm"': replace(_TUNED, start="svm"),
    "SPSI": replace(_TUNED, loss="psi"),
    'SPSI, start="svm"': replace(_TUNED, loss="psi", start="svm"),
}

Errors = dict[str, list[float]]
"""For each method, its test error when tuned on the test rows and, if it was, by the estimate."""


def example_1(rng: np.random.Generator, n_rows: int = 1000) -> Dataset:
    y = rng.integers(2, size=n_rows)
    return rng.normal(size=(n_rows, 2)) + np.outer(2 * y - 1, [1, 0]), y


def example_2(rng: np.random.Generator, n_rows: int = 1000) -> Dataset:
    cluster = rng.integers(1, 5, size=n_rows)
    angles = cluster * np.pi / 2 + np.pi / 8
    centers = 3 * np.column_stack([np.cos(angles), np.sin(angles)])
    return centers + rng.normal(size=(n_rows, 2)) * [1, 2], np.isin(cluster, [1, 4]).astype(int)


def read(name: str, folder: Path) -> Dataset:
    if name != "Mushroom":
        return load({"WBC": "breast", "Spam": "spambase"}[name], folder)
    # The paper has 22 columns, so each letter must have become a number.
    table = pd.read_csv(folder / "agaricus-lepiota.data", header=None)
    codes = table.apply(lambda column: pd.factorize(column, sort=True)[0]).to_numpy()
    return codes[:, 1:].astype(np.float64), codes[:, 0]


def gaussian_features(X: Floats, n_labeled: int, n_training: int) -> Floats:
    """Map rows by exp(-|s - t|^2 / d), keeping the labelled rows' span and the leading components."""
    source = Source.of_arrays(X[:n_training], np.full(n_training, UNLABELED))
    space = fit_space(source, SpaceSettings(kernel="rbf", gamma=1 / X.shape[1]))
    training = space.sample.X.astype(np.float64)
    leading = np.linalg.eigh(training.T @ training).eigenvectors[:, -KERNEL_COMPONENTS:]
    basis = np.linalg.qr(np.column_stack([training[:n_labeled].T, leading])).Q
    return apply_maps(space.maps, X) @ basis


def grid_scores(source: Source, settings: LargeMarginSettings, X: Floats) -> Floats:
    """Score X under every candidate, as an ordinary fit of each would, but in one batch."""
    space = fit_space(source, settings)
    formulation, grid = formulate(space, settings), candidates(settings)
    rows = Design.of_sample(space.sample, formulation.coordinates)
    start = start_functions(settings.start, rows, rows.signs[None], formulation.ratio, settings.random_state)
    descent = descend(
        formulation.objective(rows, np.concatenate([candidate.costs for candidate in grid])),
        formulation.points(np.repeat(start, len(grid), axis=0)),
        tol=settings.tol,
        max_iter=settings.max_iter,
        pinned=formulation.coordinates.intercept_position,
    )
    return np.array([X @ w + b for w, b in map(formulation.coordinates.f, descent.points)])


def replicate(X: Floats, y: Ints, sizes: tuple[int, int], kernel: str, rng: np.random.Generator) -> Errors:
    n_labeled, n_training = sizes
    labeled = draw_labeled(y, n_labeled, rng)
    order = np.concatenate([labeled, rng.permutation(np.setdiff1d(np.arange(len(y)), labeled))])
    X, y = X[order], y[order]
    spreads = X[:n_training].std(axis=0)
    X = (X - X[:n_training].mean(axis=0)) / np.where(spreads > 0, spreads, 1)
    if kernel == "Gaussian":
        X = gaussian_features(X, n_labeled, n_training)

    def test_errors(scores: Floats) -> Floats:
        return 100 * ((scores > 0) != y)[:, n_training:].mean(axis=1)

    complete = Source.of_arrays(X[:n_training], y[:n_training])
    source = Source.of_arrays(
        X[:n_training], np.where(np.arange(n_training) < n_labeled, y[:n_training], UNLABELED)
    )
    results = {"All-labels SVM": [test_errors(grid_scores(complete, _SVM, X)).min()]}
    for name, settings in METHODS.items():
        settings = replace(settings, random_state=int(rng.integers(2**31)))
        space, grid = fit_space(source, settings), candidates(settings)
        scores = grid_scores(source, settings, X)
        errors = test_errors(scores)
        collapsed = dict(zip(grid, map(has_collapsed, scores[:, n_labeled:n_training]), strict=True))
        estimates = estimate_errors(space.sample, formulate(space, settings), settings)
        results[name] = [errors.min(), errors[choose(grid, estimates, collapsed.__getitem__)]]
    return results


def run_row(
    name: str, kernel: str, folder: Path, replications: int, seed: int, cache: Path | None
) -> list[Errors]:
    file = cache and cache / f"{name} {kernel} {seed}.json".replace(" ", "-")
    done = json.loads(file.read_text()) if file and file.exists() else []
    example = {"Example 1": example_1, "Example 2": example_2}.get(name)
    data = None if example else read(name, folder)
    for replication in range(len(done), replications):
        rng = np.random.default_rng([seed, replication])
        done.append(replicate(*(data or example(rng)), SIZES[name], kernel, rng))
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(done))
    return done[:replications]


def table(results: dict[tuple[str, str], list[Errors]]) -> str:
    methods = list(next(iter(results.values()))[0])
    means = {
        row: [np.mean([errors[method] for errors in runs], axis=0) for method in methods]
        for row, runs in results.items()
    }
    means["Mean", ""] = [np.mean(column, axis=0) for column in zip(*means.values(), strict=True)]
    lines = [["Data", "Kernel", *methods], ["---"] * (len(methods) + 2)]
    for row, cells in means.items():
        lines.append([*row, *(" / ".join(f"{error:.1f}" for error in cell) for cell in cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--replications", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sets", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--cache", type=Path, help="keep finished replications here, and go on from them")
    args = parser.parse_args()
    results = {}
    for name, kernel in product(args.sets, KERNELS):
        began = time.process_time()
        results[name, kernel] = run_row(name, kernel, args.folder, args.replications, args.seed, args.cache)
        print(f"{name}, {kernel}: {time.process_time() - began:.0f} CPU seconds", file=sys.stderr)
    print(table(results))


if __name__ == "__main__":
    main()
