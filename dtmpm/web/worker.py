"""A second process for fits and passes, so that a key press never waits for Python's lock behind them."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from dtmpm.core.blas import one_blas_thread
from dtmpm.engine.progress import report_progress
from dtmpm.errors import DtmpmWarning, JobError
from dtmpm.labeling.project.folder import Workspace

Explain = Callable[[BaseException], str]

_STEP, _RESULT, _PROBLEM = range(3)
_STOP_SECONDS = 10


class Worker:
    """Runs the methods of `Tasks`, one at a time. If the process dies, the next call starts another."""

    def __init__(self, space: Workspace, explain: Explain) -> None:
        self._arguments = space.folder, space.workers, space.scheduler, explain
        self._process: Any = None
        self._is_closed = False
        self._lock = threading.Lock()
        self.step: dict[str, Any] | None = None

    def call(self, name: str, *arguments: Any) -> Any:
        """Any failure comes back as a JobError in plain words."""
        try:
            self._start()
            self._pipe.send((name, arguments))
            while (message := self._pipe.recv())[0] == _STEP:
                self.step = message[1]
        except (EOFError, OSError):
            self._stop()
            raise JobError(
                "The process that fits the model was stopped, perhaps for lack of memory."
            ) from None
        finally:
            self.step = None
        if message[0] == _PROBLEM:
            raise JobError(message[1])
        return message[1]

    def _start(self) -> None:
        with self._lock:
            if self._is_closed:
                raise EOFError
            if self._process is None or not self._process.is_alive():
                context = multiprocessing.get_context("spawn")
                self._pipe, far_end = context.Pipe()
                self._process = context.Process(target=_serve, args=(far_end, *self._arguments))
                self._process.start()
                far_end.close()

    def _stop(self) -> None:
        with self._lock:
            if self._process is not None:
                self._process.terminate()
                self._process.join(_STOP_SECONDS)
                self._process.kill()
                self._process = None

    def close(self) -> None:
        self._is_closed = True
        self._stop()


def _serve(
    pipe: Connection, folder: str, workers: int | None, scheduler: str | None, explain: Explain
) -> None:
    # Ctrl-C is for the server, which then sends SIGTERM. That unwinds a job, with its cluster and its files.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_end_with_server, daemon=True).start()
    warnings.simplefilter("ignore", DtmpmWarning)  # The page shows those of a fit and a certificate itself.

    def tell(title: str, done: int, total: int) -> None:
        pipe.send((_STEP, {"title": title, "done": done, "total": total}))

    with suppress(KeyboardInterrupt, EOFError, BrokenPipeError), one_blas_thread(), report_progress(tell):
        from dtmpm.web.tasks import Tasks

        tasks = Tasks(Workspace(folder, workers, scheduler))
        while True:
            name, arguments = pipe.recv()
            try:
                pipe.send((_RESULT, getattr(tasks, name)(*arguments)))
            except Exception as error:
                pipe.send((_PROBLEM, explain(error)))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _end_with_server() -> None:
    if server := multiprocessing.parent_process():
        server.join()
        os.kill(os.getpid(), signal.SIGTERM)
