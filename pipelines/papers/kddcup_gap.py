"""Find out how much of TMPM's error on kddcup is due to the file's mix of attacks.

    python -m pipelines.papers.kddcup_gap DATA_FOLDER

Each mix is run as in Table 1, on 20,000 rows. docs/results-tmpm.md reads the result.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from dtmpm import MPM
from pipelines import datasets
from pipelines.benchmarks.auto_accuracy import markdown
from pipelines.papers import tmpm_methods
from pipelines.papers.tmpm import SPLITS, draw_split, prepared

FLOODS = ("smurf.", "neptune.")
ROWS = 20_000


def measure(X, y, is_flood) -> dict[str, float]:
    label, errors, on_others = tmpm_methods.tmpm(X), [], []
    for seed in range(SPLITS):
        split, judged = draw_split(y, 10, seed)
        wrong = label(split) != y
        errors.append(wrong[judged].mean())
        on_others.append((wrong & (y == 1) & ~is_flood)[judged].mean())
    return {
        "other attacks": np.mean((y == 1) & ~is_flood),
        "TMPM": np.mean(errors),
        "of which on other attacks": np.mean(on_others),
        "MPM with every label": np.mean(MPM(reg=1.0).fit(X, y).predict(X) != y),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of data sets")
    folder = parser.parse_args().data
    X, y = datasets.load("kddcup", folder)
    kinds = pd.read_csv(next(folder.rglob("kddcup.data_10_percent.gz")), header=None, usecols=[41])[41]
    is_flood = kinds.isin(FLOODS).to_numpy()
    mixes = {"the file": np.ones(len(y), bool), "normal rows and floods": is_flood | (y == 0)}
    results = {}
    for name, kept in mixes.items():
        rows = np.random.default_rng(0).choice(np.flatnonzero(kept), ROWS, replace=False)
        results[name] = measure(prepared("kddcup", X[rows]), y[rows], is_flood[rows])
    print(markdown(100 * pd.DataFrame(results).T, "Rows, %", decimals=2))


if __name__ == "__main__":
    main()
