"""Mail from someone whom the user has written to, answered or rescued from Junk is not called spam.

A sender is easily forged, so it is not called good either, and one mark of spam ends the favour.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from email.utils import getaddresses
from functools import lru_cache
from itertools import compress

import numpy as np

from dtmpm.core.arrays import Floats
from dtmpm.mail.catalog import Catalog
from dtmpm.mail.interval import Standing
from dtmpm.mail.labels import TOLD, MailLabel
from dtmpm.mail.marks import ANSWERED
from dtmpm.mail.roles import SENT, Roles
from dtmpm.mail.rows import MessageRows
from dtmpm.mail.segments import Excerpt, Stored, read_excerpts
from dtmpm.mail.state import State
from dtmpm.mail.strangers import HELD
from dtmpm.mail.verdicts import HAM


def with_correspondents(
    state: State, stored: Stored, catalog: Catalog, labels: Mapping[bytes, MailLabel]
) -> State:
    good = {key for key, label in labels.items() if label.kind == HAM}
    roles = Roles.of(state.manifest)
    standings = {key: Standing.of(copies, roles) for key, copies in catalog.copies(good).items()}
    sent = {key for key in good if standings[key].is_in(SENT)}
    # Calling a message good by a command takes nothing from what the user did with it.
    vouched = sent | {key for key in good if standings[key].marks & ANSWERED}
    vouched |= {
        key for key, said, *_ in state.ledger() if key in good and said.kind == HAM and said.reason != TOLD
    }
    if not vouched:
        return state.with_piece("correspondents", None)
    marked = labels.keys() - good
    excerpts = dict(_excerpts(MessageRows.of(state, stored, vouched | marked)))

    def senders(keys: Set[bytes]) -> set[str]:
        return {address for key in keys & excerpts.keys() for address in _addresses(excerpts[key].sender)}

    # The user's own addresses, which spam forges most, still tell sent mail once it has left Sent.
    own = senders(sent).union((state.read("correspondents") or {}).get("own", ()))
    written = (excerpts[key] for key in vouched & excerpts.keys() if is_from(own, excerpts[key].sender))
    known = senders(vouched).union(*(_addresses(excerpt.recipients) for excerpt in written))
    addresses = sorted(known - own - senders(marked))
    return state.with_piece("correspondents", {"addresses": addresses, "own": sorted(own)})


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


@lru_cache(4096)
def _addresses(header: str) -> tuple[str, ...]:
    return tuple(address.lower() for _, address in getaddresses([header]) if "@" in address)
