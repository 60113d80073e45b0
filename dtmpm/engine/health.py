"""Check that a cluster has workers, that they answer, and that all of it runs this release."""

import asyncio
import logging
import os
import pkgutil
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from inspect import signature
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import dask.config
from dask.utils import parse_timedelta

from dtmpm import __version__
from dtmpm.errors import JobError

if TYPE_CHECKING:
    from distributed import Client

_POLL_SECONDS = 1.0
_RESTART_SECONDS = 5  # What a silent worker gets to stop by itself, before its nanny kills it.
_LEAST_SCHEDULER_WAIT = 10  # Seconds. Taking in a large graph can keep it busy for several.
_VERSION_SECONDS = 2
_VERSION = "dtmpm:__version__"
_watched: "WeakSet[Client]" = WeakSet()


def _everyone(client: "Client") -> dict[str, int]:
    """Newer versions of Dask list only five workers, unless asked for all."""
    return {"n_workers": -1} if "n_workers" in signature(client.scheduler_info).parameters else {}


def all_workers(client: "Client") -> list[dict[str, Any]]:
    return list(client.sync(client.scheduler.identity, **_everyone(client))["workers"].values())


def worker_wait() -> float:
    return parse_timedelta(dask.config.get("dtmpm.worker-wait", "60s"))


def _no_workers(wait: float) -> JobError:
    return JobError(
        f"The cluster has had no workers for {wait:g} s. Start some with `dask worker`, or "
        "wait longer by setting DASK_DTMPM__WORKER_WAIT=10m."
    )


@contextmanager
def holding_a_worker(client: "Client") -> Iterator[None]:
    """Wait for a worker, and keep one until the block ends.

    An adaptive cluster starts a worker only for a waiting task, and keeps one only if it holds a result.
    """
    request = client.submit(os.getpid, pure=False)
    request.result()
    yield


def require_same_dask(address: str) -> None:
    """Name another version of Dask, which otherwise shows as a lost connection. It needs no client."""
    import distributed

    async def ask() -> Any:
        async with distributed.rpc(address, connection_args=security, timeout=_VERSION_SECONDS) as scheduler:
            return await asyncio.wait_for(scheduler.versions(), _VERSION_SECONDS)

    try:
        security = distributed.Security().get_connection_args("client")
        with ThreadPoolExecutor(1) as apart:  # This thread may have a loop of its own, as in a notebook.
            theirs = apart.submit(lambda: asyncio.run(ask())).result()["packages"]["distributed"]
    except Exception:  # Then it cannot be reached, which the caller goes on to say.
        return
    if theirs != distributed.__version__:
        raise JobError(
            f"The scheduler at {address} runs Dask {theirs}, but this is {distributed.__version__}. "
            "Install the same version on the cluster and here."
        )


def check_scheduler(client: "Client") -> None:
    """It unpickles every task, so it needs the package too."""
    try:
        version = client.run_on_scheduler(pkgutil.resolve_name, _VERSION)
    except ImportError as error:
        version = error
    _require_version("The scheduler", version)


def check_workers(client: "Client", workers: list[str] | None = None) -> None:
    # A function of the standard library, since a worker without dtmpm could not unpickle one of ours.
    versions = client.run(pkgutil.resolve_name, _VERSION, workers=workers, on_error="return")
    for worker, version in versions.items():
        _require_version(f"The worker at {worker}", version)


def _require_version(who: str, found: Any) -> None:
    fix = f"Install dtmpm {__version__} in its environment and restart it."
    if isinstance(found, ImportError):
        raise JobError(f"{who} does not have dtmpm. {fix}")
    if isinstance(found, str) and found != __version__:
        raise JobError(f"{who} has dtmpm {found}, but this is {__version__}. {fix}")


@contextmanager
def watched(client: "Client", stop: Callable[[], Any], *, owned: bool) -> Iterator[None]:
    """Replace frozen workers, and `stop` a job that Dask would let wait for ever.

    The user of a client that is not `owned` may well be waiting for a batch queue, so its having no workers
    is a fault only once we have removed one.
    """
    if client in _watched:
        yield
        return
    watch = _ClusterWatch(client, stop, owned)
    # Apart, as a worker that freezes while it answers holds up the thread that asked.
    for task in (watch.mind_silence, watch.check_newcomers)[: 1 + owned]:
        threading.Thread(target=watch.run, args=[task], name="dtmpm-watch", daemon=True).start()
    _watched.add(client)
    try:
        yield
    except Exception as error:
        with watch.stopping:  # Dask cannot close one client from two threads at once.
            if watch.fault:
                raise watch.fault from error
        if isinstance(error, ImportError):
            with suppress(OSError):
                check_workers(client)
        raise
    finally:
        watch.done.set()
        _watched.discard(client)


class _ClusterWatch:
    """Time is counted in polls, so that a driver that was suspended blames nobody for its own absence."""

    def __init__(self, client: "Client", stop: Callable[[], Any], owned: bool) -> None:
        self.client, self.stop, self.owned, self.wait = client, stop, owned, worker_wait()
        self.done, self.stopping = threading.Event(), threading.Lock()
        self.fault: JobError | None = None

    def run(self, task: Callable[[], None]) -> None:
        try:
            task()
        except JobError as fault:
            with self.stopping:
                self.fault = fault
                self.stop()
        except Exception:  # The connection is lost, and the job learns that from its own tasks.
            return

    def check_newcomers(self) -> None:
        known: set[str] = set()
        while not self.done.wait(_POLL_SECONDS):
            present = set(self.client.nthreads())
            if present - known:
                check_workers(self.client, sorted(present - known))
            known = present

    def mind_silence(self) -> None:
        from distributed.scheduler import heartbeat_interval

        unchanged: Counter[tuple[str, float]] = Counter()
        empty, removals = 0.0, 0
        while not self.done.wait(_POLL_SECONDS):
            heartbeats = self._last_heartbeats()
            empty = 0 if heartbeats else empty + _POLL_SECONDS
            if empty > self.wait and (self.owned or removals):
                raise _no_workers(self.wait)
            unchanged = Counter({beat: unchanged[beat] + 1 for beat in heartbeats.items()})
            # A task that holds the GIL is silent too. With twice the time on each try, it gets to finish.
            patience = max(self.wait, 10 * heartbeat_interval(len(heartbeats))) * 2**removals
            if silent := [worker for (worker, _), n in unchanged.items() if n * _POLL_SECONDS > patience]:
                logging.getLogger("dtmpm").warning(
                    "Warning: %s gave no sign of life for %g s. Its blocks are done again.",
                    ", ".join(silent),
                    patience,
                )
                with suppress(TimeoutError):  # The next poll tells whether the scheduler has frozen too.
                    self.client.run_on_scheduler(_restart, silent, callback_timeout=2 * _RESTART_SECONDS)
                removals += 1

    def _last_heartbeats(self) -> dict[str, float]:
        limit = max(self.wait, _LEAST_SCHEDULER_WAIT)
        for _ in range(2):  # One try may span a suspension of this process.
            with suppress(TimeoutError):
                timeout = limit / 2 if self.owned else None
                state = self.client.sync(
                    self.client.scheduler.identity, callback_timeout=timeout, **_everyone(self.client)
                )
                return {address: worker["last_seen"] for address, worker in state["workers"].items()}
        raise JobError(f"The Dask scheduler has not answered for {limit:g} s. Check that it is running.")


async def _restart(workers: list[str], dask_scheduler: Any) -> None:
    """Do what the scheduler would do by itself after five to ten minutes."""
    await dask_scheduler.restart_workers(
        workers, timeout=_RESTART_SECONDS, wait_for_workers=False, on_error="return", stimulus_id="dtmpm"
    )
