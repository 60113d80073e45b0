"""How row kernels are compiled. Importing numba is slow, so import a module of kernels where it is used."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Sums may be reordered, so that they are vectorised. Other liberties would assume there is no NaN."""
    return _compiled(function, fastmath={"reassoc", "contract"})


def exact_kernel(function: Callable[..., Any]) -> Any:
    """Rounds as it is written, so alike in every caller and on every processor.

    It may not allocate, and in return a view of a row costs nothing.
    """
    return _compiled(function, fastmath=False, forceinline=True, _nrt=False)


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function at its first call, and keep the result on disk if any folder can be written.

    Indices are not checked. The kept code goes stale unnoticed if a callee in another file is edited.
    """
    options |= {"nogil": True, "error_model": "numpy"}
    with suppress(RuntimeError):
        return numba.njit(function, cache=True, **options)
    return numba.njit(function, **options)
