"""Which missed spam the user has marked, and which mail they have looked at and kept."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import UNLABELED, Mask
from dtmpm.core.origins import GIVEN
from dtmpm.mail.catalog import Catalog, Place
from dtmpm.mail.folders import is_in_maildir, is_remote
from dtmpm.mail.identity import pack_keys, unpack_keys
from dtmpm.mail.labels import CORRECTED, MailLabel
from dtmpm.mail.marks import NOT_READ
from dtmpm.mail.roles import KEPT, Roles
from dtmpm.mail.state import State
from dtmpm.mail.verdicts import SPAM, Verdicts

_WIDEST_GAP = 200  # Messages between two marks. Over more, the user has jumped rather than read on.


def with_missed(state: State, labels: Mapping[bytes, MailLabel], last: Verdicts) -> State:
    """Note the spam that the user marked unasked, after a model had let it through, and what lay between."""
    earlier, passed_over = _noted(state)
    was_let_through = (last.labels == UNLABELED) & (last.verdicts != SPAM) & ~np.isnan(last.probabilities)
    noted = earlier.union(last.keys[row] for row in np.flatnonzero(was_let_through).tolist())
    missed = sorted(
        key
        for key, label in labels.items()
        if label.kind == SPAM and (label.reason == CORRECTED or (label.origin == GIVEN and key in noted))
    )
    marks = np.sort(last.rows_of([key for key in missed if key not in earlier])).tolist()
    for start, stop in pairwise(marks):
        if start >= 0 and stop - start <= _WIDEST_GAP:
            passed_over.update(last.keys[row] for row in range(start + 1, stop) if was_let_through[row])
    content = {"keys": pack_keys(missed), "passed_over": pack_keys(sorted(passed_over & last.rows.keys()))}
    return state.with_piece("missed", content if missed else None).changed(missed=len(missed))


class Habits(NamedTuple):
    """Whether each of some messages is `kept` outside Junk and Trash, and was read or passed over."""

    kept: Mask
    looked_at: Mask

    @classmethod
    def of(cls, state: State, catalog: Catalog, keys: Sequence[bytes]) -> "Habits":
        copies, roles, passed_over = catalog.copies(set(keys)), Roles.of(state.manifest), _noted(state)[1]
        kept = np.array([any(roles.folder(copy).role in KEPT for copy in copies[key]) for key in keys], bool)
        # Most mbox files do not say what has been read. One that does has some unread mail.
        telling = {copy.path for held in copies.values() for copy in held if copy.marks & NOT_READ}

        def is_read(copy: Place) -> bool:
            path = copy.path
            return not copy.marks & NOT_READ and (path in telling or is_remote(path) or is_in_maildir(path))

        read = np.array([any(map(is_read, copies[key])) for key in keys], bool)
        return cls(kept, np.array([key in passed_over for key in keys], bool) | (read & ~read.all()))

    def at(self, chosen: Mask) -> "Habits":
        return Habits(self.kept[chosen], self.looked_at[chosen])


def _noted(state: State) -> tuple[set[bytes], set[bytes]]:
    if (stored := state.read("missed")) is None:
        return set(), set()
    return set(unpack_keys(stored["keys"])), set(unpack_keys(stored["passed_over"]))
