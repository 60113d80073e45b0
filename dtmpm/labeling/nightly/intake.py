"""Take new rows into a project. Where rows were only added, nothing is read of the earlier ones."""

import uuid
import warnings
from typing import Any

import pyarrow as pa

from dtmpm.data.inputs import STORE, TABLES, Input, add_rows, chosen_options
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.store.tables import open_store
from dtmpm.errors import DtmpmWarning, InputError
from dtmpm.labeling.project.folder import Workspace, adopt_labels, as_input, segments_stamp, stamp_of
from dtmpm.labeling.project.refresh import move_labels, read_again


def take_in(space: Workspace, data: Any, table: TableOptions) -> None:
    """Without `data`, follow what has become of the project's store, zarr group or mail state."""
    about, place = space.about, space.input
    is_own = bool(about["copy"]) and place.kind == STORE
    if data is not None and not is_own:
        raise InputError(
            f"{space.folder} is a project on {about['urls'][0]}, which it does not change. Add the rows "
            "there, as with `dtmpm ingest --append`, and update the project without an input."
        )
    table = TableOptions(**about["options"] | chosen_options(table))
    if data is not None:
        _add(space, as_input(data), table)
    if place.kind == STORE:
        _follow(space, place.urls[0])
    elif space.source_notice():
        read_again(space, None, table)


def _add(space: Workspace, data: Any, table: TableOptions) -> None:
    """A file that was taken and has not changed is passed over, or it would undo later files' changes."""
    stamps = stamp_of(data, table) if isinstance(data, Input) and data.kind == TABLES else {}
    taken = space.db.fact("taken", {})
    skipped = {url for url, stamp in stamps.items() if taken.get(url) == stamp and stamp[1]}
    if not stamps or len(skipped) < len(stamps):
        add_rows(space.input.urls[0], data, table, skipped)
        space.db.note(taken=taken | stamps)


def _follow(space: Workspace, url: str) -> None:
    """This also completes an update that was killed just after its rows were stored."""
    old, store = space.about, open_store(url)
    if store.identity == old["identity"]:
        return
    about = old | {
        "identity": store.identity,
        "rows": store.n_rows,
        "added": max(store.n_rows - old["rows"], 0),
        "segments": segments_stamp(store),
        "whole_ids": old["whole_ids"] and pa.types.is_integer(store.source().parts[-1].ids().type),
        **({"is_updated": True} if old["copy"] else {"stamp": store.identity}),
    }
    is_grown = "segments" in old and segments_stamp(store, old["segments"][0]) == old["segments"]
    is_grown &= about["whole_ids"] == old["whole_ids"]  # Or the run's ids would be of two types.
    is_fitted = (record := space.last_fit) is not None and record["data"] == old["identity"]
    about["extends"] = (old["identity"] if is_fitted else old.get("extends")) if is_grown else None
    with space.db.transaction():
        notes = [] if is_grown else move_labels(space, store, about)
        if is_grown:
            adopt_labels(space.db, store, first_row=old["rows"])
        space.db.note(data=about, data_version=uuid.uuid4().hex)
    for note in notes:
        warnings.warn(note, DtmpmWarning, stacklevel=2)
