"""The `dtmpm` command: find the subcommand, run it, and turn its outcome into an exit status."""

import argparse
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, NoReturn

from dtmpm import __version__
from dtmpm.cli.failures import explain
from dtmpm.cli.pipes import spooled_inputs
from dtmpm.cli.printing import note
from dtmpm.cli.process import prepare_process
from dtmpm.core.blas import one_blas_thread
from dtmpm.errors import DtmpmWarning, InputError

# Each is the module of that name in this package, with `add_arguments(parser)` and `run(args)`.
# A module imports its job inside `run`, so that help and usage errors need no heavy library.
COMMANDS = {
    "demo": "label generated rows from end to end, and show the error",
    "label": "label rows on a local page, from a file to a certificate",
    "ingest": "read tables into a store",
    "fit": "label every row from the labelled ones",
    "export": "write the labels of a run to CSV or Parquet",
    "predict": "label new rows with the model of a run",
    "suggest": "choose the rows most worth labelling",
    "audit": "draw a random sample of a run to check",
    "certify": "turn a filled audit into a guarantee",
    "finish": "ask a program for labels until a project is within a limit",
    "update": "take new rows and answers into a project, and keep its guarantee",
    "report": "describe a run in one HTML page",
    "info": "describe or verify a store or a run",
    "mail": "keep a mail archive labelled as spam or ham",
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a similar option is added.
        super().__init__(**options, allow_abbrev=False)
        self.add_argument(
            "--traceback", action="store_true", default=argparse.SUPPRESS, help="show where an error arose"
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def build_parser(names: Iterable[str] = COMMANDS) -> argparse.ArgumentParser:
    parser = _Parser(prog="dtmpm", description="Label millions of rows from a few dozen labelled ones.")
    parser.add_argument("--version", action="version", version=f"dtmpm {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in names:
        module = import_module(f"dtmpm.cli.{name}")
        command = commands.add_parser(name, help=COMMANDS[name], description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Without `argv`, the process is the command's own."""
    if argv is None:
        prepare_process()
    args = None
    try:
        words = sys.argv[1:] if argv is None else argv
        # A command does not wait for the others' modules.
        args = build_parser(COMMANDS.keys() & words[:1] or COMMANDS).parse_args(words)
        with _stopped_by_sigterm(), one_blas_thread(), _reporting(), spooled_inputs(args):
            status = args.run(args) or 0
        sys.stdout.flush()
        return status
    except SystemExit as stop:
        return int(stop.code or 0)
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (Exception, KeyboardInterrupt) as error:
        if hasattr(args, "traceback"):
            sys.excepthook(type(error), error, error.__traceback__)
        status, message = explain(error)
        note(f"dtmpm: {message}")
        return status


@contextmanager
def _stopped_by_sigterm() -> Iterator[None]:
    """Treat a batch system's SIGTERM as Ctrl-C, so that workers and unfinished files are put away."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def _reporting() -> Iterator[None]:
    """Send progress and warnings to standard error, as plain lines. No warning is printed twice."""
    from dtmpm.engine.progress import show_progress

    with show_progress(), warnings.catch_warnings():
        warnings.simplefilter("always", DtmpmWarning)
        once = cache(note)
        warnings.showwarning = lambda message, *_, **__: once(f"Warning: {message}")
        yield
