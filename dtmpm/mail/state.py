"""The state folder: immutable pieces, and a manifest that names the current ones.

It changes by the same transactions as a store, so a run that is killed leaves the last state whole.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from dtmpm.data.store.manifest import Transaction, is_marked, read_manifest, transaction
from dtmpm.data.store.schema import MANIFESTS, SEGMENTS
from dtmpm.errors import DamagedDataError, InputError
from dtmpm.learners.model import Model
from dtmpm.mail.identity import pack_keys, unpack_keys
from dtmpm.mail.verdicts import Cutoffs, Verdicts
from dtmpm.runs.archives import read_archive, write_archive

T = TypeVar("T")

STATE_KIND = "mail state"
STATE_VERSION = 1

_PIECE_FORMAT = "dtmpm-mail"
_PIECE_FILE = "content.zip"


@dataclass(frozen=True)
class Manifest:
    """`pieces` names the catalog, labels, verdicts, space and model, as far as they exist.

    `segments` hold parsed messages, and `embedded` names each one's rows in the current space.
    """

    generation: int = 0
    pieces: dict[str, str] = field(default_factory=dict)
    segments: list[str] = field(default_factory=list)
    embedded: dict[str, str] = field(default_factory=dict)
    archives: list[str] = field(default_factory=list)
    watched: dict[str, int] = field(default_factory=dict)
    cutoffs: Cutoffs = field(default_factory=Cutoffs)
    labels_pending: bool = False
    # Since the space was fitted: the archive's size then, messages come or gone, and unfamiliar ones.
    fitted_size: int = 0
    turnover: int = 0
    unfamiliar: int = 0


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
        return [*self.manifest.archives, *map(self.path, (MANIFESTS, SEGMENTS, "zarr.json"))]

    def changed(self, **fields: Any) -> "State":
        return replace(self, manifest=replace(self.manifest, **fields))

    def read(self, kind: str) -> dict[str, Any] | None:
        name = self.manifest.pieces.get(kind)
        return None if name is None else read_piece(self.path(name))

    def with_piece(self, kind: str, content: Mapping[str, Any] | None) -> "State":
        pieces = {other: name for other, name in self.manifest.pieces.items() if other != kind}
        if content is not None:
            pieces[kind] = self.new_name()
            write_piece(self.path(pieces[kind]), content)
        return self.changed(pieces=pieces)

    def labels(self) -> dict[bytes, int]:
        stored = self.read("labels")
        return (
            dict(zip(unpack_keys(stored["keys"]), stored["labels"].tolist(), strict=True)) if stored else {}
        )

    def with_labels(self, labels: Mapping[bytes, int]) -> "State":
        content = {"keys": pack_keys(labels), "labels": np.array(list(labels.values()), np.int8)}
        return self.with_piece("labels", content).changed(labels_pending=True)

    def verdicts(self) -> Verdicts:
        stored = self.read("verdicts")
        return Verdicts.from_arrays(stored) if stored else Verdicts.empty()

    def model(self) -> Model | None:
        """Return the model of embedded messages. The space, far larger, changes far less often."""
        stored = self.read("model")
        return Model((), **stored) if stored else None

    def commit(self) -> None:
        assert self.change is not None
        manifest = self.manifest
        names = {*manifest.pieces.values(), *manifest.segments, *manifest.embedded.values()}
        for name in names.intersection(self.change.folders):
            _seal(self.path(name))
        _flush(self.path(SEGMENTS))
        self.change.commit({"mail": asdict(manifest)}, names)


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


def _read_manifest(folder: str) -> Manifest | None:
    stored = read_manifest(folder, STATE_KIND, STATE_VERSION) if is_marked(folder, STATE_KIND) else None
    return Manifest(**{**stored["mail"], "cutoffs": Cutoffs(*stored["mail"]["cutoffs"])}) if stored else None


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
