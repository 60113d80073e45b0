"""A Dask cluster on this machine that listens on loopback only and ends with its job."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import TYPE_CHECKING

import dask.config

if TYPE_CHECKING:
    from distributed import Client

_SETTINGS = {
    # Dask tells glibc to hand back every freed temporary at once, and faulting each in again makes a
    # pass several times slower.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**27,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
    # Only the dashboard, which is off, would show these samples.
    "distributed.worker.profile.enabled": False,
    # At Dask's 20 ms and 500 ms, these two checks take a twentieth of a core for as long as the job runs.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "5s",
}


@contextmanager
def local_cluster(workers: int) -> Iterator["Client"]:
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        with _signals_held(), dask.config.set(_SETTINGS):
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            client = stack.enter_context(Client(stack.enter_context(cluster), direct_to_workers=True))
        yield client


@contextmanager
def _signals_held() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until the block ends: Dask cannot close a half-started cluster.

    Processes started in the block never see Ctrl-C, which a terminal sends to them too.
    """
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # Starting it later would unblock the signal.
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
