"""Finish all of kddcup, or a large store of rows like it, on two workers, with the truth as the oracle."""

import argparse
import json
import time
import warnings
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from distributed import Client

from dtmpm import Project
from dtmpm.engine.cluster import connect
from dtmpm.engine.progress import report_progress
from pipelines.benchmarks.speed.data import prepare_inputs
from pipelines.benchmarks.speed.measure import measure


def finished(client: Client, data: Any, truth: np.ndarray, folder: Path, seed: int) -> dict[str, Any]:
    """Passes are counted by their titles. The first wait includes drawing the pool."""
    passes: Counter[str] = Counter()
    waits: list[float] = []
    project, asked, last = Project(folder / "project", data=data, seed=seed), 0, time.perf_counter()

    def ask(rows: pd.DataFrame) -> dict[Any, Any]:
        nonlocal asked, last
        waits.append(time.perf_counter() - last)
        asked, last = asked + len(rows), time.perf_counter()
        return dict(zip(rows.index, truth[rows.index], strict=True))

    with report_progress(lambda title, done, _: passes.update([title] * (done == 0))):
        found = measure(client, lambda: {"audits": len(project.finish(ask, seed=seed).audits)})
    project.export(folder / "labels.parquet")
    labels = pd.read_parquet(folder / "labels.parquet", columns=["label", "status"])
    names, numbers = np.unique(truth, return_inverse=True)
    given = pd.Categorical(labels["label"], categories=names.astype(str)).codes
    return found | {
        "answers": asked,
        "error": float(np.mean(given != numbers)),
        "review": int((labels["status"] == "review").sum()),
        "longest_wait_seconds": max(waits),
        "passes": passes,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--rows", type=int, help="make a store of so many rows, in two classes")
    parser.add_argument("--inputs", type=Path, default=Path("inputs"), help="where that store is kept")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    args = parser.parse_args()
    data: Any
    if args.rows:
        inputs = prepare_inputs("kddcup", args.data, args.rows, None, "sorted", args.inputs)
        data, truth = inputs.store, inputs.truth
    else:
        data = pd.read_csv(args.data / "kddcup.data_10_percent.gz", header=None).add_prefix("c")
        truth = data.pop("c41").to_numpy()
    with connect(2) as client, warnings.catch_warnings(action="ignore"):
        for seed in args.seeds:
            with TemporaryDirectory() as folder:
                print(json.dumps(finished(client, data, truth, Path(folder), seed)), flush=True)


if __name__ == "__main__":
    main()
