"""Let `-`, or a pipe, stand for a table."""

import argparse
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from dtmpm.errors import InputError

_STANDARD_INPUT = ("-", "/dev/stdin")


@contextmanager
def spooled_inputs(args: argparse.Namespace) -> Iterator[None]:
    """Put temporary files in place of pipes among the inputs: a table is read in parts, and perhaps twice."""
    sources = getattr(args, "sources", None) or getattr(args, "inputs", None) or []
    with ExitStack() as stack:
        for at, source in enumerate(sources):
            if source in _STANDARD_INPUT or source.startswith("/dev/fd/") or _is_pipe(source):
                import tempfile  # Late, as a sync of nothing new counts every import.

                sources[at] = _copy(source, stack.enter_context(tempfile.TemporaryDirectory(prefix="dtmpm-")))
        yield


def _copy(source: str, folder: str) -> str:
    is_standard = source in _STANDARD_INPUT
    if is_standard and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("Nothing is piped to standard input. Pipe a table to dtmpm, or name a file.")
    path = os.path.join(folder, "standard input" if is_standard else "pipe")
    with open(path, "wb") as copy, ExitStack() as stack:
        shutil.copyfileobj(sys.stdin.buffer if is_standard else stack.enter_context(open(source, "rb")), copy)
    return path


def _is_pipe(source: str) -> bool:
    return os.path.exists(source) and stat.S_ISFIFO(os.stat(source).st_mode)
