"""Measure `auto` at its defaults against its peers, on the same labels.

    python -m pipelines.benchmarks.auto_accuracy DATA_FOLDER --out results/auto

Each finished set is kept under --out, so a second run does only what is missing.
docs/results-auto.md describes the protocol.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import scale
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from threadpoolctl import threadpool_limits

from dtmpm import TMPM, AutoLabeler, DtmpmWarning
from dtmpm.core.arrays import UNLABELED, Floats, Ints, Matrix
from dtmpm.engine.source import Source
from dtmpm.labeling.suggest import suggest_rows
from pipelines.benchmarks import auto_sets
from pipelines.benchmarks.auto_sets import BENCHMARK, DIGITS, MISLEADING, RARE

PER_CLASS, SUGGESTED = "10 a class", "20 + 30 suggested"
GROUPS = {"Benchmark": BENCHMARK, "Misleading clusters": MISLEADING, "A 2% class": RARE, "Digits": DIGITS}
SPLITS = {"20": 30, "50": 10, "200": 10, PER_CLASS: 15, SUGGESTED: 8}
PROTOCOLS = {
    **dict.fromkeys(BENCHMARK, ("20", "200", PER_CLASS, SUGGESTED)),
    **dict.fromkeys(MISLEADING + RARE, ("20", "200", PER_CLASS)),
    **dict.fromkeys(DIGITS, ("50", "200", PER_CLASS)),
}
METHODS = ("auto", "TMPM", "LogisticRegression", "SelfTraining", "LabelSpreading")
FIRST_SEED = 1000


class Peers:
    """scikit-learn's methods at their defaults, on tf-idf or on standardised columns with 0/1 left alone."""

    def __init__(self, X: Matrix) -> None:
        if sparse.issparse(X):
            self.X = sparse.csr_matrix(TfidfTransformer().fit_transform(X))
        else:
            self.X = np.where(np.isin(X, (0, 1)).all(axis=0), X, scale(X))

    @cached_property
    def graph(self) -> Matrix:
        """What LabelSpreading(kernel="knn") would build anew for every split."""
        return kneighbors_graph(self.X, LabelSpreading().n_neighbors, include_self=True)

    def label(self, given: Ints) -> dict[str, Ints]:
        known = given != UNLABELED
        spreading = LabelSpreading(kernel=lambda *_: self.graph.copy())
        return {
            "LogisticRegression": LogisticRegression().fit(self.X[known], given[known]).predict(self.X),
            "SelfTraining": SelfTrainingClassifier(LogisticRegression()).fit(self.X, given).predict(self.X),
            "LabelSpreading": spreading.fit(self.X, given).transduction_,
        }


def choose_labels(X: Matrix, y: Ints, protocol: str, seed: int) -> Ints:
    """Return y with all but the protocol's labels hidden."""
    rng = np.random.default_rng(seed)
    if protocol == PER_CLASS:
        rows = auto_sets.draw_per_class(y, 10, rng)
    else:
        rows = auto_sets.draw_random(y, int(protocol.split()[0]), rng)
    given = np.full(len(y), UNLABELED)
    given[rows] = y[rows]
    for _ in range(3 if protocol == SUGGESTED else 0):
        rows = suggest_rows(Source.of_arrays(X, given), AutoLabeler().fit(X, given).model_, 10)[0]
        given[rows] = y[rows]
    return given


def calibration_error(confidence: Floats, right: Floats) -> float:
    """Return the mean gap between confidence and accuracy, over ten equally large bins of confidence."""
    bins = np.array_split(np.argsort(confidence, kind="stable"), 10)
    return float(np.mean([abs(confidence[rows].mean() - right[rows].mean()) for rows in bins]))


def measure_auto(X: Matrix, y: Ints, given: Ints) -> dict[str, Any]:
    hidden, started = given == UNLABELED, time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DtmpmWarning)
        model = AutoLabeler().fit(X, given)
    seconds = time.process_time() - started
    right = (model.transduction_ == y)[hidden]
    confidence = model.predict_proba(X)[hidden].max(axis=1)
    error, shares = 1 - right.mean(), np.bincount(y[hidden]) / hidden.sum()
    shares = shares[1:] if len(shares) == 2 else shares
    low, high = np.atleast_2d(model.ratio_interval_).T
    return {
        "auto": error,
        "estimated error": model.error_estimate_,
        "error held": float(model.error_interval_[0] <= error <= model.error_interval_[1]),
        "error width": np.ptp(model.error_interval_),
        "ratio held": np.mean((low <= shares) & (shares <= high)),
        "ratio width": np.mean(high - low),
        "ratio miss": np.mean(np.abs(model.class_ratio_ - shares)),
        "calibration": calibration_error(confidence, right),
        "warned": float(any(issubclass(warning.category, DtmpmWarning) for warning in caught)),
        "seconds": seconds,
    }


def measure_set(
    name: str, X: Matrix, y: Ints, first_seed: int, splits: int | None
) -> Iterator[dict[str, Any]]:
    peers = Peers(X)
    for protocol in PROTOCOLS[name]:
        for seed in range(first_seed, first_seed + (splits or SPLITS[protocol])):
            given = choose_labels(X, y, protocol, seed)
            labelings = {} if protocol == SUGGESTED else peers.label(given)
            if protocol == "20" and not sparse.issparse(X):  # Its exact route for text takes far longer.
                labelings["TMPM"] = TMPM().fit(X, given).transduction_
            errors = {
                method: np.mean((labels != y)[given == UNLABELED]) for method, labels in labelings.items()
            }
            yield {"set": name, "labels": protocol, "seed": seed, **measure_auto(X, y, given), **errors}


def markdown(table: pd.DataFrame, corner: str, decimals: int = 1) -> str:
    cells = table.map(lambda value: "" if np.isnan(value) else f"{value:.{decimals}f}")
    lines = [[corner, *table.columns], ["---"] * (1 + table.shape[1]), *cells.itertuples()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + "\n"


def tables(results: pd.DataFrame) -> Iterator[str]:
    honesty = {}
    for title, names in GROUPS.items():
        for protocol, part in results[results["set"].isin(names)].groupby("labels", sort=False):
            means = 100 * part.groupby("set", sort=False).mean(numeric_only=True).T
            honesty[f"{title}, {protocol}"] = means.loc["auto":"warned"].mean(axis=1)
            errors = means.reindex(METHODS).dropna(how="all")
            if errors.shape[1] > 1:
                errors["mean"] = errors.mean(axis=1, skipna=False)
            if protocol != SUGGESTED:
                gaps = (100 * (part["auto"] - part["LogisticRegression"])).groupby(part["set"])
                errors.loc["standard error of auto - LogisticRegression"] = gaps.sem()
                yield markdown(errors, f"{title}, labels: {protocol}")
    yield markdown(pd.DataFrame(honesty).T, "Labels")
    seconds = results.pivot_table("seconds", "labels", "set", "max", sort=False)
    yield markdown(seconds.filter(BENCHMARK).dropna(how="all"), "Most CPU seconds")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=list(PROTOCOLS), default=list(PROTOCOLS), metavar="SET")
    parser.add_argument("--splits", type=int, help="for every protocol, instead of the published numbers")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    results = []
    for name in options.sets:
        path = options.out / f"{name}-from-{options.first_seed}-{options.splits or 'all'}.csv"
        if not path.exists():
            print(name, file=sys.stderr, flush=True)
            with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                rows = measure_set(
                    name, *auto_sets.load(name, options.data), options.first_seed, options.splits
                )
                pd.DataFrame(rows).to_csv(path, index=False)
        results.append(pd.read_csv(path, dtype={"labels": str}))
    print("\n".join(tables(pd.concat(results, ignore_index=True))))


if __name__ == "__main__":
    main()
