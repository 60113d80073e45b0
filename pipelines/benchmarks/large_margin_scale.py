"""Psi-learning on all of adult and kddcup from 20 random labels, beside the labelled-only SVM.

python -m pipelines.benchmarks.large_margin_scale DATA_FOLDER [--splits 10]
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.svm import SVC

from dtmpm import DtmpmWarning, LargeMargin
from dtmpm.core.arrays import Floats, Ints
from pipelines.datasets import draw_labeled, load

N_LABELED = 20


def svm_predictions(X: Floats, labeled: Ints, y: Ints) -> Ints:
    """Fit scikit-learn's SVM, scaling columns as LargeMargin does: all but those of 0s and 1s."""
    spreads = np.array([1 if np.isin(column, (0, 1)).all() else column.std() or 1 for column in X.T])
    svm = SVC(kernel="linear").fit(X[labeled] / spreads, y[labeled])
    return X @ (svm.coef_[0] / spreads) + svm.intercept_ > 0


def run_split(X: Floats, y: Ints, seed: int) -> list[float]:
    """Return both errors in %, then psi-learning's passes and CPU seconds, and whether it warned."""
    labeled = draw_labeled(y, N_LABELED, np.random.default_rng(seed))
    given = np.full(len(y), -1)
    given[labeled] = y[labeled]
    began = time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DtmpmWarning)
        model = LargeMargin(loss="psi").fit(X, given)
    seconds = time.process_time() - began
    predictions = (svm_predictions(X, labeled, y), model.transduction_)
    errors = [100 * np.mean((predicted != y)[given == -1]) for predicted in predictions]
    return [*errors, model.n_passes_, seconds, any(w.category is DtmpmWarning for w in caught)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=10)
    args = parser.parse_args()
    print("| Data | Rows | SVM | Psi-learning | Splits it wins | Passes | CPU seconds | Warnings |")
    print("| --- " * 8 + "|")
    for name in ("adult", "kddcup"):
        X, y = load(name, args.folder)
        X = np.asarray(X, dtype=np.float32)
        svm, psi, passes, seconds, warned = np.array([run_split(X, y, seed) for seed in range(args.splits)]).T
        print(
            f"| {name} | {len(y):,} | {svm.mean():.1f} | {psi.mean():.1f} | {np.sum(psi < svm)} "
            f"| {passes.min():.0f} to {passes.max():.0f} | {seconds.mean():.1f} | {warned.sum():.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
