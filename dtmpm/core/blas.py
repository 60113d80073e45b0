"""Linear algebra on one thread, so that no result depends on the number of cores.

BLAS adds up in another order for each number of threads, and a fit can turn those last digits into
another choice of model. On matrices as small as ours its spare threads mostly spin, too. Blocks of rows
are what runs side by side.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any

_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

_lock, _limit, _holders = threading.Lock(), ExitStack(), 0
_is_preset = False


def preset_one_blas_thread() -> None:
    """For a program of our own, before it imports NumPy: the spare threads are then never started."""
    global _is_preset
    if "numpy" not in sys.modules:
        os.environ.update(dict.fromkeys(_VARIABLES, "1"))
        _is_preset = True


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Every face, learner and task computes inside this. The caller's own setting returns afterwards."""
    if _is_preset:
        yield
        return
    # Some libraries have one setting for the process, and others one for each thread.
    with _process_limited(), _limited():
        yield


@contextmanager
def _process_limited() -> Iterator[None]:
    """The first thread to come sets the limit, and the last to leave lifts it."""
    global _holders
    with _lock:
        if not _holders:
            _libraries()  # Here, as the other thread could wait for an import that this one is making.
            _in_passing_thread(lambda: _limit.enter_context(_limited()))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _in_passing_thread(_limit.close)


def _in_passing_thread(change: Callable[[], object]) -> None:
    """While the thread that set a limit lives, threadpoolctl lets no other lift it."""
    thread = threading.Thread(target=change)
    thread.start()
    thread.join()


def _limited() -> AbstractContextManager[Any]:
    return _libraries().limit(limits=1, user_api="blas")


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  It brings a BLAS of its own, and only loaded ones can be limited.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
