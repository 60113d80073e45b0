"""The HTML page that describes a run."""
