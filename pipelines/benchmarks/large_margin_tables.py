"""Measure psi-learning at its defaults on two-class tables, beside an SVM of the labels alone.

    python -m pipelines.benchmarks.large_margin_tables DATA_FOLDER

docs/results-large-margin.md describes the protocol.
"""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from dtmpm import LargeMargin
from dtmpm.core.arrays import UNLABELED, dense
from pipelines.benchmarks.auto_accuracy import markdown
from pipelines.benchmarks.random_labels import FIRST_SEED, draw_labels
from pipelines.benchmarks.real_tables import MAX_ROWS, Table, set_aside, table_names
from pipelines.datasets import load

SPLITS = {20: 20, 200: 6}


def two_class_tables(folder: Path) -> Iterator[Table]:
    tables = (Table.load(folder, name) for name in table_names(folder))
    yield from (table for table in tables if table.y.max() == 1)
    X, y = load("kddcup", folder)
    rows = np.random.default_rng(0).choice(len(y), MAX_ROWS, replace=False)
    yield Table("kddcup", pd.DataFrame(dense(X[rows])).rename(columns=str), y[rows])


def measure(table: Table, count: int, seed: int) -> dict:
    rows = draw_labels(table.y, count, seed)
    given = np.where(np.isin(np.arange(len(table.y)), rows), table.y, UNLABELED)
    predictions = {
        "SVM": SVC(kernel="linear").fit(table.peer_X[rows], table.y[rows]).predict(table.peer_X),
        "psi": LargeMargin().fit(table.frame, given).transduction_,
        'psi, start="svm"': LargeMargin(start="svm").fit(table.frame, given).transduction_,
    }
    errors = {name: 100 * np.delete(labels != table.y, rows).mean() for name, labels in predictions.items()}
    return {"table": table.name, "labels": count, **errors}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--splits", type=int, nargs=2, default=SPLITS.values(), help="at 20 and 200")
    options = parser.parse_args(arguments)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        results = pd.DataFrame(
            measure(table, count, FIRST_SEED + split)
            for table in two_class_tables(options.data)
            for count, splits in zip(SPLITS, options.splits, strict=True)
            for split in range(splits)
        )
    errors = results.groupby(["table", "labels"]).mean().unstack().swaplevel(axis=1).sort_index(axis=1)
    errors.columns = [f"{count}: {method}" for count, method in errors.columns]
    is_aside = errors.index.isin(set_aside(options.data))
    groups = {"tuned on": errors[~is_aside], "set aside": errors[is_aside], "all": errors}
    means = pd.DataFrame({f"**Mean, {name}**": group.mean() for name, group in groups.items()})
    print(markdown(pd.concat([errors, means.T]), "Table"))


if __name__ == "__main__":
    main()
