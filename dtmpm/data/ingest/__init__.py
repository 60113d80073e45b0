"""Read tables into a store. Start at `job`."""
