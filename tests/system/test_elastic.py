"""Clusters that start with no workers, and workers that freeze under a nanny."""

import os
import signal
import time
from functools import partial

import dask
import dask.array as da
import psutil
import pytest
from distributed import Client, LocalCluster

from dtmpm import TMPM
from dtmpm.engine.cluster import connect
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import JobError
from tests.generated import two_gaussians
from tests.system.jobs import METHOD, assert_same_labels, dtmpm, labels_of
from tests.system.processes import wait_until


def test_an_adaptive_cluster_is_asked_for_workers_and_gets_them_back(reference, tmp_path):
    X, _, y = two_gaussians(600, gap=5.0)
    model = TMPM(reg=0.1, class_ratio=0.5)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp", "processes": False}
    with LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster:
        cluster.adapt(minimum=0, maximum=2, interval="50ms", wait_count=2)
        address = cluster.scheduler_address
        assert dtmpm("fit", reference.store, "--out", tmp_path / "run", *METHOD, "--scheduler", address) == 0
        wait_until(lambda: not cluster.scheduler.workers, "the cluster to shrink")
        with connect(scheduler=address) as client:
            workers = client.nthreads()
            time.sleep(0.5)  # As the driver does between passes.
            assert client.nthreads() == workers != {}
        wait_until(lambda: not cluster.scheduler.workers, "the cluster to shrink")
        with Client(cluster):
            labels = model.fit(da.from_array(X, (200, 5)), y).transduction_.compute()
    assert labels.tolist() == model.fit(X, y).transduction_.tolist()
    assert_same_labels(labels_of(tmp_path / "run", tmp_path), reference.labels)


def freeze_once(note, value):
    if not note.exists():
        note.write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGSTOP)
    return value


def test_a_frozen_local_worker_is_replaced(tmp_path):
    task = partial(freeze_once, tmp_path / "note")
    with dask.config.set({"dtmpm.worker-wait": "5s"}), connect(2):
        assert list(run_tasks(task, [(1,), (2,)], title=None)) == [1, 2]
    assert not psutil.pid_exists(int((tmp_path / "note").read_text()))


def test_a_fit_on_the_callers_client_ends_when_its_only_worker_freezes(empty_cluster):
    worker = empty_cluster.add_worker()
    X, _, y = two_gaussians(600)
    with Client(scheduler_file=empty_cluster.file) as client, dask.config.set({"dtmpm.worker-wait": "1s"}):
        worker.send(signal.SIGSTOP)
        with pytest.raises(JobError, match="no workers"):
            TMPM().fit(da.from_array(X, (200, 5)), y)
        assert client.status == "running"
