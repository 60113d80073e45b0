"""Progress bars on standard error, shown only where a caller has asked for them."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_shown: ContextVar[bool] = ContextVar("progress_shown", default=False)


@contextmanager
def show_progress(shown: bool = True) -> Iterator[None]:
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


def tracked(items: Iterable[T], title: str | None, total: int) -> Iterable[T]:
    """Show a bar on a terminal, and one plain line elsewhere. No title, or no work, means no output."""
    if title is None or total == 0 or not _shown.get():
        return items
    if not sys.stderr.isatty():
        print(title, file=sys.stderr, flush=True)
        return items
    from tqdm import tqdm  # Late, as `mail classify` counts every import.

    return tqdm(items, desc=title, total=total, unit="block", leave=False)
