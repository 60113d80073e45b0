import dask

from dtmpm.engine import tasks
from dtmpm.engine.tasks import run_tasks


def test_only_one_batch_runs_ahead_of_the_caller(monkeypatch):
    monkeypatch.setattr(tasks.os, "cpu_count", lambda: 2)
    started = []
    results = run_tasks(started.append, [(dask.delayed(index),) for index in range(100)], title=None)
    next(results)
    assert sorted(started) == list(range(16))
    assert len(list(results)) == 99


def test_results_keep_their_order_across_batches_on_a_cluster(client, monkeypatch):
    monkeypatch.setattr(tasks, "_CLUSTER_BATCH", 3)
    assert list(run_tasks(pow, [(index, 2) for index in range(20)], title=None)) == [i**2 for i in range(20)]
