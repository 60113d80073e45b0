"""Refuse work that cannot fit in memory, before it starts."""

from dask.utils import format_bytes

from dtmpm.engine.health import all_workers
from dtmpm.engine.tasks import current_client
from dtmpm.engine.threads import limit_threads
from dtmpm.errors import InputError


def memory_limit() -> int:
    """Return the bytes that both this process and each thread of the smallest worker may use."""
    from distributed.system import MEMORY_LIMIT

    client = current_client()
    workers = all_workers(client) if client is not None else ()
    shares = [worker["memory_limit"] // worker["nthreads"] for worker in workers if worker["memory_limit"]]
    return min([MEMORY_LIMIT, *shares])


def require_memory(needed: int, what: str, fix: str) -> None:
    """Each thread may need as much, so the job goes on with only as many as fit."""
    if needed <= 2**26:
        return
    if needed > (limit := memory_limit()):
        raise InputError(
            f"{what} would need {format_bytes(needed)} of memory, "
            f"but {format_bytes(limit)} is available. {fix}"
        )
    limit_threads(limit // needed)
