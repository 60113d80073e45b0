"""Which missed spam the user has marked, and which mail they have looked at and kept."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from dtmpm.core.arrays import UNLABELED, Matrix, stack_rows
from dtmpm.core.origins import GIVEN
from dtmpm.learners.auto.examples import Examples
from dtmpm.mail.catalog import Catalog
from dtmpm.mail.identity import pack_keys, unpack_keys
from dtmpm.mail.kept import History
from dtmpm.mail.labels import CORRECTED, MailLabel
from dtmpm.mail.marks import UNREAD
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


def history_of(
    state: State, catalog: Catalog, last: Verdicts, keys: Sequence[bytes], X: Matrix, examples: Examples
) -> History:
    """`keys` and `X` are unlabelled messages that have had a verdict."""
    copies, roles, passed_over = catalog.copies(set(keys)), Roles.of(state.manifest), _noted(state)[1]
    kept = [any(roles.folder(copy).role in KEPT for copy in copies[key]) for key in keys]
    is_read = np.array([any(not copy.marks & UNREAD for copy in copies[key]) for key in keys])
    # Most mbox files do not say what has been read.
    looked_at = np.array([key in passed_over for key in keys]) | (is_read & ~is_read.all())
    none = np.zeros(len(examples), bool)
    return History(
        stack_rows([X, examples.X]),
        np.append(np.full(len(keys), UNLABELED), examples.y),
        np.append(last.verdicts[last.rows_of(keys)] == SPAM, none),
        np.append(kept, none),
        np.append(looked_at, none),
        state.manifest.missed,
    )


def _noted(state: State) -> tuple[set[bytes], set[bytes]]:
    if (stored := state.read("missed")) is None:
        return set(), set()
    return set(unpack_keys(stored["keys"])), set(unpack_keys(stored["passed_over"]))
