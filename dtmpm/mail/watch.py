"""Keep what the user has taught by handling mail."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

from dtmpm.mail.catalog import Catalog
from dtmpm.mail.corrections import Interval, Lessons, lessons, standing_labels
from dtmpm.mail.folders import holds
from dtmpm.mail.identity import pack_keys
from dtmpm.mail.journal import Action, held
from dtmpm.mail.labels import CORRECTED, IMPLIED
from dtmpm.mail.notes import CLASSIFIED, read_notes
from dtmpm.mail.roles import Roles
from dtmpm.mail.rows import MessageRows
from dtmpm.mail.segments import Stored
from dtmpm.mail.state import State
from dtmpm.mail.verdicts import SPAM, UNSURE, Verdicts


def lessons_since(before: State, interval: Interval, stored: Stored | None = None) -> Lessons:
    """Compare the archive with the last sync. Without `stored`, new mail in Junk is not judged."""
    return lessons(
        interval,
        classified=read_notes(before.folder, CLASSIFIED),
        deliveries=before.manifest.deliveries,
        judge=partial(_judge, before, stored) if stored else lambda _: {},
        was_watched=lambda path: any(holds(archive, path) for archive in before.manifest.archives),
    )


def interval_since(
    state: State, old: Catalog, now: Catalog, last: Verdicts, actions: Sequence[Action]
) -> Interval:
    ours = [action for action in actions if action.number > state.manifest.journal_seen]
    return Interval(old, now, Roles.of(state.manifest), last, ours)


def taught(
    before: State, state: State, interval: Interval, stored: Stored, actions: Sequence[Action]
) -> tuple[State, int]:
    """Return the state with the interval's lessons, and the number of corrections among them."""
    is_first = not before.manifest.archives
    found = Lessons(before.manifest.deliveries) if is_first else lessons_since(before, interval, stored)
    state = state.changed(deliveries=found.deliveries, journal_seen=len(actions))
    if found.moved:
        moved = (state.moved_by_hand() | found.moved) & {place.key for place in interval.now.places()}
        state = state.with_piece("moved", {"keys": pack_keys(sorted(moved))})
    if not state.manifest.watching:
        return state, 0
    old = state.labels()
    labels = dict(old)
    if is_first or not before.manifest.watching or before.manifest.roles != state.manifest.roles:
        ours = held(actions)
        standing = standing_labels(interval.now, interval.roles)
        labels = {key: label for key, label in standing.items() if key not in ours} | labels
    for key, label in found.labels.items():
        if key not in old or (
            label.reason != IMPLIED and (old[key].kind != label.kind or old[key].reason == IMPLIED)
        ):
            labels[key] = label
    corrections = sum(label.reason == CORRECTED and label != old.get(key) for key, label in labels.items())
    return state if labels == old else state.with_labels(labels), corrections


def _judge(state: State, stored: Stored, keys: Collection[bytes]) -> Mapping[bytes, tuple[int, float]]:
    if not keys or (model := state.model()) is None:
        return dict.fromkeys(keys, (UNSURE, 0.5))
    rows = MessageRows.of(state, stored, set(keys))
    probabilities = rows.probabilities(model)[:, SPAM]
    verdicts = state.manifest.cutoffs_in_force.verdicts(probabilities)
    return dict(zip(rows.keys, zip(verdicts.tolist(), probabilities.tolist(), strict=True), strict=True))
