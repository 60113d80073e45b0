"""The part of memory.sh that makes the store, runs the fits and reads the peaks of memory."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from distributed import Client

from dtmpm.data.ingest.job import ingest_blocks
from dtmpm.engine.source import block_rows, row_spans

FEATURES, LABELS = 123, 40


def generate(start, stop):
    rng = np.random.default_rng(start)
    y = (rng.random(stop - start) < 0.3).astype(np.int32)
    X = rng.standard_normal((len(y), FEATURES), np.float32)
    X[:, :16] += y[:, None]
    return X, np.where(np.arange(start, stop) < LABELS, y, -1)


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) * 1024 // 10**6


def fit(method):
    """Return the summary and the driver's peak memory."""
    command = ["dtmpm", "fit", "store", "--out", method, "--method", method, "--scheduler", "scheduler.json"]
    with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE) as driver:
        return json.load(driver.stdout), os.wait4(driver.pid, 0)[2].ru_maxrss * 1024 // 10**6


def main(n_rows):
    with Client(scheduler_file="scheduler.json") as client:
        client.wait_for_workers(2, timeout=120)
        workers = client.scheduler_info()["workers"]
        limit = sum(worker["memory_limit"] for worker in workers.values())
        blocks = row_spans(n_rows, block_rows())
        ingest_blocks(generate, blocks, "store")
        size = sum(path.stat().st_size for path in Path("store").rglob("*") if path.is_file())
        print(
            f"The store has {size / 1e6:,.0f} MB, {size / limit:.1f} times the {limit / 1e6:,.0f} MB allowed."
        )
        for method in ("tmpm", "auto"):
            summary, driver_peak = fit(method)
            peaks = client.run(peak_megabytes)
            print(
                f"{method}: {summary['passes']} passes; peak MB {driver_peak} in the driver and so far "
                f"{list(peaks.values())} in the workers; {len(set(workers) - set(peaks))} workers lost."
            )


if __name__ == "__main__":
    main(int(sys.argv[1]))
