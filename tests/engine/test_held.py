import pytest
from distributed import Client, LocalCluster

from dtmpm.engine.held import Held
from dtmpm.engine.tasks import run_tasks


@pytest.mark.slow
def test_values_stay_on_the_workers_and_are_made_again_when_lost():
    options = {"processes": False, "threads_per_worker": 1, "host": "127.0.0.1", "protocol": "tcp"}
    with LocalCluster(n_workers=2, dashboard_address="127.0.0.1:0", **options) as cluster, Client(cluster):
        held = Held()
        calls = [(number, 10) for number in range(40)]
        assert list(run_tasks(divmod, calls, title=None, most_per_task=4, held=held)) == sorted(
            [0, 1, 2, 3] * 10
        )
        holder = max(cluster.workers.values(), key=lambda worker: len(worker.data))
        assert len(holder.data) > 0
        cluster.sync(holder.close)
        assert [value for group in held.visit(list) for value in group] == list(range(10)) * 4
