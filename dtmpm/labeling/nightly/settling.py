"""From the answers to the nights' questions: what still waits, and each night's verdict."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dtmpm.core.origins import AUDIT, ORIGINS
from dtmpm.data.ids import find_ids
from dtmpm.labeling.nights import DRAWN, NOVEL, RECENT_NIGHTS, Asked, Night, Verdict, series_up_to
from dtmpm.labeling.project.actions import Entry
from dtmpm.labeling.project.answers import SOUGHT
from dtmpm.labeling.project.folder import Workspace
from dtmpm.runs.extension import rows_by_night
from dtmpm.runs.run import Run
from dtmpm.trust.risk import Terms, standing_share
from dtmpm.trust.standing import Series

_HOPELESS = 3  # A series ends when it is behind by so many times what a new one would start behind.
_SETTLED = "settled"


class Reply(NamedTuple):
    """What has become of a question. `row` is its number now, or None if the row is gone."""

    asked: Asked
    row: int | None
    entry: Entry | None
    is_right: bool

    @property
    def is_open(self) -> bool:
        return self.row is not None and self.entry is None


def replies(space: Workspace, night: Night) -> list[Reply]:
    rows: list[int | None] = [each.row for each in night.asked]
    if night.numbering != space.numbering:
        found = find_ids(space.dataset.source(), [each.id for each in night.asked])
        exact = ([row.row_number for row in found[each.id] if row.id == each.id] for each in night.asked)
        rows = [same[0] if len(same) == 1 else None for same in exact]
    current = space.log.current(row for row in rows if row is not None)
    entries = [None if row is None else current.get(row) for row in rows]
    now = (
        space.log.renamed(night.classes, since=night.action) or night.classes
    )  # A split class keeps its name.
    names = dict(zip(night.classes, now, strict=True))
    return [
        Reply(each, row, entry, bool(entry and entry.label == names[each.label]))
        for each, row, entry in zip(night.asked, rows, entries, strict=True)
    ]


def open_questions(space: Workspace) -> Iterator[tuple[Night, int, Asked]]:
    """An audit's rows wait until they are answered. The other questions lapse after a week."""
    nights, judged = space.ledger.nights(), {verdict.night for verdict in space.ledger.verdicts()}
    for night in nights:
        is_recent = night.number > len(nights) - RECENT_NIGHTS
        if is_recent or (night.n_rows and night.number not in judged):
            for reply in replies(space, night):
                is_wanted = night.number not in judged if reply.asked.kind == DRAWN else is_recent
                if reply.row is not None and reply.is_open and is_wanted:
                    yield night, reply.row, reply.asked


def pending(space: Workspace) -> dict[int, str]:
    """Return the rows that wait for a person with their origins, those like nothing labelled first."""
    found = sorted(open_questions(space), key=lambda each: each[2].kind != NOVEL)
    return {row: ORIGINS[AUDIT] if asked.kind == DRAWN else SOUGHT for _, row, asked in found}


def settle(space: Workspace, terms: Terms) -> None:
    """Judge the nights in their order, as far as their audits are answered."""
    ledger = space.ledger
    with space.db.transaction():
        if (since := space.db.fact(_SETTLED, 0)) != space.log.head:
            _heed_corrections(space, terms, since)
            space.db.note(**{_SETTLED: space.log.head})
    nights, last = ledger.nights(), next(reversed(ledger.verdicts()), None)
    for night in (night for night in nights[last.night if last else 0 :] if night.n_rows):
        drawn = _drawn(space, night)
        if any(reply.is_open for reply in drawn):
            return
        ledger.add_verdict(last := _verdict(night, drawn, last, terms, len(nights)))


def _drawn(space: Workspace, night: Night) -> list[Reply]:
    return [reply for reply in replies(space, night) if reply.asked.kind == DRAWN]


def _verdict(
    night: Night, drawn: Sequence[Reply], last: Verdict | None, terms: Terms, n_nights: int
) -> Verdict:
    before = last if last and last.series == night.series else None
    n_wrong = sum(not reply.is_right for reply in drawn)
    found, rows = (before.found, before.rows) if before else (0, 0)
    if not (is_refused := n_wrong >= night.limit):
        found += sum(bool(not reply.is_right and reply.entry and reply.entry.label) for reply in drawn)
        rows += night.n_rows - len(drawn)
    verdict = Verdict(
        night=night.number,
        n_drawn=len(drawn),
        n_wrong=n_wrong,
        expected=sum(reply.asked.doubt for reply in drawn),
        is_refused=is_refused,
        series=night.series,
        rate=night.rate,
        logs=[],
        found=found,
        rows=rows,
        most_wrong=0,
        ends=bool(before and before.ends),
        judged_after=n_nights,
    )
    return _weighed(verdict, night, before, terms)


def _weighed(verdict: Verdict, night: Night, before: Verdict | None, terms: Terms) -> Verdict:
    """Add a night's wrong answers to the evidence. Unless it was refused, they all count."""
    series = before.evidence if before and before.series == night.series else Series.at(night.rate)
    limit = night.limit if verdict.is_refused else verdict.n_drawn + 1
    verdict = verdict._replace(
        logs=series.after(night.n_rows, verdict.n_drawn, verdict.n_wrong, limit).logs.tolist()
    )
    return verdict._replace(most_wrong=verdict.bound(terms.risk(night.share)))


def _heed_corrections(space: Workspace, terms: Terms, since: int) -> None:
    """Judge the nights again from the first that has more wrong answers than it was judged with.

    Fewer change nothing: people look again mostly where they disagreed with the model.
    """
    nights, verdicts = space.ledger.nights(), space.ledger.verdicts()
    touched = {change.id for change in space.log.changes(since=since)} if verdicts else set()
    last, is_revised = None, False
    for verdict in verdicts:
        night, n_wrong = nights[verdict.night - 1], verdict.n_wrong
        if not verdict.is_refused and any(each.id in touched for each in night.asked):
            n_wrong = max(
                sum(bool(each.entry and not each.is_right) for each in _drawn(space, night)), n_wrong
            )
        is_revised |= n_wrong > verdict.n_wrong
        last = _weighed(verdict._replace(n_wrong=n_wrong), night, last, terms) if is_revised else verdict
        if last != verdict:
            space.ledger.add_verdict(last)


def end_if_hopeless(space: Workspace, run: Run, terms: Terms) -> None:
    """End a series that is so far behind that a new one would accept rows sooner.

    Only the rows that are still frozen for it bear its bound. A later audit may have taken over the others.
    """
    ledger = space.ledger
    if (last := next(reversed(ledger.verdicts()), None)) is None or last.ends:
        return
    n_rows = sum(map(rows_by_night(run).__getitem__, series_up_to(last, ledger.nights())))
    if (debt := last.most_wrong - terms.max_error * n_rows) > 0:
        fresh = Series.at(last.rate).most_wrong(terms.risk(standing_share(ledger.spent(), is_first=False)))
        if debt > _HOPELESS * fresh:
            ledger.add_verdict(last._replace(ends=True))
