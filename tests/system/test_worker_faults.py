"""Workers die, join and misbehave; the labels stay the same, or the job says what is wrong."""

import os
import signal
import socket
from functools import partial
from types import SimpleNamespace

import pandas as pd
import pytest

from tests.system import faults
from tests.system.jobs import (
    COLUMNS,
    METHOD,
    Reference,
    assert_plain_failure,
    assert_same_labels,
    dtmpm,
    labels_of,
    write_tables,
)
from tests.system.processes import wait_until


def run_with_a_death_in_each_pass(cluster, watched, *command):
    """Replace the only worker each time that it dies, and return the passes in which it did."""
    processes = cluster.processes
    journal = processes.folder / f"journal-{processes.started}"
    journal.mkdir()
    doomed = partial(faults.die_once_in_each_pass, watched, journal)
    job = processes.start("dtmpm", *command, *cluster.option)
    (journal / "log").symlink_to(job.log)
    while job.running:
        worker = cluster.add_worker(prepare=doomed)
        wait_until(lambda worker=worker: not (worker.running and job.running), "a death or the end")
        worker.kill()
    assert job.status == 0, job.errors
    deaths = [note.read_text() for note in sorted(journal.glob("death-*"))]
    assert deaths == [line for line in job.errors.splitlines() if not line.startswith("Warning")]
    return deaths


def test_a_worker_dies_in_every_pass_of_every_command(empty_cluster, large_reference, tmp_path):
    store, run, labels = tmp_path / "store", tmp_path / "run", tmp_path / "labels.csv"
    disturbed = partial(run_with_a_death_in_each_pass, empty_cluster, tmp_path)
    assert len(disturbed("ingest", *large_reference.tables, "--out", store, *COLUMNS)) >= 1
    assert len(disturbed("fit", store, "--out", run, *METHOD)) >= 3
    assert len(disturbed("export", run, "--out", labels)) == 1
    assert_same_labels(pd.read_csv(labels), large_reference.labels)


@pytest.mark.parametrize("method", [("auto",), ("psi", "--set", "C1=1", "--set", "C2=1", "--set", "C3=1")])
def test_other_methods_survive_it_too(method, empty_cluster, large_reference, tmp_path):
    command = ("fit", large_reference.store, "--method", *method, "--out")
    watched = tmp_path.parent
    assert len(run_with_a_death_in_each_pass(empty_cluster, watched, *command, tmp_path / "disturbed")) >= 2
    assert dtmpm(*command, tmp_path / "calm") == 0
    assert_same_labels(labels_of(tmp_path / "disturbed", tmp_path), labels_of(tmp_path / "calm", tmp_path))


@pytest.fixture
def held_fit(empty_cluster, reference, processes, tmp_path):
    """A fit of a copy of the store, whose only worker is held in its first task until `release()`."""
    store, run, note = tmp_path / "store", tmp_path / "run", processes.folder / "held"
    assert dtmpm("ingest", *reference.tables, "--out", store, *COLUMNS) == 0
    worker = empty_cluster.add_worker(prepare=partial(faults.stall, tmp_path, note))
    env = {"DASK_DTMPM__WORKER_WAIT": "3s"}
    job = processes.start("dtmpm", "fit", store, "--out", run, *METHOD, *empty_cluster.option, env=env)
    wait_until(lambda: note.exists() or not job.running, "the first task")
    assert job.running, job.errors
    return SimpleNamespace(job=job, worker=worker, store=store, run=run, release=note.unlink)


def test_workers_added_midway_share_the_work(held_fit, empty_cluster, reference, tmp_path):
    added = [empty_cluster.add_worker(prepare=partial(faults.list_uses, held_fit.store)) for _ in range(2)]
    wait_until(lambda: any("used" in worker.output for worker in added), "a new worker to read a block")
    held_fit.release()
    assert held_fit.job.status == 0, held_fit.job.errors
    assert_same_labels(labels_of(held_fit.run, tmp_path), reference.labels)


def test_an_append_is_invisible_to_a_running_fit(held_fit, reference, tmp_path):
    assert dtmpm("ingest", *write_tables(tmp_path, 1, seed=1), "--out", held_fit.store, "--append") == 0
    held_fit.release()
    assert held_fit.job.status == 0, held_fit.job.errors
    assert_same_labels(labels_of(held_fit.run, tmp_path), reference.labels)


def test_a_fit_whose_store_is_replaced_stops(held_fit, tmp_path):
    tables = write_tables(tmp_path, 3, seed=1)
    assert dtmpm("ingest", *tables, "--out", held_fit.store, *COLUMNS, "--overwrite") == 0
    held_fit.release()
    assert_plain_failure(held_fit.job, held_fit.store)


def test_losing_every_worker_ends_the_job(held_fit):
    held_fit.worker.kill()
    assert_plain_failure(held_fit.job, "no workers")


def test_a_frozen_workers_blocks_go_to_another(held_fit, empty_cluster, reference, tmp_path):
    empty_cluster.add_worker()
    held_fit.worker.send(signal.SIGSTOP)
    assert held_fit.job.status == 0, held_fit.job.errors
    assert "no sign of life" in held_fit.job.errors
    assert_same_labels(labels_of(held_fit.run, tmp_path), reference.labels)


def test_a_worker_that_froze_before_the_job_does_not_hold_it_up(
    empty_cluster, reference, processes, tmp_path
):
    empty_cluster.add_worker().send(signal.SIGSTOP)
    empty_cluster.add_worker()
    command = ("fit", reference.store, "--out", tmp_path / "run", *METHOD, *empty_cluster.option)
    processes.dtmpm(*command, env={"DASK_DTMPM__WORKER_WAIT": "3s"})
    assert_same_labels(labels_of(tmp_path / "run", tmp_path), reference.labels)


def test_a_frozen_scheduler_ends_the_job(held_fit, empty_cluster):
    empty_cluster.scheduler.send(signal.SIGSTOP)
    assert_plain_failure(held_fit.job, "scheduler has not answered")


def test_losing_the_scheduler_ends_the_job(held_fit, empty_cluster):
    empty_cluster.scheduler.kill()
    assert_plain_failure(held_fit.job, "scheduler")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_does_not_wait_for_running_tasks(number, held_fit, reference, tmp_path):
    held_fit.job.send(number)
    assert_plain_failure(held_fit.job, "Stopped", "--resume")
    held_fit.worker.kill()
    assert dtmpm("fit", held_fit.store, "--out", held_fit.run, *METHOD, "--resume") == 0
    assert_same_labels(labels_of(held_fit.run, tmp_path), reference.labels)


def test_a_store_rewritten_under_a_live_cluster_gives_the_new_result(
    empty_cluster, reference, processes, tmp_path
):
    other = Reference.build(tmp_path, seed=1)
    store, run, labels = (tmp_path / "live" / name for name in ("store", "run", "labels.csv"))
    options = (*empty_cluster.option, "--overwrite")
    empty_cluster.add_worker()
    for job in (reference, other):
        processes.dtmpm("ingest", *job.tables, "--out", store, *COLUMNS, *options)
        processes.dtmpm("fit", store, "--out", run, *METHOD, *options)
        processes.dtmpm("export", run, "--out", labels, *options)
        assert_same_labels(pd.read_csv(labels), job.labels)


@pytest.mark.parametrize(
    ("fault", "phrase"),
    [
        (faults.uninstall, "does not have dtmpm"),
        (partial(faults.pose_as_version, "0.0.7"), "has dtmpm 0.0.7"),
    ],
)
def test_a_worker_with_other_software_is_named(fault, phrase, empty_cluster, reference, processes, tmp_path):
    empty_cluster.add_worker(prepare=fault)
    job = processes.start(
        "dtmpm", "fit", reference.store, "--out", tmp_path / "run", *METHOD, *empty_cluster.option
    )
    assert_plain_failure(job, "The worker at tcp://127.0.0.1:", phrase)


def test_an_unreachable_scheduler_is_named(reference, processes, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        arguments = (reference.store, "--out", tmp_path / "run", *METHOD, "--scheduler", address)
        job = processes.start(
            "dtmpm", "fit", *arguments, env={"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
        )
        assert_plain_failure(job, "Cannot reach", address)


def test_a_worker_that_cannot_see_the_store_is_named(empty_cluster, reference, processes, tmp_path):
    empty_cluster.add_worker(prepare=partial(os.chdir, tmp_path))
    store = "/proc/self/cwd/store"  # One path, but another folder in each process.
    arguments = (store, "--out", tmp_path / "run", *METHOD, *empty_cluster.option)
    job = processes.start("dtmpm", "fit", *arguments, prepare=partial(os.chdir, reference.store.parent))
    assert_plain_failure(job, f"cannot see {store}")
