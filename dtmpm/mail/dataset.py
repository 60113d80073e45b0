"""A mail state as a `Dataset`, so that fit, suggest, audit, the report and the page work on it."""

import hashlib
import os
import shutil
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np
import pyarrow as pa

from dtmpm.core.arrays import Ints
from dtmpm.data.encoding import TEXT, Column, Encoding
from dtmpm.data.readers.header import Header
from dtmpm.data.store.manifest import digest
from dtmpm.engine.source import Source
from dtmpm.errors import DamagedDataError, InputError
from dtmpm.files import is_local
from dtmpm.mail.answers import StateKeeper, labels_with_answers
from dtmpm.mail.catalog import Catalog, Place
from dtmpm.mail.labels import MailLabel, labels_to_arrays
from dtmpm.mail.message import N_FEATURES, read_message
from dtmpm.mail.rows import WORDS_COLUMN, MessageRows
from dtmpm.mail.segments import (
    Excerpt,
    Stored,
    read_again,
    read_captions,
    read_counts,
    read_excerpts,
)
from dtmpm.mail.state import State, open_state, reading, require_synced, writing
from dtmpm.mail.verdicts import NAMES

ENCODING = Encoding(
    Header(("id", "label", WORDS_COLUMN), label="label", id="id"),
    (Column(WORDS_COLUMN, TEXT, buckets=N_FEATURES),),
)

_FROZEN_PIECES = ("labels", "verdicts", "catalog")


class MailDataset:
    """The messages that are in the archive or have a label."""

    def __init__(self, state: State) -> None:
        require_synced(state)
        self._state, labels = state, state.labels()
        self._rows = MessageRows.of(state, Stored.of(state), {*state.verdicts().keys, *labels})
        kinds = sorted({label.kind for label in labels.values()})
        self.classes = tuple(NAMES[kind] for kind in kinds)
        self._labels: dict[bytes, MailLabel] = {
            key: label._replace(kind=kinds.index(label.kind)) for key, label in labels.items()
        }
        self._captions = cache(read_captions)
        if not self._rows.keys:
            raise InputError(f"{state.folder} holds no messages.")

    @property
    def encoding(self) -> Encoding:
        return ENCODING

    @cached_property
    def identity(self) -> str:
        labels = sorted((key.hex(), label.kind, label.origin) for key, label in self._labels.items())
        return digest([hashlib.sha256(b"".join(self._rows.keys)).hexdigest(), self.classes, labels])

    @property
    def stamp(self) -> str:
        """Changes with the messages only, since a project hears of new labels without reading them again."""
        return hashlib.sha256(b"".join(sorted(self._rows.keys))).hexdigest()

    def source(self, encoding: Encoding | None = None, cut_as: Encoding | None = None) -> Source:
        if encoding is not None and encoding.columns != ENCODING.columns:
            raise InputError(f"{self._state.folder} holds mail, and the model was not fitted on mail.")
        return self._rows.source(self._labels, len(self.classes))

    def originals(self, row_numbers: Ints) -> pa.Table:
        """Return plain text only: no markup, link or attachment of a message gets any further."""
        paths, held = list(self._rows.segments), list(self._rows.segments.values())
        starts = np.cumsum([0, *map(len, held)])
        owners = np.searchsorted(starts, row_numbers, side="right") - 1
        found = {}
        for owner in np.unique(owners):
            numbers = np.asarray(row_numbers)[owners == owner]
            rows, captions = held[owner][numbers - starts[owner]], self._captions(paths[owner])
            for number, row, excerpt in zip(numbers, rows, read_excerpts(paths[owner], rows), strict=True):
                sender, date, text, _ = excerpt or self._read_excerpt(self._rows.keys[number])
                found[number] = sender, date, captions[row].subject, text
        columns = list(zip(*(found[number] for number in row_numbers), strict=True)) or [()] * 4
        return pa.table(
            [pa.array(column, pa.string()) for column in columns], ["from", "date", "subject", "text"]
        )

    def verify(self) -> int:
        for path, rows in self._rows.segments.items():
            read_counts(path), read_captions(path), read_excerpts(path, rows)
        return len(self._rows.segments)

    @cached_property
    def _places(self) -> dict[bytes, Place]:
        return Catalog.from_arrays(self._state.read("catalog")).first_places()

    def _read_excerpt(self, key: bytes) -> Excerpt:
        for _, raw in read_again([self._places[key]] if key in self._places else []):
            return Excerpt.of(read_message(raw))
        return Excerpt("", "", "")


def open_mail_dataset(folder: str, copy: str = "") -> MailDataset:
    """With a `copy`, first freeze the state there, since the next sync may remove what it holds now."""
    if not is_local(copy):
        raise InputError("What is made from mail is private, and stays on this machine. Give a local --out.")
    if copy:
        reading(folder, partial(_freeze, copy))
    return MailDataset(open_state(copy or folder))


def open_keeper(folder: str) -> StateKeeper:
    return StateKeeper(folder)


def _freeze(folder: str, state: State) -> None:
    """Pieces never change, so links to their files are as good as copies."""
    require_synced(state)
    pieces = {kind: name for kind, name in state.manifest.pieces.items() if kind in _FROZEN_PIECES}
    with writing(folder) as empty:
        frozen = replace(empty, manifest=state.manifest).changed(pieces=pieces)
        for name in frozen.piece_names:
            try:
                shutil.copytree(state.path(name), frozen.path(name), copy_function=_link, dirs_exist_ok=True)
            except shutil.Error as error:
                raise DamagedDataError(
                    f"{state.path(name)} cannot be copied ({error.args[0][0][2]})."
                ) from error
        if (labels := labels_with_answers(state)) != state.labels():
            frozen = frozen.with_piece("labels", labels_to_arrays(labels))
        frozen.commit()


def _link(source: str, target: str) -> None:
    if not os.path.exists(target):
        try:
            os.link(source, target)
        except OSError:
            shutil.copy2(source, target)
