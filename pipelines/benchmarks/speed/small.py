"""TMPM beside scikit-learn's self-training on the real tables, in memory, in CPU seconds on one core."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import SelfTrainingClassifier
from threadpoolctl import threadpool_limits

from dtmpm import TMPM
from pipelines.benchmarks.speed.contenders import REG
from pipelines.benchmarks.speed.data import hide_labels, load_dense


def in_memory(name: str, data_folder: Path, splits: int = 5) -> dict[str, Any]:
    X, truth = load_dense(name, data_folder)
    models = {
        "tmpm": TMPM(reg=REG, class_ratio=truth.mean()),
        "self_training": SelfTrainingClassifier(LogisticRegression()),
    }
    seconds = dict.fromkeys(models, 0.0)
    with threadpool_limits(1):
        for seed in range(splits):
            given = hide_labels(truth, np.random.default_rng(seed))
            for method, model in models.items():
                started = time.process_time()
                model.fit(X, given)
                seconds[method] += (time.process_time() - started) / splits
    return {
        "data": name,
        "rows": len(X),
        **seconds,
        "times_faster": seconds["self_training"] / seconds["tmpm"],
    }
