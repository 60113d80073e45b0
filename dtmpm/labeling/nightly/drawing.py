"""Choose tonight's questions, freeze the labels of the rows that may be accepted, and draw their audit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats, Ints
from dtmpm.core.hashing import row_uniforms
from dtmpm.data.store.manifest import digest
from dtmpm.engine.source import Block, Part, within
from dtmpm.engine.tasks import run_tasks
from dtmpm.labeling.ledger import now
from dtmpm.labeling.nightly.settling import open_questions
from dtmpm.labeling.nights import DOUBTFUL, DRAWN, NOVEL, RECENT_NIGHTS, Asked, Night, Verdict
from dtmpm.labeling.novel import Atlas, Questions, Sighting, atlas_of, sample_rate
from dtmpm.labeling.project.backlog import error_ratio
from dtmpm.labeling.project.folder import Workspace
from dtmpm.learners.model import Model
from dtmpm.runs.extension import Marks, freeze
from dtmpm.runs.notes import read_held_out
from dtmpm.runs.rows import run_encoding
from dtmpm.runs.run import Run, RunBlock, scores_only
from dtmpm.trust.ranking import N_BANDS, Ranked
from dtmpm.trust.risk import Terms, standing_share
from dtmpm.trust.standing import NIGHTLY_ROWS, Series, refusal

NIGHTLY_ANSWERS = 60

_MOST_DRAWN = 4 * NIGHTLY_ROWS
_LEAST_FOR_SERIES = 100  # Fewer rows wait for more, since a series takes a share of the risk.
# The error to aim at, as a share of the limit, by the bound's share of it. So small an audit needs the room.
_AIMED_ERROR = ((0.5, 1.0, 2.0), (0.6, 0.4, 0.25))
_LEAST_RATIO = 0.6  # Few errors among the surest rows say little of the next ones.
_SURE_DOUBT, _SUREST_SHARE = 0.15, 0.25
_MOST_DOUBT = 0.3
_MANY_DOUBTFUL = 0.02  # From this share on, spare answers go to doubtful rows, for the next fit.


@dataclass(frozen=True, eq=False)
class _OpenRows:
    """Finds a block's rows that are neither frozen nor among the increasing `closed` ones."""

    model: Model
    closed: Ints

    def __call__(self, block: RunBlock) -> Ranked:
        is_open = ~(block.given() | block.is_frozen())
        inside = self.closed[within(self.closed, block.start, block.size)]
        is_open[inside - block.start] = False
        rows = np.flatnonzero(is_open)
        return Ranked.of(
            rows + block.start, block.labels()[rows], self.model.probabilities(block.scores()[rows])
        )


class _Sorted(NamedTuple):
    """A block's rows: a bit for each that is `sure`, and the first of those and of the `doubtful` by lot."""

    bits: Ints
    n_sure: int
    n_doubtful: int
    n_held: int
    n_later: int
    sure: Ranked
    doubtful: Ranked
    novel: Ranked


def draw_night(space: Workspace, run: Run, terms: Terms) -> tuple[Run, Night]:
    """Return the run with tonight's labels frozen, and the night. Neither is on the record yet."""
    ledger, source = space.ledger, space.dataset.source(run_encoding(run))
    nights, waiting = ledger.nights(), list(open_questions(space))
    number, waited = len(nights) + 1, min((night.number for night, *_ in waiting), default=len(nights) + 1)
    # Rows that were held for an answer get their turn after it. Older ones wait for a refit.
    since = nights[-1].waited if nights else 0
    notes = zip(run.blocks, run.manifest["blocks"], strict=True)
    live = [block for block, note in notes if note.get("held", 1) and note.get("met", number) >= since]
    calls = [(block, source.parts[block.index]) for block in live]

    labeled, skipped = space.log.answered_rows()
    closed = np.unique(np.array([*labeled, *skipped, *(row for _, row, _ in waiting)], np.int64))
    open_rows, atlas = _OpenRows(scores_only(run.model), closed), atlas_of(run, source, np.array(labeled))
    survey = partial(_survey, open_rows, atlas, sample_rate(sum(block.size for block in live)))
    sighting, counts, doubts = reduce(
        _merged, run_tasks(survey, calls, title="Looking for new kinds of rows")
    )
    unanswered = np.array(sorted(row for _, row, asked in waiting if asked.kind == NOVEL), np.int64)
    questions = atlas.questions(sighting, NIGHTLY_ANSWERS - NIGHTLY_ROWS, unanswered, source)

    # Nothing that shaped the model has seen these numbers, and a job that is repeated gets the same.
    stream = int(digest([space.seed, number, source.n_rows, len(ledger.audits())])[:12], 16)
    reach = _reach(space, run, counts, doubts, terms)
    n_new = source.n_rows - nights[-1].n_total if nights else int(counts.sum())
    intake = _intake(space, n_new, int(counts[:reach].sum()), terms)
    sort = partial(_sort, open_rows, atlas, questions, reach, intake, stream)
    blocks = list(run_tasks(sort, calls, title="Choosing the rows to accept"))
    n_rows, n_doubtful = sum(each.n_sure for each in blocks), sum(each.n_doubtful for each in blocks)
    marks = {
        block.index: Marks(each.bits, each.n_held, bool(each.n_later))
        for block, each in zip(live, blocks, strict=True)
    }
    if n_rows < _LEAST_FOR_SERIES and not any(night.n_rows for night in nights):
        n_rows, marks = 0, {index: mark for index, mark in marks.items() if not mark.bits.any()}
    series, rate, share, size = _audit_size(space, number, n_rows, terms)
    drawn = _first_by_lot([each.sure for each in blocks], stream, size)

    novel = Ranked.joined(*(each.novel for each in blocks))
    sizes = dict(zip(questions.rows.tolist(), np.asarray(questions.sizes).tolist(), strict=True))
    order = [novel.row_numbers.tolist().index(row) for row in sizes]
    novel = novel.at(np.array(order[: max(NIGHTLY_ANSWERS - size, 3)], np.intp))
    spare = max(NIGHTLY_ANSWERS - size - len(novel.labels), 0) * (n_doubtful > _MANY_DOUBTFUL * n_rows)
    doubtful = _first_by_lot([each.doubtful for each in blocks], stream, spare)
    asked = [
        *_asked(space, run, NOVEL, novel, [sizes[row] for row in novel.row_numbers.tolist()]),
        *_asked(space, run, DOUBTFUL, doubtful, [1.0] * len(doubtful.labels)),
        *_asked(space, run, DRAWN, drawn, [n_rows / max(size, 1)] * size),
    ]
    night = Night(
        number=number,
        time=now(),
        data=space.about["identity"],
        numbering=space.numbering,
        action=space.last_fit["action"],
        classes=list(run.classes),
        waited=waited,
        n_total=source.n_rows,
        n_new=n_new,
        n_rows=n_rows,
        series=series,
        rate=rate,
        share=share,
        limit=refusal(size, terms.max_error),
        asked=asked,
    )
    return freeze(run, number, marks, np.sort(drawn.row_numbers)), night


def _survey(
    open_rows: _OpenRows, atlas: Atlas, rate: float, block: RunBlock, part: Part
) -> tuple[Sighting, Ints, Floats]:
    rows = open_rows(block)
    sighting = atlas.sighting(_input_of(block, part), rows.row_numbers - block.start, rate)
    return sighting, np.bincount(rows.bands, minlength=N_BANDS), np.bincount(rows.bands, rows.doubts, N_BANDS)


def _merged(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Sighting, Ints, Floats]:
    return left[0].merged(right[0]), left[1] + right[1], left[2] + right[2]


def _input_of(block: RunBlock, part: Part) -> Block:
    return Block(part, block.index, block.start, block.size)


def _reach(space: Workspace, run: Run, counts: Ints, doubts: Floats, terms: Terms) -> int:
    """Return how many bands of doubt to freeze, going by how the model's doubts have fared."""
    nights, verdicts = space.ledger.nights(), space.ledger.verdicts()
    recent = [verdict for verdict in verdicts if verdict.night > len(nights) - RECENT_NIGHTS]
    made = sum(min(each.n_wrong, nights[each.night - 1].limit) for each in recent)
    expected = sum(each.expected for each in recent)
    if not recent and (held_out := read_held_out(run)):
        chances = held_out.probabilities.max(axis=1)
        is_sure, is_wrong = chances >= 1 - _SURE_DOUBT, held_out.probabilities.argmax(axis=1) != held_out.y
        made, expected = int(np.sum(is_wrong & is_sure)), float(np.sum(1 - chances[is_sure]))
    used = 1.0
    if recent and recent[-1].rows and len(verdicts) > RECENT_NIGHTS // 2:
        used = recent[-1].most_wrong / (terms.max_error * recent[-1].rows)
    aim = terms.max_error * float(np.interp(used, *_AIMED_ERROR))
    rates = max(error_ratio(made, expected), _LEAST_RATIO) * doubts.cumsum() / np.maximum(counts.cumsum(), 1)
    # Where hardly a row is that sure, the surest get their chance at the highest aim, which takes longer.
    surest = float(rates[np.searchsorted(counts.cumsum(), _SUREST_SHARE * counts.sum())])
    aim = max(aim, min(surest, _AIMED_ERROR[1][0] * terms.max_error))
    return int(np.logical_and.accumulate((rates <= aim) & (doubts <= _MOST_DOUBT * counts)).sum())


def _intake(space: Workspace, n_new: int, n_sure: int, terms: Terms) -> float:
    """Return the share of the sure rows to freeze. A backlog comes in over several nights.

    More comes in than the usual audit covers only as far as the feed has grown since the series began.
    """
    if (ongoing := _ongoing(space)) is None:
        return 1.0
    (last, series, _), nights = ongoing, space.ledger.nights()
    first = nights[last.series - 1]
    growth = n_new / max(first.n_new, first.n_rows)
    return min(series.capacity(terms.risk(last.share)) * max(growth, 1) / max(n_sure, 1), 1.0)


def _ongoing(space: Workspace) -> tuple[Night, Series, Verdict | None] | None:
    """Return the last night of the series that goes on, with its evidence and its last verdict."""
    last = next((night for night in reversed(space.ledger.nights()) if night.n_rows), None)
    verdict = next(reversed(space.ledger.verdicts()), None)
    if last is None or (verdict and verdict.ends and verdict.night == last.number):
        return None
    return (
        (last, verdict.evidence, verdict)
        if verdict and verdict.series == last.series
        else (last, Series.at(last.rate), None)
    )


def _sort(
    open_rows: _OpenRows,
    atlas: Atlas,
    questions: Questions,
    reach: int,
    intake: float,
    stream: int,
    block: RunBlock,
    part: Part,
) -> _Sorted:
    rows = open_rows(block)
    is_asked, places = np.isin(rows.row_numbers, questions.rows), rows.row_numbers - block.start
    is_held = atlas.is_held(questions, _input_of(block, part), places) | is_asked
    sure, doubtful = (np.flatnonzero(~is_held & side) for side in (rows.bands < reach, rows.bands >= reach))
    is_taken = row_uniforms(rows.row_numbers[sure], stream + 1) < intake
    sure, n_later = sure[is_taken], int(np.count_nonzero(~is_taken))
    is_sure = np.zeros(block.size, bool)
    is_sure[places[sure]] = True
    return _Sorted(
        np.packbits(is_sure),
        len(sure),
        len(doubtful),
        int(is_held.sum()),
        n_later,
        _first_by_lot([rows.at(sure)], stream, _MOST_DRAWN),
        _first_by_lot([rows.at(doubtful)], stream, NIGHTLY_ANSWERS),
        rows.at(np.flatnonzero(is_asked)),
    )


def _first_by_lot(parts: Sequence[Ranked], stream: int, count: int) -> Ranked:
    rows = Ranked.joined(*parts)
    return rows.at(np.argsort(row_uniforms(rows.row_numbers, stream))[:count])


def _audit_size(space: Workspace, number: int, n_rows: int, terms: Terms) -> tuple[int, float, float, int]:
    """Return the night's series with its rate and share of the risk, and how many rows to draw."""
    if not n_rows:
        return 0, 0.0, 0.0, 0
    if (ongoing := _ongoing(space)) is None:
        first, is_first = Series.begin(n_rows), not space.ledger.verdicts()
        return number, first.rate, standing_share(space.ledger.spent(), is_first), first.size(n_rows, 0, 1)
    last, series, verdict = ongoing
    allowance = terms.max_error * n_rows + (verdict.found + terms.max_error * verdict.rows if verdict else 0)
    return last.series, last.rate, last.share, series.size(n_rows, allowance, terms.risk(last.share))


def _asked(space: Workspace, run: Run, kind: str, rows: Ranked, weights: Sequence[float]) -> list[Asked]:
    numbers = rows.row_numbers.tolist()
    columns = zip(numbers, space.rows.ids(numbers), rows.labels, rows.doubts.tolist(), weights, strict=True)
    return [
        Asked(row, id_, kind, run.classes[label], round(doubt, 5), round(weight, 1))
        for row, id_, label, doubt, weight in columns
    ]
