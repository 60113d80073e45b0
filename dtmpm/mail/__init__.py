"""Scheduled relabelling of a mail archive."""
