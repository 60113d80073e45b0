import dask
import distributed
import numpy as np
import pytest

from dtmpm.engine import tasks
from dtmpm.engine.tasks import run_tasks
from tests.generated import in_blocks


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


@pytest.mark.parametrize(("n_columns", "grouped"), [(3, True), (300, False)])
def test_a_task_covers_several_blocks_only_if_their_results_are_small(client, n_columns, grouped):
    source = in_blocks(np.zeros((60, n_columns)), np.full(60, -1), range(1, 60))
    visits = list(source.scan(lambda block: (block.index, distributed.utils.thread_state.key), None))
    assert [index for index, _ in visits] == list(range(60))
    assert (len({key for _, key in visits}) < 60) == grouped
