"""Faults that strike at a chosen file operation, through Python's audit events.

Each function is called in a new process before its program starts, so the product has no test hooks.
"""

import errno
import os
import resource
import signal
import sys
import time
from contextlib import suppress
from itertools import count

_CHANGES = {"os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.truncate", "shutil.rmtree"}


def _watch(folder, react):
    """Call react(event, path, flags) just before each file operation under `folder`."""

    def hook(event, arguments):
        if event != "open" and event not in _CHANGES:
            return
        path = str(arguments[0])
        # shutil.rmtree names each file relative to an open folder.
        within_removal = event in ("os.remove", "os.rmdir") and arguments[1] not in (None, -1)
        if path.startswith(str(folder)) or within_removal:
            react(event, path, arguments[2] if event == "open" else None)

    sys.addaudithook(hook)


def _at_change(folder, strike):
    """Call strike(path, flags) before each operation that changes something under `folder`."""

    def react(event, path, flags):
        reads = event == "open" and not flags & (os.O_WRONLY | os.O_RDWR)
        if not reads and not (event == "os.mkdir" and os.path.isdir(path)):
            strike(path, flags)

    _watch(folder, react)


def list_uses(folder):
    _watch(folder, lambda _event, path, _flags: print("used", path, flush=True))


def list_changes(folder):
    _at_change(folder, lambda path, _: print("change", path, file=sys.stderr, flush=True))


def signal_at_change(folder, position, number=signal.SIGKILL):
    """Strike before the change at `position`; or, if it opens a file, between opening and writing."""
    positions = count()

    def strike(path, flags):
        if next(positions) == position:
            if flags is not None and number == signal.SIGKILL:
                os.open(path, flags)
            os.kill(os.getpid(), number)

    _at_change(folder, strike)


def signal_at_name(folder, name, number):
    """Strike once, before the first change to a path that has `name` in it."""
    turns = count()

    def strike(path, _):
        if name in path.removeprefix(str(folder)) and next(turns) == 0:
            os.kill(os.getpid(), number)

    _at_change(folder, strike)


def fill_disk_at_change(folder, position):
    """From the change at `position` on, no file can be made."""
    positions = count()

    def strike(path, flags):
        if next(positions) >= position and flags is not None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    _at_change(folder, strike)


def limit_file_size(size):
    """Let the kernel cut writes short, as it does on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def die_once_in_each_pass(folder, journal):
    """Kill this worker in the second task of a pass, unless another has already died in that pass.

    `journal` is a folder where `log` is the driver's progress, one line a pass. Deaths are noted in it.
    """
    from distributed.worker import thread_state

    tasks = {}

    def react(_event, path, _flags):
        if (key := getattr(thread_state, "key", None)) and not path.startswith(str(journal)):
            lines = (journal / "log").read_text().splitlines()
            note = journal / f"death-{len(lines):02}"
            tasks.setdefault(note, set()).add(key)
            if len(tasks[note]) > 1 and not note.exists():
                note.write_text(lines[-1])
                os.kill(os.getpid(), signal.SIGKILL)

    _watch(folder, react)


def die_on_order(folder, order):
    """Once the file `order` exists, the first worker to write under `folder` takes it and is killed."""

    def strike(*_):
        with suppress(FileNotFoundError):
            order.unlink()
            os.kill(os.getpid(), signal.SIGKILL)

    _at_change(folder, strike)


def stall(folder, note):
    """Hold this worker at its first task's first file, and write `note`, until `note` is removed."""
    from distributed.worker import thread_state

    turns = count()

    def react(*_):
        if getattr(thread_state, "key", None) and next(turns) == 0:
            note.touch()
            while note.exists():
                time.sleep(0.05)

    _watch(folder, react)


def uninstall():
    for name in [name for name in sys.modules if name.partition(".")[0] == "dtmpm"]:
        del sys.modules[name]
    sys.modules["dtmpm"] = None


def pose_as_version(version):
    sys.modules["dtmpm"].__version__ = version
