"""Everything on disk: stores, runs and models."""
