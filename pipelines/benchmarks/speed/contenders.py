"""What is timed. Each contender reports its passes, and a function that gives its labels afterwards."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import zarr
from distributed import Client

from dtmpm.core.arrays import Floats
from dtmpm.core.moments import Moments
from dtmpm.core.mpm import solve_mpm
from dtmpm.runs.run import open_run
from pipelines.benchmarks.speed.data import CHUNK_ROWS, Inputs
from pipelines.benchmarks.speed.measure import command

REG = 1.0
MANY_LABELS = 2_000
Result = dict[str, Any]


def floor(inputs: Inputs) -> Result:
    """Read every chunk with zarr and form X'X."""
    client, X = Client.current(), zarr.open_array(inputs.group / "X", mode="r")
    client.gather(client.map(partial(_gram, X), range(0, X.shape[0], CHUNK_ROWS), pure=False))
    return {"passes": 1}


def warm_floor(inputs: Inputs) -> None:
    """zarr's first read in a process is slow, which would flatter everything set against it."""
    Client.current().run(_gram, zarr.open_array(inputs.group / "X", mode="r"), 0)


def _gram(X: Any, start: int) -> Floats:
    chunk = X[start : start + CHUNK_ROWS]
    return chunk.T @ chunk


def dtmpm_fit(method: str, inputs: Inputs, *options: object, foreign: bool = False) -> Result:
    """TMPM is given `reg` and the true class ratio, as in its paper; the others run at their defaults."""
    known = ["--reg", REG, "--ratio", inputs.ratio] if method == "tmpm" else []
    source = inputs.group if foreign else inputs.store
    summary = command("fit", source, "--method", method, *known, *options, "--out", inputs.run)
    return {
        **{name: summary[name] for name in ("passes", "rounds", "converged")},
        "labels": lambda: np.concatenate([block.labels() for block in open_run(str(inputs.run)).blocks]),
    }


def auto_with_many_labels(inputs: Inputs) -> Result:
    truth, file = inputs.truth, inputs.folder / "labels.csv"
    rows = np.random.default_rng(0).choice(len(truth), MANY_LABELS, replace=False)
    pd.DataFrame({"id": rows, "label": truth[rows]}).to_csv(file, index=False)
    return dtmpm_fit("auto", inputs, "--labels", file)


def plain_dask_tmpm(inputs: Inputs, max_rounds: int = 100) -> Result:
    """TMPM as one would first write it with Dask arrays: two full reads in every round."""
    X, given = da.from_zarr(inputs.group / "X"), inputs.given
    unlabeled = np.flatnonzero(given < 0)
    count = math.ceil(inputs.ratio * len(unlabeled))
    regulariser = REG * np.diag(X.var(axis=0, dtype=float).compute())
    labels, rounds, changed = given, 0, True
    while changed and rounds < max_rounds:
        masks = [da.from_array((labels == label).astype(np.float32), X.chunks[:1]) for label in (1, 0)]
        sums = dask.compute(*[(mask.sum(), mask @ X, (X.T * mask) @ X) for mask in masks])
        moments = [Moments(float(n), total / n, gram - np.outer(total, total / n)) for n, total, gram in sums]
        scores = (X @ solve_mpm(*moments, regulariser).weights.astype(np.float32)).compute()
        previous, labels = labels, np.maximum(given, 0)
        labels[unlabeled[np.argpartition(-scores[unlabeled], count)[:count]]] = 1
        rounds, changed = rounds + 1, bool((labels != previous).any())
    return {"passes": 1 + 2 * rounds, "rounds": rounds, "converged": not changed, "labels": lambda: labels}


def self_training(inputs: Inputs) -> Result:
    """It needs all rows in the driver's memory, and uses no workers."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.semi_supervised import SelfTrainingClassifier

    X = zarr.open_array(inputs.group / "X", mode="r")[:]
    labels = SelfTrainingClassifier(LogisticRegression()).fit(X, inputs.given).predict(X)
    return {"passes": 1, "labels": lambda: labels}


def dask_ml_logistic(inputs: Inputs) -> Result:
    """It is given every label, and keeps all rows in the workers' memory."""
    from dask_ml.linear_model import LogisticRegression

    X = da.from_zarr(inputs.group / "X")
    top = X[:CHUNK_ROWS].compute()
    if not (varied := np.ptp(top, axis=0) > 0).all():  # It refuses constant columns.
        X = X[:, varied]
    model = LogisticRegression(solver="lbfgs").fit(X, da.from_array(inputs.truth, X.chunks[:1]))
    labels = model.predict(X).compute()
    return {"passes": 2, "labels": lambda: labels}


OURS: dict[str, Callable[[Inputs], Result]] = {
    "tmpm": partial(dtmpm_fit, "tmpm"),
    "tmpm-zarr": partial(dtmpm_fit, "tmpm", foreign=True),
    "psi": partial(dtmpm_fit, "psi"),
    "auto": partial(dtmpm_fit, "auto"),
    "auto-2000": auto_with_many_labels,
}
PEERS: dict[str, Callable[[Inputs], Result]] = {
    "plain-dask": plain_dask_tmpm,
    "self-training": self_training,
    "dask-ml": dask_ml_logistic,
}
