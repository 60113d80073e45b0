import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr

from dtmpm.errors import InputError, JobError
from dtmpm.runs.checkpoints import StoredCheckpoint
from dtmpm.runs.run import write_block
from dtmpm.runs.writer import RunWriter

FIT = "fit group.zarr --method tmpm --reg 0.1 --ratio 0.5"


@pytest.fixture
def stopped(dtmpm, monkeypatch):
    """A fit of more rows than its sample holds, stopped just after its first checkpoint."""
    rng = np.random.default_rng(0)
    truth = np.arange(130_000) % 2
    group = zarr.open_group("group.zarr", mode="w")
    group.create_array("X", data=rng.normal(size=(len(truth), 2)) + 2 * truth[:, None], chunks=(65_000, 2))
    group.create_array("y", data=np.where(np.arange(len(truth)) < 20, truth, -1))
    save = StoredCheckpoint.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(StoredCheckpoint, "save", save_and_stop)
        assert "--resume" in dtmpm.fails(FIT, "--out", "run", status=1)
    return group


def test_resuming_starts_from_the_checkpoint_and_gives_the_same_labels(dtmpm, stopped, monkeypatch):
    assert "unfinished" in dtmpm.fails("export run --out labels.csv")
    assert "reg was 0.1, not 2" in dtmpm.fails(FIT, "--out=run", "--resume", "--reg=2")
    dtmpm(FIT, "--out=whole")
    monkeypatch.delattr("dtmpm.learners.tmpm.fit.find_start")
    dtmpm(FIT, "--out=run", "--resume")
    pd.testing.assert_frame_equal(dtmpm.export("run"), dtmpm.export("whole"))
    assert len(os.listdir("run")) == 2


def test_other_data_is_refused_but_can_start_afresh(dtmpm, stopped):
    stopped["y"][20] = 0
    assert "other data" in dtmpm.fails(FIT, "--out=run", "--resume")
    assert dtmpm.json(FIT, "--out=run")["labeled"] == 21
    assert len(os.listdir("run")) == 2


def test_resume_starts_a_missing_run_and_leaves_a_finished_one(dtmpm, table):
    command = "fit t.csv --label kind --out run --resume"
    summary, finished = dtmpm.json(command), sorted(os.listdir("run"))
    assert dtmpm.json(command) == summary
    assert sorted(os.listdir("run")) == finished  # Each attempt has a folder of its own.
    assert "other options" in dtmpm.fails(command, "--seed=1")
    Path("more.csv").write_text("id,label\n100,no\n")
    assert "other data or labels" in dtmpm.fails(command, "--labels=more.csv")
    assert len(os.listdir("run")) == 2


def test_of_two_fits_into_one_run_the_later_stands(dtmpm, store, monkeypatch):
    commit = RunWriter.commit

    def overtaken(*arguments):
        monkeypatch.setattr(RunWriter, "commit", commit)
        dtmpm("fit store --out run --method mpm")
        return commit(*arguments)

    monkeypatch.setattr(RunWriter, "commit", overtaken)
    assert "Another fit" in dtmpm.fails("fit store --out run", status=1)
    assert dtmpm.json("info run --verify")["method"] == "mpm"
    assert len(os.listdir("run")) == 2


def test_a_task_that_outlives_a_failed_fit_writes_nothing(dtmpm, store, monkeypatch):
    late = []

    def fail(*arguments):
        late.append(arguments)
        raise InputError("Bad row.")

    with monkeypatch.context() as patch:
        patch.setattr("dtmpm.runs.writer.write_block", fail)
        dtmpm.fails("fit store --out run")
    with pytest.raises(JobError, match="is gone"):
        write_block(*late[0])
    assert not Path("run").exists()


def test_what_such_a_task_was_just_writing_does_not_block_the_next_fit(dtmpm, store):
    Path("run/fit-0123456789ab/7").mkdir(parents=True)
    dtmpm("fit store --out run")
    assert not Path("run/fit-0123456789ab").exists()
