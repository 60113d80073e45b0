"""Loaders for the public data sets that the pipelines use.

`load(name, folder)` returns features and classes. Nothing is scaled or weighted: categories become
0/1 columns, the two text sets are CSR arrays, and all others are dense float64. Classes are 0 and
1, with 1 the positive class. docs/results-tmpm.md lists the files and their sources.
"""

import gzip
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

Ints = np.ndarray
Matrix = np.ndarray | sparse.csr_array
Dataset = tuple[Matrix, Ints]


def load(name: str, folder: str | Path) -> Dataset:
    file_name, reader = _SETS[name]
    path = Path(folder) / file_name
    if not path.is_file():
        raise SystemExit(f"{path} is missing; docs/results-tmpm.md says where to get it.")
    X, positive = reader(path)
    return X, np.asarray(positive, dtype=np.int32)


def subsample(X: Matrix, y: Ints, size: int, seed: int = 0) -> Dataset:
    """Keep at most `size` random rows, in their order."""
    rows = np.sort(np.random.default_rng(seed).permutation(len(y))[:size])
    return X[rows], y[rows]


def draw_labeled(y: Ints, size: int, rng: np.random.Generator) -> Ints:
    """Return `size` random row numbers, drawn again until both classes are among them."""
    while True:
        rows = rng.choice(len(y), size, replace=False)
        if len(np.unique(y[rows])) > 1:
            return rows


def _npz(path: Path, positive: range = range(1, 2)) -> Dataset:
    with np.load(path) as arrays:
        return arrays["X"], np.isin(arrays["y"].ravel(), positive)


def _svmlight(path: Path, n_features: int, dense: bool = False) -> Dataset:
    from sklearn.datasets import load_svmlight_file

    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        X, y = load_svmlight_file(file, n_features=n_features, zero_based=False)
    return X.toarray() if dense else sparse.csr_array(X), y > 0


def _one_hot(table: pd.DataFrame) -> Matrix:
    return np.ascontiguousarray(pd.get_dummies(table).to_numpy(np.float64))


def _breast(path: Path) -> Dataset:
    table = pd.read_csv(path, header=None, na_values="?").dropna()
    return _one_hot(table.iloc[:, 1:10]), (table[10] == 4).to_numpy()


def _kddcup(path: Path) -> Dataset:
    table = pd.read_csv(path, header=None)
    return _one_hot(table.iloc[:, :41]), (table[41] != "normal.").to_numpy()


def _mushroom(path: Path) -> Dataset:
    table = pd.read_csv(path, header=None)
    return _one_hot(table.iloc[:, 1:]), (table[0] == "p").to_numpy()


def _spambase(path: Path) -> Dataset:
    table = pd.read_csv(path, header=None)
    return _one_hot(table.iloc[:, :57]), (table[57] == 1).to_numpy()


_SETS = {
    "g50c": ("g50c.npz", _npz),
    "g241c": ("g241c.npz", _npz),
    "breast": ("breast-cancer-wisconsin.data", _breast),
    "australian": ("australian", partial(_svmlight, n_features=14, dense=True)),
    "digit1": ("digit1.npz", _npz),
    "pcmac": ("pcmac.svmlight.gz", partial(_svmlight, n_features=3289)),
    "text": ("text.svmlight.gz", partial(_svmlight, n_features=11960)),
    "adult": ("a9a.gz", partial(_svmlight, n_features=123, dense=True)),
    "kddcup": ("kddcup.data_10_percent.gz", _kddcup),
    "spambase": ("spambase.data", _spambase),
    "mushroom": ("agaricus-lepiota.data", _mushroom),
    "coil20": ("coil20.npz", partial(_npz, positive=range(1, 11))),  # Objects 1-10 against 11-20.
    "uspst": ("uspst.npz", partial(_npz, positive=range(5))),  # Digits 0-4 against 5-9.
}
NAMES = tuple(_SETS)
