"""Migrate the keys of versions 1 and 2, which left out text that follows the headers with no empty line."""

import os
from collections import defaultdict

from dtmpm.core.arrays import UNLABELED
from dtmpm.mail.catalog import Catalog, Place
from dtmpm.mail.identity import pack_keys
from dtmpm.mail.journal import Journal
from dtmpm.mail.labels import MailLabel
from dtmpm.mail.marks import split_name
from dtmpm.mail.state import State


def rekeyed(state: State, old: Catalog, catalog: Catalog) -> tuple[State, Catalog]:
    """Return the state and the old catalog under today's keys.

    Where several messages shared a key, nobody knows which was labelled: the label only goes on teaching.
    """
    before, standing = {place.key for place in old.places()}, {place.key for place in catalog.places()}
    now = {_whereabouts(place): place.key for place in catalog.places() if place.key not in before}
    heirs, files = defaultdict(set), {}
    for path, found in old.files.items():
        places = [
            place if place.key in standing else place._replace(key=now.get(_whereabouts(place), place.key))
            for place in found.places
        ]
        files[path] = found._replace(places=places)
        for earlier, place in zip(found.places, places, strict=True):
            heirs[earlier.key].add(place.key)
    renamed = {key: min(new) for key, new in heirs.items() if len(new) == 1 and key not in new}
    Journal(state.folder).rename_keys(renamed)
    if renamed.keys() & (moved := state.moved_by_hand()):
        state = state.with_piece("moved", {"keys": pack_keys(sorted(renamed.get(key, key) for key in moved))})
    said = [entry for entry in state.ledger() if entry.key in renamed]
    carried = [entry._replace(key=renamed[entry.key]) for entry in said]
    ended = [entry._replace(label=MailLabel(UNLABELED)) for entry in said]
    return state.with_entries(ended + carried), Catalog(files)


def _whereabouts(place: Place) -> tuple[str, int, int]:
    """A file keeps these when its flags change, or it moves."""
    return split_name(os.path.basename(place.path))[0], place.offset, place.length
