"""The state folder: immutable pieces, and a manifest that names the current ones.

It changes by the same transactions as a store, so a run that is killed leaves the last state whole.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from itertools import filterfalse
from typing import Any, TypeVar

from dtmpm.data.store.manifest import Transaction, is_marked, read_manifest, transaction
from dtmpm.data.store.schema import MANIFESTS, SEGMENTS
from dtmpm.errors import DamagedDataError, InputError
from dtmpm.learners.model import Model
from dtmpm.mail.folders import is_remote
from dtmpm.mail.identity import unpack_keys
from dtmpm.mail.labels import (
    LabelEntry,
    MailLabel,
    labels_after,
    labels_from_arrays,
    labels_to_arrays,
    ledger_from_arrays,
    ledger_to_arrays,
)
from dtmpm.mail.verdicts import SPAM, Cutoffs, Verdicts
from dtmpm.runs.archives import read_archive, write_archive

T = TypeVar("T")

STATE_KIND = "mail state"
STATE_VERSION = 3
ANSWERS_FILE = "answers.sqlite"

_PIECE_FORMAT = "dtmpm-mail"
_PIECE_FILE = "content.zip"


@dataclass(frozen=True)
class Manifest:
    """`pieces` names the catalog, labels, verdicts, models and so on, as far as they exist.

    `segments` hold parsed messages. `roles` is the user's word on some folders, and `remote_folders`
    gives each IMAP folder's name and role.
    """

    generation: int = 0
    pieces: dict[str, str] = field(default_factory=dict)
    segments: list[str] = field(default_factory=list)
    archives: list[str] = field(default_factory=list)
    cutoffs: Cutoffs = field(default_factory=Cutoffs)
    roles: dict[str, str] = field(default_factory=dict)
    watching: bool = True
    topics: bool = False
    ca_file: str | None = None
    remote_folders: dict[str, list[str]] = field(default_factory=dict)
    labels_pending: bool = False
    # The digest of the local files at the last sync, and the last action of the journal that it knew of.
    listing: str = ""
    journal_seen: int = 0
    answers_seen: int = 0  # The last answer from a project that the ledger has taken in.
    features: int = 1  # The `FEATURES_VERSION` of the last sync.
    deliveries: tuple[int, int] = (0, 0)  # See `corrections.Lessons`.
    supported_cutoff: float | None = None
    # The marks of spam that a model had let through, and whether the model has learnt from kept mail.
    missed: int = 0
    uses_kept_mail: bool = False
    # Since the model was fitted: the archive's size then, messages come or gone, and unfamiliar ones.
    fitted_size: int = 0
    turnover: int = 0
    unfamiliar: int = 0

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Manifest":
        stored = _from_version_1(**stored) if "watched" in stored else stored
        stored = stored | {"cutoffs": Cutoffs(*stored["cutoffs"]), "deliveries": tuple(stored["deliveries"])}
        return cls(**stored)

    @property
    def cutoffs_in_force(self) -> Cutoffs:
        return self.cutoffs.given(self.supported_cutoff)


def _from_version_1(
    watched: dict[str, int], cutoffs: list[float], embedded: dict[str, str], **rest: Any
) -> dict[str, Any]:
    """It did not record whether its spam cut-off of 0.95 was the user's or the default."""
    return rest | {
        "cutoffs": [cutoffs[0], None if cutoffs[1] == 0.95 else cutoffs[1]],
        "roles": {path: "junk" if label == SPAM else "inbox" for path, label in watched.items()},
        "watching": bool(watched),
        "deliveries": (0, 0),
    }


@dataclass(frozen=True)
class State:
    """One version of the folder. Changing it gives another, which counts once it is committed."""

    folder: str
    manifest: Manifest
    change: Transaction | None = None

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def new_name(self) -> str:
        """Make a folder for a piece. It is removed again unless a committed manifest names it."""
        assert self.change is not None
        return self.change.new_folder()

    def inputs(self) -> list[str]:
        """Return the paths that no export may touch."""
        own = (MANIFESTS, SEGMENTS, "zarr.json", "journal.sqlite", ANSWERS_FILE)
        return [*filterfalse(is_remote, self.manifest.archives), *map(self.path, own)]

    def changed(self, **values: Any) -> "State":
        return replace(self, manifest=replace(self.manifest, **values))

    def read(self, kind: str) -> dict[str, Any] | None:
        name = self.manifest.pieces.get(kind)
        return None if name is None else read_piece(self.path(name))

    def with_piece(self, kind: str, content: Mapping[str, Any] | None) -> "State":
        pieces = {other: name for other, name in self.manifest.pieces.items() if other != kind}
        if content is not None:
            pieces[kind] = self.new_name()
            write_piece(self.path(pieces[kind]), content)
        return self.changed(pieces=pieces)

    def labels(self) -> dict[bytes, MailLabel]:
        return labels_from_arrays(self.read("labels"))

    def ledger(self) -> list[LabelEntry]:
        """Return all that was ever said, the oldest first. Versions 1 and 2 kept only the labels."""
        if (stored := self.read("ledger")) is not None:
            return ledger_from_arrays(stored)
        return [LabelEntry(key, label, "", "") for key, label in self.labels().items()]

    def with_labels(self, said: Mapping[bytes, MailLabel], author: str) -> "State":
        """Enter what `author` says now of some messages."""
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        return self.with_entries([LabelEntry(key, label, time, author) for key, label in said.items()])

    def with_entries(self, entries: Sequence[LabelEntry]) -> "State":
        if not entries:
            return self
        state = self.with_piece("ledger", ledger_to_arrays([*self.ledger(), *entries]))
        if (labels := labels_after(old := self.labels(), entries)) == old:
            return state
        return state.with_piece("labels", labels_to_arrays(labels)).changed(labels_pending=True)

    def moved_by_hand(self) -> set[bytes]:
        stored = self.read("moved")
        return set(unpack_keys(stored["keys"])) if stored else set()

    def absent(self) -> dict[bytes, bool]:
        """Return the messages that have ever left the archive, and whether each was in Junk then."""
        if (stored := self.read("absent")) is None:
            return {}
        return dict(zip(unpack_keys(stored["keys"]), stored["in_junk"].tolist(), strict=True))

    def verdicts(self) -> Verdicts:
        stored = self.read("verdicts")
        return Verdicts.from_arrays(stored) if stored else Verdicts.empty()

    def model(self, kind: str = "model") -> Model | None:
        if (stored := self.read(kind)) is None:
            return None
        space = None if "maps" in stored else self.read("space")  # Version 1 kept its map apart.
        return Model.from_stored({"maps": (space["map"],), **stored} if space else stored)

    def with_model(self, model: Model | None, kind: str = "model") -> "State":
        return self.with_piece(kind, model.to_stored() if model else None)

    @property
    def piece_names(self) -> set[str]:
        return {*self.manifest.pieces.values(), *self.manifest.segments}

    def commit(self) -> None:
        assert self.change is not None
        names = self.piece_names
        for name in names.intersection(self.change.folders):
            _seal(self.path(name))
        _flush(self.path(SEGMENTS))
        self.change.commit({"mail": asdict(self.manifest)}, names)


def write_piece(folder: str, content: Mapping[str, Any]) -> None:
    write_archive(os.path.join(folder, _PIECE_FILE), _PIECE_FORMAT, STATE_VERSION, content)


def read_piece(folder: str) -> dict[str, Any]:
    path = os.path.join(folder, _PIECE_FILE)
    try:
        return read_archive(path, _PIECE_FORMAT, STATE_VERSION)
    except (FileNotFoundError, InputError) as error:
        raise DamagedDataError(f"{path} is missing or altered. Restore the state folder.") from error


def open_state(folder: str) -> State:
    folder = os.path.abspath(folder)
    if (manifest := _read_manifest(folder)) is None:
        raise InputError(f"{folder} holds no mail state. `dtmpm mail sync` makes one.")
    return State(folder, manifest)


def require_synced(state: State) -> None:
    if not state.manifest.archives:
        raise InputError(f"{state.folder} has not been synced yet. Run `dtmpm mail sync` first.")


def _read_manifest(folder: str) -> Manifest | None:
    stored = read_manifest(folder, STATE_KIND, STATE_VERSION) if is_marked(folder, STATE_KIND) else None
    return Manifest.from_json(stored["mail"]) if stored else None


def reading(folder: str, read: Callable[[State], T]) -> T:
    """Return read(state) without a lock, starting again if a writer removes a piece meanwhile."""
    while True:
        state = open_state(folder)
        try:
            return read(state)
        except (DamagedDataError, FileNotFoundError):
            if open_state(folder) == state:
                raise


@contextmanager
def writing(folder: str) -> Iterator[State]:
    """Hold the folder's lock, and keep all that is written from other users."""
    if "://" in folder or os.path.isfile(folder):
        raise InputError(f"--state {folder} is not a local folder.")
    folder = os.path.abspath(folder)
    with ExitStack() as stack:
        stack.callback(os.umask, os.umask(0o077))
        try:
            change = stack.enter_context(transaction(folder, STATE_KIND, STATE_VERSION))
        except InputError:
            raise InputError(f"{folder} holds other files. Give --state a new or empty folder.") from None
        if os.stat(folder).st_mode & 0o077:
            os.chmod(folder, 0o700)
        yield State(folder, _read_manifest(folder) or Manifest(), change)


def _seal(path: str) -> None:
    """See a new piece onto the disk, and make it private, since a worker has its own umask."""
    if os.path.isdir(path):
        for name in os.listdir(path):
            _seal(os.path.join(path, name))
    os.chmod(path, 0o700 if os.path.isdir(path) else 0o600)
    _flush(path)


def _flush(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
