"""The driver's own work beside a supervised peer's: a round of the labelling loop, and many classes."""

import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from dtmpm import AutoLabeler, Project
from pipelines.benchmarks.active_learning import PER_ROUND
from pipelines.benchmarks.random_labels import FIRST_SEED
from pipelines.benchmarks.real_tables import Table, make_peer

PROJECT_ROWS, PREDICTED_ROWS = 20_000, 10_000
FIRST_LABELS, TIMED_ROUNDS, FOREST_LABELS = 140, 5, 200  # The timed rounds have 160 to 240 labels.
CLASS_ROWS, CLASS_LABELS, CLASS_COLUMNS = 30_000, 12_000, 64


def loop_round(data_folder: Path, name: str = "adult") -> float:
    """Return the CPU time to take 20 answers and suggest 20 rows, over a forest's fit and prediction."""
    table = Table.load(data_folder, name, n_rows=PROJECT_ROWS)
    truth, peer_X, seconds = pd.Series(table.y).astype(str), table.peer_X[:PREDICTED_ROWS], []
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        project = Project(f"{folder}/project", data=table.frame)
        project.label(truth[project.suggest(FIRST_LABELS).index])
        sheet = project.suggest(PER_ROUND)
        for seed in range(TIMED_ROUNDS):
            started = time.process_time()
            project.label(truth[sheet.index])
            sheet = project.suggest(PER_ROUND)
            between = time.process_time()
            forest = make_peer("forest", FOREST_LABELS, seed)
            forest.fit(peer_X[:FOREST_LABELS], table.y[:FOREST_LABELS]).predict_proba(peer_X)
            seconds.append((between - started, time.process_time() - between))
    ours, theirs = np.median(seconds, axis=0)
    return float(ours / theirs)


def many_classes(n_classes: int) -> dict:
    """Return the errors, in %, and CPU seconds on Gaussian classes, of which some rows are labelled."""
    rng = np.random.default_rng(FIRST_SEED)
    truth = rng.integers(n_classes, size=CLASS_ROWS)
    X = 0.55 * rng.standard_normal((n_classes, CLASS_COLUMNS))[truth]
    X += rng.standard_normal(X.shape)
    known = np.arange(CLASS_ROWS) < CLASS_LABELS
    # `auto` keeps to one thread by itself. The peer's spare threads would spin, and flatter the ratio.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        AutoLabeler().fit(X[:300], np.where(np.arange(300) < 60, truth[:300] % 3, -1))  # Loads the kernels.
        started = time.process_time()
        ours = AutoLabeler().fit(X, np.where(known, truth, -1)).transduction_
        between = time.process_time()
        theirs = LogisticRegression().fit(X[known], truth[known]).predict(X)
    return {
        "classes": n_classes,
        "auto": 100 * float(np.mean((ours != truth)[~known])),
        "logistic": 100 * float(np.mean((theirs != truth)[~known])),
        "auto, seconds": between - started,
        "logistic, seconds": time.process_time() - between,
    }
