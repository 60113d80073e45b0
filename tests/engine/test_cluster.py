import json
import os

import dask.config
import psutil
import pytest
from distributed import LocalCluster
from threadpoolctl import threadpool_info

from dtmpm.engine.cluster import connect, require_visible
from dtmpm.engine.health import all_workers
from dtmpm.engine.tasks import current_client, run_tasks
from dtmpm.errors import InputError, JobError


def test_a_small_input_starts_no_cluster():
    with connect(size=1000) as client:
        assert client is None


def test_the_callers_client_is_used_and_left_open(client):
    with connect() as used:
        assert used is client
    assert current_client() is client


def test_local_workers_have_one_thread_listen_on_loopback_and_end(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4")
    with connect(1, size=0, preload=["dtmpm.learners.model"]) as client:
        assert list(client.nthreads().values()) == [1]
        (pid,) = client.run(os.getpid).values()
        assert client.submit(lambda: "dtmpm.learners.model" in __import__("sys").modules).result()
        assert {pool["num_threads"] for pool in next(run_tasks(threadpool_info, [()], title=None))} == {1}
        sockets = [*psutil.Process(pid).net_connections(), *psutil.Process().net_connections()]
        assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
    assert not psutil.pid_exists(pid)
    assert current_client() is None


def test_a_scheduler_is_found_by_file_or_by_dasks_configuration(cluster, tmp_path):
    path = tmp_path / "scheduler"
    path.write_text(json.dumps({"address": cluster.scheduler_address}))
    with connect(scheduler=str(path)) as client:
        assert len(client.nthreads()) == 2
    with dask.config.set(scheduler_address=cluster.scheduler_address), connect(size=0) as client:
        assert len(client.nthreads()) == 2


def test_waits_are_bounded(tmp_path):
    brief = {"distributed.comm.timeouts.connect": "1s", "dtmpm.worker-wait": "0.1s"}
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty,
        dask.config.set(brief),
    ):
        for scheduler, phrase in (
            (empty.scheduler_address, "no workers"),
            (f"{tmp_path}/s.json", "not appear"),
        ):
            with pytest.raises(JobError, match=phrase), connect(scheduler=scheduler):
                pass


@pytest.mark.parametrize("content", ["", "{}", "[1]"])
def test_a_file_that_names_no_scheduler_is_bad_input(content, tmp_path):
    (path := tmp_path / "s.json").write_text(content)
    brief = dask.config.set({"distributed.comm.timeouts.connect": "0.1s"})
    with brief, pytest.raises(InputError, match="--scheduler"), connect(scheduler=str(path)):
        pass


def test_a_path_that_workers_cannot_see_is_named(client, tmp_path):
    require_visible(str(tmp_path))
    with pytest.raises(JobError, match=r"cannot see .*absent"):
        require_visible(str(tmp_path), str(tmp_path / "absent"))


def test_another_version_of_dask_is_named(cluster, monkeypatch):
    monkeypatch.setattr("distributed.__version__", "2020.1.0")
    with (
        pytest.raises(JobError, match=r"runs Dask \S+, but this is 2020.1.0"),
        connect(scheduler=cluster.scheduler_address),
    ):
        raise TypeError("an unexpected keyword argument")


@pytest.mark.slow
def test_the_memory_guard_sees_every_worker():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False, "protocol": "tcp"}
    with LocalCluster(n_workers=7, threads_per_worker=1, **options) as local, Client(local) as client:
        assert len(all_workers(client)) == 7
