"""`ingest` beside pandas' parser, and `predict` beside a read of the store."""

import gzip
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr

from dtmpm.engine.cluster import connect
from dtmpm.engine.source import Block
from dtmpm.engine.tasks import run_tasks
from dtmpm.store.tables import open_store
from pipelines.benchmark.data import Inputs
from pipelines.benchmark.measure import command

_FILES = {"adult": "adult.data.gz", "kddcup": "kddcup.data_10_percent.gz"}
_PRELOAD = ["zarr", "dtmpm.jobs.ingest.job", "dtmpm.jobs.predict", "dtmpm.jobs.fit", __name__]


def ingest_speed(name: str, data_folder: Path, n_rows: int, folder: Path) -> dict[str, Any]:
    """The CSV file is the raw table's lines, drawn at random."""
    lines = np.array(gzip.decompress((data_folder / _FILES[name]).read_bytes()).strip().split(b"\n"), object)
    table = folder / "table.csv"
    table.write_bytes(b"\n".join(np.random.default_rng(0).choice(lines, n_rows)))
    os.sync()
    options = ["--no-header", "--label", -1, "--out", folder / "table", "--overwrite"]
    parse = _median_seconds(lambda: pd.read_csv(table, header=None))
    with connect(2, preload=_PRELOAD):
        ingest = _median_seconds(lambda: command("ingest", table, *options))
    return {"data": name, "rows": n_rows, "pandas": parse, "ingest": ingest, "ratio": ingest / parse}


def predict_speed(inputs: Inputs) -> dict[str, Any]:
    """A read is timed twice: with the zarr library, as in the floor, and with dtmpm's own reader."""
    run, out = inputs.store.with_name("run"), inputs.store.with_name("predicted.parquet")
    arrays = [(str(path.parent),) for path in inputs.store.rglob("zarr.json") if (path.parent / "c").exists()]
    with connect(2, preload=_PRELOAD):
        command("fit", inputs.store, "--method", "mpm", "--reg", 1, "--out", run, "--overwrite")
        source = open_store(str(inputs.store)).source()
        seconds = {
            "zarr_read": _median_seconds(lambda: list(run_tasks(_read_with_zarr, arrays, title=None))),
            "own_read": _median_seconds(lambda: list(source.scan(_read_block, None))),
            "predict": _median_seconds(
                lambda: command("predict", run, inputs.store, "--out", out, "--overwrite")
            ),
        }
    return {"rows": source.n_rows, **seconds, "ratio": seconds["predict"] / seconds["zarr_read"]}


def _read_with_zarr(url: str) -> None:
    zarr.open_array(url, mode="r")[...]


def _read_block(block: Block) -> None:
    block.features()


def _median_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times))
