import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest

from dtmpm.cli.main import COMMANDS


def imported_by(code, cwd=None):
    script = f"import sys\n{code}\nprint('modules', *sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, cwd=cwd
    )
    return set(printed.stdout.splitlines()[-1].split())


def test_help_imports_no_heavy_library():
    modules = imported_by("from dtmpm.cli.main import main; main(['--help']); main(['fit', '--help'])")
    assert "dtmpm.cli.fit" in modules
    assert not modules & {"numpy", "pandas", "dask", "pyarrow", "fsspec", "numba"}


def test_a_small_fit_needs_no_cluster_and_no_plots(table):
    modules = imported_by("from dtmpm.cli.main import main; main('fit t.csv --label kind --out run'.split())")
    assert Path("run/run.json").exists()
    assert not modules & {"matplotlib", "distributed"}


def test_an_export_needs_no_learner_and_no_cluster(table, dtmpm):
    dtmpm("fit t.csv --label kind --out run")
    modules = imported_by("from dtmpm.cli.main import main; main('export run --out o.parquet'.split())")
    assert Path("o.parquet").exists()
    assert not modules & {"distributed", "numba", "sklearn", "zarr"}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, dtmpm):
    assert command in dtmpm("--help").out
    assert dtmpm(command, "--help").out.startswith(f"usage: dtmpm {command}")


@pytest.mark.parametrize(
    ("command", "phrase"),
    [
        ("", "COMMAND"),
        ("fit store", "--out"),
        ("fit store --out run --meth tmpm", "--meth"),
        ("fit store --out run --workers 0", "--workers"),
        ("fit store --out run --workers 2 --scheduler tcp://127.0.0.1:1", "not allowed"),
        ("fit store --out run --set C3", "NAME=VALUE"),
        ("fit store --out run --reg 1 --set reg=2", "twice"),
        ("fit store --out=", "--out: it is empty"),
        ("demo --rows 3", "at least 100"),
    ],
)
def test_bad_usage_gets_one_line(command, phrase, dtmpm):
    printed = dtmpm(command, status=2)
    assert len(printed.err.splitlines()) == 1
    assert phrase in printed.err


@pytest.mark.parametrize(
    ("error", "phrase"),
    [
        (OSError(errno.ENOSPC, "No space", "/data/x"), "disk is full"),
        (PermissionError(errno.EACCES, "Permission denied", "/data/x"), "Permission denied (/data/x)"),
        (ImportError("Install s3fs to access S3"), "dtmpm[s3]"),
        (MemoryError(), "Out of memory"),
        (KeyError("bug"), "--traceback"),
    ],
)
def test_a_traceback_comes_only_when_asked_for(error, phrase, dtmpm, monkeypatch):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("dtmpm.runs.info.info", fail)
    plain = dtmpm("info x", status=1).err
    assert phrase in plain
    assert len(plain.splitlines()) == 1
    assert "Traceback" in dtmpm("info x --traceback", status=1).err


def test_sigterm_stops_a_command_and_the_handler_is_put_back(dtmpm, monkeypatch):
    before = signal.getsignal(signal.SIGTERM)
    monkeypatch.setattr("dtmpm.runs.info.info", lambda *_, **__: os.kill(os.getpid(), signal.SIGTERM))
    assert dtmpm.fails("info x", status=1) == "dtmpm: Stopped."
    assert signal.getsignal(signal.SIGTERM) == before


def test_ctrl_c_at_a_terminal_ends_the_local_workers_without_a_traceback(dtmpm):
    command = [sys.executable, "-m", "dtmpm", "demo", "--workers", "1"]
    as_in_a_terminal = {
        "process_group": 0,
        "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    }
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **as_in_a_terminal) as job:
        job.stderr.readline()
        children = psutil.Process(job.pid).children()
        os.killpg(job.pid, signal.SIGINT)
        printed = job.stderr.read()  # It ends only when every process that shares it has.
    assert children
    assert job.returncode == 1
    assert "Traceback" not in printed
    assert printed.splitlines()[-1].startswith("dtmpm: Stopped.")


def test_the_demo_ends_with_its_error_and_leaves_nothing(dtmpm):
    printed = dtmpm("demo --rows 3000")
    assert printed.out.splitlines()[-1].startswith("Error against the truth: ")
    assert "\r" not in printed.err
    assert not os.listdir()


def test_the_demo_on_a_cluster_comes_near_the_least_error(dtmpm, cluster):
    summary = dtmpm.json("demo --rows 130000 --out kept --scheduler", cluster.scheduler_address)
    # A draw of twenty labels costs 0.8 points on average, and up to 2.6.
    assert summary["least_error"] - 0.005 < summary["error"] < summary["least_error"] + 0.03
    assert pd.read_csv("kept/labels.csv")["id"].tolist() == list(range(130_000))
    assert "--overwrite" in dtmpm.fails("demo --out kept")


@pytest.mark.parametrize(
    "command",
    ["info foo://x", "ingest foo://x --out s", "ingest t.csv --out foo://x", "fit t.csv --out foo://x"],
)
def test_an_unknown_protocol_is_bad_input(dtmpm, table, command):
    assert "foo. Give a local path" in dtmpm.fails(command)


def test_a_bad_scheduler_address_leaves_dask_as_it_was(dtmpm, table):
    assert "--scheduler foo://x" in dtmpm.fails("ingest t.csv --out store --scheduler foo://x")
    assert dtmpm.json("ingest t.csv --out store")["rows"] == len(table)
