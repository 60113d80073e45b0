"""Open whatever holds the rows: a store, someone else's zarr group, tables, mail, a frame or an array."""

import os
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any

from dtmpm import files
from dtmpm.data.dataset import Dataset
from dtmpm.data.encoding import EMPTY, Encoding
from dtmpm.data.ingest.job import append_table, ingest, ingest_table, work_of_parsing
from dtmpm.data.ingest.summary import IngestSummary
from dtmpm.data.labels.keeper import Keeper
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.store.foreign import ForeignGroup, is_foreign
from dtmpm.data.store.manifest import is_marked
from dtmpm.data.store.tables import Store, is_store, open_store
from dtmpm.engine.cluster import require_visible
from dtmpm.errors import InputError

STORE, ZARR, TABLES, MAIL = "store", "zarr", "tables", "mail state"
RUN_MANIFEST, RUN_UNFINISHED = "run.json", "unfinished.json"
PROJECT_DATABASE = "project.sqlite"
RUN_STORE = "store"  # Where in its folder a run keeps the tables that it was fitted on.
_NO_OPTIONS = TableOptions()
_FOR_LABELS = ("unlabeled", "spellings")
_FOR_LABEL_FILES = (*_FOR_LABELS, "charset")


@dataclass(frozen=True)
class Input:
    """Files, and what kind of data they hold."""

    kind: str
    urls: tuple[str, ...]

    @classmethod
    def of(cls, sources: Sequence[str]) -> "Input":
        urls = tuple(map(files.absolute, sources))
        kinds = [_kind(url) for url in urls]
        if len(urls) > 1 and set(kinds) != {TABLES}:
            raise InputError("Only tables can be given several at a time. Give one store or zarr group.")
        return cls(kinds[0], urls)

    def size(self) -> int:
        """Return the work of one pass, in bytes of features."""
        if self.kind == TABLES:
            return work_of_parsing(self.urls)
        if self.kind == ZARR:
            group = ForeignGroup(self.urls[0])
            return work_of_pass(group.n_rows, group.n_columns, is_sparse=group.is_sparse)
        source = (_open_mail if self.kind == MAIL else open_store)(self.urls[0]).source()
        return work_of_pass(source.n_rows, source.n_features, is_sparse=source.is_sparse)

    @property
    def is_copied(self) -> bool:
        """Whether opening it writes a copy, which is then the place to find the same rows again."""
        return self.kind in (TABLES, MAIL)


def open_dataset(
    data: Any,
    table: TableOptions = _NO_OPTIONS,
    store: str = "",
    encoding: Encoding | None = None,
    *,
    has_label_files: bool = False,
) -> Dataset:
    """Open an `Input`, a path, a pandas or Dask frame, an array or a list of texts.

    What is not a store or a zarr group is first read into a new `store`. With an `encoding`, the rows are
    to be predicted, and their labels are not read. Some options hold for labels files too, so they are
    allowed beside any input that `has_label_files`.
    """
    if isinstance(data, str | os.PathLike):
        data = Input.of([os.fspath(data)])
    if not isinstance(data, Input):
        from dtmpm.data.readers.frames import open_held  # The commands mostly do without pandas.

        held, table = open_held(data, table)
        return _warned(ingest_table(held, store, table, encoding), encoding)
    if data.kind == TABLES:
        return _warned(ingest(data.urls, store, table, encoding=encoding, lasting=False), encoding)
    allowed = _FOR_LABEL_FILES if has_label_files else _FOR_LABELS if data.kind == ZARR else ()
    for name, value in chosen_options(table).items():
        if name not in allowed:
            flag = "--no-header" if value is False else f"--{name.replace('_', '-')}"
            raise InputError(f"{flag} applies to tables, and {data.urls[0]} is not one. Leave it out.")
    require_visible(*data.urls)
    if data.kind == MAIL:
        return _open_mail(data.urls[0], store)
    if data.kind == STORE:
        return open_store(data.urls[0])
    return ForeignGroup(data.urls[0], table.unlabeled, table.spellings)


def add_rows(
    store_url: str, data: Any, table: TableOptions = _NO_OPTIONS, skipped: Collection[str] = ()
) -> Store:
    """Add tables or held rows to a store, and return it as it then is. With ids, changed rows are replaced.

    `table` may repeat the options that the store was made with. Files with a `skipped` URL are not read.
    """
    store = open_store(store_url)
    update = store.manifest["id_type"] is not None
    if isinstance(data, str | os.PathLike):
        data = Input.of([os.fspath(data)])
    if not isinstance(data, Input):
        summary = _add_held(store, data, table, update)
    elif data.kind == TABLES:
        summary = ingest(data.urls, store.url, table, append=True, update=update, skipped=skipped)
    else:
        kind = "zarr group" if data.kind == ZARR else data.kind
        raise InputError(
            f"{data.urls[0]} is a {kind}, and only tables can be added. Give the new rows as a table."
        )
    return _warned(summary, None) if summary.files or summary.notes else summary.store


def _add_held(store: Store, data: Any, table: TableOptions, update: bool) -> IngestSummary:
    from dtmpm.data.readers.frames import has_no_rows, open_held, recognised

    if has_no_rows(data := recognised(data)):
        return IngestSummary(store, [])
    held, typed = open_held(data, table)
    # A frame's types decide only what the store has left open.
    undecided = {column.name for column in store.encoding.columns if column.kind == EMPTY}
    categorical = (*table.categorical, *undecided.intersection(typed.categorical))
    return append_table(held, store.url, replace(table, categorical=categorical), update=update)


def _open_mail(folder: str, copy: str = "") -> Dataset:
    # Mail is built on this layer. The import contract lists this as its one exception.
    from dtmpm.mail.dataset import open_mail_dataset

    return open_mail_dataset(folder, copy)


def keeper_of(url: str) -> Keeper | None:
    """Return the data's own ledger, if it has one and is there."""
    if not (files.is_local(url) and is_marked(url, MAIL)):
        return None
    from dtmpm.mail.dataset import open_keeper

    return open_keeper(url)


def _warned(summary: IngestSummary, encoding: Encoding | None) -> Store:
    for caveat in summary.caveats(learning=encoding is None):
        warnings.warn(caveat, stacklevel=3)
    return summary.store


def work_of_pass(n_rows: int, n_features: int, *, is_sparse: bool) -> int:
    return 4 * n_rows * (min(n_features, 256) if is_sparse else n_features)


def _kind(url: str) -> str:
    if files.is_remote_file(url):
        return TABLES
    if is_store(url):
        return STORE
    if is_marked(url, MAIL):
        return MAIL
    if is_foreign(url):
        return ZARR
    if any(files.exists(files.join(url, name)) for name in (RUN_MANIFEST, RUN_UNFINISHED)):
        raise InputError(f"{url} is a run, not data. Give a store, a table or a zarr group.")
    if files.is_local(url) and os.path.isfile(files.join(url, PROJECT_DATABASE)):
        raise InputError(f"{url} is a project, not data. Give a store, a table or a zarr group.")
    if any(files.exists(files.join(url, name)) for name in ("zarr.json", ".zgroup", ".zarray")):
        raise InputError(f"{url} is zarr, but has no array X. Give a group with arrays X and y.")
    if files.is_local(url) and all(os.path.isdir(files.join(url, name)) for name in ("cur", "new")):
        raise InputError(f"{url} is a Maildir. Give the state folder that `dtmpm mail sync` makes of it.")
    return TABLES


def chosen_options(table: TableOptions) -> dict[str, Any]:
    """Return the options that are not at their defaults, as JSON values."""
    values = {field.name: getattr(table, field.name) for field in fields(table)}
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in values.items()
        if value not in (None, ())
    }


@contextmanager
def opened(
    data: Input,
    table: TableOptions,
    beside: str,
    encoding: Encoding | None = None,
    *,
    has_label_files: bool = False,
) -> Iterator[Dataset]:
    """Open an input for the length of one job. Tables go into a hidden store next to the output `beside`."""
    scratch = files.partial_beside(beside)
    try:
        yield open_dataset(data, table, scratch, encoding, has_label_files=has_label_files)
    finally:
        files.remove(scratch)
