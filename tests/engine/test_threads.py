import threading

import numpy as np
import pandas as pd
import pytest

from dtmpm.engine import cluster, memory
from dtmpm.engine.cluster import connect, prefer_processes
from dtmpm.engine.tasks import current_client, run_tasks
from dtmpm.engine.threads import is_abandoned, thread_count, using_threads
from tests.generated import two_gaussians
from tests.tabular import with_batch_rows

WAIT = 30  # Seconds, after which a test fails rather than hangs.


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.setattr(cluster, "CPU_COUNT", 2)


def numbered(function, count):
    return run_tasks(function, [(number,) for number in range(count)], title=None)


def test_calls_run_side_by_side_and_keep_their_order():
    second_is_done = threading.Event()

    def call(number):
        second_is_done.set() if number else second_is_done.wait(WAIT)
        return number, second_is_done.is_set(), thread_count()

    with connect(size=cluster.THREADS_FROM_BYTES) as client:
        assert client is None
        assert list(numbered(call, 20)) == [(number, True, 1) for number in range(20)]


def test_only_a_few_calls_run_ahead_of_the_caller():
    started = []
    with using_threads(2):
        results = numbered(started.append, 100)
        next(results)
        results.close()
    assert len(started) <= 5


def test_a_failure_ends_the_running_calls_before_it_is_raised():
    started, ended = threading.Event(), []

    def call(number):
        if number == 0:
            started.wait(WAIT)
            raise KeyError(number)
        started.set()
        for _ in range(100 * WAIT):
            if is_abandoned():
                return ended.append(number)
            threading.Event().wait(0.01)

    with using_threads(2), pytest.raises(KeyError):
        list(numbered(call, 2))
    assert ended == [1]


@pytest.mark.slow
def test_python_work_leaves_the_threads_and_gets_workers_if_it_is_large():
    with connect(size=cluster.THREADS_FROM_BYTES):
        prefer_processes()
        assert (thread_count(), current_client()) == (1, None)
    with connect(size=cluster.WORKERS_FOR_PYTHON_FROM_BYTES):
        assert current_client() is None
        prefer_processes()
        client = current_client()
        prefer_processes()
        assert current_client() is client
        assert len(client.nthreads()) == 2
    assert current_client() is None


def test_no_more_threads_go_on_than_fit_in_memory(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 2**32)
    with using_threads(8):
        memory.require_memory(2**30 + 1, "It", "")
        assert thread_count() == 3


@pytest.mark.parametrize("method", ["auto", "tmpm", "psi"])
def test_threads_give_the_file_that_one_thread_does(dtmpm, monkeypatch, method):
    X, _, y = two_gaussians(30_000)
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=np.array(["a", "b", None])[y])
    frame.to_parquet("rows.parquet", row_group_size=5_000, compression=None)
    with_batch_rows(monkeypatch, 2_500)
    exports, threads, start = [], [], threading.Thread.start
    monkeypatch.setattr(
        threading.Thread, "start", lambda thread: threads.append(thread.name) or start(thread)
    )
    for least in (2**40, 0):
        monkeypatch.setattr(cluster, "THREADS_FROM_BYTES", least)
        dtmpm("fit rows.parquet --label kind --overwrite --out run --method", method)
        assert any(name.startswith("dtmpm_") for name in threads) == (least == 0)
        exports.append(dtmpm.export("run"))
    pd.testing.assert_frame_equal(*exports, check_exact=True)
