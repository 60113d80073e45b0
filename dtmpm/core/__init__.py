"""Arithmetic on NumPy arrays. Nothing here knows of Dask, zarr or files."""
