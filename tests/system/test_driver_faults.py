"""Whenever a command is stopped, it leaves the old state or the new one, and a rerun completes."""

import json
import shutil
import signal
from functools import partial

import numpy as np
import pytest

from tests.system import faults
from tests.system.jobs import COLUMNS, METHOD, assert_plain_failure, dtmpm, write_tables

ABSENT = "absent"


class Scenario:
    """A command that changes `out`, the state that it starts from, and what a reader then sees."""

    def __init__(self, name, reference, folder, capsys):
        self.work, self.scratch, self.capsys = folder / "work", folder, capsys
        self.verb = name.split()[0]
        self.out = self.work / {"ingest": "store", "fit": "run", "export": "labels.csv"}[self.verb]
        tables = write_tables(folder, 2, seed=1)
        self.before, inputs = {
            "ingest": (None, [*tables, *COLUMNS]),
            "ingest --append": (reference.store, [*tables, *COLUMNS]),
            "ingest --overwrite": (reference.store, [*tables, *COLUMNS]),
            "fit": (None, [reference.store, *METHOD]),
            "fit --resume": (None, [reference.store, *METHOD]),
            "fit --overwrite": (reference.run, [reference.store, *METHOD, "--ratio", "0.7"]),
            "export": (None, [reference.run]),
            "export --overwrite": (tables[0], [reference.run]),
        }[name]
        self.command = [*name.split(), *inputs, "--out", self.out]

    def reset(self):
        shutil.rmtree(self.work, ignore_errors=True)
        self.work.mkdir()
        if self.before is not None:
            (shutil.copytree if self.before.is_dir() else shutil.copy)(self.before, self.out)

    def state(self):
        if self.verb == "export":
            return self.out.read_text() if self.out.exists() else ABSENT
        self.capsys.readouterr()
        labels = self.scratch / "state.csv"
        if self.verb == "fit":
            status = dtmpm("export", self.out, "--out", labels, "--overwrite")
        else:
            status = dtmpm("info", self.out, "--verify", "--json")
        printed = self.capsys.readouterr()
        if status:
            assert status == 2, printed.err  # Not there, rather than damaged.
            return ABSENT
        return labels.read_text() if self.verb == "fit" else json.loads(printed.out)["identity"]

    def rehearse(self, processes):
        """Return the old state, the new one and the number of changes to files between them."""
        self.reset()
        old = self.state()
        rehearsal = processes.dtmpm(*self.command, prepare=partial(faults.list_changes, self.work))
        new = self.state()
        assert new not in (old, ABSENT)
        return old, new, rehearsal.errors.count(f"change {self.work}")


def spread(n_changes, count):
    """Choose positions evenly, and all of the first and last few, where states begin and end."""
    even = np.linspace(0, n_changes - 1, count).round().astype(int).tolist()
    return sorted({*even, *range(n_changes)[:4], *range(n_changes)[-5:]})


NAMES = ["ingest", "ingest --append", "ingest --overwrite", "fit", "fit --resume", "fit --overwrite"]


@pytest.mark.parametrize("name", [*NAMES, "export", "export --overwrite"])
def test_sigkill(name, reference, processes, tmp_path, capsys):
    scenario = Scenario(name, reference, tmp_path, capsys)
    old, new, n_changes = scenario.rehearse(processes)
    for position in spread(n_changes, 10):
        scenario.reset()
        fault = partial(faults.signal_at_change, scenario.work, position)
        assert processes.start("dtmpm", *scenario.command, prepare=fault).status == -signal.SIGKILL
        state = scenario.state()
        assert state in (old, new), f"killed at change {position}"
        if state == old or "--" in name:
            assert dtmpm(*scenario.command) == 0, f"after a kill at change {position}"
            assert scenario.state() == new


@pytest.mark.parametrize("name", ["ingest --append", "fit --overwrite", "export --overwrite"])
def test_a_full_disk_keeps_the_old_state(name, reference, processes, tmp_path, capsys):
    scenario = Scenario(name, reference, tmp_path, capsys)
    old, new, n_changes = scenario.rehearse(processes)
    for fault in (
        partial(faults.fill_disk_at_change, scenario.work, n_changes // 3),
        partial(faults.limit_file_size, 3_000),
    ):
        scenario.reset()
        assert_plain_failure(processes.start("dtmpm", *scenario.command, prepare=fault), "disk is full")
        assert scenario.state() == old
    assert dtmpm(*scenario.command) == 0
    assert scenario.state() == new
