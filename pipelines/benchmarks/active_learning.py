"""Compare 20 random plus 30 suggested labels with 50 random ones, under the default method.

    python -m pipelines.benchmarks.active_learning DATA_FOLDER

docs/active-learning.md describes the protocol.
"""

import argparse
import time

import numpy as np

from dtmpm.core.arrays import UNLABELED
from dtmpm.engine.source import Source
from dtmpm.labeling.suggest import suggest_rows
from dtmpm.learners.auto.fit import AutoSettings, fit_auto
from pipelines import datasets

FIRST, ROUNDS, PER_ROUND = 20, 3, 10
ARMS = ("20 random", "50 random", "20 random + 30 suggested")


def with_labels(X, truth, rows):
    y = np.full(len(truth), UNLABELED, np.int32)
    y[rows] = truth[rows]
    return Source.of_arrays(X, y)


def compare(X, truth, seed):
    """Return each arm's error in %, all on the same rows: those that no arm was told about."""

    def fit(rows):
        return fit_auto(with_labels(X, truth, rows), AutoSettings())

    rng = np.random.default_rng(seed)
    first = datasets.draw_labeled(truth, FIRST, rng)
    more = rng.choice(np.setdiff1d(np.arange(len(truth)), first), ROUNDS * PER_ROUND, replace=False)
    asked = first
    start = latest = fit(first)
    for _ in range(ROUNDS):
        asked = np.append(asked, suggest_rows(with_labels(X, truth, asked), latest.model, PER_ROUND)[0])
        latest = fit(asked)
    unseen = np.setdiff1d(np.arange(len(truth)), np.append(asked, more))
    models = [result.model for result in (start, fit(np.append(first, more)), latest)]
    return [100 * np.mean(model.classes(model.scores(X[unseen])) != truth[unseen]) for model in models]


def print_row(title, errors):
    """`errors` has a row for each split and a column for each arm."""
    gains = errors[:, 1] - errors[:, 2]
    means = " | ".join(f"{mean:.1f}" for mean in errors.mean(axis=0))
    print(
        f"| {title} | {means} | {gains.mean():.1f} ± {gains.std(ddof=1) / len(gains) ** 0.5:.1f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--sets", nargs="+", choices=datasets.NAMES, default=datasets.NAMES)
    parser.add_argument("--rows", type=int, default=3_000, help="use at most this many rows of a set")
    parser.add_argument("--splits", type=int, default=6)
    parser.add_argument("--first-seed", type=int, default=1000)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.splits)
    print(f"| Data | {' | '.join(ARMS)} | Gain ± standard error |\n|---{'|--:' * (len(ARMS) + 1)}|")
    errors = []
    for name in args.sets:
        X, truth = datasets.subsample(*datasets.load(name, args.folder), args.rows)
        errors.append(np.array([compare(X, truth, seed) for seed in seeds]))
        print_row(name, errors[-1])
    print_row("**mean**", np.mean(errors, axis=0))
    print(f"\n{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
