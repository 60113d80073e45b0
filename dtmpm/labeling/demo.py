"""The demo: generated rows through a store, a cluster, a fit and an export, checked against the truth."""

import math
from typing import Any

import numpy as np
import pyarrow.csv
from scipy.special import ndtr

from dtmpm import files
from dtmpm.core.arrays import UNLABELED, Floats, Ints
from dtmpm.core.hashing import row_uniforms
from dtmpm.data.ingest.job import ingest_blocks
from dtmpm.data.inputs import Input
from dtmpm.engine.cluster import connect
from dtmpm.engine.source import block_rows, row_spans
from dtmpm.learners.methods import DEFAULT_METHOD, METHODS
from dtmpm.outputs import require_free
from dtmpm.runs.export import export
from dtmpm.runs.fit import FitOptions, fit

N_LABELED = 20

_N_FEATURES = 30
_POSITIVE_SHARE = 0.35
_SEPARATION = 4.0  # Between the two classes' means, in standard deviations.
_SEED = 1_000_003  # Not a seed that a fit samples with, or its sample would be of one class.


def demo(
    n_rows: int,
    out: str,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Return the fit's summary, with the share of unlabelled rows that are wrong and the least possible."""
    store, run_url, labels = (files.join(out, name) for name in ("store", "run", "labels.csv"))
    require_free(labels, overwrite)
    calls = row_spans(n_rows, block_rows(_N_FEATURES))
    preload = [__name__, METHODS[DEFAULT_METHOD].module]
    with connect(workers, scheduler, size=math.inf if len(calls) > 1 else 0, preload=preload):
        ingest_blocks(_generate, calls, store, overwrite=overwrite)
        run = fit(Input.of([store]), run_url, FitOptions(), overwrite=overwrite)
        export(run, labels, overwrite=overwrite)
    return {**run.summary, "error": _error(labels), "least_error": _bayes_error()}


def _truth(row_numbers: Ints) -> Ints:
    return (row_uniforms(row_numbers, _SEED) < _POSITIVE_SHARE).astype(np.int32)


def _generate(start: int, stop: int) -> tuple[Floats, Ints]:
    """Two overlapping Gaussian classes that no single column tells apart."""
    row_numbers = np.arange(start, stop)
    y = _truth(row_numbers)
    X = np.random.default_rng([_SEED, start]).standard_normal((len(y), _N_FEATURES), np.float32)
    X[y == 1] += _SEPARATION / math.sqrt(_N_FEATURES)
    return X, np.where(row_numbers < N_LABELED, y, UNLABELED)


def _error(labels_url: str) -> float:
    wrong = total = 0
    filesystem, path = files.filesystem(labels_url)
    with filesystem.open(path) as file:
        for batch in pyarrow.csv.open_csv(file):
            ids, labels = batch["id"].to_numpy(), batch["label"].to_numpy()
            scored = ids >= N_LABELED
            wrong += int(np.count_nonzero((labels != _truth(ids))[scored]))
            total += int(np.count_nonzero(scored))
    return wrong / total


def _bayes_error() -> float:
    cut = _SEPARATION / 2 + math.log((1 - _POSITIVE_SHARE) / _POSITIVE_SHARE) / _SEPARATION
    return float(_POSITIVE_SHARE * ndtr(cut - _SEPARATION) + (1 - _POSITIVE_SHARE) * ndtr(-cut))
