"""Large inputs made by resampling a public data set with noise."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec

from dtmpm.core.arrays import Floats, Ints, dense
from dtmpm.data.ingest.job import ingest_blocks
from dtmpm.engine.cluster import connect
from pipelines.datasets import load

CHUNK_ROWS = 125_000
LABELS_PER_CLASS = 10
NOISE = 0.1  # In column deviations. It leaves no column that could be stored in fewer bytes.


@dataclass(frozen=True)
class Inputs:
    """The same rows twice: as a plain zarr group with X and y, and as a dtmpm store."""

    folder: Path
    ratio: float

    @property
    def group(self) -> Path:
        return self.folder / "plain.zarr"

    @property
    def store(self) -> Path:
        return self.folder / "store"

    @property
    def run(self) -> Path:
        return self.folder / "run"

    @property
    def truth(self) -> Ints:
        return np.load(self.folder / "truth.npy")

    @property
    def given(self) -> Ints:
        return zarr.open_array(self.group / "y", mode="r")[:]

    def error(self, predicted: Ints) -> float:
        return float(np.mean((predicted != self.truth)[self.given < 0]))


def load_dense(name: str, data_folder: Path) -> tuple[Floats, Ints]:
    X, truth = load(name, data_folder)
    X = dense(X).astype(np.float32)
    return (np.log1p(X) if name == "kddcup" else X), truth.astype(np.int8)


def hide_labels(truth: Ints, rng: np.random.Generator) -> Ints:
    given = np.full(len(truth), -1, np.int8)
    for label in (0, 1):
        given[rng.choice(np.flatnonzero(truth == label), LABELS_PER_CLASS, replace=False)] = label
    return given


def prepare_inputs(
    name: str, data_folder: Path, n_rows: int, n_columns: int | None, order: str, parent: Path
) -> Inputs:
    """Write the rows into a folder of `parent`, unless an earlier run has."""
    folder = parent / f"{name}-{n_rows}x{n_columns or 'all'}-{order}"
    if not (folder / "truth.npy").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        X, truth = load_dense(name, data_folder)
        widest = np.sort(np.argsort(-X.var(axis=0), kind="stable")[:n_columns])
        with connect(2):
            _write_inputs(np.ascontiguousarray(X[:, widest]), truth, n_rows, order == "sorted", folder)
    return Inputs(folder, float(np.load(folder / "truth.npy").mean()))


def _write_inputs(X: Floats, truth: Ints, n_rows: int, by_class: bool, folder: Path) -> None:
    rng = np.random.default_rng(0)
    origins = rng.integers(len(truth), size=n_rows, dtype=np.int32)
    given = hide_labels(truth[origins], rng)
    if by_class:
        order = np.argsort(truth[origins], kind="stable")
        origins, given = origins[order], given[order]
    np.save(folder / "base.npy", X)
    group = zarr.create_group(folder / "plain.zarr")
    layout = {"compressors": [Crc32cCodec()], "fill_value": -1}
    group.create_array("y", data=given, chunks=(CHUNK_ROWS,), **layout)
    group.create_array("X", shape=(n_rows, X.shape[1]), chunks=(CHUNK_ROWS, X.shape[1]), dtype="f4", **layout)
    spans = [slice(start, start + CHUNK_ROWS) for start in range(0, n_rows, CHUNK_ROWS)]
    calls = [(span, origins[span], given[span]) for span in spans]
    ingest_blocks(partial(_make_block, folder, NOISE * X.std(axis=0)), calls, str(folder / "store"))
    np.save(folder / "truth.npy", truth[origins])


def _make_block(folder: Path, noise: Floats, span: slice, origins: Ints, given: Ints) -> tuple[Floats, Ints]:
    X = np.random.default_rng(span.start).standard_normal((len(origins), len(noise)), np.float32)
    X *= noise
    X += np.load(folder / "base.npy", mmap_mode="r")[origins]
    zarr.open_array(folder / "plain.zarr/X", mode="r+")[span] = X
    return X, given
