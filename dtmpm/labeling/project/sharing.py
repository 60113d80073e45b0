"""Keep a project and the data that it was made from, if that has a ledger too, at one on every answer.

The later word on a row wins. Classes that the data does not have stay within the project.
"""

import warnings
from typing import TYPE_CHECKING

from dtmpm.data.ids import find_ids
from dtmpm.data.inputs import keeper_of
from dtmpm.data.labels.classes import find_class
from dtmpm.data.labels.keeper import Keeper, Statement
from dtmpm.errors import DtmpmWarning, InputError, JobError
from dtmpm.labeling.project.actions import START, Author

if TYPE_CHECKING:
    from dtmpm.labeling.project.folder import Workspace


def tell(space: "Workspace") -> None:
    """Pass on what has changed since the last time. What cannot be passed on now waits for the next."""
    told, head = space.db.fact("told", 0), space.log.head
    if told == head or (keeper := _keeper(space)) is None or (names := _names(space, keeper)) is None:
        return

    def theirs(label: str | None) -> str | None:
        number = None if label is None else find_class(names, label)
        return None if number is None else keeper.classes[number]

    changes, statements = space.log.changes(since=told), []
    olds = {change.old for change in changes if change.old}
    today = {old: (space.log.renamed([old], since=told) or [old])[0] for old in olds}
    for id_, old, new, origin, time, author in changes:
        if theirs(new) != theirs(today[old] if old else None) and (new is None or theirs(new)):
            statements.append(Statement(id_, theirs(new), origin, time, f"{author} in {space.folder}"))
    try:
        if statements:
            keeper.tell(statements)
    except (InputError, JobError, OSError) as error:
        warnings.warn(f"The labels are saved in the project only, for now: {error}", DtmpmWarning, 2)
    else:
        space.db.note(told=head)


def hear(space: "Workspace") -> None:
    """Take in what has been said elsewhere of the project's rows. No undo takes that back."""
    if space.db.fact("told", 0) != space.log.head:
        with space.db.transaction():
            tell(space)
    if (keeper := _keeper(space)) is None or (names := _names(space, keeper)) is None:
        return
    if (stamp := [keeper.stamp(), space.db.fact("data_version")]) == space.db.fact("heard"):
        return
    rows, ours = space.rows, dict[str | None, str](zip(keeper.classes, names, strict=True))
    with rows.steady():
        current, news = {entry.id: entry for entry in space.log.current().values()}, {}
        for said in keeper.statements():
            entry, label = current.get(said.id), ours.get(said.label)
            own = entry.label if entry else None
            number = None if own is None else find_class(names, own)
            if entry and own and (number is None or (entry.kind != START and entry.time >= said.time)):
                continue
            if label != (None if number is None else names[number]):
                news[said.id] = label, said.origin
        matches = find_ids(rows.dataset.source(), news) if news else {}
        found = {row.row_number: news[id_] for id_, same in matches.items() for row in same}
        rows.ids(list(found))
        labels = {row: label for row, (label, _) in found.items()}
        origins = {row: origin for row, (_, origin) in found.items()}
        space.log.record(labels, origins, Author(START), new_classes=True, kind=START)
        space.db.note(heard=stamp)


def _keeper(space: "Workspace") -> Keeper | None:
    urls = space.about["urls"]
    return keeper_of(urls[0]) if urls else None


def _names(space: "Workspace", keeper: Keeper) -> list[str] | None:
    """Return what the project calls the data's classes, or None while it has merged them."""
    names = space.log.renamed(keeper.classes, since=0)
    return names if names and len(set(names)) == len(names) else None
