"""Measure each worker's peak memory in an RBF fit and in a fit on wide sparse rows. It needs Linux.

    python -m pipelines.benchmarks.scale_features [--cases rbf sparse] [--workers 2] [--rows N]

The exit status is 1 if a worker goes over 2 GiB.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from scipy import sparse

from dtmpm.core.arrays import UNLABELED, Ints, Matrix
from dtmpm.core.hashing import row_uniforms
from dtmpm.data.ingest.job import ingest_blocks
from dtmpm.engine.cluster import connect
from dtmpm.engine.source import block_rows, row_spans
from pipelines.benchmarks.speed.measure import command, measure

N_LABELED = 20
LIMIT_MIB = 2048
SPARSE_COLUMNS = 2**18


def true_classes(row_numbers: Ints) -> Ints:
    return (row_uniforms(row_numbers, 1) < 0.5).astype(np.int32)


def rings(classes: Ints, rng: np.random.Generator) -> Matrix:
    """Two noisy rings about one centre, which no hyperplane separates, and 18 columns of faint noise."""
    X = rng.normal(scale=0.1, size=(len(classes), 20))
    angles = rng.uniform(0, 2 * np.pi, len(classes))
    X[:, :2] += (1 + classes)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return X.astype(np.float32)


def documents(classes: Ints, rng: np.random.Generator, length: int = 100) -> Matrix:
    """Counts of words that follow Zipf's law. A tenth of each row's words come from its class's own order."""
    ranks = (SPARSE_COLUMNS ** rng.random((len(classes), length))).astype(np.int64)
    ranks[:, : length // 10] += (1 + classes[:, None]) * SPARSE_COLUMNS // 3
    columns = (ranks * 40_503 % SPARSE_COLUMNS).astype(np.int32).ravel()  # Scattered, as by a hash.
    starts = np.arange(len(classes) + 1) * length
    X = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), (len(classes), SPARSE_COLUMNS))
    X.sum_duplicates()
    return X


@dataclass(frozen=True)
class Case:
    generate: Callable[[Ints, np.random.Generator], Matrix]
    rows: int
    options: tuple[object, ...]


CASES = {
    "rbf": Case(rings, 2_000_000, ("--kernel", "rbf", "--reg", 0.001)),
    "sparse": Case(documents, 1_000_000, ("--reg", 1)),
}


def make_block(case: Case, start: int, stop: int) -> tuple[Matrix, Ints]:
    rows = np.arange(start, stop)
    classes = true_classes(rows)
    return case.generate(classes, np.random.default_rng(start)), np.where(
        rows < N_LABELED, classes, UNLABELED
    )


def run_case(case: Case, n_rows: int, workers: int, folder: Path) -> dict[str, Any]:
    store, run, labels = folder / "store", folder / "run", folder / "labels.parquet"
    blocks = row_spans(n_rows, block_rows())
    with connect(workers):
        ingest_blocks(partial(make_block, case), blocks, str(store))
    with connect(workers) as client:  # New workers, whose memory owes nothing to generating the rows.
        fit = partial(command, "fit", store, "--out", run, "--method", "tmpm", "--ratio", 0.5, *case.options)
        result = measure(client, fit)
        command("export", run, "--out", labels)
    predicted = pq.read_table(labels, columns=["label"])["label"].to_numpy().astype(np.int32)
    return result | {"error": 100 * np.mean(predicted != true_classes(np.arange(n_rows)))}


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rows", type=int, help="default: 2,000,000 for rbf and 1,000,000 for sparse")
    args = parser.parse_args(argv)
    print("| Case | Rows | Columns | Route | Passes | Seconds | Worker MiB | Driver MiB | Error, % |")
    print("|---" * 9 + "|")
    peaks = []
    for name in args.cases:
        with tempfile.TemporaryDirectory() as folder:
            r = run_case(CASES[name], args.rows or CASES[name].rows, args.workers, Path(folder))
        print(
            f"| {name} | {r['rows']:,} | {r['features']:,} | {r['space']['route']} "
            f"| {r['passes']} | {r['seconds']:.0f} | {r['worker_mib']:.0f} | {r['driver_mib']:.0f} "
            f"| {r['error']:.2f} |",
            flush=True,
        )
        peaks.append(r["worker_mib"])
    return int(max(peaks) > LIMIT_MIB)


if __name__ == "__main__":
    sys.exit(main())
