"""Run one function over many items, on the current Dask cluster if there is one."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from dtmpm.engine.progress import tracked

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")

# Tasks a thread that are started together. This bounds the results that can wait for a slow caller.
_CLUSTER_BATCH = 48
_LOCAL_BATCH = 8


def current_client() -> "Client | None":
    # Nobody can have made a client without importing the package, and importing it is slow.
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].Client.current()
    except ValueError:
        return None


def run_tasks(
    function: Callable[..., T], calls: Sequence[tuple[Any, ...]], *, title: str | None, local: bool = False
) -> Iterator[T]:
    """Yield function(*call) for each call, in order, so that the caller can fold and forget them.

    A call may hold Dask `Delayed` values. Each task must depend only on its arguments and on stored
    data: one that is lost with its worker is run again. `function` is sent to the cluster once, so
    bind large arguments to it with `functools.partial`. With `local`, no cluster is used.
    """
    client = None if local else current_client()
    lazy = any(hasattr(argument, "__dask_graph__") for call in calls for argument in call)
    results: Iterator[T]
    if client is not None:
        threads = sum(client.nthreads().values())
        results = _in_batches(partial(_on_cluster, client, function), calls, _CLUSTER_BATCH * max(threads, 1))
    elif lazy:
        results = _in_batches(
            partial(_on_local_scheduler, function), calls, _LOCAL_BATCH * (os.cpu_count() or 1)
        )
    else:
        results = (function(*call) for call in calls)
    yield from tracked(results, title, len(calls))


def _in_batches(run: Callable[..., Iterator[T]], calls: Sequence[tuple[Any, ...]], size: int) -> Iterator[T]:
    for start in range(0, len(calls), size):
        yield from run(calls[start : start + size])


class _Opaque:
    """Keeps Dask from searching a value for keys and collections."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _apply(function: _Opaque, *arguments: Any) -> Any:
    return function.value(*(item.value if isinstance(item, _Opaque) else item for item in arguments))


def _delayed(function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
    import dask

    # Impure tasks get fresh keys, so a rewritten store never meets a result cached from the old one.
    shared = dask.delayed(_Opaque(function), pure=False, traverse=False)
    apply = dask.delayed(_apply, name="dtmpm", pure=False)
    tasks = []
    for index, call in enumerate(calls):
        arguments = [item if hasattr(item, "__dask_graph__") else _Opaque(item) for item in call]
        with dask.annotate(priority=-index):  # Results are collected in this order.
            tasks.append(apply(shared, *arguments))
    return tasks


def _on_local_scheduler(function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> Iterator[T]:
    import dask
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):  # Dask's threads already fill the cores.
        results = dask.compute(*_delayed(function, calls))
    yield from results


def _on_cluster(
    client: "Client", function: Callable[..., T], calls: Sequence[tuple[Any, ...]]
) -> Iterator[T]:
    tasks = _delayed(function, calls)
    with warnings.catch_warnings():
        # Dask's advice is to scatter, but scattered data does not survive the loss of a worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        pending = client.compute(tasks, optimize_graph=False)[::-1]
    try:
        while pending:
            result = pending[-1].result()
            pending.pop()
            yield result
    finally:
        if pending and client.status == "running":
            client.cancel(pending)
