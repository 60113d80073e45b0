"""Run one function over many items, on the current Dask cluster if there is one."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from dtmpm.engine.held import Held
from dtmpm.engine.progress import tracked

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
Calls = Sequence[Sequence[Any]]

# Calls a thread that are started together. This bounds the results that can wait for a slow caller.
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
    function: Callable[..., T],
    calls: Calls,
    *,
    title: str | None,
    local: bool = False,
    most_per_task: int = 1,
    held: Held[Any] | None = None,
) -> Iterator[T]:
    """Yield function(*call) for each call, in order, so that the caller can fold and forget them.

    A call may hold Dask `Delayed` values. Each task must depend only on its arguments and on stored
    data: one that is lost with its worker is run again. `function` is sent to the cluster once, so
    bind large arguments to it with `functools.partial`. With `local`, no cluster is used.

    A task costs the scheduler several milliseconds. Raise `most_per_task` for quick calls with small results.

    With `held`, `function` returns pairs. The first of each is yielded, and the second stays where it is.
    """
    client = None if local else current_client()
    lazy = any(map(_is_lazy, chain.from_iterable(calls)))
    results: Iterator[Any]
    if client is not None:
        threads = max(sum(client.nthreads().values()), 1)
        # The values of a task's Delayed arguments are all in memory at once.
        run = partial(
            _on_cluster, client, function, partial(_share_out, threads, 1 if lazy else most_per_task), held
        )
        results = _in_batches(run, calls, _CLUSTER_BATCH * threads)
    elif lazy:
        results = _in_batches(
            partial(_on_local_scheduler, function), calls, _LOCAL_BATCH * (os.cpu_count() or 1)
        )
    else:
        results = (function(*call) for call in calls)
    if held is not None and client is None:
        results = held.keep(results)
    yield from tracked(results, title, len(calls))


def _is_lazy(argument: Any) -> bool:
    return hasattr(argument, "__dask_graph__")


def _in_batches(run: Callable[[Calls], Iterator[T]], calls: Calls, size: int) -> Iterator[T]:
    for start in range(0, len(calls), size):
        yield from run(calls[start : start + size])


def _share_out(threads: int, most: int, calls: Calls) -> Iterator[Calls]:
    """Cut calls into tasks: long ones to spare the scheduler, then short ones so that all end together.

    >>> [len(task) for task in _share_out(2, 8, [()] * 60)]
    [8, 8, 7, 6, 5, 4, 3, 3, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
    """
    start = 0
    while start < len(calls):
        size = min(max((len(calls) - start) // (3 * threads), 1), most)
        yield calls[start : start + size]
        start += size


class _Opaque:
    """Keeps Dask from searching a value for keys and collections."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _apply(function: _Opaque, calls: Calls) -> list[Any]:
    return [
        function.value(*(item.value if isinstance(item, _Opaque) else item for item in call))
        for call in calls
    ]


def _delayed(function: Callable[..., Any], tasks: Iterable[Calls]) -> list[Any]:
    import dask

    # Impure tasks get fresh keys, so a rewritten store never meets a result cached from the old one.
    shared = dask.delayed(_Opaque(function), pure=False, traverse=False)
    apply = dask.delayed(_apply, name="dtmpm", pure=False)
    delayed = []
    for index, calls in enumerate(tasks):
        arguments = [[item if _is_lazy(item) else _Opaque(item) for item in call] for call in calls]
        with dask.annotate(priority=-index):  # Results are collected in this order.
            delayed.append(apply(shared, arguments))
    return delayed


def _on_local_scheduler(function: Callable[..., T], calls: Calls) -> Iterator[T]:
    import dask
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):  # Dask's threads already fill the cores.
        results = dask.compute(*_delayed(function, ([call] for call in calls)))
    yield from chain.from_iterable(results)


def _on_cluster(
    client: "Client",
    function: Callable[..., T],
    share_out: Callable[[Calls], Iterable[Calls]],
    held: Held[Any] | None,
    calls: Calls,
) -> Iterator[T]:
    from dtmpm.engine.health import watched

    tasks = _delayed(function, share_out(calls))
    with warnings.catch_warnings():
        # Dask's advice is to scatter, but scattered data does not survive the loss of a worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        pending = client.compute(tasks, optimize_graph=False) if held is None else held.keep_on(client, tasks)
    pending.reverse()
    try:
        with watched(client, lambda: client.cancel(list(pending)), owned=False):
            while pending:
                results = pending[-1].result()
                pending.pop()
                yield from results
    finally:
        if pending and client.status == "running":
            client.cancel(pending)
