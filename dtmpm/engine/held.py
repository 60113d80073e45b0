"""Values that a pass leaves on the workers, because they are too large to be worth sending."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from distributed import Client, Future

T = TypeVar("T")
V = TypeVar("V")


class Held(Generic[V]):
    """One value for each call, in order. They are freed with this object.

    Dask remembers the task that made each, and runs it again if the value is lost with its worker.

    >>> held = Held()
    >>> list(held.keep([("sent", 1), ("too", 2)])), held.visit(sum)
    (['sent', 'too'], [1, 2])
    """

    def __init__(self) -> None:
        self._groups: list[Any] = []
        self._client: Client | None = None

    def keep(self, pairs: Iterable[tuple[T, V]]) -> Iterator[T]:
        """Yield the first of each pair, and hold the second in this process."""
        for result, value in pairs:
            self._groups.append([value])
            yield result

    def keep_on(self, client: "Client", tasks: Sequence[Any]) -> "list[Future]":
        """Start Dask tasks that each give a list of pairs. Return the futures of the firsts."""
        import dask

        side = dask.delayed(_side, name="dtmpm", pure=False)
        futures = client.compute([side(task, at) for task in tasks for at in (0, 1)], optimize_graph=False)
        self._client = client
        self._groups += futures[1::2]
        return futures[::2]

    def visit(self, step: Callable[[list[V]], T]) -> list[T]:
        """Return step(values) for each run of values that lie together, in order."""
        if self._client is None:
            return [step(group) for group in self._groups]
        return self._client.gather(self._client.map(step, self._groups, pure=False))


def _side(pairs: list[tuple[Any, Any]], at: int) -> list[Any]:
    return [pair[at] for pair in pairs]
