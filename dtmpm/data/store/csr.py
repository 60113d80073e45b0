"""Sparse rows as a zarr group, in the layout that anndata reads."""

from collections.abc import Mapping, Sequence

from scipy import sparse

from dtmpm.core.arrays import Matrix
from dtmpm.data.store.arrays import ArraySpec, read_array, write_array, write_group
from dtmpm.data.store.schema import CSR_ARRAYS
from dtmpm.files import join


def write_csr(url: str, X: Matrix) -> dict[str, ArraySpec]:
    write_group(
        url, {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": list(map(int, X.shape))}
    )
    return {name: write_array(join(url, name), getattr(X, name)) for name in CSR_ARRAYS}


def read_csr(url: str, shape: Sequence[int], specs: Mapping[str, ArraySpec]) -> Matrix:
    """Return read-only rows. `specs` is what `write_csr` returned."""
    arrays = tuple(read_array(join(url, name), ArraySpec(*specs[name])) for name in CSR_ARRAYS)
    return sparse.csr_array(arrays, tuple(shape))
