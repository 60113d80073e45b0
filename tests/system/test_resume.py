"""A fit that is stopped after its checkpoint goes on from there, and leaves no process behind."""

import signal
from functools import partial

import psutil
import pytest

from tests.system import faults
from tests.system.jobs import METHOD, assert_plain_failure, assert_same_labels, dtmpm, labels_of
from tests.system.processes import wait_until


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_resuming_skips_what_is_done_and_gives_the_same_labels(
    number, large_reference, processes, tmp_path, capsys
):
    run = tmp_path / "run"
    command = ("fit", large_reference.store, "--out", run, *METHOD)
    job = processes.start("dtmpm", *command, prepare=partial(faults.signal_at_name, run, "scores", number))
    if number == signal.SIGKILL:
        assert job.status == -number
    else:
        assert_plain_failure(job, "Stopped", "--resume")

    assert dtmpm(*command, "--resume", "--reg", 5) == 2
    assert "other options" in capsys.readouterr().err
    assert dtmpm(*command, "--resume") == 0
    assert ("Summing moments" in job.errors, "Summing moments" in capsys.readouterr().err) == (True, False)
    assert_same_labels(labels_of(run, tmp_path), large_reference.labels)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_local_workers_end_with_their_driver(number, reference, processes, tmp_path):
    run = tmp_path / "run"
    freeze = partial(faults.signal_at_name, run, "model", signal.SIGSTOP)
    job = processes.start(
        "dtmpm", "fit", reference.store, "--out", run, *METHOD, "--workers", 1, prepare=freeze
    )
    driver = psutil.Process(job.child.pid)
    wait_until(lambda: driver.status() == psutil.STATUS_STOPPED, "the end of the fit")
    workers = driver.children(recursive=True)
    assert workers
    job.send(number)
    if number == signal.SIGTERM:
        job.send(signal.SIGCONT)
        assert_plain_failure(job, "Stopped", "--resume")
    wait_until(lambda: not any(map(is_alive, workers)), "the workers to end")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
