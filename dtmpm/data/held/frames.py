"""pandas and Dask frames as features, by the same rules as `dtmpm ingest`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.data.embedding.demand import Unembedded
from dtmpm.data.encoding import Encoding
from dtmpm.data.encoding_fit import fit_encoding, readings_of, settle, settle_all
from dtmpm.data.held.dataset import HeldDataset, read_span
from dtmpm.data.held.lazy import call, call_later, is_lazy
from dtmpm.data.held.pairing import fingerprint, unchanged
from dtmpm.data.held.wording import as_deed
from dtmpm.data.ingest.plan import Plan, plan_new
from dtmpm.data.ingest.summary import left_out, row_counters
from dtmpm.data.readers.base import TableFile
from dtmpm.data.readers.columns import Reading, Values, read_column, side_by_side
from dtmpm.data.readers.frames import arrow_column, frame_header
from dtmpm.data.readers.lines import require_short
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.tally import Cell, Tally, add_tallies
from dtmpm.engine.source import block_rows, row_spans
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import DtmpmWarning, InputError, wording

Place = tuple[int, int]  # Of a Dask frame's part, its partition; of a pandas frame's, its first row.


def needs_encoding(frame: Any) -> bool:
    """Whether a column is not of a plain NumPy number type."""
    plain = (
        isinstance(dtype, pd.SparseDtype) or (isinstance(dtype, np.dtype) and dtype.kind in "biuf")
        for dtype in frame.dtypes
    )
    return not all(plain)


@dataclass(frozen=True)
class FrameSurvey:
    """What one pass finds in a frame. Each of `parts` is a pandas frame, or a `Delayed` that gives one."""

    frame: Any
    parts: Sequence[Any]
    sizes: Sequence[int]
    tallies: dict[str, Tally]
    plan: Plan | None = None

    @classmethod
    def of(cls, frame: Any, plan: Plan | None = None) -> "FrameSurvey":
        """With a `plan`, the columns are tallied too."""
        parts, lazy = _parts(frame), is_lazy(frame)
        calls = list(zip(_places(frame, len(parts)), parts, strict=True))
        survey = partial(_survey, plan.readings if plan else {}, lazy)
        sizes: list[int] = []
        tallies: dict[str, Tally] = {}
        for at, (size, mark, more) in enumerate(run_tasks(survey, calls, title="Reading", local=not lazy)):
            add_tallies(tallies, more)
            sizes.append(size)
            if lazy:
                parts[at] = call_later(partial(unchanged, "X", mark), parts[at])
        if not sum(sizes):
            raise InputError("X has no rows.")
        return cls(frame, parts, sizes, tallies, plan)

    @classmethod
    def to_learn(cls, frame: Any, options: TableOptions) -> "FrameSurvey":
        if is_lazy(frame) or needs_encoding(frame) or options.embed:
            return cls.of(frame, _plan(frame, options))
        # Plain numbers are their own features, and a tally can only show that a column counts the rows.
        with np.errstate(invalid="ignore"):
            counters = frame.loc[:, (np.diff(frame.head(9).to_numpy(float), axis=0) == 1).all(axis=0)]
        return replace(cls.of(frame), tallies=cls.of(counters, _plan(counters, options)).tallies)

    @property
    def means(self) -> Floats:
        return np.array([tally.mean for tally in self.tallies.values()])

    def rows(self, encoding: Encoding | None) -> HeldDataset:
        """Return the features, matching columns by name. Without an encoding, the columns are numbers."""
        lazy = is_lazy(self.frame)
        blocks = zip(_places(self.frame, len(self.parts)), self.parts, strict=True)
        if encoding is None:
            readers = [call(partial, _as_matrix, part) for _, part in blocks]
            return HeldDataset(readers, self.sizes, len(self.frame.columns), False, lazy, not lazy)
        positions = _positions(self.frame, encoding)
        readers = [call(_FrameReader, encoding, positions, place, part) for place, part in blocks]
        # Rows in memory are encoded once for all passes, unless that would embed texts that none reads.
        if not lazy and not encoding.embedding:
            readers = [partial(read_span, read(), slice(None)) for read in readers]
        return HeldDataset(
            readers, self.sizes, encoding.n_features, encoding.is_sparse, lazy, not lazy, encoding.spans
        )


def learn_encoding(survey: FrameSurvey, doubts: list[DtmpmWarning]) -> Encoding | None:
    """Decide what each column is, and add to `doubts`. A frame of plain numbers needs no encoding."""
    encoding, plan = None, survey.plan
    if plan and (needs_encoding(survey.frame) or plan.embed):
        readings, misread = settle_all(survey.tallies, plan.readings, _locate)
        if misread:
            return learn_encoding(FrameSurvey.of(survey.frame, replace(plan, readings=readings)), doubts)
        assert plan.header is not None
        encoding = fit_encoding(
            plan.header, survey.tallies, readings, plan.categorical, plan.text, (), plan.embed, plan.embedding
        )
        doubts += left_out(encoding)
    doubts += row_counters(survey.tallies)
    return encoding


def _plan(frame: Any, options: TableOptions) -> Plan:
    return plan_new([TableFile("X", "frame", frame_header(frame, "X"), lambda *_: [])], options)


def _parts(frame: Any) -> list[Any]:
    if is_lazy(frame):
        return frame.to_delayed()
    return [frame.iloc[start:stop] for start, stop in row_spans(len(frame), block_rows())]


def _places(frame: Any, n_parts: int) -> list[Place]:
    return [(at, 0) if is_lazy(frame) else (0, at * block_rows()) for at in range(n_parts)]


@dataclass(frozen=True)
class _FrameColumns:
    columns: Mapping[str, Values]
    n_rows: int

    def column(self, name: str) -> Values:
        return self.columns[name]

    def matrix(self, names: Sequence[str]) -> tuple[Floats, bool]:
        return side_by_side([self.columns[name][0] for name in names], self.n_rows, np.float32), True


def _read(name: str, column: pd.Series, reading: Reading, place: Place) -> tuple[Values, Tally]:
    require_short(values := arrow_column(column), name)
    return read_column(name, values, reading, ".", place)


def _survey(
    readings: Mapping[str, Reading], lazy: bool, place: Place, frame: pd.DataFrame
) -> tuple[int, int, dict[str, Tally]]:
    tallies = {
        name: _read(name, frame.iloc[:, at], readings[name], place)[1] for at, name in enumerate(readings)
    }
    return len(frame), fingerprint(frame) if lazy else 0, tallies


def _as_matrix(frame: pd.DataFrame, rows: Ints | None = None) -> Floats:
    frame = frame if rows is None else frame.iloc[rows]
    narrow = all(isinstance(dtype, np.dtype) and np.can_cast(dtype, np.float32) for dtype in frame.dtypes)
    return frame.to_numpy(np.float32 if narrow else np.float64, na_value=np.nan)


def _positions(frame: Any, encoding: Encoding) -> dict[str, int]:
    assert encoding.header is not None
    needed = [column.name for column in encoding.used]
    positions = encoding.header.positions_in(frame_header(frame, "X"), needed, "X")
    return {name: positions[name] for name in needed}


@dataclass(frozen=True)
class _FrameReader:
    """Encodes some rows of one part of a frame each time that it is called."""

    encoding: Encoding
    positions: Mapping[str, int]
    place: Place
    frame: pd.DataFrame

    def __call__(self, rows: Ints | None = None) -> Matrix:
        return self.encoding.encode(self._columns(rows))

    def unembedded(self, rows: Ints | None = None) -> Unembedded:
        return self.encoding.unembedded(self._columns(rows))

    def _columns(self, rows: Ints | None) -> _FrameColumns:
        frame = self.frame if rows is None else self.frame.iloc[rows]
        readings, columns = readings_of(self.encoding), {}
        with wording(as_deed):  # A lazy result is computed after its method has returned.
            for name, at in self.positions.items():
                columns[name], tally = _read(name, frame.iloc[:, at], readings[name], self.place)
                settle(name, tally, readings[name], _locate)
        return _FrameColumns(columns, len(frame))


def _locate(cell: Cell) -> str:
    partition, start = cell.batch
    return f"X, row {start + cell.row:,}" + (f" of partition {partition}" if partition else "")
