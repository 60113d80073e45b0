"""Verdicts as CSV or as notmuch commands, and the messages most worth labelling."""

import hashlib
import os
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.data.readers.cells import csv_header, csv_rows
from dtmpm.errors import InputError
from dtmpm.mail.answers import labels_with_answers
from dtmpm.mail.catalog import Catalog
from dtmpm.mail.notes import SUGGESTED_NOTES, add_notes
from dtmpm.mail.segments import Stored
from dtmpm.mail.state import State, require_synced
from dtmpm.mail.topics import Proposals
from dtmpm.mail.verdicts import HAM, NAMES, SPAM, UNSURE, Verdicts

_MILDEST_FIRST = (HAM, UNSURE, SPAM)
_OURS = "dtmpm-"
_ROWS_AT_ONCE = 50_000
_NOTMUCH_ID_BYTES = 189  # It files a longer id under its digest.


def changes(state: State, since: int, format_name: str) -> tuple[bytes, int]:
    """Return the export of the verdicts that are newer than generation `since`, and their number."""
    require_synced(state)
    if since > state.manifest.generation:
        raise InputError(f"--since {since} is past the last generation, {state.manifest.generation}.")
    verdicts = state.verdicts().overruled(labels_with_answers(state))
    rows = np.flatnonzero(verdicts.generations > since)
    if format_name == "csv":
        return _csv(state, verdicts, rows), len(rows)
    return "".join(_notmuch_commands(state, verdicts, rows)).encode(), len(rows)


def suggestions(state: State, count: int) -> tuple[bytes, int]:
    """Return the CSV export of the messages most worth labelling, best first, and their number."""
    from dtmpm.mail.suggest import suggest_messages

    require_synced(state)
    verdicts = state.verdicts()
    origins = suggest_messages(state, verdicts, count)
    add_notes(state.folder, SUGGESTED_NOTES, origins)
    return _csv(state, verdicts, verdicts.rows_of(list(origins))), len(origins)


def _csv(state: State, verdicts: Verdicts, rows: Ints) -> bytes:
    places = Catalog.from_arrays(state.read("catalog")).first_places()
    keys = [verdicts.keys[row] for row in rows]
    captions = Stored.of(state).captions(state, set(keys))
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
    if state.manifest.topics:
        proposed = Proposals.of(state).by_key()
        topics = [proposed.get(key) for key in keys]
        names = [os.fsencode(topic.name).decode(errors="replace") if topic else "" for topic in topics]
        table = table.append_column("topic", _text(names))
        table = table.append_column(
            "topic_probability", pa.array([t and t.probability for t in topics], "f8")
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
    ever_given = NAMES if "labels" in state.manifest.pieces else (NAMES[UNSURE],)
    for message_id in dict.fromkeys(ids[row] for row in rows):
        quoted = message_id.replace('"', '""')
        if len(encoded := message_id.encode()) > _NOTMUCH_ID_BYTES:
            quoted = "notmuch-sha1-" + hashlib.sha1(encoded + b"\0", usedforsecurity=False).hexdigest()
        yield from _retagging(f'id:"{quoted}"', NAMES[mildest[message_id]], ever_given)


def _retagging(message: str, tag: str, ever_given: Sequence[str]) -> Iterator[str]:
    """Each tag of ours comes with a mark, and only a marked tag is removed.

    None is given beside the user's own `spam` or `ham`, or again after the user has removed it.
    """
    for other in ever_given:
        if other != tag:
            yield f"-{other} -{_OURS}{other} -- {message} and tag:{_OURS}{other}\n"
    absent = dict.fromkeys([NAMES[HAM], NAMES[SPAM], tag, _OURS + tag])
    yield f"+{tag} +{_OURS}{tag} -- {message}{''.join(f' and not tag:{name}' for name in absent)}\n"
