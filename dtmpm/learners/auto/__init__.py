"""The default method. Start at `fit`."""
