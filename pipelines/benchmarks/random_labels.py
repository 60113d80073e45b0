"""Measure `auto` against its peers on real tables, with labels drawn at random.

    python -m pipelines.benchmarks.random_labels DATA_FOLDER --out results/tables

Each finished table is kept under --out, so a second run does only what is missing.
docs/results-auto.md describes the protocol.
"""

import argparse
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from dtmpm.learners.auto.fit import fit_auto
from dtmpm.learners.auto.settings import AutoSettings
from pipelines.benchmarks.auto_accuracy import markdown
from pipelines.benchmarks.real_tables import PEERS, Table, make_peer, set_aside, table_names

SPLITS = {20: 10, 200: 4, 2_000: 2}
FIRST_SEED = 1000


def draw_labels(y, count, seed):
    """Draw again only if all the labels are of one class."""
    rng = np.random.default_rng(seed)
    while len(np.unique(y[rows := rng.choice(len(y), count, replace=False)])) < 2:
        pass
    return rows


def label_with_auto(table: Table, rows):
    source, classes = table.source(rows)
    fit = fit_auto(source, AutoSettings())
    return classes[fit.model.classes(fit.model.scores(table.X))], fit


def measure(table: Table, count: int, seed: int) -> dict:
    rows = draw_labels(table.y, count, seed)
    hidden = np.setdiff1d(np.arange(len(table.y)), rows)
    _, peer_X, result = table.encoded, table.peer_X, {"table": table.name, "labels": count, "seed": seed}
    for method in ("auto", *PEERS):
        started = time.process_time()
        if method == "auto":
            labels, fit = label_with_auto(table, rows)
        else:
            labels = make_peer(method, count, seed).fit(peer_X[rows], table.y[rows]).predict(peer_X)
        result[f"{method} seconds"] = time.process_time() - started
        result[method] = np.mean(labels[hidden] != table.y[hidden])
    low, high = fit.details["error_interval"]
    return result | {"covered": float(low <= result["auto"] <= high), "width": high - low}


def report(results: pd.DataFrame, aside: Sequence[str]) -> Iterator[str]:
    for count, part in results.groupby("labels"):
        means = part.groupby("table").mean()
        errors = 100 * means[["auto", *PEERS, "covered", "width"]]
        errors["behind the best peer"] = errors["auto"] - errors[list(PEERS)].min(axis=1)
        errors["behind logistic"] = errors["auto"] - errors["logistic"]
        errors["time over the forest's"] = means["auto seconds"] / means["forest seconds"]
        is_aside = errors.index.isin(aside)
        groups = {"tuned on": errors[~is_aside], "set aside": errors[is_aside], "all": errors}
        totals = {f"**Mean, {name}**": group.mean() for name, group in groups.items()}
        totals["**Largest**"] = errors.max()
        yield markdown(pd.concat([errors, pd.DataFrame(totals).T]), f"{count:,} labels")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", metavar="TABLE")
    parser.add_argument("--splits", type=int, nargs=3, default=SPLITS.values(), help="at 20, 200 and 2,000")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    results = []
    for name in options.tables or table_names(options.data):
        path = options.out / f"{name}-from-{options.first_seed}.csv"
        if not path.exists():
            table = Table.load(options.data, name)
            with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                rows = [
                    measure(table, count, options.first_seed + split)
                    for count, splits in zip(SPLITS, options.splits, strict=True)
                    for split in range(splits if len(table.y) >= 1.5 * count else 0)
                ]
            pd.DataFrame(rows).to_csv(path, index=False)
        results.append(pd.read_csv(path))
    print("\n".join(report(pd.concat(results), set_aside(options.data))))


if __name__ == "__main__":
    main()
