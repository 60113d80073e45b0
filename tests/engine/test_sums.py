import pickle
import tempfile
from typing import NamedTuple

import distributed
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

from dtmpm.engine import sums
from dtmpm.engine.shelf import Shelved
from dtmpm.engine.sums import Held, sum_tasks


class Result(NamedTuple):
    total: float
    order: list


def result_of(value):
    return Result(value, [value])


@pytest.mark.parametrize(("most_per_task", "most_sent"), [(1, 32), (8, 32), (3, 2), (8, 1)])
def test_a_sum_is_rounded_alike_however_its_calls_are_shared_out(
    client, monkeypatch, most_per_task, most_sent
):
    monkeypatch.setattr(sums, "_MOST_SENT", most_sent)
    values = (np.random.default_rng(0).normal(size=101) * np.logspace(0, 9, 101)).tolist()
    calls = [(value,) for value in values]
    found = sum_tasks(result_of, calls, title=None, most_per_task=most_per_task)
    assert found == sum_tasks(result_of, calls, title=None, local=True)
    assert found == (pytest.approx(sum(values)), values)


def test_the_driver_gets_no_more_sums_from_more_blocks(client, monkeypatch):
    received, result = [], distributed.Future.result
    monkeypatch.setattr(distributed.Future, "result", lambda self: received.append(1) or result(self))
    assert sum_tasks(result_of, [(1,)] * 300, title=None).total == 300
    assert 1 < len(received) <= 32


@pytest.mark.slow
def test_values_stay_on_the_workers_and_are_made_again_when_lost():
    options = {"processes": False, "threads_per_worker": 1, "host": "127.0.0.1", "protocol": "tcp"}
    with LocalCluster(n_workers=2, dashboard_address="127.0.0.1:0", **options) as cluster, Client(cluster):
        held, calls = Held(), [(number,) for number in range(40)]
        found = sum_tasks(
            lambda n: (result_of(n // 10), n % 10), calls, title=None, most_per_task=4, held=held
        )
        assert found.order == sorted([0, 1, 2, 3] * 10)
        holder = max(cluster.workers.values(), key=lambda worker: len(worker.data))
        assert len(holder.data) > 0
        cluster.sync(holder.close)
        assert held.sum(result_of).order == list(range(10)) * 4


def test_shelved_arrays_share_one_file_that_goes_with_the_last_of_them():
    def count_open():
        return psutil.Process().num_fds()

    arrays, before = [np.arange(n * 3.0).reshape(n, 3)[:, ::-1] for n in (1, 0, 700, 5)], count_open()
    shelved = [Shelved(values, "job") for values in arrays]
    assert count_open() == before + 1
    for each, values in zip([*shelved, *pickle.loads(pickle.dumps(shelved))], arrays * 2, strict=True):
        np.testing.assert_array_equal(each.read(), values)
    del shelved, each
    assert count_open() == before


def test_an_array_stays_in_memory_if_the_disk_is_full(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "r+b", 0))  # noqa: SIM115
    assert Shelved(np.arange(3), "full").read().tolist() == [0, 1, 2]
