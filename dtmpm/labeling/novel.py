"""Find the rows that are like nothing labelled, and choose one of each cluster to ask about."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from dtmpm import __version__, files
from dtmpm.core.arrays import Floats, Ints, Mask, Matrix, stack_rows
from dtmpm.core.hashing import row_uniforms
from dtmpm.data.embedding.demand import read_unembedded
from dtmpm.data.encoding import DATE, Encoding
from dtmpm.engine.source import Block, Source, apply_maps, require_finite, within
from dtmpm.errors import DamagedDataError, InputError
from dtmpm.learners.auto.pool import Pool, pool_rows
from dtmpm.runs.archives import read_archive, write_archive
from dtmpm.runs.rows import run_encoding
from dtmpm.runs.run import Run
from dtmpm.trust.chart import Chart
from dtmpm.trust.novelty import Coverage, Landmarks, Questions, Sighting, sample_rate

__all__ = [
    "Atlas",
    "Questions",
    "Sighting",
    "Territory",
    "atlas_of",
    "atlas_over",
    "novel_questions",
    "sample_rate",
]

_ATLAS_FILE, _ATLAS_FORMAT, _ATLAS_VERSION = "atlas.zip", "dtmpm-atlas", 1
_ORDINARY_ROWS = 2_000
_SEED = 0


@dataclass(frozen=True)
class Atlas:
    """Where the labelled rows lie. With `spares_vectors`, rows are read without embedding their text."""

    chart: Chart
    coverage: Coverage
    spares_vectors: bool

    def sighting(self, block: Block, rows: Ints, rate: float) -> Sighting:
        """Sum up the rows at these increasing positions of a block."""
        return self.coverage.sighting(rows + block.start, self._points(block, rows), rate)

    def questions(
        self, sighting: Sighting, count: int, waiting: Ints, source: Source, *, fills: bool = False
    ) -> Questions:
        """Choose up to `count` rows. Those `waiting` for an answer keep their clusters held, and unasked."""
        points = sighting.points[:0]
        if len(waiting):
            read = partial(self._points_among, np.sort(waiting))
            found = source.scan(read, None, reads_features=False, only=source.holders_of(waiting))
            points = np.concatenate(list(found))
        return self.coverage.questions(sighting, count, points, fills)

    def is_held(self, questions: Questions, block: Block, rows: Ints) -> Mask:
        return self.coverage.is_held(questions, self._points(block, rows))

    def _points(self, block: Block, rows: Ints) -> Floats:
        return _points(self.chart, self.spares_vectors, block, rows)

    def _points_among(self, row_numbers: Ints, block: Block) -> Floats:
        return self._points(block, _positions(row_numbers, block))


class Territory(NamedTuple):
    """The first `n_rows` of some data, on which a chart is made. `folder` keeps it while `identity` holds."""

    encoding: Encoding
    n_rows: int
    folder: str | None = None
    identity: str = ""

    @classmethod
    def of_run(cls, run: Run) -> "Territory":
        return cls(run_encoding(run), run.summary["rows"], run.folder)


def atlas_of(run: Run, source: Source, labeled: Ints) -> Atlas:
    """`source` has the run's encoding and begins with its rows. `labeled` are increasing row numbers.

    The first call samples the run's rows. Later ones read only the labelled rows that are new.
    """
    return atlas_over(Territory.of_run(run), source, labeled)


def novel_questions(
    territory: Territory, source: Source, labeled: Ints, closed: Ints, count: int
) -> Questions:
    """Return the `count` rows least like the `labeled` ones, and like the `closed` ones, from one pass."""
    atlas, taken = atlas_over(territory, source, labeled), np.union1d(labeled, closed)
    sight = partial(_sight_open_rows, atlas, taken, sample_rate(source.n_rows - len(taken)))
    sighting = reduce(Sighting.merged, source.scan(sight, "Looking for novel rows"))
    return atlas.questions(sighting, count, np.setdiff1d(closed, labeled), source, fills=True)


def _sight_open_rows(atlas: Atlas, taken: Ints, rate: float, block: Block) -> Sighting:
    return atlas.sighting(block, np.delete(np.arange(block.size), _positions(taken, block)), rate)


def atlas_over(territory: Territory, source: Source, labeled: Ints) -> Atlas:
    file, key = (
        territory.folder and files.join(territory.folder, _ATLAS_FILE),
        [territory.identity, __version__],
    )
    spares_vectors = any(span.optional for span in source.spans)
    kept = (file and _kept(file, key)) or _charted(territory, source, spares_vectors)
    chart = Chart.from_saved(kept["chart"])
    if "met" in kept and np.isin(kept["met"], labeled).all():
        landmarks, new = Landmarks(*kept["landmarks"]), np.setdiff1d(labeled, kept["met"])
    else:  # A label that was taken back may have stood for others.
        landmarks, new = Landmarks(np.zeros(0, np.int64), kept["points"][:0]), labeled
    if len(new):
        read = partial(_landmarks, chart, spares_vectors, new)
        found = source.scan(read, None, reads_features=False, only=source.holders_of(new))
        landmarks = reduce(Landmarks.joined, found, landmarks)
    if file and ("met" not in kept or not np.array_equal(kept["met"], labeled)):
        with suppress(OSError):  # The run may be someone else's.
            content = kept | {"key": key, "met": labeled, "landmarks": list(landmarks)}
            write_archive(file, _ATLAS_FORMAT, _ATLAS_VERSION, content)
    return Atlas(chart, Coverage.of(landmarks, kept["rows"], kept["points"]), spares_vectors)


def _kept(file: str, key: list[str]) -> dict[str, Any] | None:
    with suppress(FileNotFoundError, DamagedDataError, InputError):  # It is only a cache.
        if (kept := read_archive(file, _ATLAS_FORMAT, _ATLAS_VERSION)).get("key") == key:
            return kept
    return None


def _charted(territory: Territory, source: Source, spares_vectors: bool) -> dict[str, Any]:
    """Fit a chart on a sample, but for some ordinary rows, which then show how far new ones tend to lie."""
    draw = partial(_draw, spares_vectors, territory.n_rows, pool_rows(source) / territory.n_rows)
    X, rows = map(stack_rows, zip(*filter(None, source.scan(draw, "Sampling")), strict=True))
    pool = Pool(X, rows, source.spans, territory.n_rows, _SEED)
    ordinary, fitted = map(np.sort, np.split(pool.order, [min(_ORDINARY_ROWS, len(rows) // 3)]))
    dates = np.flatnonzero([column.kind == DATE for column in territory.encoding.used])
    chart = Chart.of(X[fitted], [span for span in pool.viewed_spans if not span.optional], dates, _SEED)
    return {"chart": chart.to_saved(), "rows": rows[ordinary], "points": apply_maps([chart], X[ordinary])}


def _draw(spares_vectors: bool, n_rows: int, rate: float, block: Block) -> tuple[Matrix, Ints] | None:
    rows = np.flatnonzero((row_uniforms(block.row_numbers, _SEED) < rate) & (block.row_numbers < n_rows))
    return (_features(spares_vectors, block, rows), rows + block.start) if len(rows) else None


def _landmarks(chart: Chart, spares_vectors: bool, row_numbers: Ints, block: Block) -> Landmarks:
    rows = _positions(row_numbers, block)
    return Landmarks(rows + block.start, _points(chart, spares_vectors, block, rows)).thinned()


def _positions(row_numbers: Ints, block: Block) -> Ints:
    return row_numbers[within(row_numbers, block.start, block.size)] - block.start


def _points(chart: Chart, spares_vectors: bool, block: Block, rows: Ints) -> Floats:
    if len(rows) == 0:
        return np.zeros((0, chart.n_outputs), np.float32)
    return apply_maps([chart], _features(spares_vectors, block, rows))


def _features(spares_vectors: bool, block: Block, rows: Ints) -> Matrix:
    wanted = None if len(rows) == block.size else rows
    X = read_unembedded(block.part, wanted).X if spares_vectors else block.features(wanted)
    require_finite(X, rows + block.start)
    return X
