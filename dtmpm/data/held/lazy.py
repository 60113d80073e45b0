"""Treat values in memory and on Dask alike, without computing those on Dask."""

import operator
import sys
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np


def is_zarr(value: Any) -> bool:
    return "zarr" in sys.modules and isinstance(value, sys.modules["zarr"].Array)


def is_lazy(value: Any) -> bool:
    return dask.is_dask_collection(value) or is_zarr(value)


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function now or, if an argument is a Dask `Delayed`, when that is computed."""
    return call_later(function, *arguments) if any(map(is_lazy, arguments)) else function(*arguments)


def call_later(function: Callable[..., Any], *arguments: Any) -> Any:
    # Impure tasks get fresh keys, so rewritten data never meets a result cached from the old.
    values = [
        value if is_lazy(value) else dask.delayed(value, pure=False, traverse=False)
        for value in (function, *arguments)
    ]
    return dask.delayed(operator.call, pure=False)(*values)


def with_known_sizes(array: Any) -> da.Array:
    """Return a Dask array, frame or series as an array whose chunk sizes are known."""
    if not isinstance(array, da.Array):
        # Dask's own `lengths=True` fails on Parquet files, whose partitions it merges on the way.
        nullable = array.ndim == 1 and not isinstance(array.dtype, np.dtype)
        empty = array._meta.to_numpy(object if nullable else None)
        blocks = [part.to_numpy(empty.dtype) for part in array.to_delayed()]
        shape = (np.nan, *empty.shape[1:])
        array = da.concatenate([da.from_delayed(block, shape, meta=empty) for block in blocks])
    if not np.isnan(array.shape).any():
        return array
    # Dask's `compute_chunk_sizes` mixes up blocks: it cuts long task names short, and they collide.
    grid = array.to_delayed()
    shapes = np.reshape(
        dask.compute(*(call_later(np.shape, block) for block in grid.flat)), (*grid.shape, -1)
    )
    chunks = [
        np.moveaxis(shapes[..., axis], axis, 0).reshape(n, -1)[:, 0] for axis, n in enumerate(grid.shape)
    ]
    return da.Array(array.dask, array.name, tuple(tuple(sizes.tolist()) for sizes in chunks), meta=array)
