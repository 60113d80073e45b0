"""Record the user's labels. The next sync learns from them."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

from dtmpm.core.arrays import UNLABELED
from dtmpm.core.origins import GIVEN
from dtmpm.errors import InputError
from dtmpm.mail.answers import with_answers
from dtmpm.mail.finder import MessageFinder
from dtmpm.mail.labels import TOLD, MailLabel, label_counts
from dtmpm.mail.notes import SUGGESTED_NOTES, read_notes
from dtmpm.mail.segments import Cluster, Stored
from dtmpm.mail.state import writing


@dataclass(frozen=True)
class LabelSummary:
    """`changed` counts the messages whose label this command set, altered or removed."""

    changed: int
    labels: dict[str, int]
    problems: dict[str, str]


class LabelRequest(NamedTuple):
    """The `kind` UNLABELED forgets a label. Without an `origin`, it is as `suggest` noted, if it did.

    One that `may_be_echo` comes from an export, and says nothing if the message has ever had that label.
    A sheet's `message_id` finds the message if it has left its `path`.
    """

    path: str
    kind: int
    origin: int | None = None
    may_be_echo: bool = False
    message_id: str = ""


def label(folder: str, requests: Sequence[tuple], *, cluster: Cluster = nullcontext) -> LabelSummary:
    """Apply `LabelRequest`s in order, all or none."""
    asked = [LabelRequest(*request) for request in requests]
    with writing(folder) as opened:
        state = with_answers(opened)
        finder, suggested = (
            MessageFinder(state, [path for path, *_ in asked]),
            read_notes(folder, SUGGESTED_NOTES),
        )
        with cluster(finder.size):
            before = state.labels()
            labels, ever = dict(before), {(entry.key, entry.label.kind) for entry in state.ledger()}
            for path, kind, origin, may_be_echo, message_id in asked:
                for key in finder.of_row(path, message_id) if message_id else finder.keys(path, kind):
                    if (may_be_echo and (key, kind) in ever) or (kind == UNLABELED and key not in labels):
                        continue
                    usual = before[key].origin if key in before else suggested.get(key, GIVEN)
                    labels[key] = MailLabel(kind, TOLD, usual if origin is None else origin)
            said = {key: given for key, given in labels.items() if given != before.get(key)}
            labels = {key: given for key, given in labels.items() if given.kind != UNLABELED}
            places = [place for key, place in finder.places.items() if key in labels]
            stored, lost = Stored.of(state).extended(state, places)
        if lost:
            raise InputError(f"{lost[0].source} changed while it was being read. Run the command again.")
        if said:
            state.changed(segments=list(stored.keys)).with_labels(said, "command").commit()
    old, new = ({key: given.kind for key, given in each.items()} for each in (before, labels))
    changed = sum(old.get(key) != new.get(key) for key in {*old, *new})
    return LabelSummary(changed, label_counts(labels), finder.problems)
