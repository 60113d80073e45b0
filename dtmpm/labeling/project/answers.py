"""Take answers into the log, each with the origin that the way its row was reached gives it."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import islice

import pyarrow as pa

from dtmpm import files
from dtmpm.core.origins import AUDIT, ORIGINS, SUGGESTED
from dtmpm.data.labels.answers import read_answers
from dtmpm.data.labels.classes import find_class
from dtmpm.data.labels.files import MARK_PREFIX
from dtmpm.data.labels.likeness import resembling
from dtmpm.data.labels.votes import Vote
from dtmpm.data.readers.cells import csv_header, csv_rows
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.spelling import quoted
from dtmpm.errors import DtmpmWarning
from dtmpm.labeling.disputes import open_disputes
from dtmpm.labeling.ledger import Dispute
from dtmpm.labeling.project.actions import Author, cast_by
from dtmpm.labeling.project.folder import Workspace
from dtmpm.labeling.project.rows import KnownRows
from dtmpm.labeling.project.signoff import open_audit

# A row that someone went looking for is no more a random one than a suggestion is.
SOUGHT = ORIGINS[SUGGESTED]
COMMAND = Author("command")

_SHOWN_DISPUTES = "shown_disputes"


def record(
    space: Workspace,
    rows: KnownRows,
    labels: Mapping[int, str | Sequence[Vote] | None],
    author: Author,
    origins: Mapping[int, str] | None = None,
    *,
    new_classes: bool | None = None,
) -> int:
    """Return how many rows this changed. None skips a row. A correction keeps the label's origin.

    The labels are by the numbers of `rows`. By default, a label may name a new class only in a project that
    was not given its classes.
    """
    rows.ids(list(labels))
    with rows.steady():
        before, audit = space.log.classes(), open_audit(space)
        entries, votes = space.log.current(labels), dict(cast_by(author, labels))
        labeled = {row for row, entry in entries.items() if entry.label or entry.is_tied}
        if tied := [entry for entry in entries.values() if entry.is_tied]:
            shown = set(space.db.fact(_SHOWN_DISPUTES, []))
            # A sheet says for itself whether it settles ties.
            for row in (each.row for each in tied if each.id in shown and isinstance(labels[each.row], str)):
                votes[row] = [votes[row][0]._replace(settles=True)]
        reached = {**rows.offered(labels), **(origins or {})}
        reached = {row: origin for row, origin in reached.items() if row not in labeled}
        reached |= dict.fromkeys(audit.rows if audit else (), ORIGINS[AUDIT])
        is_open = not space.db.fact("strict") if new_classes is None else new_classes
        changed = space.log.record(votes, reached, author, new_classes=is_open)
        after = space.log.classes()
    for at, name in enumerate(after):
        if (
            new_classes is None
            and find_class(before, name) is None
            and (twin := resembling(after[:at], name))
        ):
            message = (
                f"{quoted(name)} is now a class. If it is a slip for {quoted(twin)}, undo it or merge them."
            )
            warnings.warn(message, DtmpmWarning, stacklevel=3)
    return changed


def offer_disputes(space: Workspace, count: int) -> dict[int, Dispute]:
    """Return the first tied rows, and note that they were shown, so that any next answer settles each."""
    disputes = dict(islice(open_disputes(space.ledger).items(), count))
    space.db.note(**{_SHOWN_DISPUTES: space.rows.ids(list(disputes))})
    return disputes


def record_sheets(space: Workspace, sheets: Sequence[str], author: Author, charset: str | None = None) -> int:
    """A blank changes nothing."""
    if not sheets:
        return 0
    rows = space.rows
    answers = read_answers(rows.dataset, sheets, TableOptions(charset=charset), author.annotator)
    named = {answer.row for answer in answers if answer.vote.annotator}
    votes: dict[int, list[Vote]] = {}
    for answer in answers:  # What is merely corrected must not become a class.
        votes[answer.row] = (
            [*votes.get(answer.row, ()), answer.vote] if answer.row in named else [answer.vote]
        )
    return record(space, rows, votes, author, {each.row: each.origin for each in answers if each.origin})


def answers_table(space: Workspace) -> pa.Table:
    """Return the current labels with their ids, origins and times, in row order."""
    space.catch_up()
    labeled = [entry for entry in space.log.current().values() if entry.label]
    names = ("id", "label", "origin", "time")
    return pa.table(
        {name: pa.array([getattr(entry, name) for entry in labeled], pa.string()) for name in names}
    )


def write_answers(space: Workspace, out: str) -> None:
    """Write them as a labels file, which any fit can take."""
    table = answers_table(space).rename_columns(["id", "label", f"{MARK_PREFIX}origin", f"{MARK_PREFIX}time"])
    with files.replacing(out, durable=True) as file:
        file.write(csv_header(table.column_names) + csv_rows(table))
