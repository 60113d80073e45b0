"""Run one function over many items, on the current Dask cluster if there is one, or else in this process."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from dtmpm.core.blas import one_blas_thread
from dtmpm.engine.progress import tracked
from dtmpm.engine.threads import on_threads

if TYPE_CHECKING:
    from distributed import Client, Future

T = TypeVar("T")
Calls = Sequence[Sequence[Any]]
Finish = Callable[[Iterable[Any], int], Any]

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
) -> Iterator[T]:
    """Yield function(*call) for each call, in order, so that the caller can fold and forget them.

    A call may hold Dask `Delayed` values. Each task must depend only on its arguments and on stored
    data: one that is lost with its worker is run again. `function` is sent to the cluster once, so
    bind large arguments to it with `functools.partial`. With `local`, no cluster or thread is used.

    A task costs the scheduler several milliseconds. Raise `most_per_task` for quick calls with small results.
    """
    client = None if local else current_client()
    results: Iterator[Any]
    if client is not None:
        run = partial(_on_cluster, client, function, most_per_task)
        results = _in_batches(run, calls, _CLUSTER_BATCH * _threads(client))
    elif _has_lazy(calls):
        results = _in_batches(
            partial(_on_local_scheduler, function), calls, _LOCAL_BATCH * (os.cpu_count() or 1)
        )
    else:
        results = (function(*call) for call in calls) if local else on_threads(function, calls)
    yield from tracked(results, title, len(calls))


def _threads(client: "Client") -> int:
    return max(sum(client.nthreads().values()), 1)


def _has_lazy(calls: Calls) -> bool:
    return any(map(_is_lazy, chain.from_iterable(calls)))


def _is_lazy(argument: Any) -> bool:
    return hasattr(argument, "__dask_graph__")


def _in_batches(run: Callable[[Calls], Iterator[T]], calls: Calls, size: int) -> Iterator[T]:
    for start in range(0, len(calls), size):
        yield from run(calls[start : start + size])


def _share_out(threads: int, most: int, calls: Calls) -> Iterator[Calls]:
    """Cut calls into tasks: long ones to spare the scheduler, then short ones so that all end together.

    Each length is a power of two, so that a task's results add up to one node of a tree of sums.

    >>> [len(task) for task in _share_out(2, 8, [()] * 60)]
    [8, 8, 8, 8, 4, 4, 4, 4, 2, 2, 2, 1, 1, 1, 1, 1, 1]
    """
    start = 0
    while start < len(calls):
        size = 1 << min(max((len(calls) - start) // (2 * threads), 1), most).bit_length() - 1
        yield calls[start : start + size]
        start += size


class _Opaque:
    """Keeps Dask from searching a value for keys and collections."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _listed(results: Iterable[T], start: int) -> list[T]:
    return list(results)


@one_blas_thread()
def _apply(function: _Opaque, finish: Finish, calls: Calls, start: int) -> Any:
    results = (
        function.value(*(item.value if isinstance(item, _Opaque) else item for item in call))
        for call in calls
    )
    return finish(results, start)


def _delayed(
    function: Callable[..., Any], tasks: Iterable[Calls], finish: Finish = _listed
) -> dict[int, Any]:
    import dask

    # Impure tasks get fresh keys, so a rewritten store never meets a result cached from the old one.
    shared = dask.delayed(_Opaque(function), pure=False, traverse=False)
    apply = dask.delayed(_apply, name="dtmpm", pure=False)
    delayed, start = {}, 0
    for calls in tasks:
        arguments = [[item if _is_lazy(item) else _Opaque(item) for item in call] for call in calls]
        with dask.annotate(priority=-start):  # Results are collected in this order.
            delayed[start] = apply(shared, finish, arguments, start)
        start += len(calls)
    return delayed


def as_tasks(
    client: "Client", function: Callable[..., Any], calls: Calls, most_per_task: int, finish: Finish = _listed
) -> dict[int, Any]:
    """Return Dask tasks by the number of their first call. Each gives finish(its results, that number)."""
    # The values of a task's Delayed arguments are all in memory at once.
    most = 1 if _has_lazy(calls) else most_per_task
    return _delayed(function, _share_out(_threads(client), most, calls), finish)


def _on_local_scheduler(function: Callable[..., T], calls: Calls) -> Iterator[T]:
    import dask

    results = dask.compute(*_delayed(function, ([call] for call in calls)).values())
    yield from chain.from_iterable(results)


def _on_cluster(
    client: "Client", function: Callable[..., T], most_per_task: int, calls: Calls
) -> Iterator[T]:
    tasks = as_tasks(client, function, calls, most_per_task)
    for results in collected(client, submitted(client, list(tasks.values()))):
        yield from results


def submitted(client: "Client", tasks: list[Any]) -> "list[Future]":
    with warnings.catch_warnings():
        # Dask's advice is to scatter, but scattered data does not survive the loss of a worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.compute(tasks, optimize_graph=False)


def collected(client: "Client", pending: "list[Future]") -> Iterator[Any]:
    """Yield the results in order, emptying `pending` so that the workers can forget them."""
    from dtmpm.engine.health import watched

    pending.reverse()
    try:
        with watched(client, lambda: client.cancel(list(pending)), owned=False):
            while pending:
                result = pending[-1].result()
                pending.pop()
                yield result
    finally:
        if pending and client.status == "running":
            client.cancel(pending)
