"""Open a project on given data, and read changed data again without losing a label."""

import json
import uuid
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from dtmpm import files
from dtmpm.data.dataset import Dataset
from dtmpm.data.ids import find_ids
from dtmpm.data.inputs import Input, chosen_options
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.spelling import quoted
from dtmpm.errors import DtmpmWarning, InputError, Remedy
from dtmpm.labeling.project.actions import START, Author
from dtmpm.labeling.project.folder import (
    COPY,
    REFRESH,
    Workspace,
    adopt_labels,
    as_input,
    create,
    read_data,
    stamp_of_held,
)
from dtmpm.labeling.project.rows import read_cells


def open_project(
    folder: str,
    data: Any = None,
    table: TableOptions | None = None,
    *,
    classes: Sequence[str] = (),
    seed: int | None = None,
    refresh: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Workspace:
    """Make the project or go on with it. What made it may be given again, but must then be the same."""
    data, table = as_input(data), table or TableOptions()
    cluster: dict[str, Any] = {"workers": workers, "scheduler": scheduler}
    is_new = data is not None and create(folder, data, table, classes=classes, seed=seed or 0, **cluster)
    space = Workspace(folder, **cluster)
    if is_new:
        return space
    about, chosen = space.about, chosen_options(table)
    if seed not in (None, space.seed):
        raise InputError(f"{space.folder} was made with seed {space.seed}. Leave the seed out.")
    if refresh:
        with space.lock():
            read_again(space, data, TableOptions(**{**about["options"], **chosen}))
        space.catch_up()
    elif changed := [
        name for name in chosen if name != "charset" and chosen[name] != about["options"].get(name)
    ]:
        raise InputError(f"{space.folder} read its data with another {quoted(changed[0])} option.", REFRESH)
    elif data is not None and about["urls"] != (list(data.urls) if isinstance(data, Input) else []):
        other = Remedy("refresh", True, "to move its labels to this data")
        raise InputError(f"{space.folder} is a project on {(about['urls'] or ['a frame'])[0]}.", other)
    elif (
        data is not None
        and not (about["urls"] or about.get("is_updated"))
        and stamp_of_held(data) != about["stamp"]
    ):
        problem = "The data has changed since the project read it. The project goes on with its own copy."
        warnings.warn(DtmpmWarning(problem, REFRESH), stacklevel=3)
    elif notice := space.source_notice():
        warnings.warn(DtmpmWarning(notice.problem, *notice.remedies), stacklevel=3)
    if classes:
        space.log.add_classes(space.log.never_named(classes), Author(START), kind=START)
    return space


def read_again(space: Workspace, data: Any, table: TableOptions) -> None:
    """The lock must be held."""
    old = space.about
    if data is None and old.get("is_updated"):
        raise InputError(
            f"{space.folder} has rows from updates, which its first source lacks. Give all the data."
        )
    if data is None and not old["urls"]:
        raise InputError(f"{space.folder} was made from a frame or an array. Give the new one as the data.")
    data = Input.of(old["urls"]) if data is None else data
    space.close_dataset()
    with suppress(InputError):  # A store that has changed no longer holds the old values.
        space.rows.fetch(list(space.log.current()))
    with (
        read_data(space.folder, data, table, space.workers, space.scheduler) as (dataset, about),
        space.db.transaction(),
    ):
        notes = [] if about["identity"] == old["identity"] else move_labels(space, dataset, about)
        space.db.note(data=about, data_version=uuid.uuid4().hex)
    for name in filter(COPY.fullmatch, set(files.names_in(space.folder)) - {about["copy"]}):
        files.remove(space.path(name))
    for note in notes:
        warnings.warn(note, DtmpmWarning, stacklevel=4)


def move_labels(space: Workspace, dataset: Dataset, about: Mapping[str, Any]) -> list[str]:
    """Give the answered rows their new numbers. One whose id is gone waits under a negative number."""
    db, old = space.db, space.about
    if old["options"].get("id") != about["options"].get("id") and not old["options"].get("id"):
        raise InputError("The project's labels are by row number, so it cannot take an id column now.")
    known = db.query("SELECT row, id, cells FROM rows WHERE row IN (SELECT row FROM entries) ORDER BY row")
    matches = find_ids(dataset.source(), {each["id"] for each in known})
    exact = {id_: [row.row_number for row in rows if row.id == id_] for id_, rows in matches.items()}
    moved = {each["row"]: exact[each["id"]][0] for each in known if len(exact[each["id"]]) == 1}
    moved = {row: to for to, row in {to: row for row, to in moved.items()}.items()}
    labeled = {row for (row,) in db.query("SELECT row FROM entries WHERE current AND label > ''")}
    before = {each["row"]: each["cells"] for each in known if each["cells"] and each["row"] in labeled}
    compared = [row for row in before if row in moved]
    after = read_cells(dataset, [moved[row] for row in compared]) if compared else []
    n_altered = sum(
        _differ(dict(zip(old["columns"], json.loads(before[row]), strict=True)), about["columns"], cells)
        for row, cells in zip(compared, after, strict=True)
    )
    n_lost = len(labeled - moved.keys())
    header = dataset.encoding.header
    if n_altered and header and not header.id and not about["options"].get("id"):
        raise InputError(
            f"The project knows its rows by their numbers, and {n_altered:,} labelled rows are no longer "
            "what they were, so nothing was changed. Without an id column, rows may only be added at the end."
        )
    if labeled and n_lost == len(labeled):
        raise InputError("The data has none of the labelled rows' ids, so nothing was changed.")

    numbers = {each["row"]: moved.get(each["row"], -1 - at) for at, each in enumerate(known)}
    entries = db.query("SELECT rowid, row FROM entries")
    db.query("DELETE FROM rows")
    db.repeat("INSERT INTO rows (row, id) VALUES (?, ?)", ((numbers[each[0]], each[1]) for each in known))
    db.repeat("UPDATE entries SET row = ? WHERE rowid = ?", ((numbers[row], at) for at, row in entries))
    db.note(queue=None, numbering=about["identity"])
    adopt_labels(db, dataset)
    notes = {
        f"{n_lost:,} labelled rows are no longer in the data. Their labels are set aside.": n_lost,
        f"{n_altered:,} labelled rows have other values now. They keep their labels.": n_altered,
    }
    return [note for note, count in notes.items() if count]


def _differ(before: Mapping[str, str | None], names: Sequence[str], cells: Sequence[str | None]) -> bool:
    return any(before.get(name, cell) != cell for name, cell in zip(names, cells, strict=True))
