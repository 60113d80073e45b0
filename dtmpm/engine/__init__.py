"""Passes over blocks of rows, in this process or on a Dask cluster."""
