"""`ingest` beside pandas' parser, `predict` beside a read of the store, and an audit beside the floor."""

import gzip
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr

from dtmpm.data.store.tables import open_store
from dtmpm.engine.cluster import connect
from dtmpm.engine.source import Block
from dtmpm.engine.tasks import run_tasks
from pipelines.benchmarks.speed.contenders import floor, warm_floor
from pipelines.benchmarks.speed.data import Inputs
from pipelines.benchmarks.speed.measure import command, measure, warm_cache

_FILES = {"adult": "adult.data.gz", "kddcup": "kddcup.data_10_percent.gz"}
_PRELOAD = ["dtmpm.data.ingest.job", "dtmpm.runs.predict", "dtmpm.runs.fit", __name__]
_TURNS = 5


def ingest_speed(name: str, data_folder: Path, n_rows: int, folder: Path) -> dict[str, Any]:
    """The CSV file is the raw table's lines, drawn at random. From 3.1, pandas parses on every core."""
    lines = np.array(gzip.decompress((data_folder / _FILES[name]).read_bytes()).strip().split(b"\n"), object)
    table, out = folder / "table.csv", folder / "table"
    table.write_bytes(b"\n".join(np.random.default_rng(0).choice(lines, n_rows)))
    os.sync()
    contenders = {
        "ingest": lambda: command("ingest", table, "--no-header", "--label", -1, "--out", out),
        "pandas": lambda: pd.read_csv(table, header=None),
    }
    if hasattr(pd.options.mode, "max_threads"):
        contenders["pandas_one_thread"] = pd.option_context("mode.max_threads", 1)(contenders["pandas"])
    with connect(2, preload=_PRELOAD):
        return {"data": name, "rows": n_rows, **_in_turns(contenders, folder, out)}


def predict_speed(inputs: Inputs) -> dict[str, Any]:
    """A read is timed twice: with the zarr library, as in the floor, and with dtmpm's own reader."""
    out = inputs.folder / "predicted"
    arrays = [(str(path.parent),) for path in inputs.store.rglob("zarr.json") if (path.parent / "c").exists()]
    source = open_store(str(inputs.store)).source()
    contenders = {
        "predict": lambda: command("predict", inputs.run, inputs.store, "--out", out / "labels.parquet"),
        "zarr_read": lambda: list(run_tasks(_read_with_zarr, arrays, title=None)),
        "own_read": lambda: list(source.scan(_read_block, None)),
    }
    with connect(2, preload=_PRELOAD):
        command("fit", inputs.store, "--method", "mpm", "--reg", 1, "--out", inputs.run, "--overwrite")
        return {"rows": source.n_rows, **_in_turns(contenders, inputs.store, out)}


def audit_speed(inputs: Inputs) -> Iterator[dict[str, Any]]:
    """The truth fills in the sheet."""
    sheet, certificate = inputs.folder / "audit.csv", inputs.folder / "certificate.json"
    with connect(2, preload=_PRELOAD) as client:
        command("fit", inputs.store, "--out", inputs.run, "--overwrite")
        warm_cache(inputs.group)
        warm_floor(inputs)
        floor_seconds = measure(client, lambda: floor(inputs))["seconds"]

        def timed(name: str, *arguments: object) -> dict[str, Any]:
            record = measure(client, lambda: command(name, inputs.run, *arguments))
            kept = {key: record[key] for key in ("seconds", "driver_mib", "worker_mib")}
            return {"command": name, "ratio": record["seconds"] / floor_seconds, **kept}

        yield timed("audit", "--out", sheet)
        rows = pd.read_csv(sheet, dtype=str)
        rows.assign(label=inputs.truth[rows["id"].astype(int)]).to_csv(sheet, index=False)
        yield timed("certify", sheet, "--out", certificate)
    sheet.unlink()
    certificate.unlink()


def _read_with_zarr(url: str) -> None:
    zarr.open_array(url, mode="r")[...]


def _read_block(block: Block) -> None:
    block.features()


def _in_turns(contenders: Mapping[str, Callable[[], object]], read: Path, written: Path) -> dict[str, float]:
    """Return median seconds, and the median ratio of the first contender's time to each other's."""
    seconds = np.empty((_TURNS, len(contenders)))
    for turn in seconds:
        for place, work in enumerate(contenders.values()):
            shutil.rmtree(written, ignore_errors=True)
            warm_cache(read)
            started = time.perf_counter()
            work()
            turn[place] = time.perf_counter() - started
    ratios = zip(contenders, np.median(seconds[:, :1] / seconds, axis=0).tolist(), strict=True)
    return {
        **dict(zip(contenders, np.median(seconds, axis=0).tolist(), strict=True)),
        **{f"ratio_to_{name}": ratio for name, ratio in list(ratios)[1:]},
    }
