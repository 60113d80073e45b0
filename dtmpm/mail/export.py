"""Verdicts as CSV or as notmuch commands, and the messages most worth labelling."""

import hashlib
import os
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.data.readers.cells import csv_header, csv_rows
from dtmpm.errors import InputError
from dtmpm.labeling.suggest import suggest_rows
from dtmpm.mail.catalog import Catalog
from dtmpm.mail.segments import Stored
from dtmpm.mail.space import Rows
from dtmpm.mail.state import State
from dtmpm.mail.verdicts import HAM, NAMES, SPAM, UNSURE, Verdicts

_MILDEST_FIRST = (HAM, UNSURE, SPAM)
_ROWS_AT_ONCE = 50_000
_NOTMUCH_ID_BYTES = 189  # It files a longer id under its digest.


def changes(state: State, since: int, format_name: str) -> tuple[bytes, int]:
    """Return the export of the verdicts that are newer than generation `since`, and their number."""
    _require_synced(state)
    if since > state.manifest.generation:
        raise InputError(f"--since {since} is past the last generation, {state.manifest.generation}.")
    verdicts = state.verdicts()
    rows = np.flatnonzero(verdicts.generations > since)
    if format_name == "csv":
        return _csv(state, verdicts, rows), len(rows)
    return "".join(_notmuch_commands(state, verdicts, rows)).encode(), len(rows)


def suggestions(state: State, count: int) -> tuple[bytes, int]:
    """Return the CSV export of the messages most worth labelling, best first, and their number."""
    _require_synced(state)
    verdicts, labels, stored = state.verdicts(), state.labels(), Stored.of(state)
    embedded = Stored({name: stored.keys[name] for name in state.manifest.embedded})
    rows = Rows.of(embedded, {*verdicts.keys, *labels}, labels)
    picked = suggest_rows(rows.source(state, embedded=True), state.model(), count)[0] if rows.keys else ()
    chosen = np.array([verdicts.rows[rows.keys[row]] for row in picked], np.int64)
    return _csv(state, verdicts, chosen), len(chosen)


def _require_synced(state: State) -> None:
    if not state.manifest.archives:
        raise InputError(f"{state.folder} has not been synced yet. Run `dtmpm mail sync` first.")


def _csv(state: State, verdicts: Verdicts, rows: Ints) -> bytes:
    places = Catalog.from_arrays(state.read("catalog")).first_places()
    captions = Stored.of(state).captions(state)
    keys = [verdicts.keys[row] for row in rows]
    table = pa.table(
        {
            "message_id": _text([captions[key].message_id for key in keys]),
            "source": _text([os.fsencode(places[key].source).decode(errors="replace") for key in keys]),
            "subject": _text([captions[key].subject for key in keys]),
            "verdict": _text([NAMES[verdict] for verdict in verdicts.verdicts[rows]]),
            "spam_probability": pa.array(verdicts.probabilities[rows], from_pandas=True),
            "label": _text(["" if given == UNLABELED else NAMES[given] for given in verdicts.labels[rows]]),
            "generation": verdicts.generations[rows],
            "problem": _text([captions[key].problem for key in keys]),
        }
    )
    parts = (csv_rows(table.slice(start, _ROWS_AT_ONCE)) for start in range(0, len(rows), _ROWS_AT_ONCE))
    return b"".join([csv_header(table.column_names), *parts])


def _text(values: Sequence[str]) -> pa.Array:
    return pa.array(values, pa.string())


def _notmuch_commands(state: State, verdicts: Verdicts, rows: Ints) -> Iterator[str]:
    """notmuch takes messages with one id for one message, so spam that forges an id must not tag ham."""
    captions = Stored.of(state).captions(state)
    ids = [captions[key].message_id for key in verdicts.keys]
    mildest: dict[str, int] = {}
    for verdict in _MILDEST_FIRST:
        for row in np.flatnonzero(verdicts.verdicts == verdict):
            mildest.setdefault(ids[row], verdict)
    for message_id in dict.fromkeys(ids[row] for row in rows):
        tags = " ".join(("+" if name == NAMES[mildest[message_id]] else "-") + name for name in NAMES)
        quoted = message_id.replace('"', '""')
        if len(encoded := message_id.encode()) > _NOTMUCH_ID_BYTES:
            quoted = "notmuch-sha1-" + hashlib.sha1(encoded + b"\0", usedforsecurity=False).hexdigest()
        yield f'{tags} -- id:"{quoted}"\n'
