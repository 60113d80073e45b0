"""A finished run: the model, and each row's id, label and score."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from glob import has_magic
from typing import Any

import numpy as np
import pyarrow as pa

from dtmpm import files
from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask
from dtmpm.data.inputs import RUN_MANIFEST, RUN_STORE, RUN_UNFINISHED, TABLES
from dtmpm.data.labels.hints import HINTS_FOLDER, Hints
from dtmpm.data.store.arrays import ArraySpec, read_array, write_array, write_group
from dtmpm.data.store.manifest import digest
from dtmpm.data.store.strings import pack_strings, unpack_strings
from dtmpm.data.store.tables import open_store
from dtmpm.engine.source import Block
from dtmpm.errors import DamagedDataError, InputError, JobError
from dtmpm.learners.model import Model
from dtmpm.runs.archives import require_format
from dtmpm.runs.models import read_model

RUN_FORMAT = "dtmpm-run"
RUN_VERSION = 2

MANIFEST, UNFINISHED = RUN_MANIFEST, RUN_UNFINISHED
MODEL = "model.zip"

# The arrays of a block. Ids are absent when they are the row numbers, and certified labels if there are none.
_SCORES = "scores"
_UNHINTED = "unhinted"
_UNPREDICTED = "unpredicted"
_LABELS = "labels"
_GIVEN = "given"
_CERTIFIED = "certified"
_NIGHTS = "nights"
_IDS = "ids"
_ID_OFFSETS = "id_offsets"
_ID_BYTES = "id_bytes"


@dataclass(frozen=True)
class RunBlock:
    """A picklable recipe for the results of one block of rows. `index` is the block's in the input.

    Frozen labels are in its folder `marks`. Those of the `waiting` nights are not accepted yet.
    """

    url: str
    index: int
    start: int
    size: int
    arrays: dict[str, Any]
    marks: str = ""
    waiting: tuple[int, ...] = ()

    def scores(self) -> Floats:
        return self._read(_SCORES)

    def model_scores(self) -> Floats:
        """Read the scores of the features alone, without the rows' hints."""
        return self._read(_UNHINTED if _UNHINTED in self.arrays else _SCORES)

    def is_unpredicted(self) -> Mask:
        """Read which rows lack the hint that their label would be. No audit accepts them."""
        return self._read(_UNPREDICTED) if _UNPREDICTED in self.arrays else np.zeros(self.size, bool)

    def labels(self) -> Ints:
        """Read every row's class number: the given one, else the certified one, else the model's."""
        if _CERTIFIED not in self.arrays:
            return self._read(_LABELS)
        certified = self.certified()
        return np.where(self.given() | (certified == UNLABELED), self._read(_LABELS), certified)

    def certified(self) -> Ints:
        """Read the labels that were frozen for an audit: an earlier run's, or a night's."""
        return self._read(_CERTIFIED) if _CERTIFIED in self.arrays else np.full(self.size, UNLABELED, np.int8)

    def nights(self) -> Ints:
        """Read the night that froze each row's label, or 0."""
        return (
            self._read(_NIGHTS).astype(np.int32) if _NIGHTS in self.arrays else np.zeros(self.size, np.int32)
        )

    def is_frozen(self) -> Mask:
        return self.certified() != UNLABELED

    def is_waiting(self) -> Mask:
        return np.isin(self.nights(), self.waiting) if self.waiting else np.zeros(self.size, bool)

    def is_certified(self) -> Mask:
        return self.is_frozen() & ~self.is_waiting()

    def with_frozen(self, labels: Ints, nights: Ints, marks: str = "") -> "RunBlock":
        """Store them where no finished run looks yet."""
        new = {_CERTIFIED: labels.astype(self.arrays[_LABELS][1])}
        if nights.any():
            new[_NIGHTS] = nights.astype(np.min_scalar_type(nights.max()))
        folder = files.join(self.url, marks) if marks else self.url
        if marks:
            write_group(folder)
        specs = {name: write_array(files.join(folder, name), values) for name, values in new.items()}
        return replace(self, arrays={**self.arrays, **specs}, marks=marks)

    def frozen_note(self, nights: Ints) -> dict[str, Any]:
        """Return what the manifest must say of the block once these are stored."""
        counts = np.column_stack(np.unique(nights[nights > 0], return_counts=True)).tolist()
        return {"arrays": self.arrays, "marks": self.marks, "nights": counts}

    def given(self) -> Mask:
        """Read which rows came with their label."""
        return self._read(_GIVEN)

    def given_labels(self) -> Ints:
        """Return the labels that the fit was given."""
        return np.where(self.given(), self.labels(), UNLABELED).astype(np.int32)

    def ids(self) -> pa.Array:
        if _ID_BYTES in self.arrays:
            return unpack_strings(self._read(_ID_OFFSETS), self._read(_ID_BYTES))
        if _IDS in self.arrays:
            return pa.array(self._read(_IDS))
        return pa.array(np.arange(self.start, self.start + self.size))

    def verify(self) -> int:
        return len([self._read(name) for name in self.arrays])

    def _read(self, name: str) -> np.ndarray:
        path = f"{self.marks}/{name}" if self.marks and name in (_CERTIFIED, _NIGHTS) else name
        return read_array(files.join(self.url, path), ArraySpec(*self.arrays[name]))


def write_block(folder: str, block: Block, model: Model, scores: Floats, hints: Hints | None = None) -> None:
    """Store one block's results. With `folder` bound, this is a learner's sink."""
    # A task cannot be stopped from outside, and would otherwise write on after a failed fit has cleaned up.
    if not files.exists(files.join(folder, "zarr.json")):
        raise JobError(f"{folder} is gone. Another fit may have taken its place: give each its own --out.")
    given = block.labels()
    n_classes = 2 if scores.ndim == 1 else scores.shape[1]
    hinted: dict[str, np.ndarray] = {}
    if hints and (rule := model.hint_rule):
        own = hints.in_block(block, rule.names)
        hinted = (
            {_UNPREDICTED: np.count_nonzero(rule.own(own), axis=1) == 0}
            if rule.stands_alone
            else {_UNHINTED: scores}
        )
        scores = model.with_hints(scores, block.row_numbers, own, block.features)
    labels = model.classes(scores, given)
    arrays = {
        _SCORES: scores,
        _LABELS: labels.astype(np.min_scalar_type(-n_classes)),
        _GIVEN: given != UNLABELED,
        **_id_arrays(block),
        **hinted,
    }
    url = files.join(folder, block.index)
    specs = {name: write_array(files.join(url, name), values) for name, values in arrays.items()}
    counts = np.bincount(labels, minlength=n_classes).tolist()
    place = {"index": block.index, "start": block.start, "size": block.size}
    write_group(url, {**place, "counts": counts, "arrays": specs})


def _id_arrays(block: Block) -> dict[str, np.ndarray]:
    ids = block.part.ids()  # type: ignore[attr-defined]
    if pa.types.is_integer(ids.type):
        numbers = ids.to_numpy()
        return {} if np.array_equal(numbers, block.row_numbers) else {_IDS: numbers}
    offsets, text = pack_strings(ids)
    return {_ID_OFFSETS: offsets, _ID_BYTES: text}


@dataclass(frozen=True)
class Run:
    """`classes` are the labels as they are written, by class number; with two, the second is positive."""

    url: str
    manifest: dict[str, Any]

    @property
    def summary(self) -> dict[str, Any]:
        return self.manifest["summary"]

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.summary["classes"])

    @property
    def sources(self) -> list[str]:
        """The data and the labels files that the fit was given, and the tables behind them."""
        described = self.summary["input"]
        tables = self.manifest.get("tables")
        if tables is None and described["kind"] == TABLES:  # Earlier runs name them only in their store.
            with suppress(InputError, JobError, OSError):
                tables = open_store(files.join(self.folder, RUN_STORE)).sources
        # A glob may since have come to match an output, which is no input of this run.
        given = [url for url in described["urls"] if not (tables and has_magic(url))]
        urls = [*given, *(tables or ()), *self.summary["options"]["labels"]]
        urls += self.summary["options"].get("hints", [])
        return urls + files.moved_along(urls, self.manifest.get("url"), self.url)

    @property
    def folder(self) -> str:
        return files.join(self.url, self.manifest["folder"])

    @property
    def hints(self) -> Hints | None:
        kept = self.manifest.get("hints")
        return Hints(files.join(self.folder, HINTS_FOLDER), **kept) if kept else None

    @cached_property
    def fingerprint(self) -> str:
        """Tells this run's rows, labels and scores from any other's. It survives copying and moving."""
        checksums = [block["arrays"] for block in self.manifest["blocks"]]
        return digest([self.summary["input"]["identity"], self.classes, checksums])[:12]

    @cached_property
    def blocks(self) -> list[RunBlock]:
        return [
            RunBlock(
                files.join(self.folder, note["index"]),
                note["index"],
                note["start"],
                note["size"],
                note["arrays"],
                note.get("marks", ""),
                tuple(night for night, _ in note.get("nights", ()) if night in self.waiting),
            )
            for note in self.manifest["blocks"]
        ]

    @property
    def waiting(self) -> list[int]:
        """The nights whose frozen rows are not accepted."""
        return self.manifest.get("waiting", [])

    def changed(self, **content: Any) -> "Run":
        """Return the run with other entries in its manifest, which is not written."""
        run = Run(self.url, self.manifest | content)
        vars(run)["model_file"] = self.model_file
        return run

    @property
    def model(self) -> Model:
        return self.model_file[0]

    @cached_property
    def model_file(self) -> tuple[Model, dict[str, Any]]:
        """The model, and what is saved with it: the classes, the encoding, the method and its settings."""
        url = files.join(self.folder, MODEL)
        try:
            return read_model(url)
        except FileNotFoundError as error:
            raise DamagedDataError(f"{url} is missing.") from error


def scores_only(model: Model) -> Model:
    """Return a model that is cheap to send to workers, and can still turn scores into probabilities."""
    return Model((), np.empty(0), model.intercept, model.logit_scale)


def is_run(url: str) -> bool:
    """Say whether a fit has begun here, finished or not."""
    return any(read_document(url, name) is not None for name in (MANIFEST, UNFINISHED))


def open_run(url: str) -> Run:
    url = files.absolute(url)
    manifest = read_document(url, MANIFEST)
    if manifest is not None:
        return Run(url, manifest)
    if read_document(url, UNFINISHED) is not None:
        raise InputError(f"{url} is an unfinished run. Finish it by repeating `dtmpm fit` with --resume.")
    problem = "is not a run" if files.exists(url) else "does not exist"
    raise InputError(f"{url} {problem}. Give the --out of a `dtmpm fit`.")


def read_document(run_url: str, name: str) -> dict[str, Any] | None:
    url = files.join(run_url, name)
    try:
        document = files.read_json(url)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise DamagedDataError(f"{url} is truncated or altered.") from error
    require_format(url, document, RUN_FORMAT, RUN_VERSION)
    return document
