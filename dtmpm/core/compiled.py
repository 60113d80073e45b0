"""How row kernels are compiled. Importing numba is slow, so import a module of kernels where it is used."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

# Sums may be reordered, so that they are vectorised. Numba's other liberties assume that there is no NaN.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function at its first call, and keep the result on disk if any folder can be written.

    Indices are not checked. The kept code goes stale unnoticed if a callee in another file is edited.
    """
    with suppress(RuntimeError):
        return numba.njit(function, cache=True, **_OPTIONS)
    return numba.njit(function, **_OPTIONS)
