"""Reading a row's features embeds its text, unless the cache has it or the reader can do without."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from dtmpm.core.arrays import Floats, Ints
from dtmpm.data.embedding.cache import PRECISION, VectorCache, open_cache, text_keys
from dtmpm.data.embedding.model import EmbeddingModel

_CHUNK_TEXTS = 2048
_WORTH_A_CHUNK = 16  # A service that predicts one text at a time must not fill the cache with tiny files.

_put_off: ContextVar[list["Demand"] | None] = ContextVar("vectors_put_off", default=None)


@dataclass(frozen=True)
class Demand:
    """Some rows of one text column need vectors. `texts` gives the distinct ones and each row's number."""

    model: EmbeddingModel
    folder: str | None
    texts: Callable[[], tuple[list[str], Ints]]

    @property
    def cache(self) -> VectorCache:
        return open_cache(self.folder, self.model.digest)

    def vectors(self) -> Floats | None:
        """Return zeros for an empty text, and None within `vectors_put_off`."""
        if (demands := _put_off.get()) is not None:
            demands.append(self)
            return None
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
        vectors = self.model.load().embed(texts, _threads())
        if keep:
            self.cache.add(text_keys(texts), vectors)
        return vectors


@contextmanager
def vectors_put_off() -> Iterator[list[Demand]]:
    """Features that this thread reads meanwhile have zeros for embedded texts. Collect what was wanted."""
    demands: list[Demand] = []
    token = _put_off.set(demands)
    try:
        yield demands
    finally:
        _put_off.reset(token)


def _threads() -> int:
    """A worker has one core; a program without a cluster has them all."""
    if "distributed" in sys.modules:
        with suppress(ValueError):
            sys.modules["distributed"].get_worker()
            return 1
    from dask.system import CPU_COUNT

    return CPU_COUNT
