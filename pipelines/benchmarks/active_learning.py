"""Measure the labelling loop from a cold start, against a forest with margin sampling.

    python -m pipelines.benchmarks.active_learning DATA_FOLDER --out results/loop

Each finished table is kept under --out, so a second run does only what is missing.
docs/active-learning.md describes the protocol.
"""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score
from threadpoolctl import threadpool_limits

from dtmpm.core.origins import GIVEN
from dtmpm.labeling.suggest import suggest_among
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.fit import fit_on_pool
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.settings import AutoSettings
from dtmpm.learners.model import margins
from pipelines.benchmarks.auto_accuracy import markdown
from pipelines.benchmarks.real_tables import Table, make_peer, set_aside, table_names

ROUNDS, PER_ROUND = 10, 20
WHOLE, STRIPPED, FOREST = "whole sheets", "id,label only", "forest"


def scored(table: Table, asked, labels) -> dict:
    """The error is over the whole table, given labels included."""
    labels[asked] = table.y[asked]
    common = np.flatnonzero(np.bincount(table.y) >= 0.01 * len(table.y))
    return {
        "labels": len(asked),
        "error": np.mean(labels != table.y),
        "macro-F1": f1_score(table.y, labels, average="macro"),
        "found the 1% classes": float(np.isin(common, table.y[asked]).all()),
    }


def run_loop(table: Table, arm: str, seed: int) -> Iterator[dict]:
    rows = np.arange(len(table.y))
    pool = Pool(table.X, rows, table.encoded[1], len(rows), seed)
    asked, origins, model = rows[:0], rows[:0], None
    for _ in range(ROUNDS):
        sheet = suggest_among(table.X, rows, np.isin(rows, asked), model, PER_ROUND, seed=seed)
        asked, origins = np.append(asked, sheet.row_numbers), np.append(origins, sheet.origins)
        classes, y = np.unique(table.y[asked], return_inverse=True)
        if len(classes) == 1:
            yield scored(table, asked, np.full(len(rows), classes[0]))
            continue
        known = origins if arm == WHOLE else np.full(len(asked), GIVEN)
        fit = fit_on_pool(pool, Examples(table.X[asked], y, asked, known, len(classes)), AutoSettings())
        model = fit.model
        labels = classes[model.classes(model.scores(table.X))]
        error, (low, high) = np.delete(labels != table.y, asked).mean(), fit.details["error_interval"]
        guessing = 1 - np.bincount(table.y).max() / len(rows)
        is_warned = any("do not bear" in warning for warning in fit.warnings)
        yield scored(table, asked, labels) | {
            "covered": float(low <= error <= high),
            "5 points too low": float(error > high + 0.05),
            "width": high - low,
            "one class": float(np.bincount(labels).max() > 0.99 * len(rows) and guessing > 0.15),
            "good fits warned": float(is_warned) if error < 0.8 * guessing else np.nan,
        }


def run_forest(table: Table, seed: int) -> Iterator[dict]:
    asked = np.random.default_rng(seed).choice(len(table.y), PER_ROUND, replace=False)
    for _ in range(ROUNDS):
        forest = make_peer("forest", len(asked), seed).fit(table.peer_X[asked], table.y[asked])
        chances = forest.predict_proba(table.peer_X)
        yield scored(table, asked, forest.classes_[chances.argmax(axis=1)])
        gaps = margins(np.pad(chances, ((0, 0), (0, 1))))
        gaps[asked] = np.inf
        asked = np.append(asked, np.argsort(gaps, kind="stable")[:PER_ROUND])


def report(results: pd.DataFrame, aside: Sequence[str]) -> Iterator[str]:
    chosen = results[results["labels"].isin([60, 200])]
    errors = 100 * chosen.pivot_table("error", "table", ["labels", "arm"])
    errors.columns = [f"{labels}, {arm}" for labels, arm in errors.columns]
    is_aside = errors.index.isin(aside)
    means = {"tuned on": errors[~is_aside], "set aside": errors[is_aside], "all": errors}
    totals = pd.DataFrame({f"**Mean, {name}**": part.mean() for name, part in means.items()})
    yield markdown(pd.concat([errors, totals.T]), "Error")
    spans = {
        "all rounds": results["labels"] > 0,
        "the last three": results["labels"] > 140,
        "60 labels": results["labels"] == 60,
        "200 labels": results["labels"] == 200,
    }
    figures = {
        f"{arm}, {span}": 100 * part.loc[:, "error":].mean(numeric_only=True)
        for span, rows in spans.items()
        for arm, part in results[rows].groupby("arm")
    }
    yield markdown(pd.DataFrame(figures).T, "In %")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", metavar="TABLE")
    parser.add_argument("--orders", type=int, nargs="+", default=[1, 2, 3], help="seeds of the rows' order")
    parser.add_argument("--arms", nargs="+", default=[WHOLE, STRIPPED, FOREST])
    options = parser.parse_args(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    results = []
    for order in options.orders:
        for name in options.tables or table_names(options.data):
            table = Table.load(options.data, name, order)
            for arm in options.arms:
                if not (path := options.out / f"{name}-{order}-{arm.split()[0]}.csv").exists():
                    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                        rounds = run_forest(table, order) if arm == FOREST else run_loop(table, arm, 0)
                        pd.DataFrame(rounds).to_csv(path, index=False)
                results.append(pd.read_csv(path).assign(table=name, arm=arm))
    print("\n".join(report(pd.concat(results, ignore_index=True), set_aside(options.data))))


if __name__ == "__main__":
    main()
