"""From a Parquet file to a Parquet file of labels, beside a script of pandas and logistic regression.

Every step is a new process, as it is for a user, so start-up counts on both sides.
"""

import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipelines.datasets import draw_labeled
from pipelines.kddcup import KDDCUP
from pipelines.uci import N_LABELED

COPIES = 10

_PEER = """
import sys
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

table = pd.read_parquet(sys.argv[1])
labels = table.pop("label")
X = StandardScaler(copy=False).fit_transform(pd.get_dummies(table).to_numpy("float32"))
given = labels.notna().to_numpy()
model = LogisticRegression().fit(X[given], labels[given])
chances = model.predict_proba(X)
label = pd.Categorical.from_codes(chances.argmax(axis=1), model.classes_)
pd.DataFrame({"id": table.index, "label": label, "probability": chances.max(axis=1)}).to_parquet(sys.argv[2])
"""


class _Cost(NamedTuple):
    """Seconds. The part of `cpu` that is not `user` depends much on how readily the system finds memory."""

    cpu: float
    user: float
    wall: float


def file_to_file(data_folder: Path, folder: Path, method: str) -> dict[str, Any]:
    """Return both sides' CPU seconds over all their processes, wall seconds, and share of wrong labels."""
    table, truth = _prepare(data_folder, folder)
    run, ours, theirs = folder / "run", folder / "labels.parquet", folder / "peer.parquet"
    ours.unlink(missing_ok=True)
    _fit(table, method, run)  # Only the first fit after an installation compiles the kernels.
    fit = _fit(table, method, run)
    export = _timed(["-m", "dtmpm", "export", run, "--out", ours])
    shutil.rmtree(run)
    peer = _timed(["-c", _PEER, table, theirs])
    unlabeled = pd.read_parquet(table, columns=["label"])["label"].isna().to_numpy()
    return {
        "method": method,
        "rows": len(truth),
        "cpu_ratio": (fit.cpu + export.cpu) / peer.cpu,
        "cpu_seconds": fit.cpu + export.cpu,
        "user_seconds": fit.user + export.user,
        "export_cpu_seconds": export.cpu,
        "seconds": fit.wall + export.wall,
        "error": _error(ours, truth, unlabeled),
        "peer_cpu_seconds": peer.cpu,
        "peer_user_seconds": peer.user,
        "peer_seconds": peer.wall,
        "peer_error": _error(theirs, truth, unlabeled),
    }


def _prepare(data_folder: Path, folder: Path) -> tuple[Path, np.ndarray]:
    """Write kddcup several times over with a few labels, unless an earlier call has."""
    path, truth_path = folder / "kddcup.parquet", folder / "kddcup-truth.npy"
    if not truth_path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        table, is_attack = KDDCUP.read(data_folder / "kddcup.data_10_percent.gz")
        truth = np.tile(is_attack, COPIES)
        given = draw_labeled(truth, N_LABELED, np.random.default_rng(0))
        labels = np.full(len(truth), None)
        labels[given] = np.take(KDDCUP.classes, truth[given])
        rows = pd.concat([table.to_pandas()] * COPIES, ignore_index=True)
        rows.assign(label=labels).to_parquet(path)
        np.save(truth_path, truth)
    return path, np.load(truth_path)


def _fit(table: Path, method: str, run: Path) -> _Cost:
    shutil.rmtree(run, ignore_errors=True)
    return _timed(["-m", "dtmpm", "fit", table, "--label", "label", "--method", method, "--out", run])


def _timed(arguments: Sequence[object]) -> _Cost:
    """Run Python in a new process. A child's own children count once it has awaited them."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    finished = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    after, seconds = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - started
    if finished.returncode:
        raise RuntimeError(finished.stderr)
    user = after.ru_utime - before.ru_utime
    return _Cost(user + after.ru_stime - before.ru_stime, user, seconds)


def _error(path: Path, truth: np.ndarray, unlabeled: np.ndarray) -> float:
    is_attack = (pd.read_parquet(path, columns=["label"])["label"] == KDDCUP.classes[1]).to_numpy()
    return float(np.mean((is_attack != truth)[unlabeled]))
