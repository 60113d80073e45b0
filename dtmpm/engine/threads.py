"""Run calls on threads of this process, which cost nothing to start and share its imports.

NumPy, Arrow and the compiled kernels let go of Python's lock, so blocks of numbers run side by side.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from dtmpm.core.blas import one_blas_thread

T = TypeVar("T")

_CALLS_AHEAD = 2  # For each thread. This bounds the results that can wait for a slow caller.

_count: ContextVar[int] = ContextVar("thread_count", default=1)
_caller_left: ContextVar[threading.Event | None] = ContextVar("caller_left", default=None)


def thread_count() -> int:
    return _count.get()


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    token = _count.set(count)
    try:
        yield
    finally:
        _count.reset(token)


def limit_threads(most: int) -> None:
    """Use no more than this many until the enclosing `using_threads` ends."""
    _count.set(max(min(most, thread_count()), 1))


def is_abandoned() -> bool:
    """Whether the caller has failed or was stopped. It waits for running calls, so a long one should ask."""
    return (left := _caller_left.get()) is not None and left.is_set()


def on_threads(function: Callable[..., T], calls: Sequence[Sequence[Any]]) -> Iterator[T]:
    """Yield function(*call) for each call, in order. No call is still running once this ends."""
    count = min(thread_count(), len(calls))
    if count < 2:
        yield from (function(*call) for call in calls)
        return
    pool, left = ThreadPoolExecutor(count, "dtmpm"), threading.Event()
    pending: deque[Future[T]] = deque()
    try:
        for call in calls:
            pending.append(pool.submit(copy_context().run, _call, function, call, left))
            if len(pending) > _CALLS_AHEAD * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        left.set()
        pool.shutdown(cancel_futures=True)


def _call(function: Callable[..., T], call: Iterable[Any], left: threading.Event) -> T:
    _caller_left.set(left)
    with using_threads(1), one_blas_thread():
        return function(*call)
