"""Choose what runs a job: threads, or a new or running Dask cluster. Say plainly why one cannot work."""

import json
import logging
import os
import pkgutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

import dask.config
from dask.system import CPU_COUNT
from dask.utils import parse_timedelta

from dtmpm import files
from dtmpm.engine.health import check_scheduler, check_workers, holding_a_worker, require_same_dask, watched
from dtmpm.engine.local_cluster import local_cluster
from dtmpm.engine.tasks import current_client
from dtmpm.engine.threads import limit_threads, thread_count, using_threads
from dtmpm.errors import DamagedDataError, InputError, JobError

if TYPE_CHECKING:
    from distributed import Client

# The work, in bytes of features, from which a job gets threads, and from which it gets worker processes.
# Those take seconds to start, so they pay early only for work that holds Python's lock.
THREADS_FROM_BYTES = 2**24
WORKERS_FROM_BYTES = 2**32
WORKERS_FOR_PYTHON_FROM_BYTES = 2**28
_MOST_THREADS = 8  # Each holds the lock for a part of its time, and a block of rows in memory.

_leave_threads: ContextVar[Callable[[], None]] = ContextVar("leave_threads", default=lambda: None)


@contextmanager
def connect(
    workers: int | None = None,
    scheduler: str | None = None,
    *,
    size: float = float("inf"),
    preload: Sequence[str] = (),
) -> Iterator["Client | None"]:
    """Make a cluster current for the passes inside the block, or give them threads if the work is small.

    `size` is the work in bytes of features. `preload` names the modules that the tasks will need.
    A client that is already current is used as it is. Dask's configuration may name the scheduler.
    """
    if workers is None and scheduler is None:
        client = current_client()
        scheduler = dask.config.get("scheduler-address", None)
        if client is not None:
            yield client
            return
        if scheduler is None and (size < WORKERS_FROM_BYTES or CPU_COUNT == 1):
            with _in_this_process(size, preload):
                yield None
            return
    opened = local_cluster(workers or CPU_COUNT) if scheduler is None else _join(scheduler)
    with _quiet_dask(), opened as client, _plain_failures():
        check_scheduler(client)
        with watched(client, client.close, owned=True), holding_a_worker(client):
            check_workers(client)
            for module in preload:
                client.run(pkgutil.resolve_name, f"{module}:__name__", on_error="ignore")
            yield client


@contextmanager
def _in_this_process(size: float, preload: Sequence[str]) -> Iterator[None]:
    with ExitStack() as stack:

        def leave_threads() -> None:
            if thread_count() > 1:
                limit_threads(1)
                if size >= WORKERS_FOR_PYTHON_FROM_BYTES:
                    stack.enter_context(connect(CPU_COUNT, preload=preload))

        stack.enter_context(using_threads(min(CPU_COUNT, _MOST_THREADS) if size >= THREADS_FROM_BYTES else 1))
        stack.callback(_leave_threads.reset, _leave_threads.set(leave_threads))
        yield


def prefer_processes() -> None:
    """Say that the job will now run Python for each row, which threads cannot share.

    The rest of it gets a local cluster if it is large enough. A cluster that it has already stays.
    """
    _leave_threads.get()()


def require_visible(*urls: str) -> None:
    """Stop unless every worker of the current cluster finds these absolute paths or URLs."""
    client = current_client()
    if client is None:
        return
    with watched(client, lambda: None, owned=False):
        # A worker that leaves or freezes meanwhile is no reason to stop.
        faults = client.run(_fault_in_finding, urls, on_error="ignore")
    for worker, fault in faults.items():
        if isinstance(fault, Exception):
            raise fault
        if fault:
            raise JobError(
                f"The worker at {worker} cannot see {fault}. Use a folder that is mounted at the "
                "same path on every machine, or an s3:// URL."
            )


def _fault_in_finding(urls: Sequence[str]) -> str | Exception | None:
    """Return the first URL that is missing, or the error that prevents a look."""
    for url in urls:
        try:
            filesystem, path = files.filesystem(url)
            filesystem.info(path)  # Unlike `exists`, this lets a refusal of the credentials through.
        except FileNotFoundError:
            return url
        except Exception as error:
            return error
    return None


@contextmanager
def _join(scheduler: str) -> Iterator["Client"]:
    from distributed import Client
    from distributed.comm import get_address_host

    is_file = scheduler.endswith(".json") or os.path.isfile(scheduler)
    address = _address_in(scheduler) if is_file else scheduler
    try:
        get_address_host(address)  # A Client that is refused its address still changes Dask's settings.
        client = Client(address)
    except (OSError, TypeError, RuntimeError, AttributeError, AssertionError) as error:
        require_same_dask(address)
        raise JobError(
            f"Cannot reach the Dask scheduler at {scheduler} ({error.__cause__ or error}). Check that it "
            "is running and, for tls://, the certificates in Dask's distributed.comm.tls settings."
        ) from error
    except (ValueError, KeyError) as error:
        raise InputError(
            f"--scheduler {scheduler} is neither an address such as tcp://HOST:8786 nor a scheduler file."
        ) from error
    try:
        with client:
            yield client
    except (InputError, DamagedDataError):
        raise
    except Exception:
        require_same_dask(address)
        raise


def _address_in(path: str) -> str:
    """Wait for a scheduler file to be written, but not for ever as Dask would."""
    deadline = time.monotonic() + parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    while time.monotonic() < deadline:
        with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
            return json.loads(Path(path).read_bytes())["address"]
        time.sleep(0.1)
    if os.path.exists(path):
        raise InputError(f"--scheduler {path} is not a file that `dask scheduler --scheduler-file` wrote.")
    raise JobError(f"The scheduler file {path} did not appear. Check that the scheduler is running.")


@contextmanager
def _plain_failures() -> Iterator[None]:
    from distributed import KilledWorker, client
    from distributed.comm import CommClosedError

    closed = getattr(client, "ClosedClientError", CommClosedError)  # Older versions of Dask lack it.
    try:
        yield
    except KilledWorker as error:
        raise JobError(
            "Workers died again and again on the same block of rows, most likely out of memory. "
            "Give each more memory, or use fewer --workers."
        ) from error
    except (CancelledError, closed, CommClosedError) as error:
        raise JobError("The connection to the Dask scheduler was lost. Check that it is running.") from error


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """Dask logs a traceback for each failure that we go on to report in a sentence."""
    import distributed  # noqa: F401  It sets its loggers' levels when first imported.

    loggers = [
        logging.getLogger(name) for name in ("distributed", "distributed.client", "tornado", "asyncio")
    ]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
