"""Mail from someone whom the user has written to, answered or rescued from Junk is not called spam.

A sender is easily forged, so it is not called good either, and one mark of spam ends the favour.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from email.utils import getaddresses
from itertools import compress

import numpy as np

from dtmpm.core.arrays import Floats
from dtmpm.mail.catalog import Catalog
from dtmpm.mail.labels import TOLD, MailLabel
from dtmpm.mail.roles import SENT, Roles
from dtmpm.mail.rows import MessageRows
from dtmpm.mail.segments import Excerpt, Stored, read_excerpts
from dtmpm.mail.state import State
from dtmpm.mail.strangers import HELD
from dtmpm.mail.verdicts import HAM, SPAM


def with_correspondents(
    state: State, stored: Stored, catalog: Catalog, labels: Mapping[bytes, MailLabel]
) -> State:
    vouched = {key for key, label in labels.items() if label.kind == HAM and label.reason != TOLD}
    if not vouched:
        return state.with_piece("correspondents", None)
    copies, roles = catalog.copies(vouched), Roles.of(state.manifest)
    marked = {key for key, label in labels.items() if label.kind == SPAM}
    known: set[str] = set()
    barred: set[str] = set()  # The user's own addresses too, which spam forges most.
    for key, excerpt in _excerpts(MessageRows.of(state, stored, vouched | marked)):
        is_sent = any(roles.folder(copy).role == SENT for copy in copies.get(key, ()))
        (barred if is_sent or key in marked else known).update(_addresses(excerpt.sender))
        if is_sent:
            known.update(_addresses(excerpt.recipients))
    return state.with_piece("correspondents", {"addresses": sorted(known - barred)})


def correspondents_in(state: State) -> Set[str]:
    stored = state.read("correspondents")
    return set(stored["addresses"]) if stored else set()


def is_from(known: Set[str], sender: str) -> bool:
    return bool(known) and not known.isdisjoint(_addresses(sender))


def spared(state: State, stored: Stored, keys: Sequence[bytes], probabilities: Floats) -> Floats:
    if not (known := correspondents_in(state)):
        return probabilities
    suspects = MessageRows.of(state, stored, set(compress(keys, probabilities > HELD)))
    friends = {key for key, excerpt in _excerpts(suspects) if is_from(known, excerpt.sender)}
    return np.where([key in friends for key in keys], HELD, probabilities)


def _excerpts(rows: MessageRows) -> Iterator[tuple[bytes, Excerpt]]:
    found = (excerpt for path, held in rows.segments.items() for excerpt in read_excerpts(path, held))
    return ((key, excerpt) for key, excerpt in zip(rows.keys, found, strict=True) if excerpt)


def _addresses(header: str) -> list[str]:
    return [address.lower() for _, address in getaddresses([header]) if "@" in address]
