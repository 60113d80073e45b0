"""Measure how often `auto`'s error interval covers when labels come in copies, near copies or groups.

python -m pipelines.benchmarks.relatives DATA_FOLDER --tables adult spambase --runs 5
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from dtmpm.core.arrays import UNLABELED
from dtmpm.engine.source import Source
from dtmpm.learners.auto.fit import fit_auto
from dtmpm.learners.auto.relatives import Relatives
from dtmpm.learners.auto.settings import AutoSettings
from pipelines.benchmarks.auto_accuracy import markdown
from pipelines.benchmarks.real_tables import Table

# A relative's noise, in deviations of each measured column, and the share of sets that are labelled in half.
KINDS = {
    "copies": (0.0, 0.0),
    "copies, some unlabelled": (0.0, 0.5),
    "near copies": (0.05, 0.0),
    "groups": (0.5, 0.0),
}
N_ROWS, N_SETS, MEAN_SIZE = 1_500, 40, 5


def with_relatives(table: Table, kind: str, seed: int):
    """Repeat rows of a table. Return them with their classes, their sets, and which are labelled."""
    rng, (noise, halved) = np.random.default_rng(seed), KINDS[kind]
    originals = rng.choice(len(table.y), 2 * N_SETS if halved else N_ROWS // MEAN_SIZE, replace=False)
    sets = np.repeat(np.arange(len(originals)), 1 + rng.poisson(MEAN_SIZE - 1, len(originals)))
    X, y = table.X[originals[sets]], table.y[originals[sets]]
    is_measured = ~((table.X == 0) | (table.X == 1)).all(axis=0)
    X = X + (noise * is_measured * table.X.std(axis=0) * rng.normal(size=X.shape)).astype(X.dtype)
    is_labeled = (sets < N_SETS) & ((sets >= halved * N_SETS) | (rng.random(len(sets)) < 0.5))
    return X, y, sets, is_labeled


def measure(table: Table, kind: str, seed: int) -> dict:
    X, y, sets, is_labeled = with_relatives(table, kind, seed)
    classes, codes = np.unique(y[is_labeled], return_inverse=True)
    given = np.full(len(y), UNLABELED, np.int32)
    given[is_labeled] = codes
    source = replace(Source.of_arrays(X, given, len(classes)), groups=sets.take if kind == "groups" else None)
    fits = {"": fit_auto(source, AutoSettings())}
    with patch.object(Relatives, "of", return_value=None):
        fits[", one by one"] = fit_auto(source, AutoSettings())
    result: dict = {"kind": kind, "table": table.name}
    for name, fit in fits.items():
        error = np.mean((classes[fit.model.classes(fit.model.scores(X))] != y)[~is_labeled])
        low, high = fit.details["error_interval"]
        figures = {"error": error, "estimate": fit.details["error_estimate"], "covered": low <= error <= high}
        result |= {key + name: 100.0 * value for key, value in (figures | {"width": high - low}).items()}
    return result


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--tables", nargs="+", required=True, metavar="TABLE")
    parser.add_argument("--runs", type=int, default=5, help="for each table and kind")
    options = parser.parse_args(arguments)
    tables = [Table.load(options.data, name, n_rows=3_000) for name in options.tables]
    results = pd.DataFrame(
        measure(table, kind, 100 * number + run)
        for number, table in enumerate(tables)
        for kind in KINDS
        for run in range(options.runs)
    )
    for by in ("kind", "table"):
        print(markdown(results.groupby(by).mean(numeric_only=True), f"By {by}"))


if __name__ == "__main__":
    main()
