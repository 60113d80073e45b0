"""Real processes, cheaply: each is forked from a server that has already done its imports."""

import multiprocessing
import os
import signal
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

PATIENCE = 240  # Seconds. Only a test that has already failed waits this long.

_PROGRAMS = {"dask": "dask.cli:run_cli", "dtmpm": "dtmpm.cli.main:main"}
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "dask.cli",
        "distributed.cli.dask_worker",
        "dtmpm.cli.main",
        "dtmpm.runs.export",
        "dtmpm.runs.fit",
        "dtmpm.runs.info",
        "dtmpm.data.ingest.job",
        "dtmpm.learners.tmpm.fit",
        "pandas",
        "pytest",
        "s3fs",
    ]
)


def isolated_environment(folder):
    """Keep the developer's own cluster and cloud account out of the tests' reach."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "DASK_"))} | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "HOME": str(folder),
        "AWS_EC2_METADATA_DISABLED": "true",
        "DASK_TEMPORARY_DIRECTORY": str(folder),
    }


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


@dataclass
class Process:
    child: multiprocessing.Process
    log: Path

    @property
    def running(self):
        return self.child.is_alive()

    @property
    def status(self):
        """Wait for the end, and return the exit status, or minus the fatal signal."""
        self.child.join(PATIENCE)
        assert not self.running, f"still running:\n{self.errors}"
        return self.child.exitcode

    @property
    def errors(self):
        return self.log.read_text()

    @property
    def output(self):
        return self.log.with_suffix(".out").read_text()

    def send(self, number):
        os.kill(self.child.pid, number)

    def kill(self):
        if self.running:
            self.send(signal.SIGKILL)
        self.child.join()


class Processes(ExitStack):
    """Starts programs with their output in `folder`, and kills those that are left at the end."""

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)
        self.started = 0

    def start(self, program, *arguments, env=(), prepare=None):
        """`prepare` is called in the new process before the program."""
        self.started += 1
        log = self.folder / f"{self.started}-{program}.log"
        log.touch()
        environment = isolated_environment(self.folder) | dict(env)
        command = [program, *map(str, arguments)]
        process = Process(_context.Process(target=_become, args=(command, environment, prepare, log)), log)
        process.child.start()
        self.callback(process.kill)
        return process

    def dtmpm(self, *arguments, **options):
        """Run a command that must succeed."""
        process = self.start("dtmpm", *arguments, **options)
        assert process.status == 0, process.errors
        return process


def _become(command, environment, prepare, log):
    import dask.config

    for stream, path in ((1, log.with_suffix(".out")), (2, log)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    os.environ.clear()
    os.environ.update(environment)
    dask.config.refresh(paths=[environment.get("DASK_CONFIG", os.devnull)])
    sys.argv = command
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background test run inherits none.
    if prepare is not None:
        prepare()
    module, function = _PROGRAMS[command[0]].split(":")
    sys.exit(getattr(import_module(module), function)())


class Cluster:
    """`dask scheduler` on loopback, and `dask worker` on demand."""

    _LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")

    def __init__(self, processes):
        self.processes = processes
        self.file = processes.folder / f"scheduler-{processes.started}.json"
        self.scheduler = processes.start(
            "dask", "scheduler", "--port", 0, "--scheduler-file", self.file, *self._LOOPBACK
        )
        wait_until(lambda: self.file.exists() and self.file.read_text().endswith("}"), "the scheduler")
        self.option = ("--scheduler", self.file)

    def add_worker(self, **options):
        arguments = ("--scheduler-file", self.file, "--no-nanny", "--nthreads", 1, *self._LOOPBACK)
        worker = self.processes.start("dask", "worker", *arguments, **options)
        wait_until(lambda: "Registered to" in worker.errors or not worker.running, "a worker")
        return worker
