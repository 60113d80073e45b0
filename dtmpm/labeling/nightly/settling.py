"""From the answers to the nights' questions: what still waits, each night's verdict, and whether to refit."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dtmpm.core.origins import AUDIT, ORIGINS
from dtmpm.data.ids import find_ids
from dtmpm.labeling.nights import DRAWN, NOVEL, RECENT_NIGHTS, Asked, Night, Verdict
from dtmpm.labeling.project.actions import Entry
from dtmpm.labeling.project.answers import SOUGHT
from dtmpm.labeling.project.folder import Workspace
from dtmpm.runs.run import Run
from dtmpm.trust.risk import Terms, standing_share
from dtmpm.trust.standing import Series

_HOPELESS = 3  # A series ends when it is behind by so many times what a new one would start behind.
_WRONG_SHARE = 0.002  # A refit reads every row, so it waits until this share of them may gain by it.
_WEIGHED_NIGHTS = 20
_MORE_LABELS, _MUCH_REVIEW = 1.25, 0.05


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
    names = dict(zip(night.classes, space.log.renamed(night.classes, since=night.action) or (), strict=False))
    return [
        Reply(each, row, entry, bool(entry and entry.label == names.get(each.label, "")))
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
    nights, last = ledger.nights(), next(reversed(ledger.verdicts()), None)
    audited = [night for night in nights[last.night if last else 0 :] if night.n_rows]
    for night in audited:
        drawn = [reply for reply in replies(space, night) if reply.asked.kind == DRAWN]
        if any(reply.is_open for reply in drawn):
            return
        last = _verdict(night, drawn, last if last and last.series == night.series else None, terms)
        if night is audited[-1]:
            fresh = Series.at(night.rate).most_wrong(terms.risk(standing_share(ledger.spent(), False)))
            last = last._replace(ends=last.most_wrong - terms.max_error * last.rows > _HOPELESS * fresh)
        ledger.add_verdict(last)


def _verdict(night: Night, drawn: Sequence[Reply], before: Verdict | None, terms: Terms) -> Verdict:
    n_wrong = sum(not reply.is_right for reply in drawn)
    is_refused = n_wrong >= night.limit
    series = before.evidence if before else Series.at(night.rate)
    series = series.after(night.n_rows, len(drawn), n_wrong, night.limit)
    found, rows = (before.found, before.rows) if before else (0, 0)
    if not is_refused:
        found += sum(bool(not reply.is_right and reply.entry and reply.entry.label) for reply in drawn)
        rows += night.n_rows - len(drawn)
    return Verdict(
        night=night.number,
        n_drawn=len(drawn),
        n_wrong=n_wrong,
        expected=sum(reply.asked.doubt for reply in drawn),
        is_refused=is_refused,
        series=night.series,
        rate=series.rate,
        logs=series.logs.tolist(),
        found=found,
        rows=rows,
        most_wrong=max(series.most_wrong(terms.risk(night.share)) - found, 0),
        ends=False,
    )


def refit_pays(space: Workspace, run: Run, n_open: int) -> bool:
    """Whether the answers since the fit have shown enough that the model does not know."""
    record, nights = space.last_fit, space.ledger.nights()[-_WEIGHED_NIGHTS:]
    n_rows, n_labels = run.summary["rows"], sum(space.log.counts().values())
    if n_open - n_labels > _MUCH_REVIEW * n_rows and n_labels > _MORE_LABELS * run.summary["labeled"]:
        return True
    surprises = [
        reply.asked
        for night in nights
        if night.numbering == space.numbering
        for reply in replies(space, night)
        if reply.entry and reply.entry.label and reply.entry.action > record["action"] and not reply.is_right
    ]
    # The rows around a novel one are no longer held once it is answered, so the model must know the answer.
    is_new_kind = any(each.kind == NOVEL for each in surprises)
    return is_new_kind or sum(each.weight for each in surprises) >= _WRONG_SHARE * n_rows
