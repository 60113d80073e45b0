"""Wall time, traffic and peak memory of one piece of work on a cluster. Peaks need Linux."""

import contextlib
import gc
import io
import json
import re
import time
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import Any

import psutil
from distributed import Client

from dtmpm.cli.main import main as dtmpm

MIB = 2**20


def measure(client: Client, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The driver's figures include the scheduler, which shares its process.

    `waiting_seconds` is how long the mean worker had no task. With one worker, that is the serial time.
    """
    _reset_peak()
    client.run(_reset_peak)
    sent, busy, cpu = _loopback_bytes(), _busy_seconds(client), time.process_time()
    started = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - started
    return {
        "seconds": seconds,
        "driver_cpu_seconds": time.process_time() - cpu,
        "waiting_seconds": seconds - (_busy_seconds(client) - busy),
        "network_mib": (_loopback_bytes() - sent) / MIB,
        "driver_mib": _peak_bytes() / MIB,
        "worker_mib": max(client.run(_peak_bytes).values()) / MIB,
        **result,
    }


def warm_cache(folder: Path) -> None:
    """Read every file, so that no contender pays for what the system happened to drop from its cache."""
    buffer = bytearray(MIB)
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def command(*arguments: object) -> dict[str, Any]:
    """Run a dtmpm command on the current cluster and return its summary."""
    with (
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.redirect_stderr(io.StringIO()) as log,
    ):
        status = dtmpm([*map(str, arguments), "--json"])
    if status:
        raise RuntimeError(log.getvalue())
    return json.loads(output.getvalue())


def _busy_seconds(client: Client) -> float:
    return mean(client.run(_task_seconds).values())


def _task_seconds(dask_worker: Any) -> float:
    running = {("thread-cpu", "seconds"), ("thread-noncpu", "seconds")}
    return sum(
        value
        for key, value in dask_worker.digests_total.items()
        if key[0] == "execute" and key[-2:] in running
    )


def _loopback_bytes() -> int:
    """Dask's own counters only estimate sizes. For dtmpm, nearly all of these go to the driver."""
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def _reset_peak() -> None:
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")


def _peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])
