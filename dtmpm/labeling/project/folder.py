"""A project's folder: making and opening it, its rows, and its labels as a fit takes them."""

import os
import re
import uuid
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from typing import Any

import locket
import numpy as np
import pyarrow as pa

from dtmpm import files
from dtmpm.core.arrays import UNLABELED
from dtmpm.core.origins import ORIGINS
from dtmpm.data.dataset import Dataset
from dtmpm.data.encoding import TEXT
from dtmpm.data.inputs import MAIL, PROJECT_DATABASE, TABLES, Input, chosen_options, open_dataset
from dtmpm.data.labels.overlay import Labels
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.sources import find_files
from dtmpm.data.store.manifest import digest, is_marked
from dtmpm.data.store.tables import Store
from dtmpm.engine.cluster import connect
from dtmpm.engine.source import Block
from dtmpm.errors import InputError, JobError, Remedy
from dtmpm.labeling.ledger import now
from dtmpm.labeling.project import sharing
from dtmpm.labeling.project.actions import START, Author, Entry
from dtmpm.labeling.project.database import PROJECT_VERSION, Database, require_shared_locks
from dtmpm.labeling.project.ledger import ProjectLedger
from dtmpm.labeling.project.log import LabelLog
from dtmpm.labeling.project.migration import upgrade
from dtmpm.labeling.project.rows import MAX_COLUMNS, KnownRows
from dtmpm.labeling.project.search import column_names
from dtmpm.outputs import keep_private, placing, require_apart
from dtmpm.runs.run import Run, open_run

EXPORTS = "exports"
MAX_STORED_LABELS = 100_000
REFRESH = Remedy("refresh", True, "to read it again and keep the labels")

_LOCK = "lock"
COPY = re.compile("data-[0-9a-f]{12}")
_UNFINISHED = re.compile(rf"{_LOCK}|{COPY.pattern}|\.{PROJECT_DATABASE}\..*")


def is_project(url: str) -> bool:
    return files.is_local(url) and os.path.isfile(files.join(files.absolute(url), PROJECT_DATABASE))


class Workspace:
    """An open project. Any number of threads and processes may each have one."""

    def __init__(self, folder: str, workers: int | None = None, scheduler: str | None = None) -> None:
        self.folder, self.workers, self.scheduler = files.absolute(folder), workers, scheduler
        if not is_project(self.folder):
            raise InputError(f"{self.folder} is not a project. To start one there, give it the data too.")
        require_shared_locks(self.folder)
        self.db, self.runs = Database(self.path(PROJECT_DATABASE)), self.path("runs")
        self.log, self.ledger = LabelLog(self.db), ProjectLedger(self.db)
        self._opened: tuple[str, Dataset] | None = None
        self._run: tuple[object, Run] | None = None
        if self.db.version < PROJECT_VERSION:
            with suppress(InputError, OSError):  # The source may be gone.
                if urls := self.about["urls"]:
                    keep_private(self.folder, Input.of(urls))
            upgrade(self.db, self.run_of)
        self.catch_up()

    def catch_up(self) -> None:
        """Exchange answers with the mail state that the project is on, if it is on one."""
        if (copy := self.about["copy"]) and is_marked(self.path(copy), MAIL):
            self.db.before_commit = partial(sharing.tell, weakref.proxy(self))
            sharing.hear(self)

    def path(self, *names: object) -> str:
        return files.join(self.folder, *names)

    @property
    def about(self) -> dict[str, Any]:
        """What `read_data` noted."""
        return self.db.fact("data")

    @property
    def seed(self) -> int:
        return self.db.fact("seed")

    @property
    def numbering(self) -> str:
        """It changes when rows may have got other numbers."""
        return self.db.fact("numbering", "")

    @property
    def input(self) -> Input:
        """Where the rows are: in the project's own copy, or in a store that it was given."""
        about = self.about
        return Input.of([self.path(about["copy"])] if about["copy"] else about["urls"])

    @property
    def reopening_options(self) -> dict[str, Any]:
        return {} if self.about["copy"] else self.about["options"]

    @property
    def dataset(self) -> Dataset:
        return self._open()[1]

    @property
    def rows(self) -> KnownRows:
        return KnownRows(self.db, *self._open())

    def close_dataset(self) -> None:
        """Its next use opens it again, and so notices if someone else has rewritten it."""
        self._opened = None

    def _open(self) -> tuple[str, Dataset]:
        version = self.db.fact("data_version")
        if self._opened is None or self._opened[0] != version:
            data = self.input
            if data.kind == TABLES:
                raise InputError(f"The project's rows were in {data.urls[0]}, which is gone. Put it back.")
            dataset = open_dataset(data, TableOptions(**self.reopening_options))
            if dataset.identity != self.about["identity"] and self.about["copy"]:
                raise InputError(
                    f"An update of {self.folder} has not finished. Wait for it, or run it again."
                )
            if dataset.identity != self.about["identity"]:
                raise InputError(f"{data.urls[0]} has changed since the project read it.", REFRESH)
            self._opened = version, dataset
        return self._opened

    @property
    def last_fit(self) -> Any:
        """The record of the newest run, or None."""
        return self.db.first("SELECT * FROM runs ORDER BY run DESC LIMIT 1")

    def run_of(self, record: Any) -> Run:
        key = record["folder"], self.db.fact("data_version"), self.db.fact("run_version")
        if self._run is None or self._run[0] != key:
            run = open_run(files.join(self.runs, record["folder"]))
            run.summary["input"]["urls"] = list(self.input.urls)  # The project may have been moved.
            self._run = key, run
        return self._run[1]

    @property
    def sources(self) -> list[str]:
        return [*self.about["urls"], *self.input.urls]

    def require_apart(self, out: str) -> None:
        """Refuse an output that would replace the data, or any of the project but its exports."""
        is_export = os.path.dirname(files.absolute(out)) == self.path(EXPORTS)
        require_apart(out, self.sources if is_export else [self.folder, *self.sources])

    def cluster(self, *preload: str, share: float = 1.0) -> AbstractContextManager[Any]:
        """For a pass over this share of the rows."""
        return connect(self.workers, self.scheduler, size=share * self.input.size(), preload=preload)

    def lock(self) -> AbstractContextManager[Any]:
        """Held by whoever replaces the rows, the run or the audit. Labelling does not wait for it."""
        return locket.lock_file(self.path(_LOCK))

    def source_notice(self) -> InputError | None:
        """Say so if the data is no longer what the project read."""
        about = self.about
        if not about["urls"] or about.get("is_updated"):
            return None
        where, goes_on = about["urls"][0], " The project goes on with its own copy." * bool(about["copy"])
        try:
            stamp = stamp_of(Input.of(about["urls"]), TableOptions(**about["options"]))
        except (InputError, JobError, OSError):
            return InputError(f"{where} is gone or cannot be read.{goes_on}")
        if stamp == about["stamp"]:
            return None
        return InputError(f"{where} has changed since the project read it.{goes_on}", REFRESH)


def as_labels(entries: Mapping[int, Entry]) -> Labels:
    return Labels.of(
        {row: (each.label, ORIGINS.index(each.origin)) for row, each in entries.items() if each.label}
    )


def create(
    folder: str,
    data: Any,
    table: TableOptions,
    *,
    classes: Sequence[str] = (),
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
) -> bool:
    """Make a project, which appears whole or not at all. Return False if there is one already."""
    if not files.is_local(folder):
        raise InputError(f"A project must be on a local disk, and {folder} is not. Its data may be remote.")
    folder = files.absolute(folder)
    if is_project(folder):
        return False
    if os.path.isfile(folder) or not all(map(_UNFINISHED.fullmatch, files.names_in(folder))):
        if is_project(folder):
            return False
        raise InputError(f"{folder} exists and is not a project, so it is left alone. Choose another folder.")
    require_shared_locks(folder)
    with placing(files.join(folder, _LOCK)), _claimed(folder):
        if is_project(folder):
            return False
        draft = files.partial_beside(files.join(folder, PROJECT_DATABASE))
        with closing(Database(draft, new=True)) as database:
            LabelLog(database).add_classes(classes, Author(START), kind=START)
            with read_data(folder, data, table, workers, scheduler) as (dataset, about):
                database.note(created=now(), seed=seed, strict=bool(classes))
                database.note(data=about, data_version=uuid.uuid4().hex)
                adopt_labels(database, dataset)
        files.remove(f"{draft}-journal")
        os.replace(draft, files.join(folder, PROJECT_DATABASE))
    return True


@contextmanager
def _claimed(folder: str) -> Iterator[None]:
    """Keep others from making the project too, and clear away any attempt that did not finish."""

    def sweep(*kept: str) -> None:
        if not is_project(folder):
            for name in filter(_UNFINISHED.fullmatch, set(files.names_in(folder)) - set(kept)):
                files.remove(files.join(folder, name))

    os.makedirs(folder, exist_ok=True)
    with locket.lock_file(files.join(folder, _LOCK)):
        sweep(_LOCK)
        try:
            yield
        finally:
            sweep()


def as_input(data: Any) -> Any:
    """Return an `Input` for a path. A frame, an array or a list of texts stays as it is."""
    return Input.of([os.fspath(data)]) if isinstance(data, str | os.PathLike) else data


@contextmanager
def read_data(
    folder: str, data: Any, table: TableOptions, workers: int | None, scheduler: str | None
) -> Iterator[tuple[Dataset, dict[str, Any]]]:
    """Open the data, copying it into the project unless it is a store. A failure takes the copy back."""
    data, copy = as_input(data), f"data-{uuid.uuid4().hex[:12]}"
    is_files = isinstance(data, Input)
    stamp = stamp_of(data, table) if is_files else stamp_of_held(data)
    keep_private(folder, data if is_files else None)
    try:
        with connect(workers, scheduler, size=data.size() if is_files else 0, preload=[__name__]):
            dataset = open_dataset(data, table, files.join(folder, copy), has_label_files=True)
            if not is_files or data.is_copied:
                files.sync_folder(files.join(folder, copy))
            source = dataset.source()
            if source.n_labeled > MAX_STORED_LABELS:
                raise InputError(
                    f"The data has {source.n_labeled:,} labels, and a project starts from "
                    f"{MAX_STORED_LABELS:,} at most. With so many, fit it directly."
                )
            about = {
                "urls": list(data.urls) if is_files else [],
                "copy": copy if not is_files or data.is_copied else None,
                "options": chosen_options(table),
                "stamp": stamp,
                "identity": dataset.identity,
                "rows": source.n_rows,
                "columns": column_names(dataset)[:MAX_COLUMNS],
                "texts": [column.name for column in dataset.encoding.columns if column.kind == TEXT],
                "whole_ids": pa.types.is_integer(source.parts[0].ids().type),
                **({"segments": segments_stamp(dataset)} if isinstance(dataset, Store) else {}),
            }
            yield dataset, about
    except BaseException:
        files.remove(files.join(folder, copy))
        raise


def segments_stamp(store: Store, count: int | None = None) -> list[Any]:
    """Return a JSON value by which a store can later be seen to begin with the same rows."""
    segments = store.segments[:count]
    return [len(segments), digest([segment.digest for segment in segments])]


def stamp_of_held(data: Any) -> str:
    from dask.base import tokenize

    return tokenize(data)


def stamp_of(data: Input, table: TableOptions) -> Any:
    """Return a JSON value that changes when the files do, without reading them."""
    if data.kind != TABLES:
        dataset = open_dataset(data, table)
        return getattr(dataset, "stamp", None) or dataset.identity
    stamps = {}
    for file in find_files(data.urls, are_documents=bool(table.documents)):
        filesystem, path = files.filesystem(file.url)
        info = filesystem.info(os.path.realpath(path) if files.is_local(file.url) else path)
        stamps[file.url] = [file.size, info.get("ETag") or info.get("mtime")]
        # SQLite commits to this file first, and may leave the database itself as it is for days.
        if files.is_local(file.url) and (log := files.stamp(f"{file.url}-wal")) and log[0]:
            stamps[file.url] += log[:2]
    return stamps


def adopt_labels(database: Database, dataset: Dataset, first_row: int = 0) -> None:
    """Copy into the log the labels that the data holds, where no one has answered for the row."""
    source, log = dataset.source(), LabelLog(database)
    if not source.n_labeled:
        return
    new = np.flatnonzero(np.cumsum(source.sizes) > first_row).tolist()
    blocks = source.scan(_labels_in, None, reads_features=False, only=new)
    held = dict(pair for found in blocks for pair in found)
    answered = {row for row, entry in log.current(held).items() if entry.kind != START}
    rows = [row for row in held if row not in answered]
    KnownRows(database, database.fact("data_version"), dataset).ids(rows)
    origins = dict(zip(rows, np.take(ORIGINS, source.origins.of(np.array(rows, int))).tolist(), strict=True))
    names = log.renamed(dataset.classes, since=0) or dataset.classes
    log.add_classes(names, Author(START), kind=START)
    log.record({row: names[held[row]] for row in rows}, origins, Author(START), kind=START)


def _labels_in(block: Block) -> list[tuple[int, int]]:
    labels = block.labels()
    rows = np.flatnonzero(labels != UNLABELED)
    return list(zip((rows + block.start).tolist(), labels[rows].tolist(), strict=True))
