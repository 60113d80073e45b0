"""Learn the user's own folders as classes, and propose one for each message of the inbox."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats, Ints
from dtmpm.core.origins import GIVEN
from dtmpm.mail.catalog import Catalog
from dtmpm.mail.identity import pack_keys, unpack_keys
from dtmpm.mail.journal import MOVE, Action, held
from dtmpm.mail.labels import MailLabel
from dtmpm.mail.pool import SharedPool
from dtmpm.mail.roles import INBOX, TOPIC, Folder, Roles
from dtmpm.mail.state import State
from dtmpm.mail.verdicts import Verdicts

LEAST_MESSAGES = 3
MOST_TOPICS = 100

_MOST_EXAMPLES = 500  # Of one folder. More add little, and would let a large list swamp the small folders.
_MAX_TURNOVER = 0.05  # Of the examples, before the folders are learned again. A correction does not wait.


class Proposal(NamedTuple):
    path: str
    name: str
    probability: float


@dataclass(frozen=True)
class Proposals:
    """For each message of the inbox that is not spam, the likeliest of the folders `paths` and `names`."""

    paths: Sequence[str] = ()
    names: Sequence[str] = ()
    keys: Sequence[bytes] = ()
    folders: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    probabilities: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, state: State) -> "Proposals":
        if not (stored := state.read("proposals")):
            return cls()
        return replace(cls(**stored), keys=unpack_keys(stored["keys"]))

    def to_arrays(self) -> dict[str, Any]:
        return vars(self) | {"keys": pack_keys(self.keys)}

    def by_key(self) -> dict[bytes, Proposal]:
        columns = zip(self.keys, self.folders.tolist(), self.probabilities.tolist(), strict=True)
        return {key: Proposal(self.paths[at], self.names[at], chance) for key, at, chance in columns}

    def counts(self) -> dict[str, int]:
        return dict(Counter(self.names[at] for at in self.folders.tolist()).most_common())


def with_proposals(
    state: State, pool: SharedPool, catalog: Catalog, verdicts: Verdicts, actions: Sequence[Action]
) -> State:
    examples, inbox = (
        _sorted_mail(state, catalog, verdicts, actions) if state.manifest.topics else ({}, set())
    )
    if len(examples) < 2:
        for kind in ("topic_model", "topic_examples", "proposals"):
            state = state.with_piece(kind, None)
        return state
    folders = sorted(examples)
    labels = {
        key: MailLabel(number, origin=GIVEN)
        for number, folder in enumerate(folders)
        for key in examples[folder]
    }
    old = Proposals.of(state)
    known = old.by_key()
    paths = [folder.path for folder in folders]
    if paths != list(old.paths) or _is_outdated(state, labels, {action.key for action in actions}):
        state, known = _learned(state, pool, labels, len(folders)), {}
    chosen = {key: (paths.index(known[key].path), known[key].probability) for key in inbox if key in known}
    if (rows := pool.rows_of(inbox - known.keys())).keys:
        model = state.model("topic_model")
        assert model is not None
        chances = rows.probabilities(model)
        chosen.update(
            zip(rows.keys, zip(chances.argmax(axis=1), chances.max(axis=1), strict=True), strict=True)
        )
    keys = sorted(chosen)
    numbers, probabilities = np.array([chosen[key] for key in keys], np.float64).reshape(-1, 2).T
    proposals = Proposals(
        paths, [folder.name for folder in folders], keys, numbers.astype(int), probabilities
    )
    return state.with_piece("proposals", proposals.to_arrays())


def _sorted_mail(
    state: State, catalog: Catalog, verdicts: Verdicts, actions: Sequence[Action]
) -> tuple[dict[Folder, list[bytes]], set[bytes]]:
    """Return each folder's examples, and the messages that wait to be filed.

    What we filed is no example. What the user took back to the inbox is an example of staying there.
    """
    roles, by_hand = Roles.of(state.manifest), state.moved_by_hand()
    filed = {
        key: action.target for key, ours in held(actions).items() for action in ours if action.kind == MOVE
    }
    homes: dict[bytes, set[Folder]] = defaultdict(set)
    inbox = set()
    for place in catalog.places():
        folder, target = roles.folder(place), filed.get(place.key)
        if place.key not in verdicts.rows:
            continue
        is_own = target != folder.path or place.key in by_hand
        was_returned = target is not None and roles.at(target).role == TOPIC and place.key in by_hand
        if (folder.role == TOPIC and is_own) or (folder.role == INBOX and was_returned):
            homes[place.key].add(folder)
        elif folder.role == INBOX and not verdicts.probabilities[verdicts.rows[place.key]] > 0.5:
            inbox.add(place.key)
    members = defaultdict(list)
    # Keys are digests, so the smallest are a sample that hardly changes as a folder grows.
    for key in sorted(homes, key=lambda key: (key not in filed, key)):
        if len(homes[key]) == 1:
            members[next(iter(homes[key]))].append(key)
    largest = sorted(members, key=lambda folder: -len(members[folder]))[:MOST_TOPICS]
    examples = {
        folder: members[folder][:_MOST_EXAMPLES]
        for folder in largest
        if len(members[folder]) >= LEAST_MESSAGES
    }
    return examples, inbox - homes.keys()


def _is_outdated(state: State, labels: Mapping[bytes, MailLabel], acted_on: set[bytes]) -> bool:
    stored = state.read("topic_examples")
    if stored is None or state.manifest.pieces.get("model") != stored["spam_model"]:
        return True
    old = set(zip(unpack_keys(stored["keys"]), stored["folders"].tolist(), strict=True))
    changes = old ^ {(key, label.kind) for key, label in labels.items()}
    return len(changes) > _MAX_TURNOVER * len(old) or any(key in acted_on for key, _ in changes)


def _learned(state: State, pool: SharedPool, labels: Mapping[bytes, MailLabel], n_classes: int) -> State:
    from dtmpm.learners.auto.fit import fit_on_pool
    from dtmpm.learners.auto.settings import AutoSettings

    model = fit_on_pool(*pool.with_examples(labels, n_classes), AutoSettings()).model
    examples = {
        "keys": pack_keys(labels),
        "folders": np.array([label.kind for label in labels.values()]),
        "spam_model": state.manifest.pieces.get("model"),
    }
    return state.with_model(model, "topic_model").with_piece("topic_examples", examples)
