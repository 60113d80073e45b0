"""The real tables on which `auto` is measured, and its peers."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Matrix, stack_rows
from dtmpm.core.spans import Span
from dtmpm.data.inputs import open_dataset
from dtmpm.data.readers.options import TableOptions
from dtmpm.engine.source import Source

MAX_ROWS = 5_000
PEERS = ("logistic", "forest", "boosting")


@dataclass(frozen=True)
class Table:
    name: str
    frame: pd.DataFrame
    y: Ints

    @classmethod
    def load(cls, folder: Path, name: str, order: int = 0, n_rows: int = MAX_ROWS) -> "Table":
        """Each `order` takes other rows, or the same ones in another order."""
        frame = pd.read_parquet(folder / "tables" / f"{name}.parquet")
        frame = frame.sample(min(len(frame), n_rows), random_state=order).reset_index(drop=True)
        return cls(name, frame.drop(columns="label"), np.unique(frame["label"], return_inverse=True)[1])

    @cached_property
    def encoded(self) -> tuple[Matrix, tuple[Span, ...]]:
        """The features that dtmpm makes of the columns, and their spans."""
        with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            source = open_dataset(self.frame, TableOptions(), f"{folder}/store").source()
            return stack_rows([part.features() for part in source.parts]), source.spans

    @property
    def X(self) -> Matrix:
        return self.encoded[0]

    def source(self, rows: Ints) -> tuple[Source, Ints]:
        """Return the table with only these rows labelled, and the classes among them."""
        classes, codes = np.unique(self.y[rows], return_inverse=True)
        given = np.full(len(self.y), UNLABELED, np.int32)
        given[rows] = codes
        return replace(Source.of_arrays(self.X, given, len(classes)), spans=self.encoded[1]), classes

    @cached_property
    def peer_X(self) -> Floats:
        columns = pd.get_dummies(self.frame).astype(float)
        return scale(columns.fillna(columns.median()))


def table_names(folder: Path) -> list[str]:
    return sorted(path.stem for path in (folder / "tables").glob("*.parquet"))


def set_aside(folder: Path) -> list[str]:
    """Every third table played no part in choosing anything."""
    return table_names(folder)[2::3]


def make_peer(name: str, n_labels: int, seed: int):
    if name == "logistic":
        return LogisticRegression()
    if name == "forest":
        return RandomForestClassifier(300, random_state=seed)
    return HistGradientBoostingClassifier(min_samples_leaf=min(max(n_labels // 10, 1), 20), random_state=seed)
