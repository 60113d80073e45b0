"""Reading a row's features embeds its text, unless the cache has it. A caller can ask to do without."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol, cast

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.data.embedding.cache import PRECISION, VectorCache, open_cache, text_keys
from dtmpm.data.embedding.model import EmbeddingModel
from dtmpm.engine.source import Part

_CHUNK_TEXTS = 2048
_WORTH_A_CHUNK = 16  # A service that predicts one text at a time must not fill the cache with tiny files.


@dataclass(frozen=True)
class Demand:
    """Some rows of one text column need vectors. `texts` gives the distinct ones and each row's number."""

    model: EmbeddingModel
    folder: str | None
    texts: Callable[[], tuple[list[str], Ints]]

    @property
    def cache(self) -> VectorCache:
        return open_cache(self.folder, self.model.digest)

    def vectors(self) -> Floats:
        """Return (rows, dimensions), with zeros for an empty text."""
        texts, codes = self.texts()
        vectors = np.zeros((len(texts), self.model.n_dimensions), PRECISION)
        missing = np.flatnonzero(
            ~self.cache.read(text_keys(texts), vectors) & np.array(texts, object).astype(bool)
        )
        for start in range(0, len(missing), _CHUNK_TEXTS):
            chunk = missing[start : start + _CHUNK_TEXTS]
            vectors[chunk] = self.embed([texts[at] for at in chunk], keep=len(missing) >= _WORTH_A_CHUNK)
        return vectors[codes].astype(np.float32)

    def embed(self, texts: Sequence[str], keep: bool = True) -> Floats:
        vectors = embed_texts(self.model, texts)
        if keep:
            self.cache.add(text_keys(texts), vectors)
        return vectors


class Unembedded(NamedTuple):
    """Features with zeros in place of embedded texts, and a demand for each column that was left so."""

    X: Matrix
    demands: list[Demand]


class TextPart(Protocol):
    """What each part of a source that `is_embedded` offers beside `features`."""

    def unembedded(self, rows: Ints | None = None) -> Unembedded: ...


def read_unembedded(part: Part, rows: Ints | None = None) -> Unembedded:
    """The part's source must be one that `is_embedded`."""
    return cast(TextPart, part).unembedded(rows)


def embed_texts(model: EmbeddingModel, texts: Sequence[str]) -> Floats:
    return model.load().embed(texts, _threads())


def _threads() -> int:
    """A worker has one core; a program without a cluster has them all."""
    if "distributed" in sys.modules:
        with suppress(ValueError):
            sys.modules["distributed"].get_worker()
            return 1
    from dask.system import CPU_COUNT

    return CPU_COUNT
