"""The text sets on which `auto` is measured, their splits, and the peers."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.core.origins import GIVEN
from dtmpm.core.spans import VECTOR_SPAN
from dtmpm.data.inputs import open_dataset
from dtmpm.data.readers.options import TableOptions
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.fit import fit_on_pool
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.settings import AutoSettings
from dtmpm.learners.base import Fit

MAX_ROWS = 3_000
SIZES = {"few": (20, 2), "some": (200, 5)}  # At least this many labels, and this many for each class.
SET_ASIDE = ("bbc_news", "germeval_de", "sms_spam")


@dataclass(frozen=True)
class TextSet:
    name: str
    texts: list[str]
    y: Ints
    classes: tuple[str, ...] = ()

    @classmethod
    def load(cls, folder: Path, name: str, n_rows: int | None = MAX_ROWS) -> "TextSet":
        frame = pd.read_parquet(folder / "text" / f"{name}.parquet")[:n_rows]
        classes, y = np.unique(frame["label"], return_inverse=True)
        return cls(name, frame["text"].tolist(), y, tuple(map(str, classes)))

    def split(self, size: str, seed: int) -> Ints:
        """Return random rows to label, drawn again only if they hold a single class."""
        least, per_class = SIZES[size]
        rng = np.random.default_rng(seed)
        while True:
            rows = np.sort(rng.choice(len(self.y), max(least, per_class * (self.y.max() + 1)), replace=False))
            if len(set(self.y[rows])) > 1:
                return rows

    def error(self, predicted: Ints, labeled: Ints) -> float:
        return 100 * float(np.delete(predicted != self.y, labeled).mean())

    def pool(self, embed: bool = False, useless: bool = False, sparing: bool = False) -> Pool:
        """Read the texts as the commands do. A `useless` column holds random hours of the day."""
        frame = pd.DataFrame({"text": self.texts})
        if useless:
            frame["hour"] = np.random.default_rng(0).integers(24, size=len(frame))
        options = TableOptions(text=("text",), embed=("text",) * embed, embed_sparingly=sparing)
        with TemporaryDirectory() as folder:
            return Pool.draw(open_dataset(frame, options, f"{folder}/store").source(), seed=0)

    def fit(self, pool: Pool, X: Matrix, labeled: Ints) -> tuple[Fit, Ints]:
        """Also return the class of each of the fit's class numbers: a class may have no label."""
        classes, y = np.unique(self.y[labeled], return_inverse=True)
        examples = Examples(X[labeled], y, labeled, np.full(len(y), GIVEN), len(classes))
        return fit_on_pool(pool, examples, AutoSettings()), classes

    def auto(self, pool: Pool, labeled: Ints) -> float:
        fit, classes = self.fit(pool, pool.X, labeled)
        return self.error(classes[fit.model.classes(fit.model.scores(pool.X))], labeled)

    def logistic(self, X: Matrix, labeled: Ints) -> float:
        return self.error(fit_logistic(X[labeled], self.y[labeled]).predict(X), labeled)

    @cached_property
    def tfidf(self) -> Matrix:
        unspaced = {"analyzer": "char", "ngram_range": (1, 2)} if self.name.endswith("_zh") else {}
        return TfidfVectorizer(sublinear_tf=True, **unspaced).fit_transform(self.texts)


def fit_logistic(X: Matrix, y: Ints) -> LogisticRegression:
    with warnings.catch_warnings(action="ignore"):
        return LogisticRegression(C=10).fit(X, y)


def vectors_of(pool: Pool) -> Floats:
    return next(span for span in pool.spans if span.kind == VECTOR_SPAN).of(pool.X)


def set_names(folder: Path) -> list[str]:
    return sorted(path.stem for path in (folder / "text").glob("*.parquet"))
