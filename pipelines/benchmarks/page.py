"""Time the labelling page on a large store, in a real browser. It needs Linux, Chromium and Playwright.

python -m pipelines.benchmarks.page DATA_FOLDER --work FOLDER [--rows 10000000]
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

from dtmpm.core.arrays import UNLABELED, Floats, Ints
from dtmpm.data.ingest.job import ingest_blocks
from dtmpm.data.store.tables import is_store
from dtmpm.engine.source import row_spans
from pipelines.benchmarks.speed.data import CHUNK_ROWS, NOISE, load_dense

# From the key's own time stamp to the frame after the next row, or a pause, was put in the page.
_STOPWATCH = """() => {
  const shown = () => document.querySelector("article")?.dataset.id;
  addEventListener("keydown", (event) => {
    const [id, status] = [shown(), document.querySelector("#model").dataset.status];
    window.lap = new Promise((resolve) => new MutationObserver((_, observer) => {
      if (shown() ? shown() === id : !document.querySelector(".place .primary")) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => resolve([performance.now() - event.timeStamp, status])));
    }).observe(document.querySelector("main"), { childList: true, subtree: true }));
  }, true);
}"""
_PAUSE_SECONDS = 0.2
_AUDIT_ROWS, _AUDIT_PRESSES = 4_000, 400


def make_block(X: Floats, start: int, picks: Ints) -> tuple[Floats, Ints]:
    noise = np.random.default_rng(start).standard_normal((len(picks), X.shape[1]), np.float32)
    return X[picks] + noise * (NOISE * X.std(axis=0)), np.full(len(picks), UNLABELED)


def press(page: Page, truth: Ints) -> tuple[float, str]:
    if (more := page.get_by_role("button", name="Label more rows")).count():
        more.click()
    page.keyboard.press(str(truth[int(page.locator("article").get_attribute("data-id") or "")]))
    return page.evaluate("window.lap")


def percentiles(milliseconds: list[float]) -> dict[str, float]:
    values = np.percentile(milliseconds, [50, 95, 100]).round(1).tolist()
    return {
        "presses": len(milliseconds),
        **dict(zip(("median_ms", "p95_ms", "worst_ms"), values, strict=True)),
    }


def peak_mib(server: psutil.Process) -> dict[str, int]:
    """Add up the peaks of the server and of its own children. A cluster's workers are theirs."""

    def peak(process: psutil.Process) -> int:
        return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) // 1024

    return {"server": peak(server), "with_its_worker": peak(server) + sum(map(peak, server.children()))}


def measure(page: Page, server: psutil.Process, truth: Ints, presses: int, started: float) -> dict[str, Any]:
    page.locator("article").wait_for()
    found: dict[str, Any] = {"first_row_seconds": round(time.perf_counter() - started, 1)}
    page.evaluate(_STOPWATCH)
    laps = []
    for _ in range(presses):
        laps.append(press(page, truth))
        time.sleep(_PAUSE_SECONDS)
    found["during_a_refit"] = percentiles([lap for lap, status in laps if status == "fitting"])
    found["all_presses"] = percentiles([lap for lap, _ in laps])
    page.locator("#model[data-status=ready]").wait_for()
    started = time.perf_counter()
    press(page, truth)
    page.locator("#model[data-status=ready]").wait_for()
    found["refit_seconds"] = round(time.perf_counter() - started, 1)
    found["peak_mib_labelling"] = peak_mib(server)

    page.keyboard.press("a")
    page.get_by_label("Rows to check").fill(str(_AUDIT_ROWS))
    started = time.perf_counter()
    page.get_by_role("button", name="Draw the audit").click()
    audited = page.locator("article .badge", has_text="Audit")
    audited.wait_for()
    found["fit_and_draw_audit_seconds"] = round(time.perf_counter() - started, 1)
    laps = []
    while len(laps) < _AUDIT_PRESSES and audited.count():  # The planner may end it at a look.
        laps.append(press(page, truth))
    found["auditing"] = percentiles([lap for lap, _ in laps])
    page.keyboard.press("a")
    started = time.perf_counter()
    page.get_by_role("button", name="Certify so far").click()
    found["certificate"] = page.locator(".lead").inner_text()
    found["certify_seconds"] = round(time.perf_counter() - started, 1)
    started = time.perf_counter()
    with page.expect_download():
        page.get_by_role("button", name="Labels as Parquet").click()
    found["export_seconds"] = round(time.perf_counter() - started, 1)
    return {**found, "peak_mib": peak_mib(server)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="keeps the store for the next time")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--presses", type=int, default=300)
    args = parser.parse_args()

    X, y = load_dense("spambase", args.data)
    picks = np.random.default_rng(0).integers(len(y), size=args.rows, dtype=np.int32)
    store, project = str(args.work / f"store-{args.rows}"), args.work / f"project-{time.time_ns()}"
    if not is_store(store):
        calls = [(start, picks[start:stop]) for start, stop in row_spans(args.rows, CHUNK_ROWS)]
        ingest_blocks(partial(make_block, X), calls, store)
    command = ["label", store, f"--project={project}", "--classes=0,1", "--port=0", "--no-browser"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(900_000)
        started = time.perf_counter()
        with psutil.Popen(
            [sys.executable, "-m", "dtmpm", *command], stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                page.goto(server.stdout.readline().split()[-1])
                found = measure(page, server, y[picks], args.presses, started)
            finally:
                server.terminate()
    shutil.rmtree(project)
    print(json.dumps({"rows": args.rows, **found}, indent=1))


if __name__ == "__main__":
    main()
