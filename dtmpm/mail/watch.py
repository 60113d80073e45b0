"""Keep what the user has taught by handling mail."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial

import numpy as np

from dtmpm.mail.corrections import Lessons, lessons, standing_labels
from dtmpm.mail.identity import pack_keys
from dtmpm.mail.interval import Interval
from dtmpm.mail.journal import Action, held
from dtmpm.mail.judging import spam_probabilities
from dtmpm.mail.labels import CORRECTED, IMPLIED
from dtmpm.mail.notes import CLASSIFIED, read_notes
from dtmpm.mail.rows import MessageRows
from dtmpm.mail.segments import Stored
from dtmpm.mail.state import State
from dtmpm.mail.verdicts import UNSURE


def lessons_since(before: State, interval: Interval, stored: Stored | None = None) -> Lessons:
    """Compare the archive with the last sync. Without `stored`, new mail in Junk is not judged."""
    return lessons(
        interval,
        classified=read_notes(before.folder, CLASSIFIED),
        deliveries=before.manifest.deliveries,
        judge=partial(_judge, before, stored) if stored else lambda _: {},
        absent=cache(before.absent),
    )


def taught(
    before: State, state: State, interval: Interval, stored: Stored, actions: Sequence[Action]
) -> tuple[State, int]:
    """Return the state with the interval's lessons, and the number of corrections among them."""
    is_first = not before.manifest.archives
    found = Lessons(before.manifest.deliveries) if is_first else lessons_since(before, interval, stored)
    state = state.changed(deliveries=found.deliveries, journal_seen=len(actions))
    if found.left:
        absent = state.absent() | found.left
        in_junk = np.fromiter(absent.values(), bool)
        state = state.with_piece("absent", {"keys": pack_keys(absent), "in_junk": in_junk})
    if found.moved:
        moved = state.moved_by_hand() | found.moved
        state = state.with_piece("moved", {"keys": pack_keys(sorted(moved))})
    if not state.manifest.watching:
        return state, 0
    old, said = state.labels(), {}
    if is_first or not before.manifest.watching or before.manifest.roles != state.manifest.roles:
        spoken_for = {*held(actions), *(entry.key for entry in state.ledger())}
        standing = standing_labels(interval.now, interval.roles)
        said = {key: label for key, label in standing.items() if key not in spoken_for}
    for key, label in found.labels.items():
        if key not in old or (
            label.reason != IMPLIED and (old[key].kind != label.kind or old[key].reason == IMPLIED)
        ):
            said[key] = label
    return state.with_labels(said, "mail reader"), sum(label.reason == CORRECTED for label in said.values())


def _judge(state: State, stored: Stored, keys: Collection[bytes]) -> Mapping[bytes, tuple[int, float]]:
    if not keys or (model := state.model()) is None:
        return dict.fromkeys(keys, (UNSURE, 0.5))
    rows = MessageRows.of(state, stored, set(keys))
    probabilities = spam_probabilities(state, stored, model, rows, np.ones(len(rows.keys), bool))
    verdicts = state.manifest.cutoffs_in_force.verdicts(probabilities)
    return dict(zip(rows.keys, zip(verdicts.tolist(), probabilities.tolist(), strict=True), strict=True))
