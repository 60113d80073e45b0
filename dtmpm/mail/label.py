"""Record the user's labels. The next sync learns from them."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from dtmpm.core.arrays import UNLABELED
from dtmpm.errors import InputError
from dtmpm.files import replacing
from dtmpm.mail.catalog import Catalog, Place
from dtmpm.mail.folders import Walk, existing
from dtmpm.mail.identity import bare, message_key, why_not_mail
from dtmpm.mail.mbox import WHOLE_FILE, open_mail, read_one, split
from dtmpm.mail.segments import Stored
from dtmpm.mail.state import State, writing
from dtmpm.mail.sync import Cluster
from dtmpm.mail.verdicts import HAM, SPAM

_PLACE_IN_MBOX = re.compile(r"(.+):(\d{1,18})", re.DOTALL)


@dataclass(frozen=True)
class LabelSummary:
    """`changed` counts the messages whose label this command set, altered or removed."""

    changed: int
    labels: dict[str, int]
    problems: dict[str, str]


def label(
    folder: str, requests: Sequence[tuple[str, int]], *, cluster: Cluster = nullcontext
) -> LabelSummary:
    """Apply (path, class) pairs in order, all or none. The class UNLABELED forgets a label."""
    with writing(folder) as state:
        finder = _Finder(state, [path for path, _ in requests])
        with cluster(finder.size):
            before = state.labels()
            labels = dict(before)
            for path, given in requests:
                labels.update(dict.fromkeys(finder.keys(path), given))
            labels = {key: given for key, given in labels.items() if given != UNLABELED}
            places = [place for key, place in finder.places.items() if key in labels]
            stored, lost = Stored.of(state).extended(state, places)
        if lost:
            raise InputError(f"{lost[0].source} changed while it was being read. Run the command again.")
        changed = sum(before.get(key) != labels.get(key) for key in {*before, *labels})
        if changed:
            state.changed(segments=list(stored.keys)).with_labels(labels).commit()
    counts = Counter(labels.values())
    return LabelSummary(changed, {"ham": counts[HAM], "spam": counts[SPAM]}, finder.problems)


class _Finder:
    """Turns what the user named into messages, and remembers where it read them."""

    def __init__(self, state: State, paths: Sequence[str]) -> None:
        self.state = state
        self.places: dict[bytes, Place] = {}
        self.problems: dict[str, str] = {}
        named = {path: existing(path) for path in paths if path != "-" and os.path.exists(path)}
        self._files = {}
        for path, absolute in named.items():
            # In `--spam Mail/.Junk --ham Mail`, Junk is not meant as part of Mail.
            walk = Walk({state.folder, *named.values()} - _same_as(absolute, named.values()))
            self._files[path] = list(walk.files(absolute))
            self.problems.update(walk.unreadable)
        self.size = sum(file.size for files in self._files.values() for file in files)

    def keys(self, path: str) -> list[bytes]:
        in_mbox = _PLACE_IN_MBOX.fullmatch(path)
        if path in self._files:
            places = self._scan(path)
        elif path == "-":
            places = [self._from_input()]
        elif in_mbox and os.path.isfile(in_mbox[1]):
            places = [_at_offset(existing(in_mbox[1]), int(in_mbox[2]))]
        else:
            return self._remembered(path)
        self.places.update((place.key, place) for place in places)
        return [place.key for place in places]

    def _scan(self, path: str) -> list[Place]:
        catalog = Catalog().updated(self._files[path])
        places, skipped = list(catalog.places()), catalog.skipped()
        if not places and not os.path.isdir(path):
            raise InputError(f"{path} holds no message ({next(iter(skipped.values()), 'all are deleted')}).")
        self.problems.update(skipped if places or skipped else {path: "no messages"})
        return places

    def _from_input(self) -> Place:
        raw = read_one(sys.stdin.buffer)
        with replacing(path := self.state.path(f"{self.state.new_name()}/message")) as file:
            file.write(raw)
        return _place(path, WHOLE_FILE, raw, "Standard input")

    def _remembered(self, name: str) -> list[bytes]:
        """Find a message by its id, or by a path that it had at the last sync."""
        path, message_id = os.path.abspath(name), name.strip("<>")
        keys = [
            place.key
            for place in Catalog.from_arrays(self.state.read("catalog")).places()
            if place.source == path
        ]
        captions = {} if keys else Stored.of(self.state).captions(self.state)
        keys += [key for key, caption in captions.items() if caption.message_id == message_id]
        if not keys:
            raise InputError(f"{name} does not exist, and is not the Message-ID of a known message.")
        return keys


def _same_as(path: str, others: Iterable[str]) -> set[str]:
    return {other for other in others if os.path.samefile(path, other)}


def _at_offset(path: str, offset: int) -> Place:
    with open_mail(path) as file:
        file.seek(max(offset - 1, 0))
        at_line_start = offset == 0 or file.read(1) == b"\n"
        found, raw = next(split(file, single=False))
    if not at_line_start or found != offset:
        raise InputError(
            f"No message starts at {path}:{offset}. If the mbox has changed, sync and look again."
        )
    return _place(path, offset, raw, f"{path}:{offset}")


def _place(path: str, offset: int, raw: bytes, name: str) -> Place:
    if reason := why_not_mail(bare(raw)):
        raise InputError(f"{name} holds no message ({reason}).")
    return Place(path, offset, len(raw), message_key(bare(raw)))
