"""Add up the results of a pass in a tree, so that the driver gets only a few sums."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import add
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from dtmpm.core.blas import one_blas_thread
from dtmpm.engine.progress import tracked
from dtmpm.engine.tasks import Calls, as_tasks, collected, current_client, run_tasks, submitted
from dtmpm.engine.threads import on_threads

if TYPE_CHECKING:
    from distributed import Client, Future

T = TypeVar("T", bound=tuple[Any, ...])
V = TypeVar("V")

_FAN_IN = 4
_MOST_SENT = 32  # Sums that the driver takes itself, which is quicker than a further level of tasks.


class _Node(NamedTuple):
    """The sum of `size` results from the one at `start`."""

    start: int
    size: int
    value: Any


def _added(left: Any, right: Any) -> Any:
    return left._make(map(add, left, right))


def _merged(*runs: Iterable[_Node]) -> list[_Node]:
    """Add nodes only to their siblings in one fixed binary tree: then no rounding depends on the workers.

    >>> from collections import namedtuple
    >>> ones = [_Node(at, 1, namedtuple("Count", "n")(1)) for at in range(3, 10)]
    >>> [(node.start, node.value.n) for node in _merged(ones)]
    [(3, 1), (4, 4), (8, 2)]
    """
    nodes: list[_Node] = []
    for run in runs:
        for node in run:
            while nodes and nodes[-1].size == node.size and nodes[-1].start % (2 * node.size) == 0:
                left = nodes.pop()
                node = _Node(left.start, 2 * left.size, _added(left.value, node.value))
            nodes.append(node)
    return nodes


def _summed(results: Iterable[Any], start: int) -> list[_Node]:
    return _merged(_Node(at, 1, result) for at, result in enumerate(results, start))


def _total(nodes: Sequence[_Node]) -> Any:
    return reduce(_added, (node.value for node in nodes))


@dataclass
class Held(Generic[V]):
    """Values that a pass left where it made them, one for each call. They are freed with this object.

    Dask remembers the task that made each, and runs it again if the value is lost with its worker.
    """

    values: list[V] = field(default_factory=list)
    groups: "list[tuple[Future, int]]" = field(default_factory=list)  # On a cluster, with their starts.

    def sum(self, step: Callable[[V], T]) -> T:
        """Return the sum of step(value) over the values."""
        if not self.groups:
            return _total(_summed(on_threads(step, [(value,) for value in self.values]), 0))
        import dask

        # Under a name of their own, Dask learns that these are too quick to be worth moving.
        visit = dask.delayed(_visit, name="dtmpm_visit", pure=False)
        shared = dask.delayed(partial(step), pure=False, traverse=False)
        client, sums = self.groups[0][0].client, [visit(shared, *group) for group in self.groups]
        return _total(_merged(*collected(client, submitted(client, _few(sums)))))


@one_blas_thread()
def _visit(step: Callable[[V], T], values: list[V], start: int) -> list[_Node]:
    return _summed(map(step, values), start)


def sum_tasks(
    function: Callable[..., Any],
    calls: Calls,
    *,
    title: str | None,
    local: bool = False,
    most_per_task: int = 1,
    held: Held[Any] | None = None,
) -> Any:
    """Like `run_tasks`, but return the sum of the results: named tuples whose fields each add up.

    With `held`, `function` returns pairs. The firsts are summed, and the seconds stay where they are.
    """
    if not local and (client := current_client()) is not None:
        nodes: list[_Node] = []
        steps = _on_cluster(client, function, calls, most_per_task, held, nodes)
        for _ in tracked(steps, title, len(calls)):
            pass
        return _total(nodes)
    results = run_tasks(function, calls, title=title, local=local)
    return _total(_summed(results if held is None else _kept(results, held.values), 0))


def _kept(pairs: Iterable[tuple[T, V]], values: list[V]) -> Iterator[T]:
    for result, value in pairs:
        values.append(value)
        yield result


def _sums_and_values(pairs: Iterable[tuple[T, V]], start: int) -> tuple[list[_Node], list[V]]:
    values: list[V] = []
    return _summed(_kept(pairs, values), start), values


def _on_cluster(
    client: "Client",
    function: Callable[..., Any],
    calls: Calls,
    most_per_task: int,
    held: Held[Any] | None,
    nodes: list[_Node],
) -> Iterator[int]:
    """Fill `nodes`, and yield the number of each call as its sum arrives."""
    tasks = as_tasks(client, function, calls, most_per_task, _summed if held is None else _sums_and_values)
    if held is None:
        pending = submitted(client, _few(list(tasks.values())))
    else:
        sums = _few([task[0] for task in tasks.values()])
        pending = submitted(client, [*sums, *(task[1] for task in tasks.values())])
        held.groups, pending = list(zip(pending[len(sums) :], tasks, strict=True)), pending[: len(sums)]
    for found in collected(client, pending):
        nodes[:] = _merged(nodes, found)
        yield from range(found[0].start, found[-1].start + found[-1].size)


def _few(sums: list[Any]) -> list[Any]:
    import dask

    merge = dask.delayed(_merged, name="dtmpm_sum", pure=False)
    while len(sums) > _MOST_SENT:
        sums = [merge(*sums[at : at + _FAN_IN]) for at in range(0, len(sums), _FAN_IN)]
    return sums
