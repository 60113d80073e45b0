"""Frames and arrays that a program holds, in memory or on Dask. They are read in place, and never stored."""
