"""Check that a cluster has workers, and that all of it runs this release."""

import pkgutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import dask.config
from dask.utils import parse_timedelta

from dtmpm import __version__
from dtmpm.errors import JobError

if TYPE_CHECKING:
    from distributed import Client

_POLL_SECONDS = 1.0
_VERSION = "dtmpm:__version__"


def worker_wait() -> float:
    return parse_timedelta(dask.config.get("dtmpm.worker-wait", "60s"))


def no_workers() -> JobError:
    return JobError(
        f"The cluster has had no workers for {worker_wait():g} s. Start some with `dask worker`, or "
        "wait longer by setting DASK_DTMPM__WORKER_WAIT=10m."
    )


def check_software(client: "Client") -> None:
    """The scheduler unpickles every task, so it needs the package too."""
    try:
        version = client.run_on_scheduler(pkgutil.resolve_name, _VERSION)
    except ImportError as error:
        version = error
    _require_version("The scheduler", version)
    _check_workers(client, None)


def _check_workers(client: "Client", workers: list[str] | None) -> None:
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
def watched(client: "Client") -> Iterator[None]:
    """End the job if all its workers go, which Dask would wait out for ever, or if an unfit one joins."""
    done = threading.Event()
    faults: list[JobError] = []

    def watch() -> None:
        try:
            _poll_workers(client, done)
        except JobError as fault:
            faults.append(fault)
            client.close()
        except Exception:  # The connection is lost, and the job learns that from its own tasks.
            return

    threading.Thread(target=watch, name="dtmpm-watch", daemon=True).start()
    try:
        yield
    except Exception as error:
        if faults:
            raise faults[0] from error
        if isinstance(error, ImportError):
            with suppress(OSError):
                _check_workers(client, None)
        raise
    finally:
        done.set()


def _poll_workers(client: "Client", done: threading.Event) -> None:
    known: set[str] = set()
    last_seen = time.monotonic()
    while not done.wait(_POLL_SECONDS):
        present = set(client.nthreads())
        if present - known:
            _check_workers(client, sorted(present - known))
        known = present
        if present:
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > worker_wait():
            raise no_workers()
