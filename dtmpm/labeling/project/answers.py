"""Take answers into the log, each with the origin that the way its row was reached gives it."""

import warnings
from collections.abc import Mapping, Sequence

import pyarrow as pa

from dtmpm import files
from dtmpm.core.origins import AUDIT, ORIGINS, SUGGESTED
from dtmpm.data.labels.answers import read_answers
from dtmpm.data.labels.classes import find_class
from dtmpm.data.labels.files import MARK_PREFIX
from dtmpm.data.labels.likeness import resembling
from dtmpm.data.readers.cells import csv_header, csv_rows
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.spelling import quoted
from dtmpm.errors import DtmpmWarning
from dtmpm.labeling.project.folder import Workspace
from dtmpm.labeling.project.log import Author
from dtmpm.labeling.project.rows import KnownRows
from dtmpm.labeling.project.signoff import open_audit

# A row that someone went looking for is no more a random one than a suggestion is.
SOUGHT = ORIGINS[SUGGESTED]
COMMAND = Author("command")


def record(
    space: Workspace,
    rows: KnownRows,
    labels: Mapping[int, str | None],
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
        labeled = {row for row, entry in space.log.current(labels).items() if entry.label}
        reached = {**rows.offered(labels), **(origins or {})}
        reached = {row: origin for row, origin in reached.items() if row not in labeled}
        reached |= dict.fromkeys(audit.rows if audit else (), ORIGINS[AUDIT])
        is_open = not space.db.fact("strict") if new_classes is None else new_classes
        changed = space.log.record(labels, reached, author, new_classes=is_open)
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


def record_sheets(space: Workspace, sheets: Sequence[str], author: Author, charset: str | None = None) -> int:
    """Later sheets win, and a blank changes nothing."""
    if not sheets:
        return 0
    rows = space.rows
    filled = read_answers(rows.dataset, sheets, TableOptions(charset=charset))
    answers = {row: answer for sheet in filled for row, answer in sheet.items()}
    marked = {row: answer.marks.get("origin", "").strip().lower() for row, answer in answers.items()}
    origins = {row: origin for row, origin in marked.items() if origin in ORIGINS}
    return record(space, rows, {row: answer.label for row, answer in answers.items()}, author, origins)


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
