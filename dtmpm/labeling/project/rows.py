"""The ids and values of the rows that a project has met, kept so that showing one reads no stored block."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.data.dataset import Dataset
from dtmpm.data.ids import find_ids
from dtmpm.data.labels.answers import only_row
from dtmpm.data.readers.columns import in_full
from dtmpm.data.readers.spelling import CUT_MARK
from dtmpm.engine.progress import tracked
from dtmpm.engine.source import row_spans
from dtmpm.errors import DamagedDataError, JobError
from dtmpm.labeling.project.database import Database
from dtmpm.runs.rows import ids_of

MAX_COLUMNS = 1_000
MAX_CHARACTERS = 32_000

_CELLS_AT_ONCE = 200_000
_AMONG = "IN (SELECT value FROM json_each(?))"

Cells = list[str | None]


class KnownRows:
    """The rows of one `version` of the data. A refresh gives them other numbers."""

    def __init__(self, database: Database, version: str, dataset: Dataset) -> None:
        self._db, self._version, self.dataset = database, version, dataset

    @contextmanager
    def steady(self) -> Iterator[None]:
        """A transaction in which the row numbers that were found here still hold."""
        with self._db.transaction():
            if self._db.fact("data_version") != self._version:
                raise JobError(
                    "The project's data was read again meanwhile, so nothing was saved. Try again."
                )
            yield

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """A refresh removes the old rows, which is no damage."""
        try:
            yield
        except DamagedDataError:
            with self.steady():
                raise

    def ids(self, rows: Sequence[int]) -> list[str]:
        known = self._column("id", rows)
        if new := sorted(set(rows) - known.keys()):
            with self._reading():
                found = dict(zip(new, ids_of(self.dataset.source(), np.array(new)), strict=True))
            self._keep(found)
            known |= found
        return [known[row] for row in rows]

    def find(self, ids: Collection[str]) -> dict[str, int]:
        """Return the row of each id. Those not met before cost a pass over the ids."""
        sql = f"SELECT id, row FROM rows WHERE row >= 0 AND id {_AMONG} GROUP BY id HAVING count(*) = 1"
        known = dict(map(tuple, self._db.query(sql, json.dumps(list(ids)))))
        if new := [id_ for id_ in ids if id_ not in known]:
            with self._reading():
                matches, encoding = find_ids(self.dataset.source(), new), self.dataset.encoding
            found = {id_: only_row(matches[id_], id_, "The request", encoding) for id_ in new}
            self._keep({each.row_number: each.id for each in found.values()})
            known |= {id_: each.row_number for id_, each in found.items()}
        return known

    def cells(self, rows: Sequence[int]) -> list[Cells]:
        self.fetch(rows)
        known = self._column("cells", rows)
        return [json.loads(known[row]) for row in rows]

    def fetch(self, rows: Sequence[int], title: str | None = None) -> None:
        """Read the values of the rows that lack them."""
        self.ids(rows)
        sql = f"SELECT row FROM rows WHERE cells IS NULL AND row {_AMONG} ORDER BY row"
        new = [row for (row,) in self._db.query(sql, json.dumps(list(rows)))]
        width = max(len(self.dataset.encoding.columns), 1)
        spans = row_spans(len(new), max(_CELLS_AT_ONCE // width, 1))
        for start, stop in tracked(spans, title, len(spans)):
            values = map(json.dumps, read_cells(self.dataset, new[start:stop]))
            pairs = list(zip(values, new[start:stop], strict=True))
            self._write("UPDATE rows SET cells = ? WHERE row = ?", pairs)

    def offer(self, origins: Mapping[int, str]) -> None:
        """Note why rows were shown, which becomes the origin of their labels."""
        self.ids(list(origins))
        self._write("UPDATE rows SET offered = ?2 WHERE row = ?1", origins.items())

    def offered(self, rows: Iterable[int]) -> dict[int, str]:
        return {row: origin for row, origin in self._column("offered", rows).items() if origin}

    def _column(self, name: str, rows: Iterable[int]) -> dict[int, str]:
        found = self._db.query(f"SELECT row, {name} FROM rows WHERE row {_AMONG}", json.dumps(list(rows)))
        return dict(map(tuple, found))

    def _keep(self, ids: Mapping[int, str]) -> None:
        self._write("INSERT OR IGNORE INTO rows (row, id) VALUES (?, ?)", ids.items())

    def _write(self, sql: str, values: Iterable[Sequence[object]]) -> None:
        with self.steady():
            self._db.repeat(sql, values)


def read_cells(dataset: Dataset, rows: Sequence[int]) -> list[Cells]:
    columns = map(_as_shown, dataset.originals(np.array(rows, np.int64)).columns[:MAX_COLUMNS])
    return [list(cells) for cells in zip(*columns, strict=True)]


def _as_shown(column: pa.ChunkedArray) -> Cells:
    texts = pc.utf8_slice_codeunits(in_full(column), 0, MAX_CHARACTERS + 1)
    return list(map(_cut, texts.to_pylist()))


def _cut(text: str | None) -> str | None:
    return text if text is None or len(text) <= MAX_CHARACTERS else text[:MAX_CHARACTERS] + CUT_MARK
