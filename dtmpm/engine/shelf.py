"""Keep arrays for a while on this process's local disk, so that its memory does not grow with the rows."""

import mmap
import tempfile
import threading
import weakref
from contextlib import suppress
from typing import Any

import numpy as np

_shelves: "weakref.WeakValueDictionary[str, _Shelf]" = weakref.WeakValueDictionary()
_lock = threading.Lock()


class _Shelf:
    """A file without a name: nobody else can open it, and it goes even with a process that is killed."""

    def __init__(self) -> None:
        import dask.config

        folder = dask.config.get("temporary-directory", None)
        self.file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)


class Shelved:
    """An array in the file that this process keeps for a `job`. With no job, or no room, it stays in memory.

    >>> Shelved(np.arange(3.0), "example").read().tolist()
    [0.0, 1.0, 2.0]
    """

    def __init__(self, values: np.ndarray, job: str | None) -> None:
        self._job, self._shape, self._dtype, self._size = job, values.shape, values.dtype, values.nbytes
        self._values: np.ndarray | None = values
        if job is None or not values.size:
            return
        with _lock, suppress(OSError):
            self._shelf = _shelves[job] = _shelves.get(job) or _Shelf()
            file = self._shelf.file
            end = file.seek(0, 2)
            self._offset = file.seek(end + -end % mmap.ALLOCATIONGRANULARITY)
            if file.write(np.ascontiguousarray(values).data) == values.nbytes:
                self._values = None

    def read(self) -> np.ndarray:
        if self._values is not None:
            return self._values
        content = mmap.mmap(
            self._shelf.file.fileno(), self._size, access=mmap.ACCESS_READ, offset=self._offset
        )
        return np.frombuffer(content, self._dtype).reshape(self._shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelved, (self.read(), self._job)

    def __sizeof__(self) -> int:
        """Dask moves a task to another worker if its arguments seem small."""
        return self._size
