"""Every contender beside the floor, on one input and one cluster."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

from distributed import Client

from dtmpm.engine.cluster import connect
from pipelines.benchmark.contenders import OURS, PEERS, floor
from pipelines.benchmark.data import Inputs
from pipelines.benchmark.measure import measure, warm_cache

_PRELOAD = ["zarr", "dtmpm.jobs.fit", "dtmpm.learners.tmpm.fit", "pipelines.benchmark.contenders"]


def race(inputs: Inputs, workers: int, methods: Sequence[str], repeats: int) -> list[dict[str, Any]]:
    """Return one record a method. The floor and TMPM take turns `repeats` times, and the medians count."""
    os.sync()  # Or the floor would compete with the writing of its own input.
    with connect(workers, preload=_PRELOAD) as client:
        assert client is not None
        runs: dict[str, list[dict[str, Any]]] = {name: [] for name in ("floor", *methods)}
        for name in [name for name in runs if name in ("floor", "tmpm", "tmpm-zarr")] * repeats:
            runs[name].append(_run(client, name, inputs))
        for name in [name for name in runs if not runs[name]]:
            try:
                runs[name].append(_run(client, name, inputs))
            except Exception as error:
                if name in OURS:
                    raise
                runs[name].append({"failed": f"{type(error).__name__}: {error}"})
    records = {
        name: sorted(tries, key=lambda run: run.get("seconds", 0))[len(tries) // 2]
        for name, tries in runs.items()
    }
    for record in records.values():
        if "seconds" in record:
            record["ratio"] = record["seconds"] / records["floor"]["seconds"]
    return [{"method": name, **record} for name, record in records.items()]


def _run(client: Client, name: str, inputs: Inputs) -> dict[str, Any]:
    warm_cache(inputs.store if name in ("tmpm", "psi", "auto") else inputs.group)
    record = measure(client, partial({"floor": floor, **OURS, **PEERS}[name], inputs))
    labels = record.pop("labels", None)
    return record if labels is None else {**record, "error": inputs.error(labels())}
