"""Every contender beside the floor, on one input, with each number of workers."""

import multiprocessing
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median
from typing import Any

import numpy as np
from distributed import Client

from dtmpm.core.arrays import project
from dtmpm.engine.cluster import connect
from dtmpm.learners.methods import METHODS
from pipelines.benchmarks.speed.contenders import OURS, PEERS, floor, warm_floor
from pipelines.benchmarks.speed.data import Inputs
from pipelines.benchmarks.speed.measure import measure, warm_cache

Record = dict[str, Any]

_PRELOAD = ["dtmpm.runs.fit", *{method.module for method in METHODS.values()}, floor.__module__]
_MEDIANS = (
    "seconds",
    "speed_up",
    "driver_cpu_seconds",
    "waiting_seconds",
    "network_mib",
    "driver_mib",
    "worker_mib",
)


def race(inputs: Inputs, workers: Sequence[int], methods: Sequence[str], repeats: int) -> Iterator[Record]:
    """Yield the medians for each method and number of workers. The peers run only once.

    A machine's speed drifts, so the clusters take turns, and a speed-up is taken within one turn.
    """
    os.sync()  # Or the floor would compete with the writing of its own input.
    runs = defaultdict(list)
    for repeat in range(repeats):
        names = [name for name in methods if repeat == 0 or name in OURS]
        turn = {count: _in_new_process(inputs, count, names) for count in workers}
        for count, records in turn.items():
            for name, record in records.items():
                alone = turn.get(1, {}).get(name, {})
                if count > 1 and "seconds" in record and "seconds" in alone:
                    record["speed_up"] = alone["seconds"] / record["seconds"]
                runs[count, name].append(record)
    for (count, name), records in runs.items():
        medians = {key: median(run[key] for run in records) for key in _MEDIANS if key in records[0]}
        if medians:
            medians["ratio"] = medians["seconds"] / median(run["seconds"] for run in runs[count, "floor"])
        each = {"runs": [run["seconds"] for run in records]} if len(records) > 1 else {}
        yield {"workers": count, "method": name, **records[0], **medians, **each}


def _in_new_process(inputs: Inputs, workers: int, methods: Sequence[str]) -> dict[str, Record]:
    """So that the driver's peak memory owes nothing to earlier turns."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_on_new_cluster, inputs, workers, methods).result()


def _on_new_cluster(inputs: Inputs, workers: int, methods: Sequence[str]) -> dict[str, Record]:
    with connect(workers, preload=_PRELOAD) as client:
        assert client is not None
        warm_floor(inputs)
        client.run(_start_numba)
        _start_numba()
        return {name: _run(client, name, inputs) for name in ("floor", *methods)}


def _start_numba() -> None:
    """This is start-up too, like the imports and zarr's first read. File to file counts all of them."""
    project(np.ones((1, 1), np.float32), np.ones(1))


def _run(client: Client, name: str, inputs: Inputs) -> Record:
    warm_cache(inputs.store if name in ("tmpm", "psi", "auto", "auto-2000") else inputs.group)
    shutil.rmtree(inputs.run, ignore_errors=True)
    try:
        record = measure(client, partial({"floor": floor, **OURS, **PEERS}[name], inputs))
    except Exception as error:
        if name not in PEERS:
            raise
        return {"failed": f"{type(error).__name__}: {error}"}
    if labels := record.pop("labels", None):
        record["error"] = inputs.error(labels())
    return record
