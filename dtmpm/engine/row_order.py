"""Whether a Dask collection gives its rows in the same order each time it is computed.

A merge, sort or group-by shuffles rows between partitions, on disk or from worker to worker. Each row
always reaches the same partition, but takes its place there as it arrives.
"""

from typing import Any

import dask

_SHUFFLE_KEYS = ("zpartd-", "shuffle-barrier-")  # A shuffle's graph holds one task of either name.


def count_shuffles(data: Any) -> int:
    if not dask.is_dask_collection(data):
        return 0
    graph = (data.optimize() if hasattr(data, "optimize") else data).__dask_graph__()
    barriers = [graph[key] for key in graph if _name(key).startswith(_SHUFFLE_KEYS)]
    # Rechunking an array uses the same barrier, and keeps the order.
    return sum("Rechunk" not in type(getattr(task, "spec", None)).__name__ for task in barriers)


def _name(key: Any) -> str:
    return str(key[0] if isinstance(key, tuple) else key)


def has_fixed_order(data: Any) -> bool:
    """Shuffled rows have one only if they have since been sorted by an index without ties."""
    if not count_shuffles(data):
        return True
    if not getattr(data, "known_divisions", False):
        return False
    return bool(data.index.map_partitions(_is_strictly_sorted, meta=(None, bool)).compute().all())


def was_sorted_unasked(data: Any) -> bool:
    """Whether `from_pandas` has changed the order of the rows, as by default it sorts them by the index."""
    steps = data.expr.walk() if dask.is_dask_collection(data) and hasattr(data, "index") else ()
    sources = (step for step in steps if type(step).__name__ == "FromPandas" and step.sort)
    return not all(source.operand("frame").index.is_monotonic_increasing for source in sources)


def _is_strictly_sorted(index: Any) -> bool:
    return index.is_monotonic_increasing and index.is_unique
