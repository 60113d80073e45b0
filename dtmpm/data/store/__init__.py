"""The stored form of a dataset: zarr arrays under a manifest."""
