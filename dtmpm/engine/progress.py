"""Progress bars on standard error, shown only where a caller has asked for them."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_shown: ContextVar[bool] = ContextVar("progress_shown", default=False)
_listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("progress_listener", default=None)


@contextmanager
def show_progress(shown: bool = True) -> Iterator[None]:
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


@contextmanager
def report_progress(listener: Callable[[str, int, int], None]) -> Iterator[None]:
    """Call listener(title, done, total) as each pass in the block goes on, in place of any bar."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def _reported(
    items: Iterable[T], title: str, total: int, listener: Callable[[str, int, int], None]
) -> Iterator[T]:
    listener(title, 0, total)
    for done, item in enumerate(items, 1):
        listener(title, done, total)
        yield item


def tracked(items: Iterable[T], title: str | None, total: int) -> Iterable[T]:
    """Show a bar on a terminal, and one plain line elsewhere. No title, or no work, means no output."""
    if title is not None and (listener := _listener.get()):
        return _reported(items, title, total, listener)
    if title is None or total == 0 or not _shown.get():
        return items
    if not sys.stderr.isatty():
        print(title, file=sys.stderr, flush=True)
        return items
    from tqdm import tqdm  # Late, as `mail classify` counts every import.

    return tqdm(items, desc=title, total=total, unit="block", leave=False)
