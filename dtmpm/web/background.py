"""Keep the worker busy: jobs that the user asked for, and a refit whenever the labels have changed."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from dtmpm.errors import InputError, JobError
from dtmpm.labeling.project.folder import Workspace
from dtmpm.web.messages import Outlook
from dtmpm.web.worker import Explain, Worker


class Background:
    def __init__(self, space: Workspace, explain: Explain) -> None:
        self._space, self._worker = space, Worker(space, explain)
        self._turns = ThreadPoolExecutor(1, "dtmpm-background")
        self._lock = threading.Lock()
        self._advice: Future[None] | None = None
        self._advised: Any = None
        self._problem: str | None = None
        self._job: dict[str, Any] | None = None
        self.outlook = Outlook()

    def _moment(self) -> Any:
        """Another program may also draw an audit, fit or update."""
        db = self._space.db
        newest = db.value("SELECT (SELECT count(*) FROM evidence) || ' ' || (SELECT count(*) FROM runs)")
        return self._space.log.head, db.fact("data_version"), newest

    def nudge(self) -> None:
        """Start a refit if one is due. Labels that come while it runs are left for the next."""
        with self._lock:
            if (self._advice is None or self._advice.done()) and self._moment() != self._advised:
                self._advice = self._turns.submit(self._advise)

    def _advise(self) -> None:
        moment = self._moment()
        try:
            self.outlook, self._problem = self._worker.call("advise"), None
        except JobError as error:
            self._problem = str(error)
        self._advised = moment

    def retry(self) -> None:
        self._advised = self._problem = None

    def model(self) -> dict[str, Any]:
        is_busy = self._moment() != self._advised
        is_first = is_busy and not self._space.db.value(
            "SELECT value != 'null' FROM facts WHERE name = 'queue'"
        )
        return {
            "status": "preparing" if is_first else "fitting" if is_busy else "ready",
            "step": self._worker.step if is_first else None,
            "labels": self.outlook.progress["labels"] if self.outlook.progress else None,
            "problem": self._problem,
        }

    def guess(self, row: int) -> list[tuple[str, float]]:
        return self.outlook.guesses.get(row) or self._turns.submit(self._worker.call, "guess", row).result()

    def start(self, key: str, kind: str, *arguments: Any) -> None:
        with self._lock:
            if self._job and self._job["key"] == key:
                return
            if self._job and self._job["is_running"]:
                raise InputError("Another job is still running. Wait for it to end.")
            self._job = {"key": key, "kind": kind, "is_running": True, "problem": None}
            self._turns.submit(self._run, self._job, kind, arguments)

    def _run(self, job: dict[str, Any], kind: str, arguments: tuple[Any, ...]) -> None:
        try:
            self._worker.call(kind, *arguments)
        except JobError as error:
            job["problem"] = str(error)
        self._advised = None  # A new run or audit changes which labels train the model.
        job["is_running"] = False

    def job(self) -> dict[str, Any] | None:
        return self._job and {**self._job, "step": self._worker.step}

    def close(self) -> None:
        self._worker.close()
        self._turns.shutdown(cancel_futures=True)
